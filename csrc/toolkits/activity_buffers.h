#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>

#include "guarded_memory.h"

namespace kernelprof {

/// The buffers that CUPTI has of us, and a pool of those that it has given back. A launching thread
/// waits for each new one, so lending from the pool neither allocates nor maps a page.
class ActivityBuffers {
 public:
  /// At least that large, or null.
  uint8_t* lend(size_t bytes) {
    std::lock_guard lock(mutex_);
    uint8_t* buffer = nullptr;
    size_t size = 1;
    if (const auto spare = spare_.lower_bound(bytes); spare != spare_.end()) {
      std::tie(size, buffer) = *spare;
      spare_.erase(spare);
      spare_bytes_ -= size;
    } else {
      while (size < bytes) size *= 2;
      const BlockedSignals while_allocating;
      buffer = static_cast<uint8_t*>(std::malloc(size));
    }
    if (buffer) lent_[buffer] = size;
    return buffer;
  }

  /// A tool that traces without subscribing may have lent CUPTI others, which are left alone.
  void take_back(uint8_t* buffer) {
    std::lock_guard lock(mutex_);
    const auto lent = lent_.find(buffer);
    if (lent == lent_.end()) return;
    spare_.emplace(lent->second, buffer);
    spare_bytes_ += lent->second;
    lent_.erase(lent);
    for (; spare_bytes_ > kMostSpareBytes; spare_.erase(spare_.begin())) {
      spare_bytes_ -= spare_.begin()->first;
      std::free(spare_.begin()->second);
    }
  }

  bool any_lent() {
    std::lock_guard lock(mutex_);
    return !lent_.empty();
  }

  /// They are not freed, as whoever has them now may have done so.
  void write_off() {
    std::lock_guard lock(mutex_);
    lent_.clear();
  }

 private:
  static constexpr size_t kMostSpareBytes = 4 << 20;

  std::mutex mutex_;
  GuardedPool memory_;
  std::pmr::map<uint8_t*, size_t> lent_{memory_.get()};
  std::pmr::multimap<size_t, uint8_t*> spare_{memory_.get()};
  size_t spare_bytes_ = 0;
};

}  // namespace kernelprof
