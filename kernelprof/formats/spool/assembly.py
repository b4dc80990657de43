"""Turns a segment's records into tables, a column at a time."""

import functools
import re

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.formats.parts import Place
from kernelprof.formats.signatures import function_name
from kernelprof.formats.spool import layout
from kernelprof.formats.spool.callers import Callers
from kernelprof.formats.spool.layout import ABSENT, Spool
from kernelprof.formats.spool.segments import Segment
from kernelprof.formats.tables import make_table
from kernelprof.model.recording import SCHEMAS
from kernelprof.model.vocabulary import (
    CONTEXT,
    COPY_KINDS,
    MEMORY_KINDS,
    MEMSET,
    STYLES,
    TRIALS,
)
from kernelprof.symbols import demangle

_COPY_KINDS = {**dict(enumerate(COPY_KINDS[:11])), layout.MEMSET: MEMSET}
_MEMORY_KINDS = {**dict(enumerate(MEMORY_KINDS, 1)), layout.CONTEXT_MEMORY: CONTEXT}
_ON_GPU = ("duration_ns", "device", "context", "stream", "graph_node")
_ATTRIBUTES = (
    "registers_per_thread",
    "shared_bytes",
    "dynamic_shared_bytes",
    "active_blocks_per_sm",
)


@functools.lru_cache(maxsize=1 << 16)
def _names(symbol: str) -> tuple[str, str]:
    """The short name and the full one, which loses the tags that Numba encodes options in."""
    full = re.sub(r"\[abi:[^\]]*\]", "", demangle(symbol))
    return (symbol if full == symbol else function_name(full)), full


def _measured(rows: Array, *names: str) -> dict[str, pa.Array]:
    return {name: pa.array(rows[name], mask=rows[name] == ABSENT) for name in names}


def _by_time(rows: Array) -> Array:
    return rows[np.argsort(rows["start_ns"], kind="stable")]


