"""Writes a timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.analysis.lanes import lanes_of
from kernelprof.analysis.memory import held_bytes
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.columns import NULL, read_integers
from kernelprof.formats.parts import Place, split_by_place
from kernelprof.model.recording import TIMELINE_TABLES, Recording
from kernelprof.model.vocabulary import MARK, PUSH_POP, api_name, operation

_BATCH = 1 << 14
_DETAILS = {
    "launches": [
        "full_name",
        "grid",
        "block",
        "registers_per_thread",
        "shared_bytes",
        "correlation",
        "caller",
    ],
    "copies": ["bytes", "source_memory", "target_memory", "correlation", "caller"],
    "api": ["correlation"],
}

Event = dict[str, Any]


def write(recording: Recording, file: IO[bytes]) -> None:
    starts = np.concatenate(
        [read_integers(recording.table(n)["start_ns"]) for n in TIMELINE_TABLES]
    )
    origin = int(starts[starts != NULL].min(initial=recording.origin_ns or 2**62))
    about = {"origin_ns": origin, "toolkit": recording.toolkit, "warnings": recording.warnings}
    file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":['.encode())
    events = _Timeline(origin).events(recording)
    separator = b"\n"
    while batch := list(islice(events, _BATCH)):
        file.write(separator + msgspec.json.encode(batch)[1:-1])
        separator = b",\n"
    file.write(b"\n]}\n")


class _Timeline:
    """Processes and tracks get numbers of our own, as real ones repeat across hosts."""

    def __init__(self, origin: int) -> None:
        self._origin, self._database = origin, Database()
        self._processes: dict[Place, int] = {}
        self._tracks: dict[tuple[int, str], int] = {}
        self._pid = self._flows = 0

    def events(self, recording: Recording) -> Iterator[Event]:
        for place, part in split_by_place(recording).items():
            process = place._replace(window=None)
            self._pid = self._processes.setdefault(process, len(self._processes) + 1)
            yield from self._work(part)
            yield from self._ranges(part)
            yield from self._memory(part)
        for place, pid in self._processes.items():
            name = str(place) + (f" on {place.host}" if place.host else "")
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for (pid, name), tid in self._tracks.items():
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}

    def _at(self, track: str, start_ns: int, lane: int = 0) -> Event:
        key = self._pid, f"{track} ({lane + 1})" if lane else track
        # Above every process's number, which Perfetto would take for a main thread's.
        tid = self._tracks.setdefault(key, (1 << 20) + len(self._tracks))
        return {"pid": self._pid, "tid": tid, "ts": (start_ns - self._origin) / 1000}

    def _work(self, part: Recording) -> Iterator[Event]:
        tables = {name: part.table(name) for name in _DETAILS}
        start, duration, correlation, device, stream, thread = (
            np.concatenate(
                [
                    read_integers(t[c]) if c in t.column_names else np.full(len(t), NULL)
                    for t in tables.values()
                ]
            )
            for c in ("start_ns", "duration_ns", "correlation", "device", "stream", "thread")
        )
        shown = (start != NULL) & (duration != NULL)
        shown[: len(part.launches)] &= ~columns.is_in(
            part.launches["timer"], ["host"]
        )  # as regions
        is_call = np.arange(len(start)) >= len(start) - len(part.api)
        track = np.zeros(len(start), np.int64)
        for column in (is_call.astype(np.int64), device, stream, thread):
            distinct, codes = columns.factorize(column)
            track = columns.factorize(track * len(distinct) + codes)[1]
        lanes = np.zeros(len(start), np.int64)
        for rows in columns.runs(track):
            rows = rows[shown[rows]]
            lanes[rows] = lanes_of(start[rows], start[rows] + duration[rows])
        # An arrow leads from each call to the first work that it made.
        calls = np.flatnonzero(is_call & shown & (correlation != NULL))
        work = np.flatnonzero(~is_call & shown)
        work = work[np.argsort(start[work], kind="stable")]
        first = columns.find(correlation[calls], correlation[work])
        flows = np.zeros(len(start), np.int64)
        linked = np.count_nonzero(first >= 0)
        flows[calls[first >= 0]] = flows[work[first[first >= 0]]] = (
            self._flows + 1 + np.arange(linked)
        )
        self._flows += int(linked)

        placing = zip(shown.tolist(), lanes.tolist(), flows.tolist(), strict=True)
        for name, table in tables.items():
            wanted = [
                c for c in ("name", "kind", "device", "stream", "thread") if c in table.column_names
            ]
            wanted += ["start_ns", "duration_ns", *_DETAILS[name]]
            for batch in table.select(wanted).to_batches(_BATCH):
                for cells in zip(*map(columns.to_list, batch.columns), strict=True):
                    is_shown, lane, flow = next(placing)
                    if is_shown:
                        yield self._slice(name, dict(zip(wanted, cells, strict=True)), lane, flow)

    def _slice(self, table: str, row: dict[str, Any], lane: int, flow: int) -> Event:
        if table == "api":
            name, category, track = (
                api_name(row["name"]),
                "api",
                f"thread {row['thread']}: CUDA API",
            )
        else:
            track = f"GPU {row['device']} stream {row['stream']}"
            name, category = (
                (operation(row["kind"]), "copy") if table == "copies" else (row["name"], "kernel")
            )
        event = {"ph": "X", "cat": category, "name": name, **self._at(track, row["start_ns"], lane)}
        event["dur"] = row["duration_ns"] / 1000
        event["args"] = {key: row[key] for key in _DETAILS[table] if row[key] is not None}
        if flow:
            event |= {"bind_id": flow, "flow_out" if table == "api" else "flow_in": True}
        return event

    def _ranges(self, part: Recording) -> Iterator[Event]:
        spans = Spans(part)
        start, end = spans.start_ns, spans.start_ns + spans.duration_ns
        # Pushed ranges nest, unless another domain's or a generator's straddles them.
        depths = spans.nesting[1]
        apart = ~columns.is_in(spans.style, [PUSH_POP])
        for rows in spans.by_thread(np.flatnonzero(~apart)):
            stack: list[int] = []
            for row, begins, ends in zip(
                rows.tolist(), start[rows].tolist(), end[rows].tolist(), strict=True
            ):
                while stack and stack[-1] <= begins:
                    stack.pop()
                if stack and stack[-1] < ends:
                    apart[row] = True
                else:
                    stack.append(ends)
        lanes = np.zeros(len(spans), np.int64)
        for rows in spans.by_thread(np.flatnonzero(apart)):
            lanes[rows] = 1 + lanes_of(start[rows], end[rows])
        codes, keys = columns.read_keys(spans.domain, spans.name)
        for row in np.lexsort((depths, start)).tolist():
            domain, name = keys[codes[row]]
            at = self._at(f"thread {spans.thread[row]}: regions", int(start[row]), int(lanes[row]))
            length = int(spans.duration_ns[row]) / 1000
            yield {"ph": "X", "cat": domain or "region", "name": name, **at, "dur": length}
        is_mark = pa.array(columns.is_in(part.ranges["style"], [MARK]))
        for mark in part.ranges.filter(is_mark).to_pylist():
            at = self._at(f"thread {mark['thread']}: marks", mark["start_ns"])
            yield {"ph": "i", "s": "t", "cat": mark["domain"] or "mark", "name": mark["name"], **at}

    def _memory(self, part: Recording) -> Iterator[Event]:
        table = part.allocations
        held = held_bytes(part, self._database)
        for time, device, size in zip(
            *map(columns.to_list, (table["start_ns"], table["device"], held)), strict=True
        ):
            if size is not None and time is not None:
                at = {"pid": self._pid, "ts": (time - self._origin) / 1000}
                yield {"ph": "C", "name": f"GPU {device} memory", **at, "args": {"bytes": size}}
