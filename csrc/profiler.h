#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "spool.h"
#include "ticker.h"
#include "toolkits/toolkit.h"
#include "traced_records.h"

namespace kernelprof {

/// Owns the records and one active toolkit. Any thread may use it; a handle must end on the
/// thread that began it. It starts under the `host` toolkit.
class KernelProfiler {
 public:
  using Handle = ScopeId;

  explicit KernelProfiler(TraceOptions options = {});
  KernelProfiler(const KernelProfiler&) = delete;
  ~KernelProfiler();

  /// "cupti", "event" or "host". Throws, and keeps the current one, if the new one cannot start.
  void set_profiler_toolkit(const std::string& name, Ending ending = Ending::kWait);
  std::string toolkit_name() const;
  /// False unless the toolkit reads counters. The records so far are kept.
  bool reinit_with_metrics(const CounterOptions& options);
  /// The device of the current context, or the first.
  std::string get_device_name() const;

  /// Call this just before launching a kernel, and `stop` just after.
  Handle trace(const std::string& name, const LaunchConfig& config);
  /// Like `trace` with no attributes; under `host` it times the host instead.
  Handle start_with_handle(const std::string& name, CUstream stream = nullptr);
  void stop(Handle handle);
  /// Reads a launch's attributes, and gives them to this thread's open handle if it has one.
  Launch record_kernel_attributes(const LaunchConfig& config);

  /// Waits for the GPU, then updates.
  void sync();
  /// Collects the records of finished work, without waiting.
  void update();
  /// Waits for the GPU and forgets every record and warning.
  void clear();
  /// Stops measuring and releases CUPTI. The records are kept.
  void close(Ending ending = Ending::kWait);

  /// As of the last `sync`, `update` or `close`.
  std::vector<TracedRecord> get_traced_records();
  std::vector<KernelStatistics> statistics_on_traced_records();

  // For front ends that read the records from a spool.
  /// Keeps the records for `kept`, in bounded memory.
  void keep();
  /// Writes the records to new files, five times a second, until `close`.
  void stream_to(const std::vector<std::string>& paths);
  /// Writes what has been collected.
  void flush() { spool_.flush(); }
  /// Gives running work a second, and writes everything, as whole if it is.
  void checkpoint();
  std::string kept() { return spool_.kept(); }

  /// `around` is the last entry of the same task, and may be another profiler's.
  EntryPtr enter(uint32_t label, ScopeKind kind, const EntryPtr& around);
  void leave(Entry& entry);
  /// For whoever is about to need to know of each launch as it is made. Scopes call it themselves.
  void watch_launches() {
    if (launches_unwatched && !forked()) toolkit()->watch_launches();
  }
  std::atomic<bool> launches_unwatched{false};  ///< for the toolkit to set
  ScopeId current_scope() const { return sink_->innermost(owner_.last_entry()).scope; }
  bool is_the_runs() const { return owner_.options.is_the_runs; }
  std::shared_ptr<Toolkit> toolkit() const;
  Sink& sink() { return *sink_; }
  int64_t now() const { return owner_.clock.now(); }

  /// CUPTI hangs, and the parent's CUDA objects are invalid, in a forked child.
  bool forked() const;

 private:
  struct OpenHandle {
    EntryPtr entry;
    std::shared_ptr<Toolkit> toolkit;
    Ticket ticket;
  };

  Handle open_handle(const std::string& name, ScopeKind kind, const LaunchConfig& config);
  void start_spooling();
  void note_surroundings();

  const pid_t pid_;
  const std::shared_ptr<Sink> sink_;
  const Owner owner_;

  std::mutex switching_;
  mutable std::mutex mutex_;
  std::string toolkit_name_ = "host";
  std::shared_ptr<Toolkit> toolkit_;
  std::unordered_map<Handle, OpenHandle> handles_;
  TracedRecords traced_;

  Spool spool_{*sink_};
  bool spools_ = false;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace kernelprof
