#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "guarded_memory.h"
#include "nesting.h"
#include "notice_codes.h"
#include "records.h"

namespace kernelprof {

/// Holds records until they are taken. Any thread may call any method, and none calls CUDA.
class Sink {
 public:
  /// `drain` is called, by the writing thread, whenever about 2 MB are held. Set it only once.
  void when_full(std::function<void()> drain);
  /// While muted, records that end are thrown away.
  void set_muted(bool muted);
  /// Scopes and ranges stay as they are now; the records of GPU work are still taken.
  void freeze();

  void write(const Batch& batch);
  void write(const Origin& origin) { write_one(held_.origins, origin); }
  void write(const Operator& call) { write_one(held_.operators, call); }
  /// As those of Nesting. A scope is announced while it is open, as its launches may be read
  /// before it ends.
  ScopeId enter(Entry& entry, const EntryPtr& around);
  void leave(Entry& entry, int64_t duration_ns);
  Attribution innermost(const EntryPtr& around);
  /// Likewise, for work that is being given to the GPU. A trial is no part of a decorated call.
  Attribution submit(const EntryPtr& around, bool is_trial = false);
  bool has_open_scopes() const;
  void open_range(uint64_t id, const Range& range, std::string_view name);
  /// An id that is not open is ignored.
  void close_range(uint64_t id, int64_t end_ns, int32_t thread);

  /// A fact about the recording, which may not hold a NUL. Repeats are dropped.
  void note(const std::string& kind, const std::string& text);
  /// Notes something that the user should distrust or fix, under one of notice_codes.h.
  void warn(const std::string& code, const std::string& message) {
    note("notice", code + '\t' + message);
  }
  void count_dropped(size_t records);
  size_t dropped() const { return dropped_; }

  /// Whether `take` or `notes` would give anything new.
  bool changed() const;
  /// Hands over the records written since the last call, and repeats the ranges still open.
  Batch take();
  /// Each is its kind, a tab and its text.
  std::vector<std::string> notes() const;
  /// The code and the message of each call of `warn`.
  std::vector<std::pair<std::string, std::string>> notices() const;
  /// Forgets records and notes.
  void clear();

 private:
  void wrote(size_t bytes, std::unique_lock<std::mutex>& lock);
  template <class Record>
  void write_one(std::vector<Record>& held, const Record& record) {
    std::unique_lock lock(mutex_);
    if (muted_) return;
    with_room(held, 1).push_back(record);
    wrote(sizeof record, lock);
  }

  mutable std::mutex mutex_;
  std::function<void()> drain_;
  Batch held_;
  size_t held_bytes_ = 0;
  bool changed_ = false;
  bool muted_ = false;
  bool frozen_ = false;
  Nesting nesting_;
  size_t open_scopes_ = 0;
  GuardedPool range_memory_;
  std::pmr::unordered_map<uint64_t, std::pair<Range, std::pmr::string>> open_ranges_{
      range_memory_.get()};
  std::vector<std::string> notes_;
  std::atomic<size_t> dropped_{0};
};

/// What a failure means for the profile: the code of its notice, and how the message begins.
struct Consequence {
  const char* code;
  const char* text;
};

/// Runs `action`, and turns a failure into a notice that starts with `consequence`: the profiled
/// program must never see our exceptions. Returns whether it succeeded.
template <class Action>
bool attempt(Sink& sink, Consequence consequence, Action&& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    try {
      sink.warn(consequence.code, std::string(consequence.text) + ": " + error.what() + ".");
    } catch (const std::bad_alloc&) {  // no memory even to say so
    }
    return false;
  }
}

}  // namespace kernelprof
