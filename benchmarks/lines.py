"""Scores blame on real fixes, and times `kernelprof lines`; or, on a GPU, times sampling.

Usage: lines.py DATA [--no-times], or lines.py --gpu. DATA has the folders ncu and fixes.
"""

import contextlib
import csv
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import kernelprof as kp
from kernelprof.capture.options import SAMPLED_LAUNCHES
from kernelprof.model.lines import KernelLines, MeasuredLine

TOP = 3
TARGET_SECONDS, TARGET_SLOWDOWN = 3, 2


class Outcome(NamedTuple):
    name: str
    gain: float
    #: Where the first changed line ranks, from 1.
    by_cause: int
    by_samples: int
    changed: int
    lines: int


def _report(data: Path, name: str) -> Path:
    return next(data.glob(f"*/{name.removesuffix('.xz')}*"))


def _with_source(data: Path, name: str, launch: str) -> KernelLines | None:
    with contextlib.suppress(kp.UsageError):
        (kernel,) = kp.load(_report(data, name)).lines(launch=int(launch)).kernels
        return kernel if any(line.text for line in kernel.lines) else None
    return None


def _bare(line: MeasuredLine) -> str:
    return "".join((line.text or "").partition("//")[0].split())


def outcomes(data: Path) -> Iterator[Outcome]:
    """A line counts as changed if no line of the fixed kernel has the same code."""
    with (data / "fixes/pairs.tsv").open(newline="") as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    for pair in pairs:
        slow = _with_source(data, pair["slow_file"], pair["slow_launch"])
        if slow and (fixed := _with_source(data, pair["fixed_file"], pair["fixed_launch"])):
            kept = {"", *map(_bare, fixed.lines)}
            ranks = [
                next(
                    (n for n, it in enumerate(ranked, 1) if _bare(it) not in kept), len(ranked) + 1
                )
                for ranked in (slow.by_cause(), sorted(slow.lines, key=lambda it: -it.samples))
            ]
            changed = sum(_bare(line) not in kept for line in slow.lines)
            name = f"{pair['slow_file'].partition('.')[0]} {pair['slow_launch']}"
            if changed:  # in the others, only an argument did
                yield Outcome(name, float(pair["gain_percent"]), *ranks, changed, len(slow.lines))


def score(data: Path) -> None:
    found = list(outcomes(data))
    print(f"{'pair':<30}{'gain':>7}{'by cause':>10}{'by samples':>12}{'lines changed':>15}")
    for it in found:
        changed = f"{it.changed} of {it.lines}"
        print(f"{it.name:<30}{it.gain:>6.1f}%{it.by_cause:>10}{it.by_samples:>12}{changed:>15}")
    for top in (TOP, 1):
        hits = [sum(getattr(it, by) <= top for it in found) for by in ("by_cause", "by_samples")]
        print(f"In the top {top}: {hits[0]} of {len(found)} by cause, {hits[1]} by samples.")


def _seconds(*arguments: object) -> float | None:
    began = time.perf_counter()
    command = [sys.executable, "-m", "kernelprof", *map(str, arguments)]
    failed = subprocess.run(command, capture_output=True).returncode
    return None if failed else time.perf_counter() - began


def times(data: Path) -> None:
    """The peer is `kernelprof stats`, which reads the same file and nothing of its lines."""
    found = []
    for path in sorted(data.glob("*/*.ncu-rep*")):
        with contextlib.suppress(kp.KernelprofError):
            name = kp.load(path).lines().kernels[0].name
            own, peer = _seconds("lines", path, "--kernel", name), _seconds("stats", path)
            found += [(own, own / peer, path.name)] if own and peer else []
    longest, _, name = max(found)
    medians = [statistics.median(it[which] for it in found) for which in (0, 1)]
    print(
        f"`kernelprof lines` on {len(found)} reports: median {medians[0]:.1f} s, {medians[1]:.2f} "
        f"times `stats`; longest {longest:.1f} s, on {name} (target: {TARGET_SECONDS} s)."
    )


def sampling() -> None:
    """The peer is the same launch, traced but not sampled. Each is timed until it has ended."""
    import numpy as np
    from numba import cuda

    np.row_stack = np.vstack  # numba-cuda 0.30 still calls it, and NumPy 2.5 has dropped it

    @cuda.jit
    def chain(values: Any, steps: int) -> None:
        i = cuda.grid(1)
        value = values[i]
        for _ in range(steps):
            value = value * value + np.float32(0.25)
        values[i] = value

    values = cuda.to_device(np.zeros(1 << 22, np.float32))

    def launch(steps: int) -> float:
        began = time.perf_counter()
        chain[len(values) // 256, 256](values, steps)
        cuda.synchronize()
        return time.perf_counter() - began

    launch(1)
    for steps in (100, 10_000, 1_000_000):
        with kp.profile("cupti"):
            peer = statistics.median(launch(steps) for _ in range(5))
        with kp.profile("cupti", lines=True) as p:
            taken = [launch(steps) / peer for _ in range(SAMPLED_LAUNCHES + 6)]
        first, *sampled, last, patched = taken[: SAMPLED_LAUNCHES + 1]
        print(
            f"A launch of {peer * 1e3:.3g} ms, with {p.lines().kernels[0].samples:,} samples: "
            f"sampled {statistics.median(sampled):.2f} times (target: {TARGET_SLOWDOWN}); with "
            f"setting up {first:.2f} and {last:.2f}; patched {patched:.2f}; "
            f"later {statistics.median(taken[-5:]):.2f}."
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["--gpu"]:
        sampling()
    else:
        score(Path(sys.argv[1]))
        if "--no-times" not in sys.argv:
            times(Path(sys.argv[1]))
