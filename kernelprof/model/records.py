"""Launches as Python objects, made only when they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import pyarrow as pa


@dataclass(frozen=True)
class Record:
    """One launch, or one call of a CPU kernel. `start_ns` is Unix time."""

    name: str
    symbol: str | None
    timer: str
    start_ns: int | None
    duration_ns: int | None
    device: int | None
    stream: int | None
    pid: int | None
    rank: int | None
    region: str | None
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    registers_per_thread: int | None
    shared_bytes: int | None
    active_blocks_per_sm: int | None
    replayed: bool
    bytes: float | None
    flops: float | None
    metrics: dict[str, float]


def _record(row: dict[str, Any]) -> Record:
    row["metrics"] = dict(row["metrics"] or ())
    for shape in ("grid", "block"):
        row[shape] = row[shape] and tuple(row[shape])
    return Record(**row)


class Records(Sequence[Record]):
    """The launches of a profile, in the order they were made."""

    def __init__(self, launches: pa.Table) -> None:
        self._launches = launches

    def __len__(self) -> int:
        return int(self._launches.num_rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return _record(self._launches.slice(rows, 1).to_pylist()[0])
        return list(Records(self._launches.take(pa.array(rows, pa.int64()))))

    def __iter__(self) -> Iterator[Record]:
        for batch in self._launches.to_batches(max_chunksize=1024):
            yield from map(_record, batch.to_pylist())

    def __repr__(self) -> str:
        return f"<{len(self)} records>"
