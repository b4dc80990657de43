"""One file per rule. Its docstring and its fixes make up its section of docs/rules.md."""

from kernelprof.rules.launch import (
    achieved_occupancy,
    cpi_stall,
    fp_instructions,
    high_pipe_utilization,
    issue_slot_utilization,
    launch_configuration,
    memory_aperture_usage,
    memory_cache_access_pattern,
    memory_l2_compression,
    shared_memory_conflicts,
    slow_pipe_limiter,
    sol_bottleneck,
    sol_fp_roofline,
    theoretical_occupancy,
    thread_divergence,
    uncoalesced_global_access,
    uncoalesced_shared_access,
    workload_imbalance,
)

#: Of two findings with the same gain, that of the earlier rule comes first.
MODULES = (
    sol_bottleneck,
    uncoalesced_global_access,
    memory_cache_access_pattern,
    shared_memory_conflicts,
    uncoalesced_shared_access,
    memory_aperture_usage,
    launch_configuration,
    theoretical_occupancy,
    achieved_occupancy,
    cpi_stall,
    thread_divergence,
    workload_imbalance,
    sol_fp_roofline,
    fp_instructions,
    high_pipe_utilization,
    slow_pipe_limiter,
    issue_slot_utilization,
    memory_l2_compression,
)
