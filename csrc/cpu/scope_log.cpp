#include "cpu/scope_log.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>

#include "scopes.h"

namespace kernelprof::cpu {
namespace {

struct Log {
  std::mutex mutex;
  std::vector<ScopeChange> changes;
};

std::atomic<bool> listening{false};
/// Leaked, as threads may leave their scopes while the process exits.
Log* shared = new Log;

void log(int32_t thread, ScopeId id, ScopeId parent, uint32_t label, ScopeKind kind, bool entered) {
  if (!listening.load(std::memory_order_relaxed) || kind == ScopeKind::kKernel) return;
  std::lock_guard lock(shared->mutex);
  shared->changes.push_back({monotonic_ns(), thread, id, parent, label, kind, entered});
}

}  // namespace

int64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void log_entry(const Entry& entry, ScopeId parent) {
  log(entry.thread(), entry.id(), parent, entry.label(), entry.kind(), true);
}

void log_exit(const Entry& entry) {
  log(entry.thread(), entry.id(), kNoScope, entry.label(), entry.kind(), false);
}

void log_compiling(bool begins) {
  log(this_thread().id, kNoScope, kNoScope, 0, ScopeKind::kRegion, begins);
}

void listen_to_scopes(bool listens) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    listening = false;
    shared = new Log;  // the parent's may be locked for ever
  });
  listening = listens;
  take_scope_changes();
}

std::vector<ScopeChange> take_scope_changes() {
  std::lock_guard lock(shared->mutex);
  return std::exchange(shared->changes, {});
}

}  // namespace kernelprof::cpu
