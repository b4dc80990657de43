#pragma once

#include "profiler.h"

namespace kernelprof {

/// Opens a scope in this thread's Python context, so that it follows the task, and the tasks and
/// threads that are given copies of that context. It needs the GIL.
EntryPtr enter_in_task(KernelProfiler& profiler, uint32_t label, ScopeKind kind);

/// Whether launches look for such scopes. Turn it off before the interpreter goes.
void follow_tasks(bool follows);

/// Tells this thread's current task from every other that is alive.
uintptr_t task_id();

}  // namespace kernelprof
