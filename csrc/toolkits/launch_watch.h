#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "cuda/cupti_api.h"
#include "sink.h"

namespace kernelprof {

/// Turns the callbacks on launches and copies off while nothing needs them, as each launch pays for
/// them. They go off after a run of submissions that did without, and the run that it takes doubles
/// each time, so that switching never costs more than it saves.
class LaunchWatch {
 public:
  /// `is_needed` must hold from before any call of `resume` for as long as its reason does.
  LaunchWatch(Sink& sink, std::atomic<bool>& paused, std::vector<CUpti_CallbackId> calls,
              std::function<bool()> is_needed);
  ~LaunchWatch() { finish(); }

  /// For the callback of each submission.
  void saw(bool needed);
  /// Once this returns, the callbacks are on. Not for a callback.
  void resume();
  /// They stay as they are from now on.
  void finish();
  bool has_missed_any() const { return has_paused_; }

 private:
  void pause();
  void enable(bool on);

  Sink& sink_;
  std::atomic<bool>& paused_;
  const std::vector<CUpti_CallbackId> calls_;
  const std::function<bool()> is_needed_;
  std::atomic<bool> has_paused_{false};
  std::atomic<uint64_t> needless_{0};
  std::atomic<uint64_t> patience_{64};
  /// Held across CUPTI calls, so no callback takes it.
  std::mutex switching_;
  bool finished_ = false;
  /// Whoever sets this may touch `pauser_`, which clears it as its last act.
  std::atomic<bool> busy_{false};
  std::mutex starting_;
  std::thread pauser_;
};

}  // namespace kernelprof
