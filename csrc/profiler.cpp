#include "profiler.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cpu/scope_log.h"
#include "cuda/device.h"
#include "cuda/driver.h"
#include "error.h"
#include "names.h"
#include "process.h"

namespace kernelprof {
namespace {

constexpr std::chrono::milliseconds kFlushInterval{200};
constexpr Consequence kUnwritten{code::kMissingWork, "Some records were not written"};

std::shared_ptr<Toolkit> make_toolkit(const std::string& name, const Owner& owner) {
  if (name == "cupti") return make_cupti_toolkit(owner);
  if (name == "event") return make_event_toolkit(owner);
  if (name == "host") return std::make_shared<Toolkit>();
  throw Error("unknown toolkit '" + name + "': choose cupti, event or host");
}

}  // namespace

uint64_t next_serial() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

const EntryPtr& Owner::last_entry() const {
  static const EntryPtr none;
  const auto& handles = this_thread().handles;
  for (auto entry = handles.rbegin(); entry != handles.rend(); ++entry) {
    if ((*entry)->profiler == serial && (*entry)->is_open()) return *entry;
  }
  const auto find = find_tasks_entry.load();
  const EntryPtr* entry = find ? find(options.is_the_runs) : nullptr;
  return entry && *entry && (*entry)->profiler == serial ? *entry : none;
}

KernelProfiler::KernelProfiler(TraceOptions options)
    : pid_(getpid()),
      sink_(std::make_shared<Sink>()),
      owner_{next_serial(), Clock{}, sink_, options, this},
      toolkit_(make_toolkit("host", owner_)),
      traced_(owner_.clock.now()) {}

KernelProfiler::~KernelProfiler() {
  if (forked()) {
    new std::shared_ptr<Toolkit>(toolkit_);  // leaked, so that its destructor never runs
    static_cast<void>(ticker_.release());
  } else {
    ticker_.reset();
    toolkit_->stop(Ending::kWait);
  }
}

bool KernelProfiler::forked() const { return getpid() != pid_; }

std::shared_ptr<Toolkit> KernelProfiler::toolkit() const {
  std::lock_guard lock(mutex_);
  return toolkit_;
}

std::string KernelProfiler::toolkit_name() const {
  std::lock_guard lock(mutex_);
  return toolkit_name_;
}

void KernelProfiler::set_profiler_toolkit(const std::string& name, Ending ending) {
  if (forked()) throw Error("a profiler cannot be used in a forked child; create one there");
  std::lock_guard switching(switching_);
  if (name == toolkit_name()) return;
  auto other = make_toolkit(name, owner_);
  {
    std::lock_guard lock(mutex_);
    toolkit_name_ = name;
    toolkit_.swap(other);
  }
  if (name != "host") sink_->note("toolkit", name);
  other->stop(ending);
}

void KernelProfiler::close(Ending ending) {
  if (forked()) return;
  ticker_.reset();
  if (ending == Ending::kWait) note_surroundings();
  set_profiler_toolkit("host", ending);
  if (!spools_) return;
  spool_.flush(true);
  spool_.close();
}

void KernelProfiler::start_spooling() {
  if (std::exchange(spools_, true)) return;
  sink_->when_full([this] { attempt(*sink_, kUnwritten, [&] { flush(); }); });
  sink_->note("origin", std::to_string(now()));
  note_process(*sink_);
}

void KernelProfiler::keep() {
  start_spooling();
  spool_.keep();
  sink_->note("kept", "");
}

void KernelProfiler::stream_to(const std::vector<std::string>& paths) {
  start_spooling();
  spool_.add_files(paths);
  flush();
  ticker_ = std::make_unique<Ticker>(kFlushInterval, [this] {
    attempt(*sink_, kUnwritten, [&] {
      update();
      flush();
    });
  });
}

void KernelProfiler::checkpoint() {
  attempt(*sink_, kUnwritten, [&] { spool_.flush(toolkit()->poll()); });
}

void KernelProfiler::note_surroundings() {
  if (!spools_) return;
  note_process(*sink_);
  if (toolkit_name() == "host") return;
  attempt(*sink_, {code::kMissingDetails, "The devices could not be read"},
          [&] { note_devices(*sink_); });
}

bool KernelProfiler::reinit_with_metrics(const CounterOptions& options) {
  if (forked() || !toolkit()->set_counters(options)) return false;
  if (!options.metrics.empty()) sink_->note("counters", "");
  if (options.sampled_launches) sink_->note("lines", "");
  return true;
}

std::string KernelProfiler::get_device_name() const {
  const std::vector<Device> visible = devices();
  if (visible.empty()) throw Error("there is no device yet: CUDA has not been initialised");
  return visible.at(current_context() ? current_device() : 0).name;
}

EntryPtr KernelProfiler::enter(uint32_t label, ScopeKind kind, const EntryPtr& around) {
  const ThreadState& thread = this_thread();
  auto entry = std::make_shared<Entry>(owner_.serial, label, kind, thread.id);
  const ScopeId parent = around && around->profiler == owner_.serial
                             ? sink_->enter(*entry, around)
                             : sink_->enter(*entry, nullptr);
  watch_launches();
  cpu::log_entry(*entry, parent);
  entry->compile_ns_at_entry = thread.compile_ns;
  entry->start_ns = owner_.clock.now();
  return entry;
}

void KernelProfiler::leave(Entry& entry) {
  int64_t duration_ns = owner_.clock.now() - entry.start_ns;
  cpu::log_exit(entry);
  if (entry.kind() != ScopeKind::kRegion) {
    const int64_t compile_ns = this_thread().compile_ns - entry.compile_ns_at_entry;
    duration_ns -= std::clamp<int64_t>(compile_ns, 0, duration_ns);
  }
  sink_->leave(entry, duration_ns);
}

KernelProfiler::Handle KernelProfiler::open_handle(const std::string& name, ScopeKind kind,
                                                   const LaunchConfig& config) {
  const EntryPtr entry = enter(labels().intern(name), kind, owner_.last_entry());
  this_thread().handles.push_back(entry);
  const auto timer = toolkit();
  const Ticket ticket = timer->begin(config, entry->id(), 0);
  std::lock_guard lock(mutex_);
  handles_[entry->id()] = {entry, timer, ticket};
  return entry->id();
}

KernelProfiler::Handle KernelProfiler::trace(const std::string& name, const LaunchConfig& config) {
  if (toolkit_name() == "host") {
    sink_->warn(code::kUnsupported,
                name + " was not timed: the host toolkit cannot time GPU kernels.");
  }
  return open_handle(name, ScopeKind::kKernel, config);
}

KernelProfiler::Handle KernelProfiler::start_with_handle(const std::string& name, CUstream stream) {
  LaunchConfig config;
  config.stream = stream;
  return open_handle(name, toolkit_name() == "host" ? ScopeKind::kFunction : ScopeKind::kKernel,
                     config);
}

void KernelProfiler::stop(Handle handle) {
  std::unique_lock lock(mutex_);
  const auto open = handles_.extract(handle);
  lock.unlock();
  if (!open) throw Error("handle " + std::to_string(handle) + " is not open");
  open.mapped().toolkit->end(open.mapped().ticket, Outcome::kTimed);
  leave(*open.mapped().entry);
  auto& handles = this_thread().handles;
  const auto has_ended = [](const EntryPtr& entry) { return !entry->is_open(); };
  handles.erase(std::remove_if(handles.begin(), handles.end(), has_ended), handles.end());
}

Launch KernelProfiler::record_kernel_attributes(const LaunchConfig& config) {
  Launch attributes;
  read_attributes(config, attributes);
  const ScopeId innermost = current_scope();
  std::lock_guard lock(mutex_);
  if (const auto open = handles_.find(innermost); open != handles_.end()) {
    open->second.toolkit->describe(open->second.ticket, config);
  }
  return attributes;
}

void KernelProfiler::sync() {
  if (forked()) return;
  toolkit()->wait();
  update();
  note_surroundings();
}

void KernelProfiler::update() {
  if (!forked()) toolkit()->deliver();
}

void KernelProfiler::clear() {
  sync();
  std::lock_guard lock(mutex_);
  sink_->clear();
  traced_ = TracedRecords(owner_.clock.now());
}

std::vector<TracedRecord> KernelProfiler::get_traced_records() {
  std::lock_guard lock(mutex_);
  traced_.add(sink_->take());
  return traced_.records();
}

std::vector<KernelStatistics> KernelProfiler::statistics_on_traced_records() {
  std::lock_guard lock(mutex_);
  traced_.add(sink_->take());
  return traced_.statistics();
}

}  // namespace kernelprof
