// The ways in which a process can end with time to write its last records.

#include <dlfcn.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "background_thread.h"
#include "host_python.h"
#include "run/run.h"

extern "C" void kernelprof_checkpoint() {
  if (auto* run = kernelprof::Run::started()) run->checkpoint();
}

namespace kernelprof {
namespace {

/// The interrupted thread may hold a lock that finishing needs, so the wait has a limit.
constexpr int kPatienceMs = 3000;

sem_t ending;
std::atomic<bool> written{false};
/// Over all the exit handlers.
std::atomic<int> waited_ms{0};

/// Has another thread finish, as this one may be inside a signal handler, ours or the program's.
void finish_elsewhere() {
  if (!Run::started()) return;
  sem_post(&ending);
  while (!written && waited_ms++ < kPatienceMs) poll(nullptr, 0, 1);
}

void on_fatal_signal(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  if (action.sa_handler != on_fatal_signal) return;  // called by the handler that replaced it
  finish_elsewhere();
  signal(number, SIG_DFL);
  raise(number);
}

/// After `pthread_exit` in main, the process ends with the program's last thread, but for ours.
/// Nothing is opened here, as that could take a descriptor that the program is about to.
bool only_our_threads_are_left() {
  char ignored;
  if (readlink("/proc/self/exe", &ignored, 1) >= 0 || errno != ENOENT) return false;
  const int ours = background_threads;
  struct stat tasks{};
  // It has two links of its own, and one for main's remains.
  return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == ours + 3u &&
         background_threads == ours;
}

/// False if the program's threads have all ended instead.
bool wait_for_notice() {
  for (;;) {
    timespec next_look{};
    clock_gettime(CLOCK_REALTIME, &next_look);
    ++next_look.tv_sec;
    if (sem_timedwait(&ending, &next_look) == 0) return true;
    if (only_our_threads_are_left()) return false;
  }
}

/// Only signals that would kill the program as it stands are taken, and they still do.
void watch_signals() {
  written = false;
  waited_ms = 0;
  sem_init(&ending, 0, 0);
  background_thread([] {
    const bool notified = wait_for_notice();
    Run::started()->finish();
    written = true;
    if (!notified) std::exit(0);
  }).detach();
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL) continue;
    action.sa_handler = on_fatal_signal;
    sigaction(number, &action, nullptr);
  }
}

// multiprocessing ends its forked workers with os._exit, after its own finalisers.
constexpr const char* kWatchWorker = R"(exec('''
import sys
util = sys.modules.get("multiprocessing.util")
def watch(_):
    try:
        import ctypes
        util.Finalize(None, ctypes.CDLL("libkernelprof.so").kernelprof_checkpoint, exitpriority=-99)
    except Exception:
        pass
if hasattr(util, "Finalize"):
    util.register_after_fork(sys, watch)
    if sys.modules["multiprocessing.process"].parent_process():
        watch(sys)
''', {})
)";

// The kernels that were sampled with no line table are compiled again while Python still has them.
constexpr const char* kAddLines = R"(exec('''
import atexit
@atexit.register
def add_lines():
    try:
        from kernelprof.compiled.twins import add_to_run
        add_to_run()
    except Exception:
        pass
''', {})
)";

/// Runs on Python's main thread, with the GIL.
int watch_python(void*) {
  // After a KeyboardInterrupt, Python finalises and then kills itself, skipping C's exit handlers.
  [[maybe_unused]] static const int registered =
      python_symbol<int(void (*)())>("Py_AtExit")(kernelprof_checkpoint);
  const auto execute = python_symbol<int(const char*, void*)>("PyRun_SimpleStringFlags");
  execute(kWatchWorker, nullptr);
  const Run* run = Run::started();
  if (run && run->settings().counters.sampled_launches) execute(kAddLines, nullptr);
  return 0;
}

}  // namespace

void finish_at_exit() { std::atexit(finish_elsewhere); }

void watch_for_the_end() {
  finish_at_exit();
  watch_signals();
  if (python_is_running()) {
    python_symbol<int(int (*)(void*), void*)>("Py_AddPendingCall")(watch_python, nullptr);
  }
}

}  // namespace kernelprof