class Assembly:
    def __init__(
        self, spool: Spool, segment: Segment, toolkit: str, callers: Callers, lists_gpu: bool
    ) -> None:
        self._spool, self._segment, self._tree = spool, segment, segment.tree
        self._toolkit, self._callers = toolkit, callers
        self._work = {what: self._amounts(what) for what in ("bytes", "flops")}
        self.listed, self._on_host = self._listed_launches(lists_gpu)

    def tables(self, place: Place) -> dict[str, pa.Table]:
        made = {
            "launches": self._launches(),
            "copies": self._copies(),
            "regions": self._regions(),
            "ranges": self._ranges(),
            "api": self._api(),
            "allocations": self._allocations(),
        }
        return {
            name: make_table(SCHEMAS[name], rows, given | place.columns(rows))
            for name, given in made.items()
            for rows in [len(given["start_ns"])]
        }

    def _symbol(self, identifier: int) -> str | None:
        return self._spool.symbols[identifier] or None

    def _label(self, identifier: int) -> str | None:
        return self._spool.labels[identifier].name or None

    def _launches(self) -> dict[str, pa.Array]:
        tree, rows, on_host = self._tree, self.listed, self._on_host
        scope = tree.index_of(rows["scope"])
        replayed = rows["flags"] & layout.REPLAYED != 0
        labelled = on_host | tree.names_launch[scope]
        # Labels and symbols have ids of their own; the sign keeps them apart.
        name_ids = np.where(labelled, -tree.label[scope].astype(np.int64), rows["symbol"])
        name_ids = 2 * name_ids + (rows["flags"] & layout.TRIAL != 0)
        # A function's declared work is its launch's, if that is all it gave the GPU to do.
        sole = tree.is_call & (tree.launches == 1) & ~self._segment.does_more

        def name(code: int, which: int) -> str | None:
            identifier, is_trial = divmod(code, 2)
            if identifier < 0:
                return self._label(-identifier)
            return _names(self._symbol(identifier) or "?")[which] + TRIALS * is_trial

        return {
            "name": columns.named(name_ids, functools.partial(name, which=0)),
            "full_name": columns.named(name_ids, functools.partial(name, which=1)),
            "symbol": columns.named(rows["symbol"], self._symbol),
            "timer": columns.texts(on_host.astype(np.int8), [self._toolkit, "host"]),
            "start_ns": pa.array(rows["start_ns"], mask=replayed | (rows["start_ns"] == ABSENT)),
            "region": self._path_of(np.where(on_host, tree.parent[scope], scope)),
            "grid": columns.shapes(rows["grid"]),
            "block": columns.shapes(rows["block"]),
            "replayed": pa.array(replayed & (rows["flags"] & layout.PATCHED == 0)),
            **_measured(rows, *_ON_GPU, *_ATTRIBUTES),
            **self._cause(rows),
            **self._work_columns(np.where(labelled | sole[scope], scope, 0)),
        }

    def _copies(self) -> dict[str, pa.Array]:
        rows = _by_time(self._segment.copies)
        return {
            "kind": columns.named(rows["kind"], lambda kind: _COPY_KINDS.get(kind, "unknown")),
            "region": self._path_of(self._tree.index_of(rows["scope"])),
            "source_memory": columns.named(rows["source_memory"], _MEMORY_KINDS.get),
            "target_memory": columns.named(rows["target_memory"], _MEMORY_KINDS.get),
            **_measured(rows, "start_ns", "bytes", *_ON_GPU),
            **self._cause(rows),
        }

    def _regions(self) -> dict[str, pa.Array]:
        tree, segment = self._tree, self._segment
        scope = np.flatnonzero(tree.is_region & ~tree.is_continuation & segment.ended)
        rows = tree.rows[scope]
        timed_on_gpu = rows["used_gpu"] & (self._toolkit != "host")
        return {
            "path": self._path_of(scope),
            "name": columns.named(rows["label"], self._label),
            "call": columns.named(np.where(tree.is_call[scope], rows["label"], 0), self._label),
            "timer": columns.texts(np.where(timed_on_gpu, 0, -1), [self._toolkit]),
            "host_ns": pa.array(rows["duration_ns"]),
            "gpu_ns": pa.array(segment.gpu_ns[scope], from_pandas=True),
            "replayed": pa.array(segment.replayed[scope]),
            **_measured(rows, "start_ns", "thread"),
            **self._work_columns(scope),
        }

    def _ranges(self) -> dict[str, pa.Array]:
        chunks = self._segment.chunks
        rows = self._spool.records("ranges", chunks)
        # Every chunk repeats the open ones, so those of the spool's last are those never closed.
        kept = rows["duration_ns"] != ABSENT
        if self._segment.is_last:
            kept[len(rows) - len(self._spool.records("ranges", chunks[-1:])) :] = True
        order = np.flatnonzero(kept)[np.argsort(rows["start_ns"][kept], kind="stable")]
        rows = rows[order]
        return {
            "name": columns.texts(order, self._spool.texts("range_names", chunks)),
            "domain": columns.named(rows["domain"], self._symbol),
            "style": columns.named(rows["style"], STYLES.__getitem__),
            **_measured(rows, "start_ns", "duration_ns", "thread", "end_thread"),
        }

    def _api(self) -> dict[str, pa.Array]:
        rows = _by_time(self._spool.records("api", self._segment.chunks))
        return {
            "name": columns.named(rows["name"], self._symbol),
            "correlation": pa.array(rows["correlation"]),
            **_measured(rows, "start_ns", "duration_ns", "thread", "result"),
        }

    def _allocations(self) -> dict[str, pa.Array]:
        rows = _by_time(self._spool.records("allocations", self._segment.chunks))
        return {
            "freed": pa.array(rows["freed"]),
            "memory": columns.named(rows["memory"], _MEMORY_KINDS.get),
            **_measured(rows, "start_ns", "bytes", "address", "device"),
            **self._cause(rows),
        }

    def _cause(self, rows: Array) -> dict[str, pa.Array]:
        unknown = (rows["correlation"] == 0) | (self._toolkit != "cupti")
        return {
            "correlation": pa.array(rows["correlation"], mask=unknown),
            "caller": columns.named(rows["caller"], lambda i: self._callers.describe(i)[0]),
            "library": columns.named(rows["caller"], lambda i: self._callers.describe(i)[1]),
        }

    def _listed_launches(self, lists_gpu: bool) -> tuple[Array, Array]:
        """Launches and CPU kernel calls in the order they were made, and which are the latter."""
        tree, launches = self._tree, self._segment.launches
        if self._toolkit == "event":  # the undecorated ones were timed only for their regions
            launches = launches[tree.is_kernel[tree.index_of(launches["scope"])] & lists_gpu]
        ids = launches["correlation"]
        if not ids.all():  # a graph's node without an id follows what had begun before it
            launches = _by_time(launches)
            ids = launches["correlation"]
            ids = np.where(ids == 0, np.maximum.accumulate(ids), ids)
        launches = launches[np.lexsort((launches["start_ns"], ids))]

        scopes = tree.rows[tree.is_cpu_kernel & self._segment.ended]
        calls = np.zeros(len(scopes), launches.dtype)
        for name in (*_ON_GPU, *_ATTRIBUTES):
            calls[name] = ABSENT
        for name in ("start_ns", "duration_ns"):
            calls[name] = scopes[name]
        calls["scope"] = scopes["id"]

        # The running maximum keeps the launches in their order among the calls.
        times = np.concatenate([np.maximum.accumulate(launches["start_ns"]), calls["start_ns"]])
        order = np.argsort(times, kind="stable")
        return np.concatenate([launches, calls])[order], order >= len(launches)

    def _path_of(self, scope: Array) -> pa.Array:
        return columns.texts(self._tree.path[scope], self._tree.paths)

    def _amounts(self, what: str) -> Array:
        """The declared bytes or flops of each scope, NaN where there are none."""
        labels, label_of = columns.factorize(self._tree.label)
        fixed = [getattr(self._spool.labels[label], what) for label in labels.tolist()]
        amounts = np.array(fixed, float)[label_of]
        given = self._segment.work[~np.isnan(self._segment.work[what])]
        amounts[self._tree.index_of(given["scope"])] = given[what]
        amounts[0] = np.nan
        return amounts

    def _work_columns(self, scope: Array) -> dict[str, pa.Array]:
        return {
            what: pa.array(amounts[scope], from_pandas=True) for what, amounts in self._work.items()
        }
