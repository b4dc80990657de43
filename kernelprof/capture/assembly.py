"""Joins the native core's records into a Recording, a column at a time."""

import os
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from kernelprof import _core
from kernelprof.capture.counter_records import counter_table
from kernelprof.capture.labels import LABELS
from kernelprof.capture.languages import kernel_languages
from kernelprof.capture.scope_tree import ScopeTree
from kernelprof.metrics.presets import DEVICE_LEVEL, PER_INSTRUCTION
from kernelprof.model import columns
from kernelprof.model.columns import Array
from kernelprof.model.device import Device
from kernelprof.model.recording import COPIES, LAUNCHES, REGIONS, Recording, make_table
from kernelprof.model.refusal import counter_refusal

#: "bytes" and "flops", by scope id, where a function gave them.
Declared = Mapping[str, Mapping[int, float]]

# By CUpti_ActivityMemcpyKind.
_COPY_KINDS = {
    **dict(
        enumerate(
            ("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"), 1
        )
    ),
    _core.MEMSET: "memset",
}
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_MEASURED = ("duration_ns", "device", "stream")
_ATTRIBUTES = ("registers_per_thread", "shared_bytes", "active_blocks_per_sm")


def _symbol(identifier: int) -> str | None:
    return _core.symbol(identifier).decode(errors="replace") or None


def _label_name(identifier: int) -> str | None:
    return LABELS[identifier].name if identifier else None


def _integers(values: Array) -> pa.Array:
    return columns.numbers(values, values == _core.ABSENT)


def _rank() -> int:
    values = (os.environ.get(variable, "") for variable in _RANK_VARIABLES)
    return next(
        (int(value) for value in values if value.isdecimal() and len(value) < 10), _core.ABSENT
    )


class Collected:
    """The batches taken from one session so far."""

    def __init__(self, toolkit: str, reads_counters: bool) -> None:
        self._toolkit = toolkit
        self._reads_counters = reads_counters
        self._tables: dict[str, Array] = {}

    def add(self, batch: dict[str, Array]) -> None:
        for name, records in batch.items():
            earlier = self._tables.get(name)
            self._tables[name] = records if earlier is None else np.concatenate([earlier, records])

    def recording(
        self, declared: Declared, devices: tuple[Device, ...], warnings: list[str], dropped: int
    ) -> Recording:
        assembly = _Assembly(self._toolkit, self._tables, declared)
        launches, copies = assembly.launch_table(), assembly.copy_table()
        warnings = [*warnings, *assembly.caveats(launches, copies)]
        if dropped:
            warnings.append(f"CUPTI dropped {dropped:,} records, so counts and totals are too low.")
        refused = counter_refusal(warnings)
        if self._reads_counters and not refused and not len(self._tables["counters"]):
            warnings.append(
                "No launch has counters. Check metric_kernels, metric_skip and metric_limit; "
                "launches in graphs are never replayed."
            )
        labels = [LABELS[label] for label in np.unique(assembly.tree.label).tolist() if label]
        return Recording(
            toolkit=self._toolkit,
            launches=launches,
            copies=copies,
            regions=assembly.region_table(),
            counters=counter_table(assembly.listed, self._tables["counters"]),
            devices=devices,
            warnings=tuple(warnings),
            dropped_records=dropped,
            unobtainable_metrics=(*DEVICE_LEVEL, *PER_INSTRUCTION),
            sources={label.name: label.source for label in labels if label.source},
            languages=kernel_languages(launches, labels),
        )


