"""Writes a recording in the schema of Nsight Systems' SQLite exports, with a few additions."""

import contextlib
import datetime
import json
import re
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kernelprof import __version__
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.nsys import schema as names
from kernelprof.formats.nsys.schema import ID_BITS, ID_MASK
from kernelprof.formats.parts import Place, rows_by_place
from kernelprof.model.recording import PLACE, SCHEMAS, Recording
from kernelprof.model.vocabulary import COPY_KINDS, MARK, MEMORY_KINDS, MEMSET, copy_label

SCHEMA_VERSION = "3.20.3"

_BATCH = 1 << 16
_EVENT_TYPES = {style: code for code, style in reversed(names.STYLES.items())}
_MEMORY_CODES = {kind: code for code, kind in names.MEMORY_KINDS_BY_CODE.items()}
_SYNC_TYPES = {"EventSynchronize": 1, "StreamWaitEvent": 2, "StreamSynchronize": 3}
_SYNC_TYPES |= dict.fromkeys(("CtxSynchronize", "DeviceSynchronize"), 4)
_SYNC_LABELS = {1: "Event", 2: "Stream wait", 3: "Stream", 4: "Context"}
_NO_STREAM = 2**32 - 1

#: Columns of theirs that we do not measure, so that queries which name them still run.
_UNMEASURED = {
    names.KERNEL: "greenContextId launchType cacheConfig localMemoryPerThread localMemoryTotal "
    "gridId sharedMemoryExecuted sharedMemoryLimitConfig",
    names.MEMCPY: "greenContextId deprecatedSrcId srcDeviceId srcContextId dstDeviceId "
    "dstContextId migrationCause virtualAddress copyCount",
    names.MEMSET: "greenContextId value",
    names.RUNTIME: "callchainId",
    names.SYNCHRONIZATION: "deviceId contextId greenContextId eventId",
    names.NVTX: "rangeId category color uint64Value int64Value doubleValue uint32Value int32Value "
    "floatValue jsonTextId jsonText binaryData",
    "TARGET_INFO_GPU": "vmId busLocation isDiscrete totalMemory clockRate uuid chipName "
    "maxRegistersPerBlock maxShmemPerBlock maxShmemPerSm maxRegistersPerSm threadsPerWarp "
    "maxWarpsPerSm maxBlocksPerSm maxThreadsPerBlock",
    names.MEMORY: "contextId pc name streamId",
}


def write(recording: Recording, path: Path) -> None:
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        _Writer(recording, connection).write()


def _coded(column: Any, codes: Mapping[str, int]) -> Array:
    rows, texts = columns.read_texts(column)
    return np.asarray(np.array([*(codes.get(text, NULL) for text in texts), NULL])[rows])


