"""Launches as Python objects, made only when they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from kernelprof.model.recording import Recording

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

    def __init__(self, recording: Recording) -> None:
        self._launches = recording.launches
        self._counters = recording.counters

    def __len__(self) -> int:
        return int(self._launches.num_rows)

    def _read(self, first: int, count: int) -> Iterator[Record]:
        for index, row in enumerate(self._launches.slice(first, count).to_pylist(), first):
            for shape in ("grid", "block"):
                row[shape] = row[shape] and tuple(row[shape])
            yield Record(**row, metrics=self._counters.of(index) if row["replayed"] else {})

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return next(self._read(rows, 1))
        if rows.step == 1:
            return list(self._read(rows.start, len(rows)))
        return [self[row] for row in rows]

    def __iter__(self) -> Iterator[Record]:
        for first in range(0, len(self), _BATCH):
            yield from self._read(first, _BATCH)

    def __repr__(self) -> str:
        return f"<{len(self)} records>"
