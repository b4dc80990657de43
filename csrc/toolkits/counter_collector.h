#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <tuple>

#include "metrics/range_profiler.h"
#include "toolkits/correlations.h"
#include "toolkits/errands.h"
#include "toolkits/launch_selector.h"
#include "toolkits/line_collector.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// A launch call as CUPTI's callback sees it.
struct LaunchCall {
  CUcontext context;
  uint32_t correlation;
  const char* symbol;  ///< null for what is never replayed
  LaunchConfig config;
  Attribution scope;
  uint32_t caller;
};

/// Reads counters for the chosen launches. Each is replayed in a range of its own, opened and
/// closed inside its launch call while other threads' launches wait. So a value cannot belong to
/// another launch, no capacity runs out, and the launches in between are traced as usual.
/// Launches are sampled for their lines under the same gate, as the two exclude each other.
class CounterCollector {
 public:
  CounterCollector(const Owner& owner, Correlations& correlations, Errands& errands)
      : owner_(owner),
        correlations_(correlations),
        errands_(errands),
        lines_(*owner.sink, correlations) {}
  ~CounterCollector();

  /// Waits for launch calls under way. Empty options turn counters and lines off.
  void configure(const CounterOptions& options);
  bool enabled() const { return enabled_; }
  /// For when CUPTI has shut itself down: the launch calls under way will never report their exit.
  void abandon();

  /// Gives the counters back, so that what follows is traced and timed as usual. Outside a
  /// callback, `may_switch` lets it make their context current for that.
  void let_go(bool may_switch = false);
  /// For before a context goes: gives back all that is held of it, or of any if null.
  void leave(CUcontext context);
  LineCollector& lines() { return lines_; }

  /// `may_wait` is false while synchronising would break a graph capture.
  void before_launch(const LaunchCall& call, bool may_wait);
  /// Must follow `before_launch` on its thread; harmless otherwise.
  void after_launch(uint32_t correlation, CUresult result);

 private:
  struct DeviceCounters {
    std::string chip;
    Image availability;
    std::shared_ptr<MetricSet> metrics;  ///< null once the device has refused
    const std::vector<FollowUp>* follow_ups = nullptr;
  };
  /// Symbol, device, grid and block.
  using Shape = std::tuple<uint32_t, int, Dim3, Dim3>;

  /// False if the gate was abandoned first.
  template <class Lock>
  bool acquire(Lock& lock);
  DeviceCounters& counters_of(CUcontext context, int device);
  /// What to read for `shape_` now; null if nothing.
  std::shared_ptr<MetricSet> next_metrics(const DeviceCounters& device);
  void start_replay(const LaunchCall& call, uint32_t symbol);
  void start_lines(const LaunchCall& call, uint32_t symbol, bool wants_samples);
  void stand_in_for(const LaunchCall& call, uint32_t symbol);
  bool describe(const LaunchCall& call);
  void finish_replay();
  bool read_counters(Batch& batch);
  void name_obstacle();
  void release();

  const Owner owner_;
  Correlations& correlations_;
  Errands& errands_;
  LineCollector lines_;
  const uint64_t serial_ = next_serial();
  std::atomic<bool> enabled_{false};
  std::atomic<bool> abandoned_{false};
  /// Held from entry to exit of a launch call: alone for a replay, shared otherwise.
  std::shared_timed_mutex gate_;
  CounterOptions options_;
  std::optional<LaunchSelector> selector_;
  std::map<int, DeviceCounters> devices_;
  /// The shapes that have had their first replay, and the metrics that each still wants.
  std::map<Shape, std::vector<std::string>> wanted_;

  // The replay under way.
  std::shared_ptr<MetricSet> metrics_;
  std::unique_ptr<Replay> range_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  Shape shape_;
  Launch replayed_;
};

}  // namespace kernelprof
