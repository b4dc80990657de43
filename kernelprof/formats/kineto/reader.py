"""Reads the traces that torch.profiler writes."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.common.input_limits import MOST_TOTAL
from kernelprof.formats.kineto.json_events import Event, Trace
from kernelprof.formats.kineto.origins import ARGUMENTS, BUILT_IN, Origins, Rows
from kernelprof.formats.parts import Place
from kernelprof.formats.signatures import function_name
from kernelprof.formats.source import DAMAGE, ForeignFileError, reading
from kernelprof.formats.tables import make_table
from kernelprof.model import notice
from kernelprof.model.device import UNNAMED, Device
from kernelprof.model.notice import Notice
from kernelprof.model.recording import SCHEMAS, Recording
from kernelprof.model.vocabulary import (
    COPY_KINDS,
    MEMORY_KINDS,
    MEMSET,
    PUSH_POP,
    PYTORCH_STEP,
)

# The capitalised categories are those of 2021.
_TABLES = {
    **dict.fromkeys(("kernel", "Kernel"), "launches"),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), "copies"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "api"),
    **dict.fromkeys(("cpu_op", "Operator"), "operators"),
    "user_annotation": "ranges",
    "python_function": "frames",
}
_WORK = ("launches", "copies")
_COPY = re.compile(r"Mem(?:cpy (\w+)|set)(?: \((?:([\w ]+) -> )?([\w ]+)\))?")
_NO_SHAPE = (0, 0, 0)


_ABSENT = msgspec.Raw(b"")


class _Call(msgspec.Struct, gc=False):
    correlation: int = NULL
    link: int = msgspec.field(default=NULL, name="External id")
    old_link: int = msgspec.field(default=NULL, name="external id")


class _Operator(msgspec.Struct, gc=False):
    link: int = msgspec.field(default=NULL, name="External id")
    sequence: int = msgspec.field(default=NULL, name="Sequence number")
    forward_thread: int = msgspec.field(default=NULL, name="Fwd thread id")
    stack: str | None = msgspec.field(default=None, name="Call stack")
    shapes: msgspec.Raw = msgspec.field(default=_ABSENT, name="Input Dims")
    strides: msgspec.Raw = msgspec.field(default=_ABSENT, name="Input Strides")
    types: msgspec.Raw = msgspec.field(default=_ABSENT, name="Input type")
    scalars: msgspec.Raw = msgspec.field(default=_ABSENT, name="Concrete Inputs")


class _Work(msgspec.Struct, gc=False):
    device: int = NULL
    context: int = NULL
    stream: int = NULL
    correlation: int = NULL
    bytes: int = NULL
    registers: int = msgspec.field(default=NULL, name="registers per thread")
    shared: int = msgspec.field(default=NULL, name="shared memory")
    node: int = msgspec.field(default=0, name="graph node id")
    link: int = msgspec.field(default=NULL, name="External id")
    old_link: int = msgspec.field(default=NULL, name="external id")
    grid: tuple[int, int, int] = _NO_SHAPE
    block: tuple[int, int, int] = _NO_SHAPE


_ARGUMENTS: dict[str, msgspec.json.Decoder[Any]] = {
    "api": msgspec.json.Decoder(list[_Call], strict=False),
    "operators": msgspec.json.Decoder(list[_Operator], strict=False),
    **dict.fromkeys(("launches", "copies"), msgspec.json.Decoder(list[_Work], strict=False)),
}
_OF_WORK = ("device", "context", "stream", "correlation", "node", "link", "old_link")
_FIELDS = {
    "api": ("correlation", "link", "old_link"),
    "operators": ("link", "sequence", "forward_thread"),
    "launches": (*_OF_WORK, "registers", "shared"),
    "copies": (*_OF_WORK, "bytes"),
}
_RENAMED = {"registers": "registers_per_thread", "shared": "shared_bytes", "node": "graph_node"}


def read(path: Path, stream: BinaryIO, encoding: str) -> Recording:
    text = io.TextIOWrapper(stream, encoding, "replace", newline="")
    try:
        with reading(path, *DAMAGE, msgspec.DecodeError):
            trace, gathered = Trace(text, str(path)), _Gathered()
            for events in trace.blocks():
                gathered.add(events)
            if not gathered.categories.keys() & _TABLES and "schemaVersion" not in trace.header:
                raise ForeignFileError(
                    f"{path} has no events of torch.profiler's. The traces of the legacy "
                    "torch.autograd.profiler, and of other tools, are not read"
                )
            return gathered.recording(trace.header)
    finally:
        text.detach()


def _number(identifier: int | str | None) -> int:
    if isinstance(identifier, str):
        return int(identifier) if identifier.isdecimal() else NULL
    return NULL if identifier is None else identifier


def _each(items: Sequence[Any], field: str) -> list[Any]:
    return list(map(attrgetter(field), items))


def _mapped(values: list[Any], convert: Callable[[Any], int]) -> Array:
    converted = {value: convert(value) for value in dict.fromkeys(values)}
    return np.array(list(map(converted.__getitem__, values)), np.int64)


def _nanoseconds(microseconds: list[msgspec.Raw]) -> Array:
    text = b",".join(microseconds).replace(b"null", b"nan").replace(b'"', b"").decode()
    try:
        times = np.rint(np.fromstring(text, np.longdouble, sep=",") * 1000)
    except ValueError:
        times = np.empty(0)
    if len(times) != len(microseconds) or (abs(times) >= 2**63).any():
        raise ValueError("a time is not a number, or out of range")
    return np.where(np.isnan(times), NULL, times).astype(np.int64)


class _Gathered:
    """Columns of integers, by table; a name is an index into `_names`."""

    def __init__(self) -> None:
        self.categories: Counter[str | None] = Counter()
        self._names: dict[str, int] = {}
        self._blocks: dict[str, list[dict[str, Array]]] = {name: [] for name in _TABLES.values()}
        self._pid: int | None = None
        self._untimed_ranges = 0
        self.add([])

    def add(self, events: list[Event]) -> None:
        by_category: defaultdict[str | None, list[Event]] = defaultdict(list)
        for event in events:
            if event.ph == "X":
                by_category[event.cat].append(event)
        chosen: dict[str, list[Event]] = {name: [] for name in self._blocks}
        for category, found in by_category.items():
            self.categories[category] += len(found)
            if category in _TABLES:
                chosen[_TABLES[category]] += found
        # In 2021 the steps were among the operators.
        steps = by_category.get("Operator", ())
        chosen["ranges"] += [e for e in steps if (e.name or "").startswith(PYTORCH_STEP)]
        for table, unwanted in (("operators", PYTORCH_STEP), ("frames", BUILT_IN)):
            chosen[table] = [e for e in chosen[table] if not (e.name or "").startswith(unwanted)]
        for table, found in chosen.items():
            self._blocks[table].append(self._columns(table, found))

    def _columns(self, table: str, events: list[Event]) -> dict[str, Array]:
        made = {"name": _mapped(_each(events, "name"), self._code)}
        made["start_ns"] = _nanoseconds(_each(events, "ts"))
        made["duration_ns"] = _nanoseconds(_each(events, "dur"))
        if table not in _WORK:
            made["thread"] = _mapped(_each(events, "tid"), _number)
        may_tell_pid = events and table in ("api", "ranges") and self._pid is None
        if may_tell_pid and 0 <= (pid := _number(events[0].pid)) < 2**31:
            self._pid = pid
        if table not in _ARGUMENTS:
            return made
        given = (b"{}" if len(args) == len("null") else args for args in _each(events, "args"))
        arguments = _ARGUMENTS[table].decode(b"[%b]" % b",".join(given))
        made |= {name: np.array(_each(arguments, name), np.int64) for name in _FIELDS[table]}
        if table == "operators":
            made["stack"] = _mapped(_each(arguments, "stack"), self._code)
            for name in ARGUMENTS:
                texts = list(map(bytes, _each(arguments, name)))
                made[name] = _mapped(texts, lambda text: self._code(text.decode()))
        else:
            made["link"] = np.maximum(made["link"], made.pop("old_link"))
        if "node" in made:
            made["node"][made["node"] == 0] = NULL
        for name in ("grid", "block") if table == "launches" else ():
            sizes = chain.from_iterable(_each(arguments, name))
            made[name] = np.fromiter(sizes, np.int32).reshape(-1, 3)
        return made

    def _code(self, name: str | None) -> int:
        return self._names.setdefault(name or "", len(self._names))

    def _in_order(self, table: str, base: int) -> Rows:
        blocks = self._blocks.pop(table)
        rows = {name: np.concatenate([b.pop(name) for b in blocks]) for name in list(blocks[0])}
        _drop_false_times(rows["start_ns"], rows["duration_ns"])
        order = np.argsort(rows["start_ns"], kind="stable")
        if table not in (*_WORK, "api"):  # they are nothing without their times
            order = order[rows["start_ns"][order] != NULL]
        if table == "ranges":
            self._untimed_ranges = len(rows["start_ns"]) - len(order)
        rows = {name: rows.pop(name)[order] for name in list(rows)}
        rows["start_ns"][rows["start_ns"] != NULL] += base
        return rows

    def recording(self, header: dict[str, Any]) -> Recording:
        base = int(header.get("baseTimeNanoseconds") or 0)
        rank = (header.get("distributedInfo") or {}).get("rank")
        place = msgspec.convert((header.get("host_name"), self._pid, rank), Place, strict=False)
        names = list(self._names)
        found = {table: self._in_order(table, base) for table in list(self._blocks)}
        origins = Origins(found.pop("operators"), found.pop("frames"), found["api"], names)
        tables, firsts = origins.tables(place, [found[table] for table in _WORK]), []
        for table, rows in found.items():
            firsts += rows["start_ns"][rows["start_ns"] != NULL][:1].tolist()
            made = _texts(table, rows["name"], names) | place.columns(count := len(rows["name"]))
            if table in _WORK:
                operators = origins.operators_of(rows)
                made["caller"] = origins.names_of(operators)
                made["library"] = columns.texts(np.minimum(operators, 0), ["torch"])
            for name in rows.keys() - {"name", "link"}:
                convert = columns.shapes if rows[name].ndim == 2 else columns.integers
                made[_RENAMED.get(name, name)] = convert(rows[name])
            tables[table] = make_table(SCHEMAS[table], count, made)
        return Recording(
            "pytorch",
            devices=tuple(map(_device, header.get("deviceProperties") or ())),
            notices=tuple(self._notices(tables)),
            origin_ns=min(firsts, default=None),
            **tables,
        )

    def _notices(self, tables: dict[str, pa.Table]) -> Iterator[Notice]:
        if self.categories["cuda_profiler_range"]:
            yield Notice(
                "missing_work",
                "The trace was taken in counter mode, in which PyTorch records no kernels.",
            )
        if untimed := self._untimed_ranges + sum(
            tables[name]["duration_ns"].null_count for name in ("launches", "copies", "api")
        ):
            yield notice.untimed(untimed)
        durations = columns.read_integers(tables["launches"]["duration_ns"])
        durations = durations[durations != NULL]
        if not (durations % 1000).any() and (durations < 100_000).any():
            yield Notice(
                "imprecise",
                "The trace has whole microseconds only, so short kernels' times are coarse.",
            )


def _drop_false_times(starts: Array, durations: Array) -> None:
    """CUPTI gives zeros for work that it could not time, and an unfinished event may last -1."""
    # With only the start lost, the duration is a Unix time.
    lost = (starts == 0) & ((durations == 0) | (durations > MOST_TOTAL))
    starts[lost] = durations[lost] = NULL
    durations[durations < 0] = NULL


def _texts(table: str, codes: Array, names: list[str]) -> dict[str, pa.Array]:
    rows = len(codes)
    if table == "copies":
        return {
            column: columns.named(codes, lambda code, at=at: _copy(names[code])[at])  # type: ignore[misc]
            for at, column in enumerate(("kind", "source_memory", "target_memory"))
        }
    given = columns.named(codes, names.__getitem__)
    if table == "launches":
        return {
            "name": columns.named(codes, lambda code: function_name(names[code])),
            "full_name": given,
            "symbol": given,
            "timer": columns.repeated("pytorch", columns.TEXT, rows),
            "replayed": pa.array(np.zeros(rows, bool)),
        }
    return {"name": given, "style": columns.repeated(PUSH_POP, columns.TEXT, rows)}


def _copy(name: str) -> tuple[str, str | None, str | None]:
    """The kind, and the memory at each end, of "Memcpy HtoD (Pageable -> Device)"."""
    if not (match := _COPY.match(name)):
        return "unknown", None, None
    kind = MEMSET if not match[1] else match[1] if match[1] in COPY_KINDS else "unknown"
    source, target = ((end or "").lower() for end in match.groups()[1:])
    return (
        kind,
        source if source in MEMORY_KINDS else None,
        target if target in MEMORY_KINDS else None,
    )


def _device(stated: dict[str, Any]) -> Device:
    name = str(stated.get("name") or "").strip() or UNNAMED
    # ROCm fills in the same fields, with numbers that mean something else.
    is_nvidia = "AMD" not in name and stated.get("warpSize", 32) == 32
    capability = None
    if is_nvidia and "computeMajor" in stated:
        capability = int(stated["computeMajor"]), int(stated["computeMinor"])
    return Device(int(stated["id"]), name, capability, int(stated.get("numSms") or 0) or None)
