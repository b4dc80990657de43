#include "sink.h"

#include <algorithm>
#include <utility>

namespace kernelprof {
namespace {

constexpr size_t kFullBytes = 2 << 20;
constexpr size_t kMostRepeated = 200;
constexpr std::string_view kNotice = "notice\t";

/// Returns the bytes added.
template <class Record>
size_t append(std::vector<Record>& held, const std::vector<Record>& more) {
  with_room(held, more.size());
  held.insert(held.end(), more.begin(), more.end());
  return more.size() * sizeof(Record);
}

size_t append_range(Batch& batch, const Range& range, const std::pmr::string& name) {
  with_room(batch.ranges, 1).push_back(range);
  with_room(batch.range_names, name.size() + 1).append(name.c_str(), name.size() + 1);
  return sizeof range + name.size();
}

}  // namespace

void Sink::when_full(std::function<void()> drain) {
  std::lock_guard lock(mutex_);
  drain_ = std::move(drain);
}

void Sink::set_muted(bool muted) {
  std::lock_guard lock(mutex_);
  muted_ = muted;
  nesting_.records = !muted_ && !frozen_;
}

void Sink::freeze() {
  std::lock_guard lock(mutex_);
  frozen_ = true;
  nesting_.announce(nesting_.ended);
  nesting_.records = false;
}

void Sink::wrote(size_t bytes, std::unique_lock<std::mutex>& lock) {
  changed_ |= bytes > 0;
  held_bytes_ += bytes;
  if (held_bytes_ + nesting_.ended.size() * sizeof(Scope) < kFullBytes || !drain_) return;
  lock.unlock();
  const BlockedSignals while_allocating;
  drain_();
}

void Sink::write(const Batch& batch) {
  std::unique_lock lock(mutex_);
  if (muted_) return;
  wrote(append(held_.launches, batch.launches) + append(held_.copies, batch.copies) +
            append(held_.api, batch.api) + append(held_.allocations, batch.allocations) +
            append(held_.counters, batch.counters) + append(held_.work, batch.work) +
            append(held_.instructions, batch.instructions) + append(held_.cubins, batch.cubins),
        lock);
}

ScopeId Sink::enter(Entry& entry, const EntryPtr& around) {
  std::lock_guard lock(mutex_);
  ++open_scopes_;
  if (entry.kind() == ScopeKind::kKernel) nesting_.note_gpu_use(around);
  return nesting_.enter(entry, around);
}

void Sink::leave(Entry& entry, int64_t duration_ns) {
  std::unique_lock lock(mutex_);
  if (!entry.is_open()) return;
  --open_scopes_;
  nesting_.leave(entry, duration_ns);
  if (nesting_.records) wrote(0, lock);
}

Attribution Sink::innermost(const EntryPtr& around) {
  std::lock_guard lock(mutex_);
  return nesting_.innermost(around);
}

Attribution Sink::submit(const EntryPtr& around, bool is_trial) {
  if (!around) return {};
  std::lock_guard lock(mutex_);
  nesting_.note_gpu_use(around);
  return nesting_.innermost(around, is_trial);
}

bool Sink::has_open_scopes() const {
  std::lock_guard lock(mutex_);
  return open_scopes_ > 0;
}

void Sink::open_range(uint64_t id, const Range& range, std::string_view name) {
  std::lock_guard lock(mutex_);
  if (frozen_) return;
  open_ranges_.try_emplace(id, range, std::pmr::string(name, range_memory_.get()));
  changed_ |= !muted_;
}

void Sink::close_range(uint64_t id, int64_t end_ns, int32_t thread) {
  std::unique_lock lock(mutex_);
  if (frozen_) return;
  const auto open = open_ranges_.find(id);
  if (open == open_ranges_.end()) return;
  auto& [range, name] = open->second;
  range.duration_ns = end_ns - range.start_ns;
  range.end_thread = thread;
  const size_t bytes = muted_ ? 0 : append_range(held_, range, name);
  open_ranges_.erase(open);
  wrote(bytes, lock);
}

void Sink::note(const std::string& kind, const std::string& text) {
  const BlockedSignals while_allocating;
  const std::string line = kind + '\t' + text.c_str();
  std::lock_guard lock(mutex_);
  if (std::find(notes_.begin(), notes_.end(), line) != notes_.end()) return;
  notes_.push_back(line);
  changed_ = true;
}

void Sink::count_dropped(size_t records) {
  if (records) note("dropped", std::to_string(dropped_ += records));
}

bool Sink::changed() const {
  std::lock_guard lock(mutex_);
  return changed_ || !nesting_.ended.empty();
}

Batch Sink::take() {
  std::lock_guard lock(mutex_);
  append(held_.scopes, nesting_.ended);
  nesting_.ended.clear();
  if (!muted_ && !frozen_) nesting_.announce(held_.scopes);
  if (!muted_) {
    // Started ranges that a program never ends would fill the disk, so they wait for the end.
    const bool all = frozen_ || open_ranges_.size() <= kMostRepeated;
    for (const auto& [id, open] : open_ranges_) {
      const auto& [range, name] = open;
      if (all || range.style == RangeStyle::kPushPop) append_range(held_, range, name);
    }
  }
  held_bytes_ = 0;
  changed_ = false;
  return std::exchange(held_, {});
}

std::vector<std::string> Sink::notes() const {
  std::lock_guard lock(mutex_);
  return notes_;
}

std::vector<std::pair<std::string, std::string>> Sink::notices() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::string& line : notes()) {
    if (line.rfind(kNotice, 0) != 0) continue;
    const size_t tab = line.find('\t', kNotice.size());
    found.emplace_back(line.substr(kNotice.size(), tab - kNotice.size()), line.substr(tab + 1));
  }
  return found;
}

void Sink::clear() {
  take();
  std::lock_guard lock(mutex_);
  notes_.clear();
  dropped_ = 0;
}

}  // namespace kernelprof
