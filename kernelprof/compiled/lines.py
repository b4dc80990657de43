"""Gives a kernel's instructions to lines of the user's source."""

import linecache
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from kernelprof.compiled.build import Build
from kernelprof.compiled.listing import Listing
from kernelprof.compiled.tallies import Tallies
from kernelprof.compiled.toolchain import beside
from kernelprof.model.compiled import SourceLine
from kernelprof.model.lines import LIBRARY_FILE, Place

#: A longer stretch that made no code is left out of a listing.
_LONGEST_GAP = 8
C_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


class Lines:
    def __init__(self, listing: Listing, kernel: str, build: Build, stack_bytes: int) -> None:
        self._kernel, self._build = kernel, build
        self.tallies = Tallies(listing, kernel, self.place)
        #: The kernel's first line, as the cubin names it.
        self.first: Place | None = next(
            (
                self.place(kernel, it.places[-1:])
                for it in listing.functions[kernel].instructions
                if it.places
            ),
            None,
        )
        self._places = sorted(
            filter(None, self.tallies.by_place),
            key=lambda place: (not self.first or place[0] != self.first[0], place),
        )
        for file in {file for file, _ in self._places}:
            linecache.checkcache(file)
        self.tallies.finish(self.text, stack_bytes)

    def place(self, symbol: str, places: tuple[Place, ...]) -> Place | None:
        """The innermost of an instruction's inlined places that is in the user's source."""
        own = self._build.start[0] if self._build.start else None
        places = tuple((beside(file, self._build.folder), number) for file, number in places)
        for file, number in places:
            # The compiler puts a folder before a name such as <string>.
            if own and (file == own or file == os.path.abspath(own)):
                file = own
            if number and (file == own or not LIBRARY_FILE.search(file)):
                return file, number
        return places[-1] if places and symbol == self._kernel else None

    def _whole_file(self, file: str) -> Sequence[str]:
        given = self._build.texts.get(PurePath(file).name)
        return given.lines if given else linecache.getlines(file)

    def text(self, place: Place) -> str | None:
        lines = self._whole_file(place[0])
        return lines[place[1] - 1].rstrip() if 0 < place[1] <= len(lines) else None

    @property
    def kernels_code(self) -> str:
        """All the source of the file that the kernel is in, without C's comments."""
        return C_COMMENT.sub("", "\n".join(self._whole_file(self.first[0]) if self.first else ()))

    def in_users_file(self, place: Place) -> Place:
        file, number = place
        given = self._build.texts.get(name := PurePath(file).name)
        if not given:
            return place
        return (given.file, given.numbers[number]) if number in given.numbers else (name, number)

    def source_lines(self) -> Iterator[SourceLine]:
        """The kernel's own file comes first, and the instructions of no line last."""
        for before, place in zip([None, *self._places], self._places, strict=False):
            if before and before[0] == place[0] and place[1] - before[1] <= _LONGEST_GAP + 1:
                for between in ((place[0], number) for number in range(before[1] + 1, place[1])):
                    yield SourceLine(*self.in_users_file(between), self.text(between) or "")
            yield self._line(place, *self.in_users_file(place), self.text(place))
        if None in self.tallies.by_place:
            yield self._line(None, None, None, None)

    def _line(
        self, place: Place | None, file: str | None, number: int | None, text: str | None
    ) -> SourceLine:
        tally = self.tallies.by_place[place]
        return SourceLine(file, number, text, dict(tally.mix.most_common()), dict(+tally.marks))
