"""The names and codes of Nsight Systems' SQLite exports."""

from kernelprof.model.vocabulary import CONTEXT, MARK, MEMORY_KINDS, PUSH_POP, START_END

KERNEL, MEMCPY, MEMSET, RUNTIME, SYNCHRONIZATION, GRAPH_TRACE = (
    f"CUPTI_ACTIVITY_KIND_{kind}"
    for kind in ("KERNEL", "MEMCPY", "MEMSET", "RUNTIME", "SYNCHRONIZATION", "GRAPH_TRACE")
)
NVTX = "NVTX_EVENTS"
MEMORY = "CUDA_GPU_MEMORY_USAGE_EVENTS"

#: Our own additions, for what that schema has no place for.
OTHER_LAUNCHES, REGIONS, PROCESSES, NOTES = (
    f"KERNELPROF_{name}" for name in ("OTHER_LAUNCHES", "REGIONS", "PROCESSES", "NOTES")
)

#: The 70s are ranges from NVTXT files.
STYLES = {34: MARK, 59: PUSH_POP, 60: START_END, 70: PUSH_POP, 71: START_END}
DOMAIN_CREATED = 75

#: The last is our own.
MEMORY_KINDS_BY_CODE = {**dict(enumerate(MEMORY_KINDS)), 255: CONTEXT}

#: A global id is a machine, a process and a thread; the last two take this many bits each.
ID_BITS = 24
ID_MASK = (1 << ID_BITS) - 1

#: Those of our tables that say who asked for the work. They keep their columns' names.
OF_CALLERS = {name: f"KERNELPROF_{name.upper()}" for name in ("operators", "stacks", "origins")}
