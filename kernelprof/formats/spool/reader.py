"""Reads a spool, whole or cut off, as consecutive pieces of a recording."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.formats import documents, version_1
from kernelprof.formats.parts import Place
from kernelprof.formats.spool.assembly import Assembly
from kernelprof.formats.spool.callers import Callers
from kernelprof.formats.spool.counter_records import counter_table
from kernelprof.formats.spool.demangling import check_demangling
from kernelprof.formats.spool.layout import PATCHED, REPLAYED, Spool
from kernelprof.formats.spool.origin_records import OriginTables
from kernelprof.formats.spool.segments import segments
from kernelprof.hardware.metric_names import DEVICE_LEVEL, PER_INSTRUCTION
from kernelprof.model import notice
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.device import Device, peak_bandwidth
from kernelprof.model.label import Label
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.notice import Code, Notice, incomplete
from kernelprof.model.recording import Recording

_UNWRITTEN = "could not write all its records"
_UNSAMPLED = (
    "No launch has samples. Give the kernels more work, and check metric_kernels and metric_skip. "
    "Launches in graphs, and those that are replayed for counters, are never sampled."
)


def place_of(spools: Sequence[Spool]) -> Place:
    """Returns the host, pid, rank and window that the spools of one process state."""
    places = [Place(s.note("host"), *map(s.number, ("pid", "rank", "window"))) for s in spools]
    return Place(
        *(next((v for v in vs if v is not None), None) for vs in zip(*places, strict=True))
    )


def pieces(spools: Sequence[Spool]) -> Iterator[Recording]:
    """Reads the spools of one process. Only the pieces concatenated are a valid recording."""
    place = place_of(spools)
    # A run goes on tracing while the program's own profile uses events.
    traced = any(spool.note("toolkit") == "cupti" for spool in spools)
    for spool in spools:
        if not spool.is_own:
            check_demangling(spool.symbols)
        yield from _Reading(spool, place).pieces(lists_events=not traced)


def _device(note: str, spool: Spool) -> Device:
    *numbers, name = note.split("\t", 7)
    index, major, minor, multiprocessors, l2_bytes, clock, bus = map(int, numbers)
    peaks = peak_bandwidth(clock, bus), 1e3 * int(spool.note(f"clock {index}") or 0) or None
    return Device(index, name, (major, minor), multiprocessors, l2_bytes, *peaks)


def _stated_notices(spool: Spool) -> Iterator[Notice]:
    yield from map(version_1.notice_of, spool.notes.get("warning", ()))
    for note in spool.notes.get("notice", ()):
        code, _, message = note.partition("\t")
        yield Notice(cast(Code, code), message)


class _Reading:
    def __init__(self, spool: Spool, place: Place) -> None:
        self._spool, self._place = spool, place
        self._toolkit = spool.note("toolkit") or "host"
        self._counts: Counter[str] = Counter()
        self._labels: dict[Label, None] = {}
        self._kernel_labels: dict[str, None] = {}
        self._symbols: dict[str, str] = {}
        self._frameworks = set(spool.notes.get("framework", ()))

    def pieces(self, lists_events: bool) -> Iterator[Recording]:
        spool, callers = self._spool, Callers(self._spool.symbols, self._spool.is_own)
        origins = OriginTables(spool, callers, self._place)
        replayed, rows, listed = [], [], 0
        for segment in segments(spool):
            assembly = Assembly(spool, segment, self._toolkit, callers, lists_events)
            tables = assembly.tables(self._place)
            flags = assembly.listed["flags"] & (REPLAYED | PATCHED)
            chosen = np.flatnonzero(flags == REPLAYED)
            self._counts["patched"] += int(np.count_nonzero(flags & PATCHED))
            replayed.append(assembly.listed[chosen])
            rows.append(chosen + listed)
            tree = segment.tree
            self._labels |= {spool.labels[i]: None for i in np.unique(tree.label).tolist()}
            for label in np.unique(tree.label[tree.is_kernel]).tolist():
                self._kernel_labels[spool.labels[label].name] = None
            self._counts.update(replayed=len(chosen), spans=len(segment.spans), cut=tree.is_cut)
            self._observe(tables)
            tables |= origins.of_chunks(segment.chunks)
            if not segment.is_last:
                listed += len(assembly.listed)
                yield Recording(self._toolkit, **tables)
        # Counters pair launches across segments, so the last piece has them all, by its own rows.
        values = spool.records("counters", spool.chunks)
        counters = counter_table(
            np.concatenate(replayed), np.concatenate(rows) - listed, values, spool.symbols
        )
        facts = self._facts(len(values) > 0)
        yield self._with_lines(replace(facts, counters=counters, **origins.at_the_end(tables)))

    def _with_lines(self, piece: Recording) -> Recording:
        if "lines" not in self._spool.notes:
            return piece
        if not any("instructions" in chunk for chunk in self._spool.chunks):
            is_explained = any(it.code in ("no_lines", "missing_lines") for it in piece.notices)
            if is_explained or not self._has_launched():
                return piece
            return replace(piece, notices=(*piece.notices, Notice("no_lines", _UNSAMPLED)))
        # Only a profile with lines pays for loading the ELF library.
        from kernelprof.formats.spool.instruction_records import instruction_tables

        found = instruction_tables(self._spool, self._place)
        tables = {
            name: pa.concat_tables([piece.table(name), it]) for name, it in found.tables().items()
        }
        return replace(piece, notices=(*piece.notices, *found.notices), **tables)

    def _has_launched(self) -> bool:
        return "kept" in self._spool.notes or any(self._symbols.values())

    def _observe(self, tables: dict[str, pa.Table]) -> None:
        launches = tables["launches"]
        self._counts["rows"] += sum(map(len, tables.values()))
        for table in (launches, tables["copies"], tables["api"]):
            self._counts["untimed"] += table["duration_ns"].null_count
        for name, symbol in columns.read_keys(launches["name"], launches["symbol"])[1]:
            self._symbols.setdefault(name, symbol or "")
        self._frameworks.update(columns.read_texts(launches["library"])[1])

    def _facts(self, has_counters: bool) -> Recording:
        spool = self._spool
        notices = [*_stated_notices(spool), *self._caveats()]
        if dropped := max(map(int, spool.notes.get("dropped", ["0"]))):
            notices.append(
                Notice(
                    "dropped",
                    f"CUPTI dropped {dropped:,} records, so counts and totals are too low.",
                )
            )
        if (
            "counters" in spool.notes
            and self._has_launched()
            and not (has_counters or notice.messages(notices, "no_counters"))
        ):
            notices.append(
                Notice(
                    "missing_counters",
                    "No launch has counters. Check metric_kernels, metric_skip and metric_limit; "
                    "launches in graphs are never replayed.",
                )
            )
        cpu = (
            documents.read(note, CpuProfile, "a spool's CPU samples")
            if (note := spool.note("cpu"))
            else None
        )
        cut_off = list(self._why_cut_off())
        return Recording(
            toolkit=self._toolkit,
            devices=tuple(_device(note, spool) for note in spool.notes.get("device", ())),
            notices=(*cut_off, *notices, *(cpu.notices if cpu else ())),
            dropped_records=dropped,
            complete=not cut_off,
            origin_ns=spool.number("origin"),
            unobtainable_metrics=(*DEVICE_LEVEL, *PER_INSTRUCTION),
            sources={label.name: label.source for label in self._labels if label.source},
            languages=self._languages(),
            cpu=cpu,
        )

    def _why_cut_off(self) -> Iterator[Notice]:
        spool = self._spool
        if spool.failure or not spool.chunks:
            reason = f" ({os.strerror(spool.failure)})" if spool.failure else ""
            yield incomplete("unwritten", f"{self._place} {_UNWRITTEN}{reason}.")
        elif "untraced" in spool.notes:
            yield incomplete("untraced", f"CUPTI could not start in {self._place}.")
        elif "lost" in spool.notes:
            yield incomplete(
                "unwritten", f"{self._place} {_UNWRITTEN}, as CUPTI did not deliver them."
            )
        elif not spool.whole and (self._counts["rows"] or "forked" not in spool.notes):
            yield incomplete(
                "cut_off",
                f"{self._place} is still running, or ended abruptly. About the last "
                "second of its records may be missing.",
            )

    def _caveats(self) -> Iterator[Notice]:
        if untimed := self._counts["untimed"] - self._counts["patched"]:
            yield notice.untimed(untimed)
        if replayed := self._counts["replayed"]:
            yield (
                Notice(
                    "replayed",
                    f"{replayed:,} of the launches were replayed for counters, which lengthens "
                    "host times. The counters are warm-cache: caches are not flushed, nor clocks "
                    "locked.",
                )
            )
        if self._counts["cut"]:
            yield (
                Notice(
                    "missing_details",
                    "Some regions nest so deep that their paths are shortened. Are they entered "
                    "and never left?",
                )
            )
        if self._counts["spans"]:
            yield (
                Notice(
                    "imprecise",
                    "Events cannot see CuPy's or PyTorch's own launches, so the GPU time of a "
                    "region or a decorated function is its stream's elapsed time, idle gaps "
                    "included.",
                )
            )
        if self._toolkit == "host":
            for name in self._kernel_labels:
                yield Notice(
                    "unsupported",
                    f"{name} was not timed: the host toolkit cannot time GPU kernels.",
                )

    def _languages(self) -> dict[str, Language]:
        """Tells each kernel's language by its decorator, its symbol, or the frameworks in use."""
        decorated = {label.name: label.language for label in self._labels}
        return {
            name: decorated.get(name) or language_of_symbol(symbol) or self._likeliest(symbol)
            for name, symbol in self._symbols.items()
        }

    def _likeliest(self, symbol: str) -> Language:
        # Triton never mangles a name, and libraries' kernels always are.
        if "triton" in self._frameworks and not symbol.startswith("_Z"):
            return "triton"
        return "cupy" if "cupy" in self._frameworks else "cuda"
