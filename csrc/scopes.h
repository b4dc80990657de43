#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "nesting.h"

namespace kernelprof {

/// The last entry of this thread's current task, or null. A front end that has tasks sets it.
extern std::atomic<const EntryPtr* (*)(bool of_the_run)> find_tasks_entry;

/// A call that gave the GPU work, as the cupti toolkit saw it.
struct Submission {
  uint64_t toolkit = 0;  ///< its serial number
  uint32_t correlation = 0;
  /// These three let a ContextTracker skip what it has seen.
  uint64_t epoch = 0;
  const void* context = nullptr;
  const void* stream = nullptr;
};

/// What one thread is doing, as far as attribution needs to know.
struct ThreadState {
  int32_t id = 0;                 ///< the system's
  std::vector<EntryPtr> handles;  ///< the scopes of its open handles, outermost first
  int64_t compile_ns = 0;         ///< spent in compilers
  /// The ids of its open NVTX ranges, by domain.
  std::map<uint32_t, std::vector<uint64_t>> pushed_ranges;
  std::string narrowed_text;  ///< of its last NVTX call with a wide string
  Submission last_submission;
  /// Null until it runs an operator of PyTorch's.
  std::shared_ptr<struct OpenOperators> operators;
  /// It is making CUDA calls for the profiler, not for the program.
  bool calls_for_us = false;
  /// An autotuner is trying configurations.
  bool tunes = false;
};

ThreadState& this_thread();

/// Keeps this thread's CUDA calls out of the records for a while.
class OwnCalls {
 public:
  OwnCalls() : before_(std::exchange(this_thread().calls_for_us, true)) {}
  OwnCalls(const OwnCalls&) = delete;
  ~OwnCalls() { this_thread().calls_for_us = before_; }

 private:
  const bool before_;
};

}  // namespace kernelprof
