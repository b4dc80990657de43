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
