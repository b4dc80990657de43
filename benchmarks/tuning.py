"""How often `tune` finds the best, and in what time against equal shares: tuning.py [TRACES]

A long sweep says which candidates lie within 2% of the best. A peer gives every candidate the same
time and takes the lowest median: one after the other, as autotuners do, or in turns. It is replayed
on the sweep's own rounds, and is told the least time that is right in 95% of runs, which no user
knows. Neither side's time includes compiling.

On series of launches from traces, each candidate of a CPU field has its true time and the noise of
a series, and both sides are replayed.
"""

import argparse
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numba
import numpy as np
from verdicts import LEAST_FOR_TURNS, launch_series

import kernelprof as kp
from kernelprof.analysis.intervals import middle_mean, round_medians
from kernelprof.benchmarking.calls import checked_settings, make_case
from kernelprof.benchmarking.grid import grid
from kernelprof.benchmarking.racing import Race
from kernelprof.benchmarking.sampling import measure

WITHIN, RATE, MOST_TIME = 1.02, 0.95, 0.2
RANDOM = np.random.default_rng(0)


@numba.njit
def transpose(a: np.ndarray, out: np.ndarray, rows: int, columns: int) -> None:
    for top in range(0, len(a), rows):
        for left in range(0, len(a), columns):
            for i in range(top, min(top + rows, len(a))):
                for j in range(left, min(left + columns, len(a))):
                    out[j, i] = a[i, j]


@numba.njit(fastmath=True)
def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, depth: int, width: int) -> None:
    out[:] = 0
    for first in range(0, len(a), depth):
        for left in range(0, len(a), width):
            for i in range(len(a)):
                row = out[i, left : left + width]
                for k in range(first, min(first + depth, len(a))):
                    factor, other = a[i, k], b[k, left : left + width]
                    for j in range(len(row)):
                        row[j] += factor * other[j]


def polynomial(x: np.ndarray, out: np.ndarray, chunk: int) -> None:
    for start in range(0, len(x), chunk):
        part = x[start : start + chunk]
        out[start : start + chunk] = (part * part + 2) * part + 1


def fields() -> Iterator[tuple[str, Callable, dict]]:
    a, b, out = RANDOM.random((3, 256, 256), "f4")
    large, turned = RANDOM.random((2, 1024, 1024), "f4")
    tiles = [2, 4, 8, 16, 32, 64, 256]
    yield (
        "tiled transpose",
        lambda rows, columns: lambda: transpose(large, turned, rows, columns),
        {"rows": tiles, "columns": tiles},
    )
    yield (
        "tiled product",
        lambda depth, width: lambda: product(a, b, out, depth, width),
        {"depth": [1, 4, 16, 32, 64, 256], "width": [8, 16, 32, 64, 128, 256]},
    )
    yield (
        "chunked polynomial",
        lambda chunk: lambda: polynomial(large.ravel(), turned.ravel(), chunk),
        {"chunk": [int(2 ** (half / 2)) for half in range(16, 41)]},
    )


def swept(make: Callable, points: list[dict], seconds: float) -> np.ndarray:
    """Gives the logarithm of each candidate's time in each round."""
    settings = checked_settings("host", "cold", seconds / len(points), 1e-9, None)
    results = measure([make_case(make(**point)) for point in points], settings)
    stored = [result.recording.benchmarks[0] for result in results]
    rounds = np.unique(stored[0].rounds)
    return np.array(
        [round_medians(np.log(it.times_ns), np.array(it.rounds), rounds) for it in stored]
    )


def window(turns: np.ndarray, rounds: int) -> np.ndarray:
    return turns.take(RANDOM.integers(turns.shape[1]) + np.arange(rounds), axis=1, mode="wrap")


def one_by_one(draw: Callable[[int], np.ndarray]) -> Callable[[int], np.ndarray]:
    """Each candidate meets the machine at another time."""

    def apart(rounds: int) -> np.ndarray:
        turns = draw(4 * rounds + 100)
        starts = RANDOM.integers(turns.shape[1] - rounds, size=(len(turns), 1))
        return np.take_along_axis(turns, starts + np.arange(rounds), axis=1)

    return apart


