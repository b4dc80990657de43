#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <type_traits>
#include <utility>

#include "background_thread.h"
#include "error.h"

namespace kernelprof {

/// Asks the driver questions on behalf of a callback. CUPTI allows a callback no driver call but
/// those that synchronise, and others may hang, so they are made on another thread. If that has to
/// wait for the callback, the answer is given up and the program goes on.
class Errands {
 public:
  /// `errand` may outlive the caller, so it must own all that it uses. Throws what it throws.
  template <class Errand>
  std::invoke_result_t<Errand> run(Errand errand) {
    if (unanswered_ < kMostUnanswered) {
      const BlockedSignals while_allocating;
      auto task = std::make_shared<std::packaged_task<decltype(errand())()>>(std::move(errand));
      auto answer = task->get_future();
      background_thread([task] { (*task)(); }).detach();
      if (answer.wait_for(kPatience) == std::future_status::ready) return answer.get();
      ++unanswered_;
    }
    throw Error("the driver did not answer a question during a launch");
  }

 private:
  static constexpr std::chrono::seconds kPatience{1};
  /// One may only have waited for another thread.
  static constexpr int kMostUnanswered = 3;

  std::atomic<int> unanswered_{0};
};

}  // namespace kernelprof
