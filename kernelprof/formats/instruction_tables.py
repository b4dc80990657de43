"""Builds the tables of what was counted per instruction, for any source of such counts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.formats.cubin.elf import Cubin, CubinError
from kernelprof.formats.tables import make_table, table_from_rows
from kernelprof.model.lines import UNKNOWN_FUNCTION
from kernelprof.model.notice import Notice
from kernelprof.model.recording import INSTRUCTIONS, MODULES, SOURCE_FILES, STALLS

_STALLED, _NOT_ISSUED = "smsp__pcsamp_warps_issue_stalled_", "_not_issued"
#: Each column's metrics: Nsight Compute's, then its older ones, then CUPTI's.
_METRICS = {
    "executions": "inst_executed smsp__sass_inst_executed",
    "thread_executions": "thread_inst_executed smsp__sass_thread_inst_executed",
    "predicated_on_executions": "thread_inst_executed_true smsp__sass_thread_inst_executed_pred_on",
    "sectors": "memory_l2_theoretical_sectors_global memory_l2_sectors_global "
    "smsp__sass_sectors_mem_global",
    "ideal_sectors": "memory_l2_theoretical_sectors_global_ideal memory_l2_sectors_global_ideal "
    "smsp__sass_sectors_mem_global_ideal",
    "wavefronts": "memory_l1_wavefronts_shared memory_l1_sectors_shared "
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
    "ideal_wavefronts": "memory_l1_wavefronts_shared_ideal memory_l1_sectors_shared_ideal "
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
}
_COLUMNS = {metric: column for column, metrics in _METRICS.items() for metric in metrics.split()}

#: One metric's instructions, by address, and its value for each.
Counts = tuple[Array, Array]


class Loaded(NamedTuple):
    """A function as it lay in the GPU's memory."""

    address: int
    size: int
    function: str
    cubin: Cubin | None = None


def is_stall(metric: str) -> bool:
    return metric.startswith(_STALLED)


def is_per_instruction(metric: str) -> bool:
    return metric in _COLUMNS or is_stall(metric)


