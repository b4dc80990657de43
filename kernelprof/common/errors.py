"""Every error that kernelprof raises."""

import difflib
import os
from collections.abc import Iterable
from pathlib import Path


class KernelprofError(Exception):
    """The base of all our errors."""


class UsageError(KernelprofError, ValueError):
    """An argument or a sequence of calls that cannot work."""


class ToolkitError(KernelprofError, RuntimeError):
    """The driver or CUPTI is missing, taken or failing."""


class NoCoreError(ToolkitError):
    """The package was installed where its extension cannot be built."""


class FormatError(KernelprofError, ValueError):
    """A file that cannot be read."""


class CompileError(KernelprofError):
    """A kernel does not compile. The message is the compiler's own."""


class MismatchError(KernelprofError, AssertionError):
    """Implementations that should give the same result do not."""


class UnknownNameError(KernelprofError, KeyError):
    """No kernel, region, metric or chip has this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


def checked_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UsageError(f"a path is needed, not {given!r}")
    return Path(given)


def unknown_name(what: str, name: str, known: Iterable[str], hint: str = "") -> UnknownNameError:
    """The error for a failed look-up, with the nearest of the `known` names."""
    candidates = list(known)
    near = difflib.get_close_matches(name, candidates, n=5)
    near += [other for other in candidates if name and name in other and other not in near][:5]
    message = f"unknown {what} {name!r}."
    if near:
        message += f" Did you mean {', '.join(map(repr, near[:5]))}?"
    elif 0 < len(candidates) <= 30:
        message += f" There is {', '.join(map(repr, candidates))}."
    return UnknownNameError(f"{message} {hint}".rstrip())
