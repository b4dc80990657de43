"""What the templates format values with."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from kernelprof.common import units
from kernelprof.common.text import printable
from kernelprof.formats.signatures import function_name
from kernelprof.model.cpu import UNIT_NAMES
from kernelprof.report import lines
from kernelprof.report.terminal import attribution, cpu
from kernelprof.rules import costliest

_SHORT_CODE = 30


def _micro(text: str) -> str:
    return re.sub(r"(?<=\d) us\b", " µs", text)


def _duration(ns: float | None) -> str:
    return _micro(units.duration(ns))


def _code(text: str) -> Markup:
    """Marks text as code. A short one is kept whole, or a browser would break a flag."""
    return Markup('<code class="{}">{}</code>').format("short" * (len(text) <= _SHORT_CODE), text)


def _prose(text: str) -> Markup:
    """Marks `this` and -flags as code, and writes microseconds as the rest of the page does."""
    parts = re.split(r"(`[^`]+`|(?<=[ (])--?[a-zA-Z][\w=-]*)", _micro(printable(text)))
    return Markup().join(
        _code(part.strip("`")) if odd % 2 else part for odd, part in enumerate(parts)
    )


@functools.lru_cache(maxsize=4096)
def _signature(name: str) -> Markup:
    """A C++ name, with the function's own standing out and places to wrap between arguments."""
    name = printable(name)
    own = re.escape(function_name(name))
    if not (found := re.search(rf"(?:^|(?<=[ :])){own}(?=[<(].)", name)):
        return Markup("<b>{}</b>").format(name)
    rest = Markup("<wbr>").join(re.split(r"(?<=[<(,])|(?<=::)", name[found.end() :]))
    return Markup("{}<b>{}</b>{}").format(name[: found.start()], found[0], rest)


def _percent(value: float | None) -> str:
    return units.ABSENT if value is None else f"{value:.1f}%"


def _extent(shape: Sequence[int] | None) -> str:
    if shape is None:
        return units.ABSENT
    used = max((axis for axis, size in enumerate(shape) if size != 1), default=0) + 1
    return " \N{MULTIPLICATION SIGN} ".join(f"{size:,}" for size in shape[:used])


FILTERS: dict[str, Callable[..., Any]] = {
    "duration": _duration,
    "difference": lambda ns: _micro(units.difference(ns)),
    "span": lambda ends: _micro(units.span(ends)),
    "size": units.size,
    "rate": lambda per_second, unit: units.rate(per_second, 1e9, unit),
    "share": units.share,
    "ratio_interval": units.ratio_interval,
    "line_share": lines.percent,
    "counted": units.counted,
    "number": lambda value: units.ABSENT if value is None else units.number(value),
    "percent": _percent,
    "fraction": cpu.percent,
    "unit_name": UNIT_NAMES.__getitem__,
    "extent": _extent,
    "prose": _prose,
    "short_name": costliest.short_name,
    "rate_text": costliest.rate_text,
    "peak_text": costliest.peak_text,
    "arguments": attribution.arguments_text,
    "signature": _signature,
}
