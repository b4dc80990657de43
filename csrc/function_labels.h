#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>

namespace kernelprof {

/// The labels of kernels that cannot be wrapped, by the handle that they are launched with.
class FunctionLabels {
 public:
  void set(uintptr_t function, uint32_t label) {
    std::lock_guard lock(mutex_);
    labels_[function] = label;
    any_ = true;
  }

  bool any() const { return any_; }

  /// 0 if it has none.
  uint32_t find(uintptr_t function) {
    if (!any_) return 0;
    std::lock_guard lock(mutex_);
    const auto found = labels_.find(function);
    return found == labels_.end() ? 0 : found->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uintptr_t, uint32_t> labels_;
  std::atomic<bool> any_{false};
};

FunctionLabels& function_labels();

}  // namespace kernelprof
