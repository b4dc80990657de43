"""The units of Nsight Compute's CSV exports, and the labels that stand for metric names."""

import functools

from kernelprof.hardware.metric_names import DRAM_RATE, DURATION, OF_ACTIVE, OF_ELAPSED

_NANOSECONDS = {
    prefix + second: factor
    for prefix, factor in (("n", 1), ("u", 1e3), ("µ", 1e3), ("μ", 1e3), ("m", 1e6), ("", 1e9))
    for second in ("s", "second")
}
_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY_PREFIXES = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_SCALABLE = ("byte", "bytes", "b", "hz")
_FACTORS = {
    prefix + unit: factor
    for prefix, factor in (_PREFIXES | _BINARY_PREFIXES).items()
    for unit in _SCALABLE
}


@functools.cache
def scale(unit: str) -> float:
    """What makes a value one of nanoseconds, bytes, or either per second."""
    top, _, bottom = unit.strip().lower().partition("/")
    # Nsight Compute scales "%/Kbyte" as if the prefix stood above the line.
    per = _NANOSECONDS[bottom] / 1e9 if bottom in _NANOSECONDS else 1 / _FACTORS.get(bottom, 1)
    return (_NANOSECONDS.get(top) or _FACTORS.get(top, 1)) / per


def is_time(unit: str) -> bool:
    return unit.strip().lower() in _NANOSECONDS


# By lower-case label. Labels changed between versions, and the GUI has some of its own.
_LABELS = {
    label: name
    for name, labels in {
        DURATION: "duration",
        f"sm__throughput{OF_ELAPSED}": "compute (sm) throughput|compute (sm)|compute throughput|sm",
        f"gpu__compute_memory_throughput{OF_ELAPSED}": "memory throughput|memory",
        f"gpu__dram_throughput{OF_ELAPSED}": "dram throughput|sol dram|sol fb",
        f"l1tex__throughput{OF_ACTIVE}": "l1/tex cache throughput|sol l1/tex cache|sol tex",
        f"lts__throughput{OF_ELAPSED}": "l2 cache throughput|sol l2 cache|sol l2",
        "gpc__cycles_elapsed.max": "elapsed cycles",
        "gpc__cycles_elapsed.avg.per_second": "sm frequency",
        "dram__cycles_elapsed.avg.per_second": "dram frequency|memory frequency",
        "l1tex__t_sector_hit_rate.pct": "l1/tex hit rate",
        "lts__t_sector_hit_rate.pct": "l2 hit rate",
        "sm__inst_executed.avg.per_cycle_active": "executed ipc active",
        "smsp__inst_executed.sum": "executed instructions",
        f"smsp__issue_active{OF_ACTIVE}": "one or more eligible",
        "smsp__issue_active.avg.per_cycle_active": "issued warp per scheduler",
        "smsp__warps_active.avg.per_cycle_active": "active warps per scheduler",
        "smsp__warps_eligible.avg.per_cycle_active": "eligible warps per scheduler",
        "smsp__average_warp_latency_per_inst_issued.ratio": "warp cycles per issued instruction",
        "smsp__thread_inst_executed_per_inst_executed.ratio": "avg. active threads per warp",
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio": (
            "avg. not predicated off threads per warp"
        ),
        "sm__cycles_active.avg": "sm active cycles|average sm active cycles",
        "device__attribute_multiprocessor_count": "# sms",
        "launch__block_size": "block size",
        "launch__grid_size": "grid size",
        "launch__thread_count": "threads",
        "launch__registers_per_thread": "registers per thread|# registers",
        "launch__shared_mem_config_size": "shared memory configuration size",
        "launch__shared_mem_per_block_static": "static shared memory per block",
        "launch__shared_mem_per_block_dynamic": "dynamic shared memory per block",
        "launch__waves_per_multiprocessor": "waves per sm",
        "launch__occupancy_limit_barriers": "block limit barriers",
        "launch__occupancy_limit_blocks": "block limit sm",
        "launch__occupancy_limit_registers": "block limit registers",
        "launch__occupancy_limit_shared_mem": "block limit shared mem",
        "launch__occupancy_limit_warps": "block limit warps",
        "sm__maximum_warps_avg_per_active_cycle": "theoretical active warps per sm",
        "sm__maximum_warps_per_active_cycle_pct": "theoretical occupancy",
        f"sm__warps_active{OF_ACTIVE}": "achieved occupancy",
        "sm__warps_active.avg.per_cycle_active": "achieved active warps per sm",
    }.items()
    for label in labels.split("|")
}


@functools.cache
def metric_name(label: str, unit: str) -> str:
    """A label that stands for no known metric is kept as it is."""
    key = label.lower().removesuffix(" [%]")
    if key == "memory throughput" and "/" in unit:
        return DRAM_RATE
    return _LABELS.get(key, label.lower() if label.isupper() and "_" in label else label)
