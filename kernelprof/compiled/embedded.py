"""Finds CUDA source, which a program holds as a string, in the program's own files."""

import gc
import linecache
import os
import sysconfig
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelprof.compiled.build import Text
from kernelprof.model.lines import Place

#: Shorter lines, such as a lone brace, are in every file.
_TELLING_LENGTH = 4
#: A string may be put together from so many places in a file.
_MOST_PIECES = 4


def _python_files() -> Iterator[str]:
    """The files of the calls that led here, then a notebook's cells, latest first, then modules."""
    yield from [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
    yield from reversed(list(linecache.cache))
    # Not every module is in sys.modules.
    yield from [
        str(it["__file__"]) for it in gc.get_objects() if type(it) is dict and "__file__" in it
    ]


def _candidates() -> Iterator[str]:
    """The user's own Python files, then the CUDA files beside them."""
    paths = sysconfig.get_paths()
    ours = os.path.join(Path(__file__).parents[1], "")
    installed = (paths["stdlib"], paths["purelib"], paths["platlib"], ours)
    seen: dict[str, None] = {}
    for file in _python_files():
        if file not in seen and not file.startswith(installed):
            seen[file] = None
            yield file
    for folder in dict.fromkeys(Path(file).parent for file in seen if file.endswith(".py")):
        yield from map(str, sorted(folder.glob("*.cu")))


def _matches(lines: dict[int, str], theirs: list[str]) -> tuple[int, list[int]]:
    """How far down the file most of the lines are, and which of them are there."""
    whole = "".join(theirs)
    offsets = Counter(
        number - index
        for index, line in lines.items()
        if len(line) >= _TELLING_LENGTH and line in whole
        for number, text in enumerate(theirs)
        if line in text
    )
    offset = max(offsets, key=offsets.__getitem__, default=0)
    return offset, [
        index
        for index, line in lines.items()
        if line and 0 <= index + offset < len(theirs) and line in theirs[index + offset]
    ]


def _numbers(lines: list[str], file: str) -> tuple[list[int], dict[int, int]]:
    """How many telling lines each piece of the string has in the file, and where the lines are."""
    linecache.checkcache(file)
    theirs, left = linecache.getlines(file), dict(enumerate(line.strip() for line in lines))
    counts, numbers = [], {}
    for _ in range(_MOST_PIECES):
        offset, found = _matches(left, theirs)
        if not (count := sum(len(left[index]) >= _TELLING_LENGTH for index in found)):
            break
        counts.append(count)
        # Lines that were formatted into the string are placed by those around them.
        for index in left.keys() & range(found[0], found[-1] + 1):
            numbers[index + 1] = index + offset + 1
            del left[index]
    return counts, numbers


def locate(code: str, unknown: str) -> Text:
    """Find the file that has the longest piece of the code. It must hold half of the lines."""
    lines = code.splitlines()
    telling = sum(len(line.strip()) >= _TELLING_LENGTH for line in lines)
    best, longest = Text(tuple(lines), unknown, {}), 0
    for file in _candidates():
        counts, numbers = _numbers(lines, file)
        if sum(counts) > telling // 2 and counts[0] > longest:
            best, longest = Text(tuple(lines), file, numbers), counts[0]
        if longest == telling:
            break
    return best


def places_of(code: str, pieces: Sequence[str]) -> dict[int, Place]:
    """For code that was generated around the user's `pieces`: the place of each of its lines.

    The generated lines go to the first piece that is found.
    """
    places: dict[int, Place] = {}
    for piece in filter(str.strip, pieces):
        # A short expression is told from others like it only with its quotes.
        spellings = [piece] if "\n" in piece else [f'"{piece}"', f"'{piece}'"]
        found = next((it for it in (locate(text, "") for text in spellings) if it.numbers), None)
        if found and piece in code:
            first = found.file, min(found.numbers.values())
            places = places or dict.fromkeys(range(1, code.count("\n") + 2), first)
            above = code[: code.rfind(piece)].count("\n")
            places |= {above + own: (found.file, to) for own, to in found.numbers.items()}
    return places
