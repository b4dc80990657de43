#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>

#include "metrics/range_profiler.h"
#include "toolkits/correlations.h"
#include "toolkits/launch_selector.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// A launch call as CUPTI's callback sees it.
struct LaunchCall {
  CUcontext context;
  uint32_t correlation;
  const char* symbol;  ///< null for what is never replayed
  LaunchConfig config;
};

/// Reads counters for the chosen launches. Each is replayed in a range of its own, opened and
/// closed inside its launch call while other threads' launches wait. So a value cannot belong to
/// another launch, no capacity runs out, and the launches in between are traced as usual.
class CounterCollector {
 public:
  CounterCollector(const Owner& owner, Correlations& correlations)
      : owner_(owner), correlations_(correlations) {}

  /// Waits for launch calls under way. Options without metrics turn counters off.
  void configure(const CounterOptions& options);
  bool enabled() const { return enabled_; }

  /// `may_wait` is false while synchronising would break a graph capture.
  void before_launch(const LaunchCall& call, bool may_wait);
  /// Must follow `before_launch` on its thread; harmless otherwise.
  void after_launch(uint32_t correlation, CUresult result);

 private:
  /// Null once the device has refused.
  const MetricSet* metrics_for(CUcontext context, int device);
  void start_replay(const LaunchCall& call, uint32_t symbol);
  void finish_replay();
  void read_counters(Batch& batch);

  const Owner owner_;
  Correlations& correlations_;
  std::atomic<bool> enabled_{false};
  /// Held from entry to exit of a launch call: alone for a replay, shared otherwise.
  std::shared_mutex gate_;
  CounterOptions options_;
  std::optional<LaunchSelector> selector_;
  std::map<int, std::unique_ptr<MetricSet>> metrics_by_device_;
  std::optional<RangeProfiler> range_;
  Launch replayed_;
};

}  // namespace kernelprof
