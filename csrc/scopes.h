#pragma once

#include <cstdint>
#include <vector>

#include "records.h"

namespace kernelprof {

/// An open scope.
struct Frame {
  uint64_t profiler;  ///< the serial number of its owner
  Scope scope;
  uint64_t submissions_at_entry;
  int64_t compile_ns_at_entry;
};

/// What one thread is doing, as far as attribution needs to know.
struct ThreadState {
  std::vector<Frame> frames;  ///< outermost first
  uint64_t submissions = 0;   ///< of GPU work
  int64_t compile_ns = 0;     ///< spent in compilers

  const Scope* innermost(uint64_t profiler) const {
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      if (frame->profiler == profiler) return &frame->scope;
    }
    return nullptr;
  }
};

ThreadState& this_thread();

}  // namespace kernelprof
