#include "nesting.h"

#include <algorithm>
#include <utility>

namespace kernelprof {
namespace {

/// Scopes that one step may continue, which bounds the records that an entry costs.
constexpr int kMostContinued = 64;

}  // namespace

// A program that never leaves its regions would make plain destruction recurse without end.
Entry::~Entry() {
  while (parent_ && parent_.use_count() == 1) parent_ = EntryPtr(std::move(parent_->parent_));
}

const EntryPtr& Nesting::open_one(const EntryPtr& around) {
  if (!around || around->is_open()) return around;
  EntryPtr& parent = around->parent_;
  while (parent && !parent->is_open()) parent = EntryPtr(parent->parent_);
  return parent;
}

ScopeId Nesting::enter(Entry& entry, const EntryPtr& around) {
  if (const EntryPtr& parent = open_one(around)) {
    drop_ended_ancestors(*parent);
    ++parent->children_;
    entry.parent_ = parent;
    entry.current_parent_ = entry.scope_.parent = parent->current_;
  }
  entry.current_ = entry.scope_.id = ++last_id_;
  entry.disorders_seen_ = disorders_;
  unannounced_.push_back(
      {0, kAbsent, last_id_, entry.current_parent_, entry.label(), entry.thread(), entry.kind()});
  return entry.parent_ ? entry.parent_->id() : kNoScope;
}

void Nesting::leave(Entry& entry, int64_t duration_ns) {
  entry.open_.store(false, std::memory_order_relaxed);
  disorders_ += entry.children_ > 0;
  if (entry.parent_) --entry.parent_->children_;
  end_continuation(entry);
  Scope scope = entry.scope_;
  scope.start_ns = entry.start_ns;
  scope.duration_ns = duration_ns;
  end(scope);
}

Attribution Nesting::innermost(const EntryPtr& around, bool only_regions) {
  Entry* entry = open_one(around).get();
  if (entry) drop_ended_ancestors(*entry);
  while (entry && only_regions && entry->kind() != ScopeKind::kRegion) entry = entry->parent_.get();
  if (!entry) return {};
  // A kernel's call is one launch, which must keep its name.
  const bool is_kernel = entry->kind() == ScopeKind::kKernel;
  return {is_kernel ? entry->id() : entry->current_, entry->label(), entry->kind()};
}

void Nesting::note_gpu_use(const EntryPtr& around) {
  Entry* entry = open_one(around).get();
  while (entry && !std::exchange(entry->scope_.used_gpu, true)) entry = entry->parent_.get();
}

void Nesting::drop_ended_ancestors(Entry& innermost) {
  if (innermost.disorders_seen_ == disorders_) return;
  chain_.clear();
  Entry* entry = &innermost;
  for (; entry && entry->disorders_seen_ != disorders_; entry = entry->parent_.get()) {
    if (entry->parent_ && !entry->parent_->is_open()) {
      entry->parent_ = EntryPtr(open_one(entry->parent_));
      if (entry->parent_) ++entry->parent_->children_;
    }
    with_room(chain_, 1).push_back(entry);
  }
  ScopeId above = entry ? entry->current_ : kNoScope;
  int continued = 0;
  for (auto link = chain_.rbegin(); link != chain_.rend(); ++link) {
    Entry& open = **link;
    if (open.current_parent_ != above) {
      if (++continued >= kMostContinued && &open != &innermost) continue;
      continue_under(open, above);
    }
    open.disorders_seen_ = disorders_;
    above = open.current_;
  }
}

void Nesting::continue_under(Entry& entry, ScopeId parent) {
  end_continuation(entry);
  entry.current_ = ++last_id_;
  entry.current_parent_ = parent;
  unannounced_.push_back({0, kAbsent, entry.current_, parent, entry.label(), entry.thread(),
                          ScopeKind::kContinuation, false, entry.id()});
}

void Nesting::end_continuation(const Entry& entry) {
  if (entry.current_ == entry.id()) return;
  end({0, 0, entry.current_, entry.current_parent_, entry.label(), entry.thread(),
       ScopeKind::kContinuation, false, entry.id()});
}

void Nesting::end(const Scope& scope) {
  if (!unannounced_.empty() && unannounced_.back().id == scope.id) {
    unannounced_.pop_back();
  } else {
    const auto open = std::partition_point(unannounced_.begin(), unannounced_.end(),
                                           [&](const Scope& other) { return other.id < scope.id; });
    if (open != unannounced_.end() && open->id == scope.id) unannounced_.erase(open);
  }
  if (records) with_room(ended, 1).push_back(scope);
}

void Nesting::announce(std::vector<Scope>& scopes) {
  with_room(scopes, unannounced_.size());
  scopes.insert(scopes.end(), unannounced_.begin(), unannounced_.end());
  unannounced_.clear();
}

}  // namespace kernelprof
