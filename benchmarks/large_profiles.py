"""The time and memory of `analyze`, `report`, `diff`, `query` and `stats --by` on large profiles.

With --released, the same commands of another checkout, built in place, are the peer.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import synthetic
from overhead import at_most
from stats import ENVIRONMENT, MILLION, PEAK, RANKS, Command, show, under, write_ranks

from kernelprof.formats.kprof.writer import save

QUERY = """SELECT l.name, count(*), sum(l.duration_ns), avg(l.start_ns - a.start_ns)
FROM launches l JOIN api a USING (rank, correlation) GROUP BY ALL"""
BY = ("stats --by line", "stats --by operator")
WRITE = """import sys, synthetic, kernelprof as kp
kp.Profile(synthetic.recording(int(sys.argv[1]))).save(sys.argv[2])"""


def commands(profile: Path) -> dict[str, Command]:
    return {
        "analyze": [profile],
        "report": [profile, "-o", profile.with_suffix(".html"), "--force"],
        "diff": [profile, profile],
        "query": [profile, QUERY],
    }


def measure(name: str, profile: Path, checkout: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB."""
    arguments = [*name.split(), *commands(profile).get(name, [profile])]
    command = [sys.executable, "-P", "-m", "kernelprof", *arguments]
    environment = ENVIRONMENT | ({"PYTHONPATH": str(checkout)} if checkout else {})
    began = time.perf_counter()
    words = [sys.executable, "-c", PEAK, *map(str, command)]
    peak = subprocess.run(words, capture_output=True, env=environment, check=True).stdout
    return time.perf_counter() - began, float(peak)


def one_process(folder: Path, released: Path | None) -> None:
    small, large, theirs = (folder / f"{name}.kprof" for name in ("small", "large", "released"))
    save(synthetic.recording(MILLION), small, overwrite=False)
    save(synthetic.recording(10 * MILLION), large, overwrite=False)
    if released:
        path = {"PYTHONPATH": os.pathsep.join(map(str, (released, released / "benchmarks")))}
        write = [sys.executable, "-P", "-c", WRITE, str(10 * MILLION), str(theirs)]
        subprocess.run(write, env=ENVIRONMENT | path, check=True)
    for name in commands(small):
        few = min(measure(name, small)[0] for _ in range(2))
        seconds, peak = measure(name, large)
        what = f"{name}, 10 million launches"
        show(under(1500, what, peak, "MB"))
        show(at_most(12, what, seconds, "s", "one million", few))
        if released and name != "query":
            before, peak = measure(name, theirs, released)
            show(at_most(1, what, seconds, "s", f"the release, in {peak:,.0f} MB", before))


def many_ranks(folder: Path) -> None:
    profile = write_ranks(folder / "job.kprof")
    for name in commands(profile):
        seconds, peak = measure(name, profile)
        what = f"{name}, 100 million launches in {RANKS} ranks ({seconds:.0f} s)"
        show(under(3000, what, peak, "MB"))


def with_origins(folder: Path) -> None:
    small, large = (folder / f"{name}-origins.kprof" for name in ("small", "large"))
    for launches, profile in ((MILLION, small), (10 * MILLION, large)):
        save(synthetic.with_origins(synthetic.recording(launches)), profile, overwrite=False)
    for name in (*BY, "analyze", "report"):
        few, (seconds, peak) = measure(name, small)[0], measure(name, large)
        what = f"{name}, 10 million launches with stacks and 20 million operators"
        show(under(1500, what, peak, "MB"))
        show(at_most(12, what, seconds, "s", "one million", few))
    seconds, peak = measure(
        BY[0], write_ranks(folder / "job-origins.kprof", synthetic.with_origins)
    )
    show(under(3000, f"{BY[0]}, 100 million in {RANKS} ranks ({seconds:.0f} s)", peak, "MB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", choices=("process", "ranks", "origins"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ENVIRONMENT["PYTHONPYCACHEPREFIX"] = scratch
        if options.only in (None, "process"):
            one_process(Path(scratch), options.released and options.released.resolve())
        if options.only in (None, "ranks"):
            many_ranks(Path(scratch))
        if options.only in (None, "origins"):
            with_origins(Path(scratch))


if __name__ == "__main__":
    main()
