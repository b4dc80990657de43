#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "lines/cubins.h"
#include "lines/pc_sampler.h"
#include "lines/sass_counter.h"
#include "toolkits/correlations.h"
#include "toolkits/launch_selector.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// Samples a few launches of each kernel, and has one more count its instructions.
///
/// Patching that is enabled in a launch's own callback may count nothing. So it is enabled as a
/// measured launch ends, and the next launch is patched if its kernel wants that.
///
/// But for `wants`, `is_armed`, `loaded` and `unless_sampling`, its caller must hold back every
/// other launch.
class LineCollector {
 public:
  LineCollector(Sink& sink, Correlations& correlations)
      : sink_(sink), correlations_(correlations) {}

  /// Ends what was under way, and begins anew.
  void configure(const CounterOptions& options);
  void loaded(const CUpti_ModuleResourceData& module);

  /// Counts a launch, and says whether its kernel lacks samples.
  bool wants(uint32_t kernel, const Attribution& scope);
  /// Whether the next launch would be patched.
  bool is_armed() const;
  CUcontext context() const { return context_; }
  int device() const { return device_; }
  bool would_count(CUcontext context, uint32_t kernel) const;

  void begin_sampling(CUcontext context, uint32_t correlation, uint32_t kernel);
  void begin_counting(uint32_t correlation, uint32_t kernel);
  /// Follows either. `launched` is false if the call failed.
  void end(bool launched);

  /// Keeps the next launch from being patched.
  void disarm();
  /// Also gives the GPU's counters back.
  void release();
  /// For when CUPTI has been finalised.
  void forget();

  /// Runs `flush`, but not while a launch is being sampled, as the driver may then hang.
  template <class Action>
  void unless_sampling(Action&& flush) {
    if (const auto lock = pause_sampling()) flush();
  }

 private:
  struct Kernel {
    uint32_t sampled = 0;
    bool counted = false;
  };
  enum class Doing { kNothing, kSampling, kCounting };

  std::unique_lock<std::timed_mutex> pause_sampling();
  void enable_sampler(CUcontext context);
  void end_sampling();
  void end_counting();
  void arm(CUcontext context);
  void write(Samples samples);
  void write(std::vector<InstructionCount> counts);

  Sink& sink_;
  Correlations& correlations_;
  Cubins cubins_;
  std::atomic<uint32_t> wanted_{0};
  std::optional<LaunchSelector> selector_;
  std::map<uint32_t, Kernel> kernels_;
  /// The kernel of each sampled launch, by CUPTI's correlation id.
  std::map<uint32_t, uint32_t> launches_;
  std::set<int> refused_devices_;
  uint32_t period_ = 0;
  bool can_count_ = true;

  std::unique_ptr<PcSampler> sampler_;
  std::unique_ptr<SassCounter> counter_;
  std::atomic<bool> armed_{false};
  std::atomic<CUcontext> context_{nullptr};
  int device_ = 0;
  std::timed_mutex sampling_;

  // The launch under way.
  Doing doing_ = Doing::kNothing;
  uint32_t correlation_ = 0;
  uint32_t kernel_ = 0;
};

}  // namespace kernelprof
