"""Each way of installing, used from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = "import kernelprof as kp; kp.kernel(sorted)([2, 1])"
CRASHES = """
import os, kernelprof as kp
p = kp.profile("host", output="crashed.kprof").start()
kp.kernel(sorted)([2, 1])
p.records
os._exit(1)
"""
#: Takes away what macOS or Windows lacks.
LAPTOP = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["cuda.bindings", "fcntl", "resource", "pynvml"]))
del os.fork, os.nice, os.sched_getaffinity, signal.SIGPIPE, signal.SIGKILL
"""
COMMAND = "from kernelprof.cli.app import main; main()"
LIBRARY = """
from kernelprof import *
assert kernel(sorted) is kernel(name="a", bytes=1)(sorted) is region("b")(sorted) is sorted
with region("c"):
    print(sorted([2, 1]))
try:
    profile().start()
except ToolkitError as error:
    assert "without its native core" in str(error)
else:
    sys.exit("it recorded")
"""

#: What meets Python, NumPy and the missing packages most. `make test` runs the other files.
REHEARSED = "first,numba,joined,explain,test_lines,programs,recordings,benchmarks"

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, uncommitted changes included."""
    copy = tmp_path_factory.mktemp("copy") / "kernelprof"
    shutil.copytree(
        ROOT,
        copy,
        ignore=shutil.ignore_patterns(".git", ".venv*", ".whl", ".*_cache", "__pycache__", "build"),
    )
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), ("commit", "-m", "Snapshot"), ("clean", "-dfx")):
        run(*git, *step)
    return copy


@pytest.fixture(scope="module")
def sdist(repository):
    run(sys.executable, "-m", "build", "--sdist", repository)
    (built,) = repository.glob("dist/*.tar.gz")
    return built


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def install(environment, requirement, **variables):
    run(environment / "pip", "uninstall", "-y", "kernelprof")
    run(environment / "pip", "install", "--no-compile", requirement, env=os.environ | variables)


def test_a_wheel_built_from_the_sdist(sdist, environment, tmp_path):
    """Installing an sdist is these two steps."""
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "standin" in name]
    run(environment / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, sdist)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"kernelprof"}
    assert {"kernelprof/py.typed", "kernelprof/_core.pyi"} <= set(names)
    install(environment, f"{wheel}[cu13]")
    kernelprof = environment / "kernelprof"
    (tmp_path / "program.py").write_text(PROGRAM)
    report = run(kernelprof, "run", "--format", "json", "program.py", cwd=tmp_path)
    assert [kernel["name"] for kernel in json.loads(report)["kernels"]] == ["sorted"]
    assert "in 1 pass." in run(kernelprof, "metrics", "--chip", "gh100", "--plan", "triage")


def test_a_git_url_with_no_compiler(repository, environment, data, tmp_path):
    # Older pips want a host in the URL.
    install(environment, f"git+file://localhost{repository}", CC="false", CXX="false")
    subprocess.run([sys.executable, "-c", CRASHES], cwd=tmp_path)

    def on_a_laptop(source, *arguments):
        return run(environment / "python", "-c", LAPTOP + source, *arguments, cwd=tmp_path)

    assert on_a_laptop(LIBRARY) == "[1, 2]\n"
    stored, report = (
        ROOT / "tests/fixtures/version-1.kprof.zip",
        data / "ncu/rtx4090-transpose.ncu-rep",
    )
    for arguments in (
        ("stats", stored),
        ("stats", "crashed.kprof"),
        ("stats", data / "traces/numba_matmul_2020.sqlite.gz", "--callers"),
        ("analyze", report),
        ("analyze", data / "traces/kineto_triton_driver_launch.json.gz"),
        ("diff", stored, stored),
    ):
        arguments = (*arguments, "--format", "json")
        with_core = run(sys.executable, "-m", "kernelprof", *arguments, cwd=tmp_path)
        assert on_a_laptop(COMMAND, *arguments) == with_core
    for name in ("out.sqlite", "out.json", "out.csv", "out.kprof"):
        on_a_laptop(COMMAND, "export", stored, "-o", name)
        assert (tmp_path / name).exists()
    on_a_laptop(COMMAND, "report", report, "-o", "out.html")
    assert "naiveGmem" in (tmp_path / "out.html").read_text()
    for recording in ("run", "cpu"):
        command = [environment / "python", "-c", LAPTOP + COMMAND, recording, "--", "true"]
        refused = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert refused.returncode == 2 and b"without its native core" in refused.stderr


def python_312():
    """That of the GPU machines that gpu-check is meant for."""
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    found = next(versions.glob("3.12*/bin/python"), None) or shutil.which("python3.12")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Python 3.12")
    return found


def test_gpu_check_on_the_standin_fails_for_that_reason_alone(tmp_path):
    run(python_312(), "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(
        python,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-compile",
        "-r",
        Path(__file__).with_name("gpu-machine.txt"),
    )
    make = (
        "make",
        "gpu-check",
        f"PYTHON={python}",
        f"DEST={tmp_path / 'the results'}",
        f"ONLY={REHEARSED}",
        f"WHEELS={tmp_path / 'the wheels'}",
    )
    unprepared = subprocess.run(make, cwd=ROOT, capture_output=True, text=True)
    assert unprepared.returncode != 0
    assert "lacks duckdb and msgspec and pyelftools: run `make gpu-wheels`" in unprepared.stdout
    run("make", "gpu-wheels", *make[2:], cwd=ROOT)
    result = subprocess.run([python, "tests/standin/run.py", *make], cwd=ROOT)
    summary = json.loads((tmp_path / "the results/summary.json").read_text())
    log = (tmp_path / "the results/gpu-check.log").read_text()
    assert result.returncode != 0
    assert ["stand-in is loaded" in problem for problem in summary["problems"]] == [True], log
    example = next(step for step in summary["steps"] if "example_as_written" in step["name"])
    assert "damp: " in example["results"]["advice"]
    assert sum(step.get("tests", 0) for step in summary["steps"]) > 40
    with tarfile.open(tmp_path / "the results/recordings.tar.gz") as archive:
        assert "recordings/spin.counters" in archive.getnames()
