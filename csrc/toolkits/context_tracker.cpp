#include "toolkits/context_tracker.h"

#include <utility>

#include "cuda/device.h"
#include "cuda/driver.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

ContextTracker::ContextTracker(Errands& errands) : errands_(errands) { advance_epoch(); }

void ContextTracker::advance_epoch() { epoch_ = next_serial(); }

bool ContextTracker::submitted(Submission& last, CUcontext context) {
  const uint64_t epoch = epoch_;
  if (last.epoch == epoch && last.context == context) return false;
  last.epoch = epoch;
  last.context = context;
  last.stream = nullptr;
  std::lock_guard lock(mutex_);
  return contexts_.insert(context).second;
}

void ContextTracker::look_at(Submission& last, CUstream stream) {
  if (std::exchange(last.stream, stream) == stream) return;
  const auto current = static_cast<CUcontext>(const_cast<void*>(last.context));
  std::unique_lock lock(mutex_);
  if (!streams_.emplace(stream, current).second) return;
  lock.unlock();
  // Another thread cannot name this one's stream, but the legacy stream reports its capture too.
  if (stream == CU_STREAM_PER_THREAD) stream = CU_STREAM_LEGACY;
  const auto [captures, context] = errands_.run([=] {
    const CurrentContext in(current);
    return std::pair{is_capturing(stream), context_of(stream)};
  });
  if (captures && !capture_open()) capture_began();
  lock.lock();
  if (context != current) foreign_[stream] = context;
}

void ContextTracker::created(CUcontext context) {
  std::lock_guard lock(mutex_);
  created_.insert(context);
}

void ContextTracker::about_to_destroy(CUcontext context) {
  std::lock_guard waiting(waiting_);
  destroyed(context);
}

void ContextTracker::destroyed(CUcontext context) {
  std::lock_guard lock(mutex_);
  contexts_.erase(context);
  created_.erase(context);
  for (auto entry = foreign_.begin(); entry != foreign_.end();) {
    entry = entry->second == context ? foreign_.erase(entry) : std::next(entry);
  }
  streams_.clear();
  advance_epoch();
}

void ContextTracker::destroyed(CUstream stream) {
  std::lock_guard lock(mutex_);
  foreign_.erase(stream);
  for (auto seen = streams_.lower_bound({stream, nullptr});
       seen != streams_.end() && seen->first == stream;) {
    seen = streams_.erase(seen);
    advance_epoch();
  }
}

void ContextTracker::capture_began() { ++captures_; }

void ContextTracker::capture_ended() {
  std::lock_guard lock(mutex_);
  if (captures_ > 0) --captures_;
  streams_.clear();  // others that we never saw begin may still be open
  advance_epoch();
}

void ContextTracker::synchronize_all(Sink& sink, bool unseen_too) {
  if (capture_open()) {
    return sink.warn(
        code::kMissingWork,
        "Records were read during a graph capture, when the GPU cannot be waited for: launches "
        "that were still running may be missing or have no time.");
  }
  std::lock_guard waiting(waiting_);
  std::unique_lock lock(mutex_);
  std::set<CUcontext> contexts(contexts_.begin(), contexts_.end());
  for (const auto& entry : foreign_) contexts.insert(entry.second);
  if (unseen_too) contexts.insert(created_.begin(), created_.end());
  lock.unlock();
  const OwnCalls hidden;
  constexpr Consequence kFailed{
      code::kTimingFailed, "Waiting for the GPU failed, so the last launches may have no time"};
  if (unseen_too) {
    attempt(sink, kFailed, [&] {
      contexts.insert(current_context());
      for (const Device& device : devices()) contexts.insert(primary_context(device.index));
    });
    contexts.erase(nullptr);
  }
  for (CUcontext context : contexts) attempt(sink, kFailed, [&] { synchronize(context); });
}

}  // namespace kernelprof
