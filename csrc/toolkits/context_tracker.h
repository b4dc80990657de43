#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "guarded_memory.h"
#include "scopes.h"
#include "sink.h"
#include "toolkits/errands.h"

namespace kernelprof {

/// Knows which contexts were given work, and whether waiting for them is safe: synchronising a
/// context invalidates any graph capture under way in it.
class ContextTracker {
 public:
  explicit ContextTracker(Errands& errands);

  /// Notes a submission, after this thread's `last` one. True if the context is new to us.
  bool submitted(Submission& last, CUcontext context);
  /// Asks, once for each stream, what no callback tells: whether a capture began on it before the
  /// profile did, and whether its work runs in another context than the thread's.
  void look_at(Submission& last, CUstream stream);
  void created(CUcontext context);
  /// Its handle will dangle, so this returns only when we are not using it. Call it where the
  /// driver holds no lock.
  void about_to_destroy(CUcontext context);
  void destroyed(CUcontext context);
  /// Its handle may come back for another.
  void destroyed(CUstream stream);

  void capture_began();
  void capture_ended();
  bool capture_open() const { return captures_ > 0; }

  /// With `unseen_too`, for every context that may have got work while we were not told of any.
  void synchronize_all(Sink& sink, bool unseen_too);

 private:
  /// Invalidates every thread's memory of its last submission.
  void advance_epoch();

  Errands& errands_;
  std::atomic<uint64_t> epoch_{0};
  std::atomic<int> captures_{0};
  std::mutex waiting_;
  std::mutex mutex_;
  GuardedPool memory_;
  std::pmr::set<CUcontext> contexts_{memory_.get()};
  std::pmr::set<CUcontext> created_{memory_.get()};
  /// Of the streams that were given work from another context. A green context may go without
  /// notice, but only after its streams.
  std::pmr::map<CUstream, CUcontext> foreign_{memory_.get()};
  /// Those looked at, each with the thread's context, which says what a default stream means.
  std::pmr::set<std::pair<CUstream, CUcontext>> streams_{memory_.get()};
};

}  // namespace kernelprof
