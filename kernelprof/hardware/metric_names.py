"""The names of metrics that readers, rules and presets all use."""

import re

OF_ACTIVE = ".avg.pct_of_peak_sustained_active"
OF_ELAPSED = ".avg.pct_of_peak_sustained_elapsed"

DURATION = "gpu__time_duration.sum"
CYCLES = "gpc__cycles_elapsed.max"
SM_CYCLES = ("sm__cycles_active.sum", "sm__cycles_elapsed.sum")
DRAM_BYTES = "dram__bytes.sum"
DRAM_RATE = "dram__bytes.sum.per_second"
#: Blocks per multiprocessor, if only that resource counted.
BLOCK_LIMITS = {
    resource: f"launch__occupancy_limit_{resource}"
    for resource in ("blocks", "registers", "shared_mem", "warps")
}

#: Link metrics belong to the device: CUPTI will not collect them with a kernel's counters.
DEVICE_LEVEL = ("pcie__", "nvlrx__", "nvltx__")
#: What only Nsight Compute's per-instruction counts give.
PER_INSTRUCTION = ("memory_l1_", "memory_l2_", "derived__", "sass__")


_COUNTER = re.compile(
    r"(?!launch|device|profiler|derived)[a-z\d]+__\w+\.[\w.]+(?<!\.peak_sustained)"
)


def is_counter(name: str) -> bool:
    """Whether the hardware counts it, unlike the time, the launch's shape and the chip's peaks."""
    return name != DURATION and _COUNTER.fullmatch(name) is not None


_OF_A_SERIES = re.compile(
    # Sampled over time, and over more than the launch: only a count survives the sum.
    r"(pmsampling:|(\w+\.)*Triage\w*\.).*(?<!\.sum)(?<!\.avg)"
    # Given for each instruction, or for each point of a curve.
    r"|derived__(derivative_)?avg_thread_.*|derived__memory_l1_conflicts_shared_nway"
    r"|memory_(access_size_|access_)?type|(launch__|derived__pct_)occupancy_per_.*"
    # Lists of addresses, times or names.
    r"|launch__function_pcs|profiler__timestamp_.*|numa__.*|nvlink__dev_display_name_all"
    r"|profiler__pm(warp)?sampl\w+_interval_.*|derived_tempMetric\d+"
)


def has_a_value(name: str) -> bool:
    """For a series, Nsight Compute stores the sum or the count, even where that means nothing."""
    return not _OF_A_SERIES.fullmatch(name)


def of_elapsed(*bases: str) -> tuple[str, ...]:
    return tuple(base + OF_ELAPSED for base in bases)


def thread_rates(letter: str) -> tuple[str, ...]:
    """The threads' adds, multiplies and multiply-adds per cycle; `letter` is "f" or "d"."""
    return tuple(
        f"smsp__sass_thread_inst_executed_op_{letter}{operation}_pred_on.sum.per_cycle_elapsed"
        for operation in ("add", "mul", "fma")
    )