class InstructionTables:
    def __init__(self, text_of: Callable[[str], str | None]) -> None:
        """`text_of` gives the text of a file that a cubin's lines name, if that is known."""
        self._text_of = text_of
        self._instructions: list[pa.Table] = []
        self._stalls: list[pa.Table] = []
        self._modules: dict[tuple[Any, ...], dict[str, Any]] = {}
        self._files: dict[tuple[Any, ...], dict[str, Any]] = {}
        self._twins: dict[str, Cubin] = {}
        self.notices: dict[Notice, None] = {}

    def cubin(self, data: bytes) -> Cubin | None:
        try:
            return Cubin(data)
        except CubinError as error:
            self.note_damage(error)
            return None

    def note_damage(self, error: CubinError) -> None:
        message = f"Some instructions have no lines, as their cubin cannot be read ({error})."
        self.notices[Notice("missing_lines", message)] = None

    def take_lines(self, cubin: Cubin, twin: Cubin) -> None:
        """Those of the cubin's functions whose code the twin has too get the twin's lines."""
        self._twins[cubin.module] = twin

    def add(
        self,
        launch: Mapping[str, Any],
        place: Mapping[str, Any],
        counts: Mapping[str, Counts],
        functions: Sequence[Loaded],
    ) -> None:
        """`launch` and `place` are columns that all its rows have. `functions` must ascend."""
        addresses = np.unique(np.concatenate([at[values > 0] for at, values in counts.values()]))
        if not addresses.size:
            return
        cells: dict[str, Array] = defaultdict(lambda: np.zeros(len(addresses), np.int64))
        for metric, (at, values) in counts.items():
            rows = addresses.searchsorted(at[values > 0])
            np.add.at(cells[_COLUMNS.get(metric, metric)], rows, values[values > 0])
        reasons = [it for it in cells if is_stall(it) and not it.endswith(_NOT_ISSUED)]
        if reasons:
            cells["samples"] = np.sum([cells[reason] for reason in reasons], axis=0)
        found = {name: pa.array(values) for name, values in cells.items()}
        found |= self._located(addresses, functions, place)
        for name, value in {**launch, **place}.items():
            found[name] = columns.repeated(value, INSTRUCTIONS.field(name).type, len(addresses))
        self._instructions.append(table := make_table(INSTRUCTIONS, len(addresses), found))
        if reasons:
            self._stalls.append(_stalls(table, reasons, cells))

    def _located(
        self, addresses: Array, functions: Sequence[Loaded], place: Mapping[str, Any]
    ) -> dict[str, Any]:
        known = [Loaded(0, 0, UNKNOWN_FUNCTION), *functions]
        starts, sizes = np.array([it[:2] for it in known], np.int64).T
        owners = starts.searchsorted(addresses, "right") - 1
        owners[addresses - starts[owners] >= sizes[owners]] = 0
        offsets = addresses - starts[owners]
        lines: list[tuple[str | None, int | None]] = [(None, None)] * len(addresses)
        for rows in columns.runs(owners):
            _, _, function, cubin = known[owners[rows[0]]]
            if cubin:
                own = self._lines(cubin, function, offsets[rows].tolist(), place)
                for row, line in zip(rows.tolist(), own, strict=False):
                    lines[row] = line
        files, numbers = zip(*lines, strict=True)
        return {
            "module": columns.named(
                owners, lambda at: it.module if (it := known[at].cubin) else None
            ),
            "function": columns.named(owners, lambda at: known[at].function),
            "pc_offset": pa.array(offsets),
            "file": pa.array(files, columns.TEXT),
            "line": pa.array(numbers, pa.int32()),
        }

    def _lines(
        self, cubin: Cubin, function: str, offsets: list[int], place: Mapping[str, Any]
    ) -> list[tuple[str | None, int | None]]:
        """Returns each instruction's innermost line, and keeps the cubin and its source."""
        twin = self._twins.get(cubin.module)
        for it in filter(None, (cubin, twin)):
            row = {"module": it.module, "arch": f"sm_{it.cc}", "cubin": it.data, **place}
            row["lines_from"] = twin.module if twin and it is cubin else None
            self._modules[it.module, *place.values()] = row
        try:
            table = cubin.lines(function, twin)
        except CubinError as error:
            self.note_damage(error)
            return []
        chains = [table.at(offset) for offset in offsets]
        for file in dict.fromkeys(file for chain in dict.fromkeys(chains) for file, _ in chain):
            if (key := (cubin.module, file, *place.values())) not in self._files:
                text = self._text_of(file)
                self._files[key] = {"module": cubin.module, "file": file, "text": text, **place}
        return [chain[0] if chain else (None, None) for chain in chains]

    def tables(self) -> dict[str, Any]:
        """The fields of a Recording."""
        files = [file for file in self._files.values() if file["text"] is not None]
        return {
            "instructions": _joined(INSTRUCTIONS, self._instructions),
            "stalls": _joined(STALLS, self._stalls),
            "modules": table_from_rows(MODULES, list(self._modules.values())),
            "source_files": table_from_rows(SOURCE_FILES, files),
        }


def _stalls(instructions: pa.Table, reasons: list[str], cells: Mapping[str, Array]) -> pa.Table:
    samples = np.array([cells[reason] for reason in reasons])
    rows, which = np.nonzero(samples.T)
    found = dict(zip(instructions.column_names, instructions.take(rows).columns, strict=True))
    found["reason"] = columns.texts(which, [it.removeprefix(_STALLED) for it in reasons])
    found["samples"] = pa.array(samples[which, rows])
    if any(reason + _NOT_ISSUED in cells for reason in reasons):
        idle = np.array([cells[reason + _NOT_ISSUED] for reason in reasons])
        found["not_issued_samples"] = pa.array(idle[which, rows])
    return make_table(STALLS, len(rows), found)


def _joined(schema: pa.Schema, pieces: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pieces).combine_chunks() if pieces else schema.empty_table()
