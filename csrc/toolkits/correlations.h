#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_set>

#include "records.h"

namespace kernelprof {

/// What was known on the launching thread about each call, by CUPTI's correlation id. Entries are
/// kept, as nothing says which of a call's records is its last.
class Correlations {
 public:
  void set_scope(uint32_t correlation, ScopeId scope) {
    std::lock_guard lock(mutex_);
    // Only a race between threads brings ids out of order.
    const bool in_order = scopes_.empty() || scopes_.back().correlation <= correlation;
    scopes_.insert(in_order ? scopes_.end() : seek(correlation), {correlation, scope});
  }

  void set_replayed(uint32_t correlation) {
    std::lock_guard lock(mutex_);
    replayed_.insert(correlation);
  }

  struct Origin {
    ScopeId scope;
    bool replayed;
  };

  Origin find(uint32_t correlation) {
    std::lock_guard lock(mutex_);
    // Records mostly come in the order of their calls.
    if (next_ >= scopes_.size() || scopes_[next_].correlation != correlation) {
      next_ = seek(correlation) - scopes_.begin();
    }
    const bool known = next_ < scopes_.size() && scopes_[next_].correlation == correlation;
    return {known ? scopes_[next_++].scope : kNoScope, replayed_.count(correlation) != 0};
  }

 private:
  struct Entry {
    uint32_t correlation;
    ScopeId scope;
  };

  std::deque<Entry>::iterator seek(uint32_t correlation) {
    return std::partition_point(scopes_.begin(), scopes_.end(), [=](const Entry& entry) {
      return entry.correlation < correlation;
    });
  }

  std::mutex mutex_;
  std::deque<Entry> scopes_;
  size_t next_ = 0;
  std::unordered_set<uint32_t> replayed_;
};

}  // namespace kernelprof
