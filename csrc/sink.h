#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "records.h"

namespace kernelprof {

/// Where records go. Every method may be called from any thread, and none calls CUDA.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(const Batch& batch) = 0;
  /// A scope is announced on entry, as its launches may be read before it ends.
  virtual void enter(const Scope& scope) = 0;
  virtual void leave(const Scope& scope) = 0;
  virtual void count_dropped(size_t records) = 0;
  /// Something that the user should distrust or fix. Repeats are dropped.
  virtual void warn(const std::string& message) = 0;
};

/// Runs `action`, and turns a failure into a warning that starts with `consequence`: the profiled
/// program must never see our exceptions. Returns whether it succeeded.
template <class Action>
bool attempt(Sink& sink, const char* consequence, Action&& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    try {
      sink.warn(std::string(consequence) + ": " + error.what() + ".");
    } catch (const std::bad_alloc&) {  // no memory even to say so
    }
    return false;
  }
}

class MemorySink final : public Sink {
 public:
  void write(const Batch& batch) override;
  void enter(const Scope& scope) override;
  void leave(const Scope& scope) override;
  void count_dropped(size_t records) override { dropped_ += records; }
  void warn(const std::string& message) override;

  /// Hands over the records written since the last call, and repeats the scopes still open.
  Batch take();
  size_t dropped() const { return dropped_; }
  std::vector<std::string> warnings() const;
  /// Forgets records and warnings.
  void clear();

 private:
  mutable std::mutex mutex_;
  // Deques, as a vector would briefly hold its records three times over when it grows.
  std::deque<Launch> launches_;
  std::deque<Copy> copies_;
  std::deque<Scope> scopes_;
  std::deque<CounterValue> counters_;
  std::vector<Scope> open_;
  std::vector<std::string> warnings_;
  std::atomic<size_t> dropped_{0};
};

}  // namespace kernelprof