def peer_ns(draw: Callable[[int], np.ndarray], true: np.ndarray, most: int) -> tuple[float, bool]:
    """The least time with which equal shares are right often enough, and whether any is."""
    for rounds in np.unique(np.geomspace(1, most, 30).astype(int)):
        # A slower candidate has fewer samples in its share, but at least one.
        counts = np.maximum(rounds * true.min() // true, 1).astype(int)
        picks = [
            np.argmin(
                [
                    np.median(row[:: rounds // n][:n])
                    for row, n in zip(draw(rounds), counts, strict=True)
                ]
            )
            for _ in range(200)
        ]
        if is_enough := np.mean(true[picks] <= WITHIN * true.min()) >= RATE:
            break
    return float(counts @ true), bool(is_enough)


def replayed(turns: np.ndarray) -> tuple[int, float]:
    race, spent, done = Race(list(range(len(turns)))), 0.0, 0
    while not race.is_confirmed:
        spent += np.exp(turns[race.alive, done : race.next_look]).sum()
        done = race.next_look
        race.look(turns[race.alive, :done], must_end=done > turns.shape[1] / 2)
    return race.best, spent


def report(
    what: str, true: np.ndarray, runs: list[tuple[int, float]], draw: Callable, most: int
) -> None:
    picks, times = zip(*runs, strict=True)
    behind, spent = true[list(picks)] / true.min(), np.mean(times)
    rate = np.mean(behind <= WITHIN)
    print(
        f"{what}: right in {rate:.1%} of {len(runs)} runs ({'met' if rate >= RATE else 'MISSED'}), "
        f"at worst {behind.max() - 1:.1%} off, in {spent / 1e9:.3g} s"
    )
    for how, own in (("one by one", one_by_one(draw)), ("in turns", draw)):
        peer, is_enough = peer_ns(own, true, most)
        print(
            f"  {'' if is_enough else 'under '}{spent / peer:.2f} of the {peer / 1e9:.3g} s {how} "
            f"({'met' if spent <= MOST_TIME * peer else 'MISSED'})",
            flush=True,
        )


def on_traces(name: str, true: np.ndarray, series: list[np.ndarray]) -> None:
    def draw(rounds: int) -> np.ndarray:
        noise = np.log(series[RANDOM.integers(len(series))])
        # The candidates take their turns in one stream of launches, in a shuffled order.
        turns = window(noise[None] - middle_mean(noise), rounds * len(true)).reshape(rounds, -1)
        return np.log(true)[:, None] + RANDOM.permuted(turns, axis=1).T

    runs = [replayed(draw(2000)) for _ in range(200)]
    report(f"{name}, with the noise of real launches", true, runs, draw, 300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="?", help="a folder of gzipped traces")
    parser.add_argument("--runs", type=int, default=20, help="of `tune`, for each CPU kernel")
    parser.add_argument("--sweep-seconds", type=float, default=60)
    options = parser.parse_args()
    found = launch_series(options.traces) if options.traces else ()
    series = [times for timer, times in found if timer == "nsys" and len(times) >= LEAST_FOR_TURNS]
    for name, make, params in fields():
        points = grid(params)
        make(**points[0])()
        parts, runs = [], []
        for _ in range(options.runs):  # the sweep must see the machine as the runs do
            parts.append(swept(make, points, options.sweep_seconds / options.runs))
            began = time.perf_counter_ns()
            best = kp.tune(make, params).best
            runs.append((points.index(best), time.perf_counter_ns() - began))
        turns = np.hstack(parts)
        behind = np.array([middle_mean(row) for row in turns - turns.mean(axis=0)])
        true = np.exp(behind + np.median(turns.mean(axis=0)))
        print(
            f"{name}: {len(true)} candidates, the first at", np.sort(true / true.min())[:6].round(3)
        )
        report(name, true, runs, functools.partial(window, turns), turns.shape[1] // 2)
        if series:
            on_traces(name, true, series)


if __name__ == "__main__":
    main()
