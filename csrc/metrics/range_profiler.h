#pragma once

#include <cuda.h>
#include <cupti_profiler_target.h>
#include <cupti_result.h>

#include <memory>
#include <string>

#include "metrics/metric_host.h"

namespace kernelprof {

/// CUPTI's name for a device's chip, such as "GH100". CUDA must be initialised.
std::string chip_name(int device);

/// Throws, with the reason, if the device cannot be profiled through that interface.
void require_support(int device, CUpti_Profiler_API api);

/// Which counters the device of `context` has. Throws, with the reason, if it gives none.
Image counter_availability(CUcontext context, int device);

/// The context whose counters we hold, or null. A range profiler stays enabled from one replay to
/// the next, as in the tools that are known to replay from callbacks.
CUcontext counters_holder();
/// Disables it. If that fails, it stays for another try.
void free_counters();
/// For when CUPTI has been finalised, and its objects with it.
void forget_range_profilers();

/// Replays for its counters the kernel launched while it lives. There may be only one at a time.
class Replay {
 public:
  /// `context` must be current.
  Replay(CUcontext context, const std::shared_ptr<MetricSet>& metrics);
  Replay(const Replay&) = delete;
  ~Replay();

  /// The counter data, with exactly one range; throws if the launch cannot be told apart.
  const Image& finish();

 private:
  CUptiResult stop();

  bool is_reuse_ = false;
  bool pushed_ = false;
  bool running_ = true;
};

}  // namespace kernelprof