class _Assembly:
    def __init__(self, toolkit: str, tables: dict[str, Array], declared: Declared) -> None:
        self._toolkit = toolkit
        is_span = tables["launches"]["flags"] & _core.STREAM_SPAN != 0
        self._spans = tables["launches"][is_span]
        self._launches = tables["launches"][~is_span]
        self._copies = tables["copies"]
        self.tree = ScopeTree(tables["scopes"], self._launches)
        self._work = {what: self._amounts(what, given) for what, given in declared.items()}
        self.listed, self._on_host = self._listed_launches()

    def launch_table(self) -> pa.Table:
        tree = self.tree
        rows, on_host = self.listed, self._on_host
        scope = rows["scope"]
        replayed = rows["flags"] & _core.REPLAYED != 0
        labelled = on_host | tree.names_launch[scope]
        # Labels and symbols have ids of their own; the sign keeps them apart.
        name_ids = np.where(labelled, -tree.label[scope].astype(np.int64), rows["symbol"])
        # A function's declared work is its launch's, if that is all it gave the GPU to do.
        sole = tree.is_call & (tree.sum_by_scope(self._launches) == 1)
        sole[tree.parent] = sole[self._copies["scope"]] = False
        table = {
            "name": columns.named(
                name_ids,
                lambda i: _label_name(-i) if i < 0 else _core.readable_name(_symbol(i) or "?"),
            ),
            "symbol": columns.named(rows["symbol"], _symbol),
            "timer": columns.texts(on_host.astype(np.int8), [self._toolkit, "host"]),
            "start_ns": _integers(np.where(replayed, _core.ABSENT, rows["start_ns"])),
            "pid": _integers(np.full(len(rows), os.getpid())),
            "rank": _integers(np.full(len(rows), _rank())),
            "region": self._regions_of(np.where(on_host, tree.parent[scope], scope)),
            "grid": columns.shapes(rows["grid"]),
            "block": columns.shapes(rows["block"]),
            "replayed": columns.numbers(replayed),
            **{name: _integers(rows[name]) for name in (*_MEASURED, *_ATTRIBUTES)},
            **self._work_columns(np.where(labelled | sole[scope], scope, 0)),
        }
        return make_table(LAUNCHES, len(rows), table)

    def copy_table(self) -> pa.Table:
        rows = self._copies[np.argsort(self._copies["start_ns"], kind="stable")]
        table = {
            "kind": columns.named(rows["kind"], lambda kind: _COPY_KINDS.get(kind, "unknown")),
            "region": self._regions_of(rows["scope"]),
            **{name: _integers(rows[name]) for name in ("start_ns", "bytes", *_MEASURED)},
        }
        return make_table(COPIES, len(rows), table)

    def region_table(self) -> pa.Table:
        tree = self.tree
        scope = np.flatnonzero(tree.is_region & tree.closed)
        gpu_ns = tree.inclusive_gpu_time([self._launches, self._copies], self._spans)
        replayed = self._launches[self._launches["flags"] & _core.REPLAYED != 0]
        timed_on_gpu = tree.rows["used_gpu"][scope] & (self._toolkit != "host")
        table = {
            "path": self._regions_of(scope),
            "call": columns.named(np.where(tree.is_call[scope], tree.label[scope], 0), _label_name),
            "timer": columns.texts(np.where(timed_on_gpu, 0, -1), [self._toolkit]),
            "start_ns": _integers(tree.rows["start_ns"][scope]),
            "host_ns": _integers(tree.rows["duration_ns"][scope]),
            "gpu_ns": columns.floats(gpu_ns[scope]),
            "replayed": columns.numbers(tree.any_inside(replayed)[scope]),
            **self._work_columns(scope),
        }
        return make_table(REGIONS, len(scope), table)

    def caveats(self, launches: pa.Table, copies: pa.Table) -> Iterator[str]:
        if untimed := launches["duration_ns"].null_count + copies["duration_ns"].null_count:
            yield f"{untimed:,} of the records have no time and are left out of the statistics."
        if replayed := np.count_nonzero(self._launches["flags"] & _core.REPLAYED):
            yield (
                f"{replayed:,} of the launches were replayed for counters, which lengthens host "
                "times. The counters are warm-cache: caches are not flushed, nor clocks locked."
            )
        if len(self._spans):
            yield (
                "Events cannot see CuPy's or PyTorch's own launches, so the GPU time of a region "
                "or a decorated function is its stream's elapsed time, idle gaps included."
            )
        if self._toolkit == "host":
            for label in np.unique(self.tree.label[self.tree.is_kernel]).tolist():
                name = LABELS[label].name
                yield f"{name} was not timed: the host toolkit cannot time GPU kernels."

    def _listed_launches(self) -> tuple[Array, Array]:
        """Launches and CPU kernel calls in the order they were made, and which are the latter."""
        tree, launches = self.tree, self._launches
        if self._toolkit == "event":  # the undecorated ones were timed only for their regions
            launches = launches[tree.is_kernel[launches["scope"]]]
        launches = launches[np.lexsort((launches["start_ns"], launches["correlation"]))]

        scope = np.flatnonzero(tree.is_cpu_kernel)
        calls = np.zeros(len(scope), launches.dtype)
        for name in ("device", "stream", *_ATTRIBUTES):
            calls[name] = _core.ABSENT
        for name in ("start_ns", "duration_ns"):
            calls[name] = tree.rows[name][scope]
        calls["scope"] = scope

        # The running maximum keeps the launches in their order among the calls.
        times = np.concatenate([np.maximum.accumulate(launches["start_ns"]), calls["start_ns"]])
        order = np.argsort(times, kind="stable")
        return np.concatenate([launches, calls])[order], order >= len(launches)

    def _regions_of(self, scope: Array) -> pa.Array:
        return columns.texts(self.tree.path[scope], self.tree.paths)

    def _amounts(self, what: str, given: Mapping[int, float]) -> Array:
        """The declared bytes or flops of each scope, NaN where there are none."""
        labels, label_of = np.unique(self.tree.label, return_inverse=True)
        fixed = [getattr(LABELS[label], what) if label else None for label in labels.tolist()]
        amounts = np.array(fixed, float)[label_of]
        known = {scope: amount for scope, amount in dict(given).items() if scope < len(amounts)}
        amounts[list(known)] = list(known.values())
        return amounts

    def _work_columns(self, scope: Array) -> dict[str, pa.Array]:
        return {what: columns.floats(amounts[scope]) for what, amounts in self._work.items()}
