#include "sink.h"

#include <algorithm>

namespace kernelprof {
namespace {

template <class Record>
void append(std::deque<Record>& held, const std::vector<Record>& more) {
  held.insert(held.end(), more.begin(), more.end());
}

template <class Record>
std::vector<Record> empty_out(std::deque<Record>& held) {
  std::vector<Record> records(held.begin(), held.end());
  held = {};
  return records;
}

}  // namespace

void MemorySink::write(const Batch& batch) {
  std::lock_guard lock(mutex_);
  append(launches_, batch.launches);
  append(copies_, batch.copies);
  append(scopes_, batch.scopes);
  append(counters_, batch.counters);
}

void MemorySink::enter(const Scope& scope) {
  std::lock_guard lock(mutex_);
  open_.push_back(scope);
}

void MemorySink::leave(const Scope& scope) {
  std::lock_guard lock(mutex_);
  const auto entry = std::find_if(open_.rbegin(), open_.rend(),
                                  [&](const Scope& open) { return open.id == scope.id; });
  if (entry != open_.rend()) open_.erase(std::next(entry).base());
  scopes_.push_back(scope);
}

void MemorySink::warn(const std::string& message) {
  std::lock_guard lock(mutex_);
  if (std::find(warnings_.begin(), warnings_.end(), message) == warnings_.end()) {
    warnings_.push_back(message);
  }
}

Batch MemorySink::take() {
  std::lock_guard lock(mutex_);
  append(scopes_, open_);
  return {empty_out(launches_), empty_out(copies_), empty_out(scopes_), empty_out(counters_)};
}

std::vector<std::string> MemorySink::warnings() const {
  std::lock_guard lock(mutex_);
  return warnings_;
}

void MemorySink::clear() {
  take();
  std::lock_guard lock(mutex_);
  warnings_.clear();
  dropped_ = 0;
}

}  // namespace kernelprof
