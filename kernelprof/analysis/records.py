"""Launches as Python objects, made only when they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import pyarrow as pa

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.columns import to_list

_BATCH = 1024


@dataclass(frozen=True)
class Record:
    """One launch, or one call of a CPU kernel. `start_ns` is Unix time."""

    name: str
    full_name: str | None
    symbol: str | None
    timer: str
    start_ns: int | None
    duration_ns: int | None
    device: int | None
    context: int | None
    stream: int | None
    graph_node: int | None
    region: str | None
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    registers_per_thread: int | None
    shared_bytes: int | None
    dynamic_shared_bytes: int | None
    active_blocks_per_sm: int | None
    replayed: bool
    bytes: float | None
    flops: float | None
    correlation: int | None
    caller: str | None
    library: str | None
    host: str | None
    pid: int | None
    rank: int | None
    window: int | None
    metrics: dict[str, float]


class Records(Sequence[Record]):
    """The launches of a profile, in the order they were made."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    def __len__(self) -> int:
        return self._analysis.scans.rows("launches")

    def _read(self, launches: pa.Table, first: int) -> Iterator[Record]:
        counters = self._analysis.facts.counters
        for batch in launches.to_batches(_BATCH):
            for cells in zip(*map(to_list, batch.columns), strict=True):
                row = dict(zip(launches.column_names, cells, strict=True))
                for shape in ("grid", "block"):
                    row[shape] = row[shape] and tuple(row[shape])
                yield Record(**row, metrics=counters.of(first) if row["replayed"] else {})
                first += 1

    def _stretch(self, first: int, last: int) -> Iterator[Record]:
        """Yields the records from `first` up to `last`, and reads no further than that."""
        for position, piece in self._analysis.launches_from(first):
            skipped = max(first - position, 0)
            yield from self._read(
                piece.slice(skipped, last - position - skipped), position + skipped
            )
            if position + len(piece) >= last:
                return

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return next(self._stretch(rows, rows + 1))
        if rows.step == 1:
            return list(self._stretch(rows.start, rows.stop)) if rows else []
        return [self[row] for row in rows]

    def __iter__(self) -> Iterator[Record]:
        return self._stretch(0, len(self))

    def __repr__(self) -> str:
        return f"<{len(self)} records>"
