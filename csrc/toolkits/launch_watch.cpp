#include "toolkits/launch_watch.h"

#include <utility>

#include "background_thread.h"
#include "toolkits/subscription.h"

namespace kernelprof {

LaunchWatch::LaunchWatch(Sink& sink, std::atomic<bool>& paused, std::vector<CUpti_CallbackId> calls,
                         std::function<bool()> is_needed)
    : sink_(sink), paused_(paused), calls_(std::move(calls)), is_needed_(std::move(is_needed)) {}

void LaunchWatch::saw(bool needed) {
  if (needed) return needless_.store(0, std::memory_order_relaxed);
  if (needless_.fetch_add(1, std::memory_order_relaxed) < patience_ || busy_.exchange(true)) return;
  needless_ = 0;
  patience_ = 2 * patience_;
  // On another thread, as nothing says that a callback may turn itself off.
  const BlockedSignals while_allocating;
  std::lock_guard lock(starting_);
  if (pauser_.joinable()) pauser_.join();
  pauser_ = background_thread([this] {
    pause();
    busy_ = false;
  });
}

void LaunchWatch::pause() {
  std::lock_guard lock(switching_);
  if (finished_ || paused_) return;
  paused_ = true;  // first, so that whoever comes to need them from now on calls `resume`
  if (is_needed_()) {
    paused_ = false;
    return;
  }
  has_paused_ = true;
  enable(false);
}

void LaunchWatch::resume() {
  std::lock_guard lock(switching_);
  needless_ = 0;
  if (finished_ || !paused_) return;
  enable(true);
  paused_ = false;
}

void LaunchWatch::enable(bool on) {
  constexpr Consequence kNoRegion{code::kMissingDetails, "Some launches may be in no region"};
  constexpr Consequence kStillWatched{code::kProfilerError, "Launches cost more than they need"};
  const BlockedSignals while_allocating;
  for (const CUpti_CallbackId id : calls_) {
    attempt(sink_, on ? kNoRegion : kStillWatched, [&] { Subscription::watch(id, on); });
  }
}

void LaunchWatch::finish() {
  {
    std::lock_guard lock(switching_);
    if (std::exchange(finished_, true)) return;
    paused_ = false;
  }
  while (busy_.exchange(true)) std::this_thread::yield();
  std::lock_guard lock(starting_);
  if (pauser_.joinable()) pauser_.join();
}

}  // namespace kernelprof
