"""Statistics as Taichi gives them: in milliseconds, over traced and replayed launches alike."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.common.columns import groups, read
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.recording import Recording

# Taichi compiles a kernel into tasks, with symbols such as fill_c76_0_kernel_1_range_for.
_GENERATED = re.compile(r"(?P<kernel>.+)_c(?P<instance>\d+_\d+)_kernel_(?P<task>\d+)_\w+")


@dataclass(frozen=True)
class QueryResult:
    counter: int
    min: float
    max: float
    avg: float

    @property
    def total(self) -> float:
        return self.avg * self.counter


def _result(durations_ns: Any) -> QueryResult | None:
    milliseconds = np.asarray(durations_ns, float) / 1e6
    timed = milliseconds[~np.isnan(milliseconds)]
    if not timed.size:
        return None
    return QueryResult(timed.size, float(timed.min()), float(timed.max()), float(timed.mean()))


def of_one_timer(launches: pa.Table) -> pa.Table:
    """The GPU's launches if there are any, as host and GPU times are never added."""
    on_gpu = launches.filter(pc.not_equal(launches["timer"], "host"))
    return on_gpu if on_gpu.num_rows else launches


def results_by_name(launches: pa.Table) -> dict[str, QueryResult]:
    """Lists a result for each kernel's name, largest total first."""
    durations = read(launches["duration_ns"])
    results = ((name, _result(durations[rows])) for name, rows in groups(launches["name"]).items())
    return dict(sorted(((name, r) for name, r in results if r), key=lambda item: -item[1].total))


def query(recording: Recording, name: str) -> QueryResult:
    launches = recording.launches.select(["name", "timer", "duration_ns"])
    names = launches["name"].unique().to_pylist()
    generated = [match for match in map(_GENERATED.fullmatch, names) if match]
    calls = recording.regions.filter((pc.field("call") == name) & pc.field("timer").is_valid())
    if calls.num_rows:
        durations = calls["gpu_ns"]
    elif name in names:
        durations = of_one_timer(launches.filter(pc.field("name") == name))["duration_ns"]
    elif tasks := [match for match in generated if match["kernel"] == name]:
        durations = _time_per_call(launches, tasks)
    else:
        raise unknown_name(
            "kernel", name, dict.fromkeys([*(m["kernel"] for m in generated), *names])
        )
    if result := _result(durations):
        return result
    raise UsageError(f"no launch of {name!r} has a time. {' '.join(recording.warnings)}")


def _time_per_call(launches: pa.Table, tasks: list[re.Match[str]]) -> Any:
    """A call launches the tasks of one template instance in rising order."""
    which = pc.index_in(launches["name"].cast(pa.string()), pa.array([task[0] for task in tasks]))
    durations = np.asarray(launches["duration_ns"].filter(which.is_valid()), float)
    which = np.asarray(which.drop_null())
    number = np.array([int(task["task"]) for task in tasks])[which]
    instance = np.array([task["instance"] for task in tasks])[which]
    begins_call = (number[1:] <= number[:-1]) | (instance[1:] != instance[:-1])
    return np.add.reduceat(durations, np.flatnonzero(np.append(True, begins_call)))
