// What the parts of the stand-in CUPTI share.
#pragma once

#include <cupti.h>

#include "machine.h"

namespace standin {

/// A function of NVIDIA's own CUPTI.
void* real_function(const char* name);
/// Takes a kernel's counters if a range is open; whether it did.
bool replay(const Work& work);
/// Whether any range profiler is enabled.
bool holds_counters();
bool is_profiler_initialized();
/// Takes a kernel's samples or exact counts, if either is on.
void measure_lines(const Work& work);
bool is_sampling_enabled();
bool is_sampling();
bool is_patching();
void finalize_lines();
void note_module_load();
bool traces_kernels();
void stop_tracing_kernels();
/// Whether this thread is in the callback of a module's loading, or at a driver call's entry.
extern thread_local bool in_resource_callback, in_entry_callback;
/// Loses the range profiler's state, as cuptiFinalize does.
void finalize_profiler();
/// Whether this is a child forked after CUPTI was attached, where the real one hangs.
bool forked();

}  // namespace standin

#define REAL(name) reinterpret_cast<decltype(&name)>(standin::real_function(#name))

#define STANDIN_HOST_CALL() \
  if (const int fault = standin::enter(__func__)) return static_cast<CUptiResult>(fault)

#define STANDIN_CUPTI_CALL()           \
  if (standin::forked()) std::abort(); \
  STANDIN_HOST_CALL()
