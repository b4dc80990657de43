"""The place in a program that asked for GPU work."""

import re
from itertools import takewhile
from typing import NamedTuple

from kernelprof.model.frames import Frame, Stack
from kernelprof.model.lines import base_name
from kernelprof.model.operator import EMITTED, Operator, is_emitted_operator
from kernelprof.model.vocabulary import PYTORCH_STEP

#: These say little of what the program called, which is the operator around them.
_INNER_STEPS = ("record_param_comms", "aten::_local_scalar_dense")
_NUMBER = re.compile(r"(?<![^\W\d])(?<!\d)\d+(?!\w)")


class Site(NamedTuple):
    #: In a backward pass, those of the forward operator come first.
    frames: Stack = ()
    #: The user's frame among them, and its source.
    line: Frame | None = None
    text: str | None = None
    operator: Operator | None = None
    parent: Operator | None = None
    #: In a backward pass, the operator that is being differentiated.
    forward: Operator | None = None
    #: As `region_pattern` gives it.
    region: str | None = None

    @property
    def called(self) -> str | None:
        """The operator's name, as the program would know it."""
        if self.operator and self.parent and self.operator.name in _INNER_STEPS:
            return self.parent.name
        return self.operator and self.operator.name

    @property
    def where(self) -> str | None:
        """The line, or else the end of the region's path."""
        if self.line:
            return short_place(self.line)
        return self.region and f"region {'/'.join(self.region.split('/')[-2:])}"

    def __str__(self) -> str:
        return (" at " if self.line else " in ").join(filter(None, (self.called, self.where)))


def short_place(frame: Frame) -> str:
    if frame.file is None:
        return frame.function
    place = f"{base_name(frame.file)}:{frame.line}"
    return f"{frame.function} ({place})" if frame.is_whole_function else place


def name_pattern(name: str) -> str:
    """A region's name for all the rounds of a loop, with * for each number."""
    found = EMITTED.match(name) if ", op_id = " in name else None
    return _NUMBER.sub("*", found[1] if found else name)


def region_pattern(path: str | None) -> str | None:
    """A path for all the rounds of a loop, with no step or operator."""
    names = takewhile(lambda name: not is_emitted_operator(name), (path or "").split("/"))
    return "/".join(name_pattern(it) for it in names if not it.startswith(PYTORCH_STEP)) or None
