"""Gathers the rows of the `stacks` table."""

import hashlib
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from kernelprof.common.columns import NULL
from kernelprof.formats.parts import Place
from kernelprof.formats.tables import table_from_rows
from kernelprof.model.frames import Frame, is_autograd
from kernelprof.model.recording import STACKS


class StackTable:
    """A stack's id is a hash of its frames, and NULL stands for one with none."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, Frame], int] = {}
        #: The stacks that have asked PyTorch for a backward pass.
        self.differentiating: set[int] = set()

    def under(self, parent: int, frame: Frame) -> int:
        if (key := (parent, frame)) not in self._ids:
            digest = hashlib.blake2b(ascii(key).encode(), digest_size=8).digest()
            self._ids[key] = int.from_bytes(digest) >> 1
            if parent in self.differentiating or is_autograd(frame):
                self.differentiating.add(self._ids[key])
        return self._ids[key]

    def add(self, frames: Iterable[Frame]) -> int:
        """The frames go from the outermost to the innermost."""
        stack = NULL
        for frame in frames:
            stack = self.under(stack, frame)
        return stack

    def table(self, place: Place) -> pa.Table:
        rows: list[dict[str, Any]] = [
            {"stack": stack, "parent": None if parent == NULL else parent}
            | frame._asdict()
            | place._asdict()
            for (parent, frame), stack in self._ids.items()
        ]
        return table_from_rows(STACKS, rows)
