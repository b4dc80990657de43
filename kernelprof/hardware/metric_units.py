"""A metric's unit, from its name.

CUPTI's own units cannot be shown: some versions ignore the suffix, and some run two units together.
"""

import re

#: The names that follow no grammar. The first pattern that matches decides.
_IRREGULAR = {
    r"^device__attribute_.*clock_rate$": "kHz",
    r"^device__attribute_(.*shared_memory.*|total_.*memory|.*l2.*_size)$": "byte",
    r"^launch__(shared_mem|stack_size|persisting)": "byte",
    r"^launch__occupancy_limit": "block",
    r"^launch__registers": "register/thread",
    r"^launch__thread_count": "thread",
    r"^(device|launch)__|_x\d$": "",
    r"pcsamp_(warps|sample_count)": "sample",
    r"maximum_warps": "warp",
}
#: What a base name counts is the first of these words in it.
_QUANTITIES = {
    "bytes": "byte",
    "sectors?": "sector",
    "wavefronts?": "wavefront",
    "requests?": "request",
    "conflicts": "conflict",
    "cycles|latency": "cycle",
    "inst": "instruction",
    "warps": "warp",
    "ctas": "block",
    "threads": "thread",
    "ops": "operation",
    "time": "nanosecond",
}
_WORD = re.compile(rf"(?<![a-z\d])(?:{'|'.join(f'({it})' for it in _QUANTITIES)})(?![a-z\d])")


def _quantity(words: str) -> str:
    found = _WORD.search(words)
    return list(_QUANTITIES.values())[found.lastindex - 1] if found and found.lastindex else ""


def _per(counted: str, basis: str) -> str:
    return f"{counted}/{basis}" if counted else f"per {basis}"


def unit_of(name: str) -> str:
    """Such as "byte", "percent", "sector/second" or "per cycle"; empty if the name cannot tell."""
    # What stands before the "__" is the hardware unit, and may have dots of its own.
    base, _, suffix = name.rpartition("__")[2].partition(".")
    if "pct" in suffix or "pct" in base.split("_") or base.endswith("throughput"):
        return "percent"
    for pattern, unit in _IRREGULAR.items():
        if not suffix and re.search(pattern, name):
            return unit
    counted, last = _quantity(base), suffix.rpartition(".")[2]
    if last == "per_second":
        return _per(counted, "second")
    if last.startswith("per_cycle") or last in ("peak_sustained", "peak_burst"):
        return _per(counted, "cycle")
    if last in ("ratio", "max_rate") or base.startswith("average_"):
        above, _, below = base.partition("_per_")
        sides = _quantity(above), _quantity(below)
        return "/".join(sides) if all(sides) and sides[0] != sides[1] else "ratio"
    return counted
