#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_set>

#include "guarded_memory.h"
#include "records.h"

namespace kernelprof {

/// Correlation ids wrap around, after hours of a busy program.
inline bool is_after(uint32_t correlation, uint32_t other) {
  return static_cast<int32_t>(correlation - other) > 0;
}

/// What was known on the calling thread about each call, by CUPTI's correlation id.
class Correlations {
 public:
  struct Origin {
    ScopeId scope = kNoScope;
    uint32_t caller = 0;
    bool is_trial = false;
    bool is_graph = false;
  };

  /// The id to record. CUPTI's own may start again with each subscription, and records of several
  /// are joined by it, so then they are moved past those that the process has used.
  uint32_t unique(uint32_t correlation) {
    if (!correlation) return 0;
    std::call_once(first_id_, [&] {
      // The first that we see need not be the lowest, so after few ids a new start would not show.
      if (highest_ >= kFewIds && is_after(correlation, highest_)) return;
      offset_ += highest_.exchange(0);
    });
    for (uint32_t seen = highest_; !seen || is_after(correlation, seen);) {
      if (highest_.compare_exchange_weak(seen, correlation)) break;
    }
    return correlation + offset_;
  }

  void set_origin(uint32_t correlation, Origin origin) {
    std::lock_guard lock(mutex_);
    // Only a race between threads brings ids out of order.
    const bool in_order = entries_.empty() || entries_.back().correlation <= correlation;
    if (in_order) {
      entries_.push_back({correlation, origin, false});
    } else {
      entries_.insert(seek(correlation), {correlation, origin, false});
    }
    if (++added_ % kRecent == 0) forget_old();
  }

  Origin origin(uint32_t correlation) {
    std::lock_guard lock(mutex_);
    // Records mostly come in the order of their calls.
    if (next_ >= entries_.size() || entries_[next_].correlation != correlation) {
      next_ = seek(correlation) - entries_.begin();
    }
    if (next_ == entries_.size() || entries_[next_].correlation != correlation) return {};
    entries_[next_].used = true;
    return entries_[next_++].origin;
  }

  /// For a call whose records are not the program's: a replay's, or the profiler's own.
  void hide(uint32_t correlation) {
    std::lock_guard lock(mutex_);
    hidden_.insert(correlation);
    any_hidden_ = true;
  }

  bool is_hidden(uint32_t correlation) {
    if (!any_hidden_) return false;
    std::lock_guard lock(mutex_);
    return hidden_.count(correlation) != 0;
  }

 private:
  /// Nothing says which of a call's records is its last, so a used entry outlives this many others.
  static constexpr size_t kRecent = 1 << 17;

  static constexpr uint32_t kFewIds = 1 << 16;
  static inline std::atomic<uint32_t> highest_{0}, offset_{0};

  struct Entry {
    uint32_t correlation;
    Origin origin;
    bool used;
  };

  std::pmr::deque<Entry>::iterator seek(uint32_t correlation) {
    return std::partition_point(entries_.begin(), entries_.end(), [=](const Entry& entry) {
      return entry.correlation < correlation;
    });
  }

  void forget_old() {
    const auto recent = entries_.end() - kRecent;
    entries_.erase(std::remove_if(entries_.begin(), recent, [](auto& e) { return e.used; }),
                   recent);
  }

  std::once_flag first_id_;
  std::mutex mutex_;
  GuardedPool memory_;
  std::pmr::deque<Entry> entries_{memory_.get()};
  size_t added_ = 0;
  size_t next_ = 0;
  std::pmr::unordered_set<uint32_t> hidden_{memory_.get()};
  std::atomic<bool> any_hidden_{false};
};

}  // namespace kernelprof
