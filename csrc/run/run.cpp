#include "run/run.h"

#include <link.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "background_thread.h"
#include "cuda/cupti_api.h"
#include "process.h"

namespace kernelprof {
namespace {

std::atomic<Run*> instance{nullptr};
std::atomic<bool> tried{false};
bool forked = false;
std::mutex* starting = new std::mutex;

/// The CUPTI that the process has already, if any: two copies would not know of each other.
std::string loaded_cupti(std::string otherwise) {
  const auto check = [](dl_phdr_info* module, size_t, void* path) {
    if (!std::strstr(module->dlpi_name, "/libcupti.so")) return 0;
    *static_cast<std::string*>(path) = module->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(check, &otherwise);
  return otherwise;
}

void sleep_until(int64_t unix_ns) {
  using namespace std::chrono;
  std::this_thread::sleep_until(time_point<system_clock, nanoseconds>(nanoseconds(unix_ns)));
}

}  // namespace

Run* Run::started() { return instance; }

Run* Run::current() {
  if (tried) return instance;
  const BlockedSignals while_starting;
  [[maybe_unused]] static const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
    instance = nullptr;
    tried = false;
    forked = true;
    background_threads = 0;
    starting = new std::mutex;
  });
  std::lock_guard lock(*starting);
  const char* path = std::getenv(kRunVariable);
  if (!tried && path) {
    try {
      instance = new Run(path);
      watch_for_the_end();
    } catch (const std::exception& error) {
      // There is no file to put a warning in.
      std::fprintf(stderr, "kernelprof: process %d is not recorded: %s\n", getpid(), error.what());
    }
  }
  tried = true;
  return instance;
}

Run::Run(const std::string& settings_path)
    : settings_(RunSettings::load(settings_path)),
      spool_prefix_(std::filesystem::path(settings_path).replace_filename(process_name())),
      profiler_(std::make_shared<KernelProfiler>(
          TraceOptions{true, settings_.callers, true, true, true, settings_.end_ns})),
      began_(profiler_->now() >= settings_.begin_ns) {
  profiler_->sink().set_muted(!began_);
  if (forked) profiler_->sink().note("forked", "");
  profiler_->stream_to({next_spool()});
  if (profiler_->now() >= settings_.end_ns) {
    profiler_->sink().set_muted(true);
    finish();
  } else if (!began_ || settings_.end_ns != RunSettings().end_ns) {
    background_thread([this] { keep_to_the_window(); }).detach();
  }
}

std::string Run::next_spool() { return spool_prefix_ + '.' + std::to_string(spools_++) + ".spool"; }

void Run::keep_to_the_window() {
  sleep_until(settings_.begin_ns);
  {
    std::lock_guard lock(mutex_);
    began_ = true;
    profiler_->sink().set_muted(finished_);
    reconcile(Ending::kPoll);
  }
  if (settings_.end_ns == RunSettings().end_ns) return;
  sleep_until(settings_.end_ns);
  finish();
}

void Run::trace_cuda() {
  const BlockedSignals while_starting;  // and from the threads that CUPTI starts
  std::lock_guard lock(mutex_);
  cuda_started_ = true;
  note_process(profiler_->sink());
  reconcile(Ending::kPoll);
}

Run::Loan::Loan(KernelProfiler* borrower) : borrower_(borrower) {
  if (!run_) return;
  std::lock_guard lock(run_->mutex_);
  if (!run_->borrower_) run_->borrower_ = borrower;
  if (!borrower) {
    run_->profiler_->sink().warn(code::kMissingWork,
                                 "GPU work is missing while a KernelProfiler held CUPTI.");
  }
  ++run_->loans_;
  run_->reconcile(Ending::kWait);
}

Run::Loan::~Loan() {
  if (!run_) return;
  std::lock_guard lock(run_->mutex_);
  --run_->loans_;
  if (run_->borrower_ == borrower_) run_->borrower_ = nullptr;
  run_->reconcile(Ending::kWait);
}

void Run::reconcile(Ending ending) {
  if (!cuda_started_ || finished_) return;
  const bool traced =
      attempt(profiler_->sink(), {code::kMissingWork, "A process's GPU work was not traced"}, [&] {
        if (!began_ || loans_ > 0) return profiler_->set_profiler_toolkit("host", ending);
        if (profiler_->toolkit_name() == "cupti") return;
        load_cupti(loaded_cupti(settings_.cupti_path));
        if (settings_.counters.asks_for_any()) load_counter_libraries();
        profiler_->set_profiler_toolkit("cupti");
        profiler_->reinit_with_metrics(settings_.counters);
        finish_at_exit();
      });
  if (!traced) profiler_->sink().note("untraced", "");
}

void Run::checkpoint() {
  const BlockedSignals until_written;  // our handler would wait for the lock
  std::lock_guard lock(mutex_);
  if (finished_) return;
  note_process(profiler_->sink());
  if (borrower_) borrower_->checkpoint();
  profiler_->checkpoint();
}

void Run::finish() {
  const BlockedSignals until_written;
  std::lock_guard lock(mutex_);
  if (finished_.exchange(true)) return;
  profiler_->sink().freeze();
  if (borrower_) borrower_->checkpoint();
  attempt(profiler_->sink(), {code::kMissingWork, "The trace may be incomplete"},
          [&] { profiler_->close(Ending::kPoll); });
  profiler_->sink().set_muted(true);
}

}  // namespace kernelprof

/// The driver calls this, in the library that CUDA_INJECTION64_PATH names, as CUDA starts.
extern "C" int InitializeInjection() {
  if (auto* run = kernelprof::Run::current()) run->trace_cuda();
  return 1;
}
