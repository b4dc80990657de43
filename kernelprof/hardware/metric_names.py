"""The names of metrics that readers, rules and presets all use."""

import re

OF_ACTIVE = ".avg.pct_of_peak_sustained_active"
OF_ELAPSED = ".avg.pct_of_peak_sustained_elapsed"

DURATION = "gpu__time_duration.sum"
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


def of_elapsed(*bases: str) -> tuple[str, ...]:
    return tuple(base + OF_ELAPSED for base in bases)
