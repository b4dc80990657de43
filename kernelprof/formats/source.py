"""A part of a profile that has not been opened yet. It can be sent to another process."""

import contextlib
import functools
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from kernelprof.common.errors import FormatError, KernelprofError
from kernelprof.common.input_limits import LimitError
from kernelprof.formats.parts import Part

#: What a reader meets where a file's values are not of the kind, or in the range, that it expects.
DAMAGE = (pa.ArrowException, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class Source(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[Part]]
    #: Whether it lies in Parquet files, of which a column is quick to read again.
    is_packed: bool = False
    #: Whether its maker holds it in memory, so that packing it would free nothing.
    is_held: bool = False


@contextlib.contextmanager
def _at_hand(part: Part) -> Iterator[Part]:
    yield part


class ForeignFileError(FormatError):
    """It is no profile at all, rather than a damaged one."""


@contextlib.contextmanager
def reading(path: Path | str, *damage: type[Exception]) -> Iterator[None]:
    """Turns the system's errors, and those that mean `damage`, into ours."""
    damaged: tuple[type[Exception], ...] = (EOFError, zlib.error, lzma.LZMAError, *damage)
    try:
        yield
    except LimitError as error:
        raise FormatError(f"{path} is past a limit: {error}") from None
    except KernelprofError:
        raise
    except RecursionError:
        raise FormatError(f"{path} is past a limit: its JSON nests too deep") from None
    except MemoryError:
        raise FormatError(f"{path} needs more memory than there is") from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise FormatError(f"cannot read {error.filename or path}: {reason}") from None
    except damaged as error:
        raise FormatError(f"{path} is cut off or damaged: {error}") from None


def source_of(part: Part, name: str = "the profile") -> Source:
    """Makes a source of a part that is open already."""
    return Source(name, functools.partial(_at_hand, part), is_held=True)
