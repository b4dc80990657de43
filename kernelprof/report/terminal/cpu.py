"""Which vector units were used: on a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.console import Console

from kernelprof.common.units import ABSENT, counted, duration, share
from kernelprof.model.cpu import CONFIDENCE, UNIT_NAMES, UNITS, CpuProfile, EventCount, Mix, Unit
from kernelprof.report.terminal.console import print_heading, print_prose, print_table

_MOST_ROWS = 10
_MOST_FAMILIES, _MOST_NAMED = 4, 3
_MISSED = 0.01
#: A row names its commonest width if that has this share of it.
_NOTABLE = 0.05


def percent(fraction: float | None) -> str:
    if fraction is None:
        return ABSENT
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def verdict_text(cpu: CpuProfile, unit: Unit) -> str:
    verdict = cpu.verdicts[unit]
    if verdict == "not available":
        return "not available on this processor"
    if verdict == "not seen" and cpu.runs_guest:
        return "not seen by the counters"
    if verdict == "not seen" and cpu.unseen_bound is not None:
        return f"not seen (under {100 * cpu.unseen_bound:.3g}%)"
    return "used, by the counters" if verdict == "used" and not cpu.shares[unit] else verdict


def detail_text(cpu: CpuProfile, unit: Unit) -> str:
    parts = cpu.where(lambda site: site.unit == unit)
    widths = parts.split(lambda site: [f"{site.bits}-bit"] if site.bits else [])
    families = parts.split(lambda site: [site.family] if site.family else [])
    lists = (
        ", ".join(
            f"{name} {percent(mix.samples / cpu.samples)}"
            for name, mix in islice(split.items(), _MOST_FAMILIES)
        )
        for split in (widths, families)
    )
    return "; ".join(filter(None, lists))


def print_cpu(console: Console, cpu: CpuProfile, top: int | None = _MOST_ROWS) -> None:
    """Prints a CPU profile without its warnings. `top` limits the rows of each table."""
    if not cpu.available:  # sampling was refused
        return
    print_heading(console, f"CPU vector units ({cpu.processor})")
    rows = (
        [UNIT_NAMES[u], verdict_text(cpu, u), percent(cpu.shares[u]), detail_text(cpu, u)]
        for u in UNITS
    )
    print_table(console, ("unit", "verdict", "share", "widths; families"), rows, (0, 1, 3))
    basis = (
        f"Shares are of user time: {counted(cpu.samples, 'sample', 'samples')}, or about "
        f"{duration(cpu.samples * cpu.period_ns)} of CPU time, in {duration(cpu.duration_ns)}."
    )
    if "not seen" in cpu.verdicts.values() and not cpu.runs_guest:
        basis += f" Bounds hold with {CONFIDENCE:.0%} confidence."
    print_prose(console, basis, "dim", indent=2)
    _print_counters(console, cpu.counters)
    for what, parts in splits(cpu):
        _print_split(console, cpu, what, parts, top)
        if what == "kernel" and (note := own_samples_note(cpu)):
            print_prose(console, note, "dim", indent=2)


def own_samples_note(cpu: CpuProfile) -> str:
    """Says what the rows by kernel leave out, if that is enough to be missed."""
    more = [
        f"{name} has {share(mix.samples, cpu.samples)}"
        for name, mix in cpu.kernels.items()
        if mix.samples - cpu.own[name].samples > _MISSED * cpu.samples
    ]
    said = "Like the advice, these count a kernel's own code. With the kernels that it calls, "
    return f"{said}and threads that wait, {', '.join(more[:_MOST_NAMED])}." * bool(more)


def splits(cpu: CpuProfile) -> Iterator[tuple[str, list[tuple[str, Mix]]]]:
    # A decorated call is a region too, and is listed once.
    calls = tuple(f"/{name}" for name in cpu.kernels)
    regions = [(path, mix) for path, mix in cpu.regions.items() if not f"/{path}".endswith(calls)]
    functions = (
        (f"{function or '(no symbol)'} in {library or '(unknown)'}", mix)
        for (library, function), mix in cpu.functions.items()
    )
    for what, parts in (
        ("kernel", cpu.own.items()),
        ("region", regions),
        ("library", ((name or "(unknown)", mix) for name, mix in cpu.libraries.items())),
        ("function", functions),
    ):
        yield what, list(parts)


def _print_split(
    console: Console, cpu: CpuProfile, what: str, parts: Sequence[tuple[str, Mix]], top: int | None
) -> None:
    if not parts:
        return
    headers = ("share", "samples", *(UNIT_NAMES[unit] for unit in cpu.available), "width", what)
    rows = (
        [
            share(mix.samples, cpu.samples),
            f"{mix.samples:,}",
            *(percent(mix.shares[unit]) for unit in cpu.available),
            next((str(bits) for bits, part in mix.widths.items() if part >= _NOTABLE), ABSENT),
            name,
        ]
        for name, mix in parts[:top]
    )
    print_heading(console, f"CPU time by {what}")
    print_table(console, headers, rows, (-1,))
    if top is not None and len(parts) > top:
        print_prose(console, f"{len(parts) - top:,} more, which JSON lists.", "dim", indent=2)


def _count(counter: EventCount) -> str:
    return "not counted" if counter.value is None else f"{counter.value:,}"


def _print_counters(console: Console, counters: Iterable[EventCount]) -> None:
    if rows := [[c.name, _count(c), percent(c.running)] for c in counters]:
        print_heading(console, "Counters")
        print_table(console, ("event", "count", "counting for"), rows)
    if any(counter.running not in (None, 1) for counter in counters):
        note = "Counters took turns on the hardware; each count is scaled up to the whole time."
        print_prose(console, note, "dim", indent=2)


def interval_line(cpu: CpuProfile, elapsed_ns: int) -> str:
    """Describes one interval in a line that needs no header."""
    shares = (f"{UNIT_NAMES[unit]} {percent(cpu.shares[unit]):>6}" for unit in cpu.available)
    counts = (f"{counter.name} {_count(counter)}" for counter in cpu.counters)
    return "  ".join((f"{elapsed_ns / 1e9:8.2f} s", f"{cpu.samples:7,} samples", *shares, *counts))
