#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <set>

#include "sink.h"

namespace kernelprof {

/// Knows which contexts were given work, and whether waiting for them is safe: synchronising a
/// context invalidates any graph capture under way in it.
class ContextTracker {
 public:
  ContextTracker();

  /// Notes a submission; `stream` is null if unknown. True if the context is new to us.
  bool submitted(CUcontext context, CUstream stream);
  void destroyed(CUcontext context);

  void capture_began();
  void capture_ended();
  bool capture_open() const { return captures_ > 0; }

  void synchronize_all(Sink& sink);

 private:
  /// Invalidates every thread's memory of its last submission.
  void advance_epoch();

  std::atomic<uint64_t> epoch_{0};
  std::atomic<int> captures_{0};
  std::mutex mutex_;
  std::set<CUcontext> contexts_;
};

}  // namespace kernelprof
