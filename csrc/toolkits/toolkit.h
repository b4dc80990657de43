#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "clock.h"
#include "cuda/launch_config.h"
#include "metrics/follow_up.h"
#include "scopes.h"
#include "sink.h"

namespace kernelprof {

/// Which counters to read, and for which launches.
struct CounterOptions {
  /// Metric names by CUPTI's chip name; those under "" serve every other chip.
  std::map<std::string, std::vector<std::string>> metrics;
  /// By chip too. With an entry, each shape of a kernel is replayed once for `metrics`, and once
  /// more if their values call for it.
  std::map<std::string, std::vector<FollowUp>> follow_ups;
  std::vector<std::string> kernels;  ///< globs; none means every kernel but NCCL's
  uint64_t skip = 0;
  std::optional<uint64_t> limit;
  std::string image_folder;  ///< if set, each launch's raw counter image is saved there
  /// So many launches of each kernel that `kernels` and `skip` allow are sampled for their lines.
  uint32_t sampled_launches = 0;

  bool asks_for_any() const { return !metrics.empty() || sampled_launches; }
};

/// What the cupti toolkit records beyond kernels, copies and API calls.
struct TraceOptions {
  bool memory = false;
  bool callers = false;
  /// Records are wanted soon after their work, as the process may die at any time.
  bool prompt = false;
  bool is_the_runs = false;
  /// Otherwise only those that give the GPU work are recorded.
  bool all_calls = true;
  /// Calls that begin after this Unix time are left out, with their work.
  int64_t end_ns = INT64_MAX;
};

/// Unlike an address, it is never used twice. Never 0.
uint64_t next_serial();

/// What a toolkit needs of the profiler that owns it.
struct Owner {
  uint64_t serial;
  Clock clock;
  std::shared_ptr<Sink> sink;
  TraceOptions options{};
  class KernelProfiler* profiler = nullptr;

  /// The owner's last entry in this thread's current task, open or not, or null.
  const EntryPtr& last_entry() const;
};

/// Names a measurement between `begin` and `end`.
using Ticket = uint32_t;
constexpr Ticket kNoTicket = 0;

enum class Outcome {
  kTimed,
  kUntimed,  ///< a kernel ran, but the interval holds more than it (a compiler, say)
  kNothingRan,
};

/// What to do, on stopping, about work that is still running.
enum class Ending {
  kWait,
  kPoll,  ///< give it a second, and make no CUDA call
};

/// One way to measure. It records from construction, which throws if it cannot, until `stop`.
/// Later failures become warnings. The defaults are the `host` toolkit, which adds nothing to the
/// host times that the profiler takes for every scope.
class Toolkit {
 public:
  virtual ~Toolkit() = default;

  /// Brackets a launch, for toolkits that cannot see one by themselves. `flags` are LaunchFlags.
  virtual Ticket begin(const LaunchConfig&, ScopeId, uint8_t /*flags*/) { return kNoTicket; }
  virtual void describe(Ticket, const LaunchConfig&) {}
  virtual void end(Ticket, Outcome) {}

  /// False if this toolkit cannot read counters.
  virtual bool set_counters(const CounterOptions&) { return false; }

  /// Something needs to know of each launch as it is made, and `launches_unwatched` is set.
  virtual void watch_launches() {}

  /// Waits for the work seen so far.
  virtual void wait() {}
  /// Writes the records of finished work to the sink.
  virtual void deliver() {}
  /// Likewise, for up to a second; whether no record is left.
  virtual bool poll() { return true; }
  virtual void stop(Ending) {}
};

std::shared_ptr<Toolkit> make_event_toolkit(const Owner& owner);
std::shared_ptr<Toolkit> make_cupti_toolkit(const Owner& owner);

}  // namespace kernelprof