class _Writer:
    def __init__(self, recording: Recording, connection: sqlite3.Connection) -> None:
        self._recording, self._connection = recording, connection
        self._strings: dict[str, int] = {}
        self._processes: dict[Place, int] = {}
        self._threads: dict[int, int] = {}
        places = {place for name in SCHEMAS for place in rows_by_place(recording.table(name))}
        machines: dict[int, int] = {}
        # Queries join on the process, so those that share a pid go on machines of their own.
        for place in sorted(places, key=Place.order):
            pid = (place.pid or 0) & ID_MASK
            machines[pid] = machines.get(pid, 0) + 1
            self._processes[place] = (machines[pid] << ID_BITS | pid) << ID_BITS

    def write(self) -> None:
        self._write_launches()
        self._write_copies()
        self._write_api()
        self._write_ranges()
        self._write_regions()
        self._write_allocations()
        self._write_callers()
        self._write_facts()
        self._rows(
            "StringIds",
            "id INTEGER PRIMARY KEY, value TEXT",
            [p[::-1] for p in self._strings.items()],
        )

    def _rows(self, table: str, declared: str, rows: list[Any]) -> None:
        self._connection.execute(f"CREATE TABLE {table} ({declared})")
        marks = ", ".join("?" * (declared.count(",") + 1))
        self._connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        for column in _UNMEASURED.get(table, "").split():
            self._connection.execute(f"ALTER TABLE {table} ADD {column}")

    def _table(self, table: str, given: Mapping[str, Any], chosen: Array | None = None) -> None:
        """Writes the `chosen` rows of some columns, which are integers with NULL or texts."""
        arrays = {
            n: columns.integers(v) if isinstance(v, np.ndarray) else v for n, v in given.items()
        }
        rows = pa.table(arrays)
        rows = rows if chosen is None else rows.filter(pa.array(chosen))
        declared = [
            f'"{f.name}" {"TEXT" if f.type == columns.TEXT else "INTEGER"}' for f in rows.schema
        ]
        declared += _UNMEASURED.get(table, "").split()
        self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(declared)})")
        listed, marks = ", ".join(f'"{name}"' for name in given), ", ".join("?" * len(given))
        for batch in rows.to_batches(_BATCH):
            values = zip(*map(columns.to_list, batch.columns), strict=True)
            self._connection.executemany(f"INSERT INTO {table} ({listed}) VALUES ({marks})", values)

    def _string_ids(self, column: Any) -> Array:
        texts = columns.read_texts(column)[1]
        return _coded(column, {t: self._strings.setdefault(t, len(self._strings)) for t in texts})

    def _process_ids(self, table: pa.Table) -> Array:
        ids = np.zeros(len(table), np.int64)
        for place, rows in rows_by_place(table).items():
            ids[rows] = self._processes[place]
        return ids

    def _thread_ids(self, places: pa.Table, threads: Array) -> Array:
        """Makes global thread ids. Those too wide, as PyTorch's are, count down from the top."""
        distinct, codes = columns.factorize(threads)
        narrow = [
            t if 0 <= t <= ID_MASK else self._threads.setdefault(t, ID_MASK - len(self._threads))
            for t in distinct.tolist()
        ]
        return np.asarray(self._process_ids(places) | np.array(narrow, np.int64)[codes])

    def _times(self, start: Array, duration: Array) -> dict[str, Array]:
        start = np.where(start == NULL, NULL, start - (self._recording.origin_ns or 0))
        return {
            "start": start,
            "end": np.where((start == NULL) | (duration == NULL), NULL, start + duration),
        }

    def _span(self, table: pa.Table) -> dict[str, Array]:
        return self._times(read_integers(table["start_ns"]), read_integers(table["duration_ns"]))

    def _cause(self, table: pa.Table) -> dict[str, Array]:
        return {
            "deviceId": read_integers(table["device"]),
            "correlationId": np.maximum(read_integers(table["correlation"]), 0),
            "globalPid": self._process_ids(table),
            "callerId": self._string_ids(table["caller"]),
            "libraryId": self._string_ids(table["library"]),
        }

    def _work(self, table: pa.Table) -> dict[str, Array]:
        return {
            **self._span(table),
            "contextId": read_integers(table["context"]),
            "streamId": read_integers(table["stream"]),
            "graphNodeId": read_integers(table["graph_node"]),
            "regionId": self._string_ids(table["region"]),
            **self._cause(table),
        }

    def _write_launches(self) -> None:
        table = self._recording.launches
        shared, dynamic = (read_integers(table[f"{k}shared_bytes"]) for k in ("", "dynamic_"))
        given = {
            **self._work(table),
            "demangledName": self._string_ids(table["full_name"]),
            "shortName": self._string_ids(table["name"]),
            "mangledName": self._string_ids(table["symbol"]),
            "registersPerThread": read_integers(table["registers_per_thread"]),
            "staticSharedMemory": np.where(shared == NULL, NULL, shared - np.maximum(dynamic, 0)),
            "dynamicSharedMemory": dynamic,
        }
        for shape in ("grid", "block"):
            for axis, sizes in zip("XYZ", columns.read_shapes(table[shape]).T, strict=True):
                given[shape + axis] = np.where(sizes == 0, NULL, sizes)
        usual = columns.is_in(table["timer"], {self._recording.toolkit} - {"host"})
        usual &= given["end"] != NULL
        self._table(names.KERNEL, given, usual)
        if not usual.all():
            given["duration"] = read_integers(table["duration_ns"])
            given["timer"] = self._string_ids(table["timer"])
            given["replayed"] = read_integers(table["replayed"])
            self._table(names.OTHER_LAUNCHES, given, ~usual)

    def _write_copies(self) -> None:
        table = self._recording.copies
        given = {**self._work(table), "bytes": read_integers(table["bytes"])}
        source, target = (_coded(table[f"{e}_memory"], _MEMORY_CODES) for e in ("source", "target"))
        kinds = _coded(table["kind"], {kind: code for code, kind in enumerate(COPY_KINDS)})
        is_set = columns.is_in(table["kind"], [MEMSET])
        self._table(
            names.MEMCPY, given | {"copyKind": kinds, "srcKind": source, "dstKind": target}, ~is_set
        )
        self._table(names.MEMSET, given | {"memKind": target}, is_set)

    def _write_api(self) -> None:
        table = self._recording.api
        called = {**self._span(table), "correlationId": read_integers(table["correlation"])}
        given = {
            "eventClass": columns.where(table["name"], re.compile("cu[A-Z]").match).astype(
                np.int64
            ),
            "globalTid": self._thread_ids(table, read_integers(table["thread"])),
            "nameId": self._string_ids(table["name"]),
            "returnValue": read_integers(table["result"]),
        }
        self._table(names.RUNTIME, called | given)
        functions = columns.read_texts(table["name"])[1]
        types = {f: code for f in functions for part, code in _SYNC_TYPES.items() if part in f}
        given = {"globalPid": self._process_ids(table), "syncType": _coded(table["name"], types)}
        given["streamId"] = np.where(given["syncType"] == 4, _NO_STREAM, NULL)
        self._table(names.SYNCHRONIZATION, called | given, given["syncType"] != NULL)

    def _write_ranges(self) -> None:
        spans, ranges = Spans(self._recording), self._recording.ranges
        marks = ranges.filter(pa.array(columns.is_in(ranges["style"], [MARK])))
        domains: dict[str, int] = {}
        for text in columns.read_texts(ranges["domain"])[1]:
            domains[text] = len(domains) + 1
        threads = self._thread_ids(spans.places, spans.thread)
        ends = self._thread_ids(spans.places, np.where(spans.stays, spans.thread, spans.end_thread))
        given = {
            **self._times(spans.start_ns, spans.duration_ns),
            "eventType": _coded(spans.style, _EVENT_TYPES),
            "text": spans.name,
            "textId": self._string_ids(spans.name),
            "globalTid": threads,
            "endGlobalTid": np.where(spans.stays, NULL, ends),
            "domainId": np.maximum(_coded(spans.domain, domains), 0),
            "isRegion": (np.arange(len(spans)) < spans.regions).astype(np.int64),
        }
        self._table(names.NVTX, given)
        marked = {
            "start": self._span(marks)["start"],
            "eventType": np.full(len(marks), _EVENT_TYPES[MARK]),
            "text": marks["name"],
            "textId": self._string_ids(marks["name"]),
            "globalTid": self._thread_ids(marks, read_integers(marks["thread"])),
            "domainId": np.maximum(_coded(marks["domain"], domains), 0),
        }
        self._table(names.NVTX, marked)
        self._connection.executemany(
            f"INSERT INTO {names.NVTX} (start, eventType, text, globalTid, domainId) "
            f"VALUES (0, {names.DOMAIN_CREATED}, ?, ?, ?)",
            [
                (text, process, i)
                for process in self._processes.values()
                for text, i in domains.items()
            ],
        )

    def _write_regions(self) -> None:
        """Stores regions apart from their ranges, whose times cannot tell tasks apart."""
        table = self._recording.regions
        given = {
            **self._times(read_integers(table["start_ns"]), read_integers(table["host_ns"])),
            **{f"{c}Id": self._string_ids(table[c]) for c in ("path", "name", "call", "timer")},
            "gpuTime": read_integers(table["gpu_ns"]),
            "replayed": read_integers(table["replayed"]),
            "globalTid": self._thread_ids(table, read_integers(table["thread"])),
        }
        self._table(names.REGIONS, given)

    def _write_allocations(self) -> None:
        table = self._recording.allocations
        given = {
            "start": self._times(read_integers(table["start_ns"]), np.zeros(len(table), int))[
                "start"
            ],
            "address": read_integers(table["address"]),
            "bytes": read_integers(table["bytes"]),
            "memKind": _coded(table["memory"], _MEMORY_CODES),
            "memoryOperationType": read_integers(table["freed"]),
        }
        self._table(names.MEMORY, given | self._cause(table))

    def _write_callers(self) -> None:
        for name, theirs in names.OF_CALLERS.items():
            table = self._recording.table(name)
            given = {
                it.name: (self._string_ids if it.type == columns.TEXT else read_integers)(
                    table[it.name]
                )
                for it in table.drop_columns(list(PLACE)).schema
            }
            if "thread" in given:
                given["thread"] = self._thread_ids(table, given["thread"]) & ID_MASK
                given["start_ns"] = self._span(table)["start"]
            if len(table):
                self._table(theirs, given | {"globalPid": self._process_ids(table)})

    def _write_facts(self) -> None:
        facts, enum = self._recording, "id INTEGER PRIMARY KEY, name TEXT, label TEXT"
        copy_kinds = [
            (code, f"CUDA_MEMCPY_KIND_{kind.replace('unified ', 'uvm_').upper()}", copy_label(kind))
            for code, kind in enumerate(COPY_KINDS)
        ]
        self._rows("ENUM_CUDA_MEMCPY_OPER", enum, copy_kinds)
        memory_kinds = [
            (code, f"CUDA_MEMOPR_MEMORY_KIND_{kind.replace(' ', '_').upper()}", kind.title())
            for code, kind in enumerate(MEMORY_KINDS)
        ]
        self._rows("ENUM_CUDA_MEM_KIND", enum, memory_kinds)
        devices = [
            (
                d.index,
                d.index,
                d.name,
                *capability,
                d.multiprocessors,
                d.l2_bytes,
                d.memory_bandwidth,
            )
            for d in {device.index: device for device in facts.devices}.values()
            for capability in [d.compute_capability or (None, None)]
        ]
        declared = "id INTEGER, cuDevice INTEGER, name TEXT, computeMajor INTEGER, computeMinor "
        declared += "INTEGER, smCount INTEGER, l2CacheSize INTEGER, memoryBandwidth INTEGER"
        self._rows("TARGET_INFO_GPU", declared, devices)
        self._rows("ThreadNames", "nameId INTEGER, priority INTEGER, globalTid INTEGER", [])
        self._rows(
            "ENUM_CUPTI_SYNC_TYPE",
            enum,
            [(code, None, f"{name} sync") for code, name in _SYNC_LABELS.items()],
        )
        ends = " UNION ALL ".join(
            f"SELECT max(end) t FROM {table}"
            for table in (names.KERNEL, names.MEMCPY, names.RUNTIME, names.NVTX)
        )
        self._connection.execute(
            "CREATE TABLE ANALYSIS_DETAILS AS SELECT NULL globalVid, max(t) duration, 0 startTime, "
            f"max(t) stopTime FROM ({ends})"
        )
        if facts.origin_ns is not None:
            time = datetime.datetime.fromtimestamp(facts.origin_ns // 10**9, datetime.UTC)
            row = facts.origin_ns, f"{time:%Y-%m-%dT%H:%M:%S}", None
            self._rows(
                "TARGET_INFO_SESSION_START_TIME", "utcEpochNs INTEGER, utcTime, localTime", [row]
            )
        processes = [(identifier, *place) for place, identifier in self._processes.items()]
        self._rows(
            "PROCESSES",
            "globalPid INTEGER, pid INTEGER, name TEXT",
            [(p[0], p[2], None) for p in processes],
        )
        self._rows(names.PROCESSES, 'globalPid, host, pid, rank, "window"', processes)
        about = {
            "EXPORT_PRODUCT_NAME": "kernelprof",
            "EXPORT_PRODUCT_VERSION": __version__,
            "EXPORT_SCHEMA_VERSION": SCHEMA_VERSION,
        }
        self._rows("META_DATA_EXPORT", "name TEXT, value TEXT", list(about.items()))
        notes = ("toolkit", "notices", "warnings", "dropped_records", "complete")
        self._rows(
            names.NOTES,
            "name TEXT, value TEXT",
            [(n, json.dumps(getattr(facts, n), default=vars)) for n in notes],
        )
