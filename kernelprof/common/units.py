"""Figures as people read them. Prefixes are decimal: a GB is 10^9 bytes."""

ABSENT = "-"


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
