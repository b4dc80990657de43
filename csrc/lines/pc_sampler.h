#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/cupti_api.h"
#include "records.h"

namespace kernelprof {

struct Samples {
  /// Their `correlation` is CUPTI's own, and their `kernel` is not set.
  std::vector<InstructionCount> counts;
  uint64_t dropped = 0;
  /// The GPU's buffer ran full, after which only a new sampler works.
  bool overflowed = false;
};

/// CUPTI's PC sampling of one context. It samples, and keeps kernels from overlapping, only from
/// `start` to `stop`.
class PcSampler {
 public:
  explicit PcSampler(CUcontext context) : context_(context) {}
  PcSampler(const PcSampler&) = delete;
  ~PcSampler();

  CUcontext context() const { return context_; }
  /// Each SM takes a sample every 2^`period` cycles, or as often as CUPTI likes.
  void enable(std::optional<uint32_t> period);
  void start();
  /// The context must be idle.
  Samples stop();
  /// Gives those that CUPTI held back until now.
  Samples disable();
  /// For when CUPTI has been finalised.
  void forget() { enabled_ = false; }

 private:
  struct Buffer {
    Buffer();
    void clear();

    CUpti_PCSamplingData data{};
    std::vector<CUpti_PCSamplingPCData> records;
    std::vector<CUpti_PCSamplingStallReason> reasons;
  };

  void configure(std::optional<uint32_t> period);
  std::vector<uint32_t> read_reasons();
  void take(const Buffer& buffer, Samples& samples) const;

  const CUcontext context_;
  /// Some versions fail if these are allocated after enabling, or are one and the same.
  std::unique_ptr<Buffer> configured_ = std::make_unique<Buffer>();
  Buffer fetched_;
  /// The name in `symbols()` of each stall reason.
  std::map<uint32_t, uint32_t> reasons_;
  bool enabled_ = false;
};

}  // namespace kernelprof
