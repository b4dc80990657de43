"""Looks up the stack and the operator that asked for some GPU work, or made some API calls."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.correlations import Places
from kernelprof.analysis.database import Database
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, to_list
from kernelprof.common.input_limits import MOST_FRAMES
from kernelprof.formats.parts import Part, Place, read_table
from kernelprof.formats.source_text import lines_of
from kernelprof.model.frames import Frame, Stack, frame_of, is_autograd, users_frame
from kernelprof.model.operator import Operator
from kernelprof.model.recording import PLACE
from kernelprof.model.site import Site, region_pattern

_OF_ORIGINS = ("correlation", "graph_node", "stack", "operator")
_OF_OPERATORS = ("operator", "parent", "forward", "stack")


class Found(NamedTuple):
    """For each row that was asked about."""

    #: Its index into `sites`.
    codes: Array
    sites: list[Site]
    #: A number for its operator's call, from 0 and within the part, or NULL.
    call: Array
    #: Whether it is a graph's node whose capture is on record.
    is_captured: Array


class Origins(contextlib.ExitStack):
    """A part's origins, which are stored on first use and until the end of its block.

    Each look-up is of one piece, whose ids lie close together, so none needs a large join.
    """

    def __init__(self, part: Part, database: Database) -> None:
        super().__init__()
        self._part, self._database = part, database
        self._places = Places()
        self._operators: dict[Operator, int] = {}
        self._site = functools.cache(self._make_site)

    def find(self, table: pa.Table) -> Found:
        """The table has `correlation` and PLACE, and may have the other columns of a launch."""
        absent = np.full(len(table), NULL)
        given = [table[name] for name in ("caller", "library") if name in table.column_names]
        if not self._part.rows("origins"):
            codes, keys = columns.read_keys(*given) if given else (absent * 0, [()])
            sites = [self._site(*[NULL] * 5, *key) for key in keys]
            return Found(codes, sites, absent, absent == 0)
        place = read_integers(self._places.numbered(table.select(list(PLACE)))["place"])
        called, node = (
            read_integers(table[name]) if name in table.column_names else absent
            for name in ("correlation", "graph_node")
        )
        origins, operators = self._tables
        of_node = self._at(origins, "graph_node", place, node, "stack", "operator", "graph_node")
        of_call = self._at(origins, "correlation", place, called, "stack", "operator")
        is_captured = of_node[2] != NULL
        stack, operator = np.where(is_captured, of_node[:2], of_call)
        at = functools.partial(self._at, operators, "operator", place)
        call, own, parent, forward = at(operator, "rowid", "described", "parent", "forward")
        found = stack, own, *at(parent, "described"), *at(forward, "described", "stack")
        codes, keys = columns.read_keys(*map(pa.array, found), *given)
        return Found(codes, [self._site(*key) for key in keys], call, is_captured)

    def of_calls(self, calls: pa.Table) -> list[Site]:
        """The sites of a few rows of the API table, each with the region around it."""
        found, (codes, paths) = self.find(calls), self._spans.path
        spans, sites = self._spans, []
        for code, call in zip(found.codes.tolist(), calls.to_pylist(), strict=True):
            rows = spans.by_place.get(Place(*map(call.get, PLACE)), np.empty(0, int))
            since = (call["start_ns"] or NULL // 2) - spans.start_ns[rows]
            is_open = (since >= 0) & (since <= spans.duration_ns[rows])
            rows = rows[is_open & (spans.thread[rows] == call["thread"])]
            path = paths[codes[rows[spans.duration_ns[rows].argmin()]]] if rows.size else None
            sites.append(found.sites[code]._replace(region=region_pattern(path)))
        return sites

    @cached_property
    def _spans(self) -> Spans:
        return Spans(self._part)

    def _at(self, table: str, key: str, place: Array, ids: Array, *wanted: str) -> Array:
        """Reads the `wanted` columns of the rows with those ids, with NULL where there is none."""
        found = np.full((len(wanted), len(ids)), NULL)
        asked = np.flatnonzero(ids != NULL)
        for own in columns.runs(place[asked]):
            rows = asked[own]
            query = f"""SELECT {key}, {", ".join(wanted)} FROM {table}
                WHERE place = {place[rows[0]]} AND {key} IN (FROM asked)
                AND {key} BETWEEN {ids[rows].min()} AND {ids[rows].max()}"""
            for batch in self._database.batches(query, asked=pa.table({"id": ids[rows]})):
                keys, *values = map(read_integers, batch.columns)
                at = columns.find(ids[rows], keys)
                found[:, rows[at >= 0]] = [column[at[at >= 0]] for column in values]
        return found

    @cached_property
    def _tables(self) -> tuple[str, str]:
        schema = pa.schema(dict.fromkeys((*_OF_OPERATORS, "described", "place"), pa.int64()))
        origins = self._places.store(self._database, self._part, ["origins"], _OF_ORIGINS)
        operators = self._database.stored(schema, self._numbered_operators())
        return self.enter_context(origins), self.enter_context(operators)

    @cached_property
    def _described(self) -> list[Operator]:
        return list(self._operators)

    def _numbered_operators(self) -> Iterator[pa.Table]:
        for piece in self._part.pieces("operators", [*_OF_OPERATORS, *Operator._fields, *PLACE]):
            codes, keys = columns.read_keys(*(piece[name] for name in Operator._fields))
            known = self._operators
            numbers = np.array([known.setdefault(Operator(*key), len(known)) for key in keys], int)
            piece = piece.drop_columns(list(Operator._fields))
            yield self._places.numbered(piece.append_column("described", pa.array(numbers[codes])))

    def _make_site(
        self,
        stack: int,
        own: int,
        parent: int,
        forward: int,
        forward_stack: int,
        caller: str | None = None,
        library: str | None = None,
    ) -> Site:
        operators = [None if it == NULL else self._described[it] for it in (own, parent, forward)]
        frames = self._frames(stack)
        if before := self._frames(forward_stack):
            frames = before + _inside_the_engine(frames)
        if caller and not frames and not operators[0]:  # all that a profile without origins has
            if library == "torch" and not frame_of(caller).file:
                operators[0] = Operator(caller)
            else:
                frames = (frame_of(caller),)
        line = users_frame(frames)
        text = self._texts.get((line.file, line.line)) if line else None
        return Site(frames, line, text, operators[0], operators[1], operators[2])

    def _frames(self, stack: int | None) -> Stack:
        frames: list[Frame] = []
        while stack in self._stacks and len(frames) < MOST_FRAMES:
            stack, frame = self._stacks[stack]
            frames.append(frame)
        return tuple(reversed(frames))

    @cached_property
    def _stacks(self) -> dict[int | None, tuple[int | None, Frame]]:
        rows = _rows(self._part, "stacks", ["stack", "parent", *Frame._fields])
        return {
            stack: (parent, Frame(file, line, function or "?", bool(is_whole)))
            for stack, parent, file, line, function, is_whole in rows
        }

    @cached_property
    def _texts(self) -> dict[tuple[str | None, int | None], str]:
        return {
            (file, number): line.strip()
            for module, file, text in _rows(self._part, "source_files", ["module", "file", "text"])
            if module is None and text
            for number, line in enumerate(lines_of(text), 1)
            if line.strip()
        }


def _rows(part: Part, table: str, wanted: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*map(to_list, read_table(part, table, wanted).columns), strict=True)


def _inside_the_engine(frames: Stack) -> Stack:
    """Of a call in a backward pass, the frames of a `backward` that the user wrote."""
    asked = [index for index, frame in enumerate(frames) if is_autograd(frame)]
    inside = frames[asked[-1] + 1 :] if asked else frames
    return tuple(frame for frame in inside if frame.function != "_engine_run_backward")
