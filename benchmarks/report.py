"""The HTML report of a million launches: its size, and the time to write it and to open it.

The peer for writing is the Perfetto export of the same profile, and for opening a small report.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import synthetic
from playwright.sync_api import Browser, sync_playwright

import kernelprof as kp
from kernelprof.analysis.analysis import Analysis

ROUNDS = 3


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def writing(verb: str, profile: Path, output: Path, rounds: int = ROUNDS) -> float:
    command = [sys.executable, "-m", "kernelprof", verb, profile, "--force", "-o", output]
    return statistics.median(
        seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        for _ in range(rounds)
    )


def opening(browser: Browser, report: Path) -> float:
    """Until every chart is drawn."""
    page = browser.new_page()
    began = time.perf_counter()
    page.goto(report.as_uri())
    page.wait_for_selector("html[data-ready]", state="attached")
    took = time.perf_counter() - began
    page.close()
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=1_000_000)
    launches = parser.parse_args().launches
    if not (chromium := shutil.which("chromium")):
        sys.exit("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        profile, large, small = (Path(scratch, name) for name in ("p.kprof", "l.html", "s.html"))
        kp.Profile(Analysis.of(synthetic.recording(launches))).save(profile)
        kp.Profile(Analysis.of(synthetic.recording(1000))).report(small)
        written = writing("report", profile, large)
        exported = writing("export", profile, trace := Path(scratch, "p.json"), rounds=1)
        browser = playwright.chromium.launch(executable_path=chromium)
        rounds = [[opening(browser, report) for report in (large, small)] for _ in range(ROUNDS)]
        opened, least = map(statistics.median, zip(*rounds, strict=True))
        size, exported_size = (file.stat().st_size / 1e6 for file in (large, trace))
    print(f"{launches:,} launches, each with its API call")
    for what, figure, unit, peer, name, target in (
        ("size", size, "MB", exported_size, "the Perfetto export", 15),
        ("writing", written, "s", exported, "the Perfetto export", 10),
        ("opening", opened, "s", least, "a report of 1,000 launches", 3),
    ):
        print(f"{what}: {figure:.2f} {unit}, {figure / peer:.2f} x {name}; target: under {target}")


if __name__ == "__main__":
    main()
