"""Figures as people read them. Prefixes are decimal: a GB is 10^9 bytes."""

import math

ABSENT, TOO_WIDE = "-", "too wide to tell"
#: An interval whose ends lie further apart than this factor tells nothing.
_WIDEST = 100


def _scaled(value: float | None, units: tuple[str, ...]) -> str:
    if value is None:
        return ABSENT
    step = 0
    while value >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    decimals = 0 if step == 0 or value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:,.{decimals}f} {units[step]}"


def duration(ns: float | None) -> str:
    return _scaled(ns, ("ns", "us", "ms", "s"))


def span(ends_ns: tuple[float, float] | None) -> str:
    """Both ends of an interval of times, unless they are too far apart to tell anything."""
    if ends_ns is None:
        return ABSENT
    return " to ".join(map(duration, ends_ns)) if _tells(ends_ns) else TOO_WIDE


def _tells(bounds: tuple[float, float]) -> bool:
    return bounds[1] <= _WIDEST * bounds[0]


def difference(ns: float) -> str:
    return f"{'-' if ns < 0 else '+'}{duration(abs(ns))}" if round(ns) else "0"


def size(count: float | None) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def rate(amount: float | None, ns: float | None, unit: str) -> str:
    if amount is None or not ns:
        return ABSENT
    return _scaled(amount / ns * 1e9, tuple(f"{p}{unit}/s" for p in ("", "k", "M", "G", "T", "P")))


def share(part: float | None, whole: float) -> str:
    return ABSENT if part is None or not whole else f"{part / whole:.1%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def factor(ratio: float) -> str:
    """Puts a time after over the time before into words, such as "12.2 times faster"."""
    if not 0 < ratio < math.inf:
        return "far slower" if ratio else "far faster"
    times, way = (ratio, "slower") if ratio >= 1 else (1 / ratio, "faster")
    if times < 1.005:
        return "no change"
    return f"{times:,.{2 if times < 10 else 1 if times < 100 else 0}f} times {way}"


def ratio_interval(bounds: tuple[float, float] | None) -> str:
    if bounds is None:
        return ABSENT
    if not _tells(bounds):
        return TOO_WIDE
    return " to ".join(
        f"{end:.3f}" if 0.1 <= end < 10 else f"{end:#.3g}".rstrip(".") for end in bounds
    )
