"""How well `kernelprof cpu` reads compiled loops whose mix is known, and what it costs them."""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import kernelprof as kp
from kernelprof.capture.cpu.processor import this_processor
from kernelprof.model.cpu import UNIT_NAMES

SOURCE = Path(__file__).with_name("vector_loops.cpp")
BUILD = ("c++", "-O2", "-fno-tree-vectorize", "-rdynamic", SOURCE, "-ldl")
SAMPLED = (sys.executable, "-m", "kernelprof", "cpu", "--format", "json", "--")
SECONDS, CALLS = 1.0, 100_000

#: What was measured, and whether it meets its target, if it has one.
Line = tuple[str, bool | None]


def lines_of(*command: object) -> list[str]:
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return [line for line in done.stdout.splitlines() if line]


def sample(program: Path, loops: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """The shares that kernelprof gives, and each loop's CPU seconds by the program's own clock."""
    *timed, report = lines_of(*SAMPLED, program, *(word for pair in loops.items() for word in pair))
    return json.loads(report)["shares"], {line.split()[0]: float(line.split()[1]) for line in timed}


def pure(program: Path, units: tuple[str, ...]) -> Iterator[Line]:
    for unit in units:
        shapes = {"scalar": ("chain", "stream", "jumps"), "amx": ("chain",)}
        for loop in (f"{unit}_{shape}" for shape in shapes.get(unit, ("chain", "stream"))):
            shares = sample(program, {loop: SECONDS})[0]
            yield (
                f"{loop}: {shares[unit]:.1%} {UNIT_NAMES[unit]}; at least 90%",
                shares[unit] >= 0.9,
            )
            if unit == "scalar":
                wide = shares["avx512"]
                yield f"{loop}: {wide:.1%} AVX-512; under 1%", wide < 0.01


def mixed(program: Path, units: tuple[str, ...]) -> Iterator[Line]:
    for shape, order in (("chain", units), ("stream", [u for u in units if u != "amx"][::-1])):
        loops = {f"{unit}_{shape}": 0.3 * place for place, unit in enumerate(order, 1)}
        shares, seconds = sample(program, loops)
        timed = {unit: seconds[f"{unit}_{shape}"] / sum(seconds.values()) for unit in order}
        worst = 100 * max(abs(shares[unit] - timed[unit]) for unit in order)
        split = ", ".join(f"{unit} {shares[unit]:.1%} (timed {timed[unit]:.1%})" for unit in order)
        yield f"mixed {shape}s: {split}; off by {worst:.1f} points; within 5", worst <= 5


def slowdown(what: str, ratios: list[float]) -> Line:
    low, middle, high = (ratio - 1 for ratio in statistics.quantiles(ratios))
    text = f"slowdown {what}: {middle:+.1%} (quartiles {low:+.1%} to {high:+.1%}); under 3%"
    return text, middle < 0.03


def cost_to_a_command(program: Path, rounds: int) -> Iterator[Line]:
    """By the program's own wall clock, in turns with plain runs."""

    def round_seconds(*prefix: str) -> float:
        return float(lines_of(*prefix, program, "scalar_chain", SECONDS / 2)[0].split()[2])

    ratios = [round_seconds(*SAMPLED) / round_seconds() for _ in range(rounds)]
    yield slowdown("of a command", ratios)
    began = time.perf_counter()
    lines_of(*SAMPLED, program)
    yield f"starting and reporting: {time.perf_counter() - began:.2f} s", None


def cost_in_a_profile(path: Path, rounds: int) -> Iterator[Line]:
    library = ctypes.CDLL(str(path))
    library.repeat.argtypes, library.repeat.restype = (
        (ctypes.c_void_p, ctypes.c_double),
        ctypes.c_double,
    )
    kernel = kp.kernel(library.repeat, name="repeat")

    def round_seconds(cpu: bool) -> float:
        with kp.profile("host", cpu=cpu):
            return kernel(library.scalar_chain, SECONDS / 4)

    ratios = [round_seconds(True) / round_seconds(False) for _ in range(2 * rounds)]
    yield slowdown("under profile(cpu=True)", ratios)

    def call_ns(cpu: bool) -> float:
        with kp.profile("host", cpu=cpu):
            return min(timeit.repeat(kp.kernel(lambda: None), number=CALLS)) / CALLS * 1e9

    yield f"a decorated call: {call_ns(True):.0f} ns, and {call_ns(False):.0f} ns without cpu", None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="pairs of runs for a slowdown")
    rounds = parser.parse_args().rounds
    processor = this_processor()
    lacks = [name for unit, name in UNIT_NAMES.items() if unit not in processor.units]
    print(f"{processor.name}; not run, for lack of the unit: {', '.join(lacks) or 'nothing'}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        program, library = Path(folder, "loops"), Path(folder, "loops.so")
        subprocess.run([*BUILD, "-o", program], check=True)
        subprocess.run([*BUILD, "-shared", "-fPIC", "-o", library], check=True)
        for lines in (
            pure(program, processor.units),
            mixed(program, processor.units),
            cost_to_a_command(program, rounds),
            cost_in_a_profile(library, rounds),
        ):
            for text, met in lines:
                print(text + {True: ": met", False: ": MISSED", None: ""}[met], flush=True)
                missed |= met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
