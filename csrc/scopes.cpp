#include "scopes.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "background_thread.h"

namespace kernelprof {

std::atomic<const EntryPtr* (*)(bool)> find_tasks_entry{nullptr};

ThreadState& this_thread() {
  // Not a thread_local object: exit handlers may make CUDA calls, and so reach our callbacks,
  // after the main thread's would have been destroyed.
  static thread_local ThreadState* state = nullptr;
  if (!state) {
    const BlockedSignals while_allocating;
    static const pthread_key_t cleanup = [] {
      pthread_key_t key{};
      pthread_key_create(&key, [](void*) {
        delete state;
        state = nullptr;
      });
      pthread_atfork(nullptr, nullptr, [] {
        if (state) state->id = getpid();
      });
      return key;
    }();
    state = new ThreadState;
    state->id = static_cast<int32_t>(syscall(SYS_gettid));
    pthread_setspecific(cleanup, state);
  }
  return *state;
}

}  // namespace kernelprof
