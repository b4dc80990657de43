"""Runs tasks on some of a profile's processes, as if it had no others."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.analysis.executors import Executor, Item, Task
from kernelprof.common.columns import Array
from kernelprof.formats.parts import Part, Place, read_places
from kernelprof.model.recording import PLACE, SCHEMAS, Recording


class Narrowed:
    """An executor. Parts with no rows stay, as they hold the facts of a whole run."""

    def __init__(
        self, whole: Executor, places: Mapping[int, set[Place]], kept: Collection[Place]
    ) -> None:
        """`places` has those of each part of the `whole` that has rows."""
        self._whole, self._kept, self.database = whole, frozenset(kept), whole.database
        self._parts = [
            part
            for part in range(len(whole.rows))
            if part not in places or places[part] & self._kept
        ]
        self._mixed = {part for part in places if not places[part] <= self._kept}
        self.rows = [whole.rows[part] for part in self._parts]
        mixed = [index for index, part in enumerate(self._parts) if part in self._mixed]
        for index, (rows,) in zip(mixed, self.run([(it, _rows) for it in mixed]), strict=True):
            self.rows[index] = rows

    def run(self, tasks: Sequence[tuple[int, Task[Item]]]) -> Iterator[Iterable[Item]]:
        placed = ((self._parts[index], task) for index, task in tasks)
        return self._whole.run(
            [
                (
                    part,
                    functools.partial(_within, self._kept, task) if part in self._mixed else task,
                )
                for part, task in placed
            ]
        )


def _rows(part: Part, database: Database) -> Iterator[dict[str, int]]:
    yield {name: part.rows(name) for name in SCHEMAS}


def _within(
    kept: Collection[Place], task: Task[Item], part: Part, database: Database
) -> Iterable[Item]:
    return task(_SomePlaces(part, kept), database)


class _SomePlaces:
    def __init__(self, part: Part, kept: Collection[Place]) -> None:
        self._part, self._kept = part, kept
        self._marks = functools.cache(self._mark)

    def _is_kept(self, piece: pa.Table) -> Array:
        codes, places = read_places(piece)
        return np.asarray(np.array([place in self._kept for place in places], bool)[codes])

    def _mark(self, name: str) -> Array:
        marks = map(self._is_kept, self._part.pieces(name, list(PLACE)))
        return np.concatenate([np.empty(0, bool), *marks])

    def facts(self) -> Recording:
        facts, launches = self._part.facts(), np.flatnonzero(self._marks("launches"))
        # The CPU's samples do not say which process they are of.
        return replace(facts, counters=facts.counters.of_launches(launches), cpu=None)

    def rows(self, name: str) -> int:
        return int(self._marks(name).sum())

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        wanted = columns and list(dict.fromkeys([*columns, *PLACE]))
        for piece in self._part.pieces(name, wanted):
            if len(piece := piece.filter(self._is_kept(piece))):
                yield piece.select(list(columns)) if columns else piece
