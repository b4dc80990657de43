#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cuda/occupancy.h"
#include "toolkits/correlations.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// Turns CUPTI's activity buffers into our records. It makes no CUDA call, as it runs on CUPTI's
/// own thread.
class ActivityReader {
 public:
  /// Throws if another tool has replaced CUPTI's clock for good.
  ActivityReader(const Owner& owner, Correlations& correlations);

  /// By device index.
  void set_occupancy_limits(std::vector<cudaOccDeviceProp> limits);
  /// Leaves out the work of later submissions than that one, and the calls that begin from now.
  void ignore_after(std::optional<uint32_t> correlation);
  /// Returns the GPU time of the buffer's work.
  int64_t read(uint8_t* buffer, size_t valid_bytes);
  /// Whether a record of that call, or of a later one, has been read.
  bool has_reached(uint32_t correlation);

 private:
  class Walk;

  void ignore_work_after(uint32_t correlation);

  const Owner owner_;
  Correlations& correlations_;
  int64_t began_ns_;
  int64_t cupti_to_host_ns_;
  std::atomic<uint32_t> last_correlation_{UINT32_MAX};
  std::atomic<int64_t> last_ns_{owner_.options.end_ns};
  std::mutex mutex_;
  std::vector<cudaOccDeviceProp> limits_;
  std::optional<uint32_t> latest_read_;
};

}  // namespace kernelprof
