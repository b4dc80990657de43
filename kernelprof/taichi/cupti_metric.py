"""Metrics as columns of the trace table, and Taichi's five suites."""

import warnings
from dataclasses import dataclass

from kernelprof.metrics.presets import FIXED_PRESETS


@dataclass
class CuptiMetric:
    """The column `header` shows the metric `name`, times `scale`, through `val_format`."""

    name: str = ""
    header: str = "unnamed_header"
    val_format: str = "     {:8.0f} "
    scale: float = 1.0


_VOLUME = ("{:.3f} MB", 1e-6)
_RATE = ("{:.3f} GB/s", 1e-9)
_COUNT = ("{:.0f}", 1.0)
_PERCENT = ("{:.2f} %", 1.0)

# In the order of each preset's metrics.
_COLUMNS = {
    "global_access": {
        "global.R&W": _VOLUME,
        "global.R&W/s": _RATE,
        "global.R": _VOLUME,
        "global.R/s": _RATE,
        "global.W": _VOLUME,
        "global.W/s": _RATE,
    },
    "shared_access": dict.fromkeys(
        ("shared.trans.R", "shared.trans.W", "bank.conflict.W", "bank.conflict.R"), _COUNT
    ),
    "atomic_access": dict.fromkeys(("global.atom", "global.red"), _COUNT),
    "cache_hit_rate": dict.fromkeys(("L1.hit", "L2.hit"), _PERCENT),
    "device_utilization": dict.fromkeys(
        ("core.uti", "mem.uti", "shared.uti", "L1.uti", "L2.uti"), _PERCENT
    ),
}


def _suite(name: str) -> list[CuptiMetric]:
    columns = zip(FIXED_PRESETS[name], _COLUMNS[name].items(), strict=True)
    return [CuptiMetric(metric, header, *display) for metric, (header, display) in columns]


default_cupti_metrics = _suite("global_access")[:1]


def get_predefined_cupti_metrics(name: str = "") -> list[CuptiMetric] | None:
    """A suite's metrics; None, with a warning that lists the suites, for an unknown name."""
    if name not in _COLUMNS:
        warnings.warn(f"unknown metric suite {name!r}: choose {', '.join(_COLUMNS)}", stacklevel=2)
        return None
    return _suite(name)
