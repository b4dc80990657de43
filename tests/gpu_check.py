"""Installs, tests and benchmarks kernelprof on this machine's GPU, with no network.

It keeps gpu-check.log, summary.json and recordings.tar.gz in DEST up to date after every step.
"""

import argparse
import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
WHEELS = ROOT / ".whl"
#: What kernelprof imports and a GPU machine may lack. `make gpu-wheels` downloads the same.
CARRIED = {"duckdb": "duckdb", "msgspec": "msgspec", "pyelftools": "elftools"}
TOTAL_SECONDS = 470
LARGEST_ARCHIVE = 16 << 20
ON_STANDIN = "the stand-in is loaded, so nothing here was verified on a GPU"
#: The steps of first_contact.py, the most telling first, with the seconds that each may take.
FIRST_CONTACT = {
    "example_on_cupy": 40,
    "known_bytes": 20,
    "beside_torch_profiler": 45,
    "driver_calls_during_a_launch": 15,
    "replays_in_a_row_and_apart": 15,
    "ids_of_graph_launches": 15,
    "ids_across_subscriptions": 15,
    "copies_in_an_earlier_graph": 15,
    "tracing_of_many_blocks": 20,
    "after_torch_profiler": 30,
    "a_stream_of_another_context": 15,
    "occupancy_of_clusters": 15,
    "blind_spots": 15,
    "example_as_written": 40,
}


class Check:
    def __init__(self, log, work, dest):
        self.log, self.work, self.dest = log, work, dest
        self.on_standin = hasattr(ctypes.CDLL(None), "standin_set")
        self.about = {
            "gpu": output_of(
                "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"
            ),
            "commit": output_of("git", "describe", "--always", "--dirty"),
            "python": sys.version.split()[0],
        }
        (work / "recordings").mkdir()
        self.deadline = time.monotonic() + TOTAL_SECONDS
        self.steps, self.problems = [], []
        path = [work / "site", *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
        flags = os.environ.get("KERNELPROF_CXXFLAGS", "").replace("-Werror", "")
        self.env |= {"PYTHONUNBUFFERED": "1", "KERNELPROF_CXXFLAGS": flags}

    def write(self, finished=False):
        summary = {"finished": finished, "problems": self.problems, "steps": self.steps}
        (draft := self.dest / "summary.tmp").write_text(json.dumps(self.about | summary, indent=1))
        draft.replace(self.dest / "summary.json")

    def archive(self):
        archive = shutil.make_archive(self.dest / "recordings", "gztar", self.work, "recordings")
        if os.path.getsize(archive) > LARGEST_ARCHIVE:
            self.problems.append("the archive of recordings is over 16 MiB")

    def step(self, name, seconds, *arguments, results=None):
        """Runs Python with `arguments`, outside the checkout; whether it succeeded.

        `results` is a JSON file that it may leave, even if it fails.
        """
        began = time.monotonic()
        print(f"\n===== {name}", file=self.log, flush=True)
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=self.work,
            env=self.env,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait(max(0, min(seconds, self.deadline - began)))
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        self.steps.append(
            {"name": name, "status": status, "seconds": round(time.monotonic() - began)}
        )
        if results and results.exists():
            with contextlib.suppress(ValueError):  # it was killed while writing
                self.steps[-1]["results"] = json.loads(results.read_text())
        print(str(self.steps[-1])[:400], flush=True)
        if status != 0:
            self.problems.append(f"{name} failed ({status})")
        self.write()
        return status == 0

    def pytest(self, name, seconds, *tests, core):
        report = self.work / "junit.xml"
        report.unlink(missing_ok=True)
        options = ["-v", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={report}"]
        self.step(name, seconds, "-m", "pytest", *options, f"--timeout={seconds - 10}", *tests)
        if report.exists():
            suite = ElementTree.parse(report).find("testsuite")
            counts = {
                key: int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")
            }
            self.steps[-1] |= counts
            if core and counts["skipped"]:
                self.problems.append(f"{name} skipped core tests")
            self.write()

    def install(self, wheels):
        carried = sorted(wheels.glob("*.whl"))
        names = {wheel.name.partition("-")[0] for wheel in carried}
        if missing := [
            it for it, module in CARRIED.items() if not (it in names or find_spec(module))
        ]:
            self.problems.append(
                f"this Python lacks {' and '.join(missing)}: run `make gpu-wheels` where there is "
                f"a network, and carry the folder {wheels.name} here"
            )
            return False
        source = self.work / "source"
        shutil.copytree(
            ROOT,
            source,
            ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.so", "*.egg-info"),
        )
        offline = [
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            "--target",
            self.work / "site",
        ]
        return self.step("install", 180, "-m", "pip", "install", *offline, *carried, source)


def run(check, only, wheels):
    def wanted(name):
        return any(fnmatch(name, f"*{part}*") for part in only.split(","))

    on_standin = check.on_standin
    if on_standin:
        check.problems.append(ON_STANDIN)
    if not check.install(wheels):
        return
    for step, seconds in FIRST_CONTACT.items():
        if wanted(name := f"first/{step}"):
            facts = check.work / f"{step}.json"
            # A rehearsal shares its processors with other tests.
            seconds *= 4 if on_standin else 1
            check.step(name, seconds, TESTS / "first_contact.py", step, facts, results=facts)
            check.archive()
    if wanted("recordings"):
        check.step("recordings", 60, TESTS / "record.py", "recordings")
        check.archive()
    for folder in ("contract",) if on_standin else ("contract", "hardware"):
        for file in sorted(TESTS.glob(f"{folder}/test_*.py")):
            if wanted(name := f"{folder}/{file.name}"):
                check.pytest(
                    name, 180 if "gallery" in name else 100, file, core=folder == "contract"
                )
    if wanted("benchmarks"):
        results = check.work / "benchmarks.json"
        flags = ["--json", results, *["--no-gpu"] * on_standin]
        check.step("benchmarks", 150, ROOT / "benchmarks" / "overhead.py", *flags, results=results)
    if wanted("sampling") and not on_standin:
        check.step("sampling", 60, ROOT / "benchmarks" / "lines.py", "--gpu")
    if wanted("stacks") and not on_standin:
        check.step("stacks", 60, ROOT / "benchmarks" / "stacks.py")
    if wanted("timers") and not on_standin:
        check.step("timers", 90, ROOT / "benchmarks" / "timers.py")


def output_of(*command):
    with contextlib.suppress(OSError):
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dest", type=Path)
    parser.add_argument(
        "--only", default="", help="parts of the names of test files or steps, between commas"
    )
    parser.add_argument("--wheels", type=Path, default=WHEELS, help="a folder of wheels to install")
    arguments = parser.parse_args()
    dest = arguments.dest.resolve()
    dest.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work, (dest / "gpu-check.log").open("w") as log:
        check = Check(log, Path(work), dest)
        run(check, arguments.only, arguments.wheels.resolve())
    if [step["status"] for step in check.steps] == [0]:
        check.problems.append(f"nothing matches {arguments.only!r}")
    check.write(finished=True)
    print("\n".join(check.problems) or "Everything passed.")
    return 1 if check.problems else 0


if __name__ == "__main__":
    sys.exit(main())
