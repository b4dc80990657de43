"""How often the gate is wrong about CPU kernels that ran in separate processes: gate.py

Each process saves a baseline of every kernel, and of a twin that does a tenth more work. Every
baseline is then gated at 5% against the kernel and the twin of every other process.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from verdicts import cpu_steps, repeating

import kernelprof as kp

MOST_FALSE, LEAST_CAUGHT = 0.02, 0.9
REPEATS = {"itself": 20, "slowed": 22}


def steps() -> dict[str, Callable[[], object]]:
    """Adds two that take long, of which the first is bound by memory."""
    numbers = np.random.default_rng(0).random(1 << 21)
    document = json.dumps([{"number": n, "text": str(n)} for n in range(2000)])
    return cpu_steps() | {"sum of 16 MB": numbers.sum, "json": lambda: json.loads(document)}


def record(folder: Path) -> None:
    for (name, step), (side, times) in itertools.product(steps().items(), REPEATS.items()):
        kp.bench(repeating(step, times), name=name).save(folder / f"{name}-{side}.kprof")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--folder", type=Path, help="keeps the runs, and reuses those it has")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        record(options.record)
        return
    with tempfile.TemporaryDirectory() as scratch:
        runs = [Path(options.folder or scratch, str(number)) for number in range(options.runs)]
        for run in runs:
            if not run.exists():
                subprocess.run([sys.executable, __file__, "--record", run], check=True)
        rates = []
        for name in steps():
            loaded = [{s: kp.load(run / f"{name}-{s}.kprof") for s in REPEATS} for run in runs]
            failed = [
                [not kp.compare(old["itself"], new[side]).gate("5%") for side in REPEATS]
                for old, new in itertools.permutations(loaded, 2)
            ]
            rates.append(np.mean(failed, axis=0))
            print(f"{name}: {rates[-1][0]:.1%} false alarms, {rates[-1][1]:.1%} caught", flush=True)
    false, caught = np.mean(rates, axis=0)
    for what, rate, target, met in (
        ("false alarms", false, f"at most {MOST_FALSE:.0%}", false <= MOST_FALSE),
        ("slowdowns caught", caught, f"at least {LEAST_CAUGHT:.0%}", caught >= LEAST_CAUGHT),
    ):
        print(f"{what}: {rate:.1%}; {target}: {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
