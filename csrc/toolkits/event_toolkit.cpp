#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "cuda/driver.h"
#include "error.h"
#include "toolkits/event_pool.h"
#include "toolkits/toolkit.h"

namespace kernelprof {
namespace {

constexpr Consequence kUntimed{code::kTimingFailed, "Some launches have no time"};

/// Finished pairs are read, and their events reused, after this many launches.
constexpr size_t kCollectEvery = 256;

using Standing = EventPool::Standing;

struct Pair {
  Launch launch;
  CUstream stream = nullptr;
  std::shared_ptr<EventPool> pool;  ///< null if the launch cannot be timed
  CUevent start = nullptr;
  CUevent stop = nullptr;
};

class EventToolkit final : public Toolkit {
 public:
  explicit EventToolkit(const Owner& owner) : owner_(owner), sink_(*owner.sink) { driver(); }

  Ticket begin(const LaunchConfig& config, ScopeId scope, uint8_t flags) override {
    std::lock_guard lock(mutex_);
    if (stopped_) return kNoTicket;
    const Ticket ticket = ++last_ticket_;
    Pair& pair = open_[ticket];
    pair.stream = config.stream;
    pair.launch.correlation = ticket;
    pair.launch.flags = flags;
    pair.launch.scope = scope;

    bool capturing = false;
    attempt(sink_, kUntimed, [&] {
      if (!current_context()) return;  // the call that we bracket may yet create one
      capturing = is_capturing(config.stream);
      if (capturing) return;
      const CUcontext context = context_of(config.stream);
      const CurrentContext in(context);
      record_start(context, config, pair);
    });
    if (!capturing) return ticket;
    open_.erase(ticket);
    note_capture();
    return kNoTicket;
  }

  void describe(Ticket ticket, const LaunchConfig& config) override {
    std::lock_guard lock(mutex_);
    if (auto pair = open_.find(ticket); pair != open_.end()) {
      read_attributes(config, pair->second.launch);
    }
  }

  void end(Ticket ticket, Outcome outcome) override {
    std::lock_guard lock(mutex_);
    auto node = open_.extract(ticket);
    if (!node) return;
    Pair& pair = node.mapped();
    const bool timed = outcome == Outcome::kTimed && pair.pool &&
                       attempt(sink_, kUntimed, [&] { record_stop(pair); });
    if (!timed) release(pair);
    if (outcome == Outcome::kNothingRan) return;

    bool used_gpu = true;
    if (!timed && (pair.launch.flags & kStreamSpan)) {
      attempt(sink_, kUntimed, [&] { used_gpu = current_context() != nullptr; });
    }
    if (!used_gpu) return;
    sink_.submit(owner_.last_entry());
    pending_.push_back(std::move(pair));
    if (pending_.size() >= collect_at_) collect();
  }

  void wait() override {
    // The lock is not held while waiting: a kernel may depend on another thread's next launch.
    std::vector<std::pair<std::shared_ptr<EventPool>, CUevent>> stops;
    {
      std::lock_guard lock(mutex_);
      for (const Pair& pair : pending_) {
        if (pair.pool) stops.emplace_back(pair.pool, pair.stop);
      }
    }
    for (const auto& [pool, stop] : stops) {
      attempt(sink_, kUntimed, [&pool = pool, stop = stop] {
        if (pool->standing() != Standing::kAlive) return;
        const RelaxedCapture relaxed;
        KP_CUDA(cuEventSynchronize, stop);
      });
    }
  }

  void deliver() override {
    std::lock_guard lock(mutex_);
    collect();
  }

  void stop(Ending) override {
    {
      std::lock_guard lock(mutex_);
      stopped_ = true;
      open_.clear();
    }
    wait();
    std::lock_guard lock(mutex_);
    collect();
    Batch unread;
    for (const Pair& pair : pending_) unread.launches.push_back(pair.launch);
    sink_.write(unread);
    pending_.clear();
    pools_.clear();
  }

 private:
  void note_capture() {
    sink_.submit(owner_.last_entry());
    sink_.warn(
        code::kMissingWork,
        "A CUDA graph was captured. The event toolkit sees neither the launches in it nor its "
        "replays; the cupti toolkit does.");
  }

  void record_start(CUcontext context, const LaunchConfig& config, Pair& pair) {
    unsigned long long context_id = 0, stream = 0;
    KP_CUDA(cuCtxGetId, context, &context_id);
    KP_CUDA(cuStreamGetId, config.stream, &stream);
    auto& pool = pools_[context_id];
    if (!pool) pool = std::make_shared<EventPool>(owner_.clock);
    pair.launch.device = static_cast<int16_t>(pool->device());
    pair.launch.stream = static_cast<int32_t>(stream);
    read_attributes(config, pair.launch);
    pair.pool = pool;
    try {
      pair.start = pool->take();
      pair.stop = pool->take();
      KP_CUDA(cuEventRecord, pair.start, config.stream);
    } catch (const Error&) {
      release(pair);
      throw;
    }
  }

  void record_stop(const Pair& pair) {
    require_alive(pair.pool->standing());
    if (is_capturing(pair.stream)) throw Error("a graph capture began on the stream");
    KP_CUDA(cuEventRecord, pair.stop, pair.stream);
  }

  static void require_alive(Standing standing) {
    if (standing == Standing::kGone) throw Error("their CUDA context was destroyed first");
    if (standing == Standing::kUnknown) {
      throw Error("their CUDA context was destroyed first, or was no longer current");
    }
  }

  static void release(Pair& pair) {
    if (!pair.pool) return;
    for (const CUevent event : {pair.start, pair.stop}) {
      if (event) pair.pool->give_back(event);
    }
    pair.pool.reset();
  }

  /// False if the launch is still running, or is for its context's own thread to read.
  bool read_times(Pair& pair) const {
    const Standing standing = pair.pool->standing();
    if (standing == Standing::kUnknown && !stopped_) return false;
    require_alive(standing);
    const RelaxedCapture relaxed;
    const CUresult state = driver().cuEventQuery(pair.stop);
    if (state == CUDA_ERROR_NOT_READY) return false;
    check(state, "cuEventQuery");
    const int64_t duration = elapsed_ns(pair.start, pair.stop);
    pair.launch.start_ns = pair.pool->redeem(pair.start);
    pair.launch.duration_ns = duration;
    pair.pool->give_back(pair.stop);
    return true;
  }

  void collect() {
    Batch finished;
    std::vector<Pair> running;
    for (Pair& pair : pending_) {
      bool done = true;
      if (pair.pool && !attempt(sink_, kUntimed, [&] { done = read_times(pair); })) release(pair);
      if (done) {
        finished.launches.push_back(pair.launch);
      } else {
        running.push_back(std::move(pair));
      }
    }
    pending_ = std::move(running);
    collect_at_ = std::max(kCollectEvery, 2 * pending_.size());
    sink_.write(finished);
  }

  const Owner owner_;
  Sink& sink_;
  std::mutex mutex_;
  bool stopped_ = false;
  Ticket last_ticket_ = kNoTicket;
  std::unordered_map<unsigned long long, std::shared_ptr<EventPool>> pools_;
  std::unordered_map<Ticket, Pair> open_;
  std::vector<Pair> pending_;
  size_t collect_at_ = kCollectEvery;
};

}  // namespace

std::shared_ptr<Toolkit> make_event_toolkit(const Owner& owner) {
  return std::make_shared<EventToolkit>(owner);
}

}  // namespace kernelprof
