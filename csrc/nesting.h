#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "guarded_memory.h"
#include "records.h"

namespace kernelprof {

/// One entry into a region, or one decorated call. Tasks that began inside it may hold on to it
/// after it has ended.
class Entry {
 public:
  Entry(uint64_t profiler, uint32_t label, ScopeKind kind, int32_t thread)
      : profiler(profiler), scope_{0, kAbsent, kNoScope, kNoScope, label, thread, kind} {}
  Entry(const Entry&) = delete;
  ~Entry();

  ScopeId id() const { return scope_.id; }
  uint32_t label() const { return scope_.label; }
  ScopeKind kind() const { return scope_.kind; }
  int32_t thread() const { return scope_.thread; }
  bool is_open() const { return open_.load(std::memory_order_relaxed); }

  const uint64_t profiler;  ///< the serial number of its owner
  /// For whoever entered it.
  int64_t start_ns = 0;
  int64_t compile_ns_at_entry = 0;

 private:
  friend class Nesting;

  Scope scope_;
  /// What new work inside it is recorded under: itself, or its latest continuation.
  ScopeId current_ = kNoScope, current_parent_ = kNoScope;
  std::shared_ptr<Entry> parent_;
  uint32_t children_ = 0;
  uint64_t disorders_seen_ = 0;
  std::atomic<bool> open_{true};
};
using EntryPtr = std::shared_ptr<Entry>;

/// Where a piece of GPU work belongs.
struct Attribution {
  ScopeId scope = kNoScope;
  uint32_t label = 0;
  ScopeKind kind = ScopeKind::kRegion;
};

/// Turns entries into Scope records, whose parents say what was open around them. Generators and
/// tasks let a scope end before those inside it, which then go on as continuations without it.
/// Not thread-safe. Each `around` is the last entry of a task or thread, open or not, or null.
class Nesting {
 public:
  /// Returns the id of the entry that it lies in.
  ScopeId enter(Entry& entry, const EntryPtr& around);
  void leave(Entry& entry, int64_t duration_ns);
  /// The innermost open scope, or with `only_regions` the innermost that is no decorated kernel.
  Attribution innermost(const EntryPtr& around, bool only_regions = false);
  void note_gpu_use(const EntryPtr& around);

  /// Whether `ended` is added to.
  bool records = true;
  std::vector<Scope> ended;
  /// Appends the scopes that are open and have not been announced yet.
  void announce(std::vector<Scope>& scopes);

 private:
  const EntryPtr& open_one(const EntryPtr& around);
  void drop_ended_ancestors(Entry& innermost);
  void continue_under(Entry& entry, ScopeId parent);
  void end_continuation(const Entry& entry);
  void end(const Scope& scope);

  ScopeId last_id_ = kNoScope;
  /// How often a scope has ended before one inside it.
  uint64_t disorders_ = 0;
  GuardedPool memory_;
  std::pmr::deque<Scope> unannounced_{memory_.get()};  ///< by id
  std::vector<Entry*> chain_;
};

}  // namespace kernelprof
