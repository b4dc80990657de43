"""Each way of installing, used from outside the checkout. Every test compiles the core anew."""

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

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, uncommitted changes included."""
    copy = tmp_path_factory.mktemp("copy") / "kernelprof"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv*", "build"))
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


def install_and_use(environment, requirement, folder):
    run(environment / "pip", "uninstall", "-y", "kernelprof")
    run(environment / "pip", "install", requirement)
    (folder / "program.py").write_text(PROGRAM)
    report = run(environment / "kernelprof", "run", "--format", "json", "program.py", cwd=folder)
    assert [kernel["name"] for kernel in json.loads(report)["kernels"]] == ["sorted"]


def test_a_wheel_built_from_the_sdist(sdist, environment, tmp_path):
    """Installing an sdist is these two steps."""
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "standin" in name]
    run(environment / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, sdist)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        folders = {name.partition("/")[0].partition("-")[0] for name in archive.namelist()}
    assert folders == {"kernelprof"}
    install_and_use(environment, wheel, tmp_path)


def test_a_git_url_with_the_cupti_extra(repository, environment, tmp_path):
    # Older pips want a host in the URL.
    install_and_use(environment, f"kernelprof[cu13] @ git+file://localhost{repository}", tmp_path)
    assert "in 1 pass." in run(
        environment / "kernelprof", "metrics", "--chip", "gh100", "--plan", "triage"
    )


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
    run(python, "-m", "pip", "install", "-r", Path(__file__).with_name("gpu-machine.txt"))
    make = ("make", "gpu-check", f"PYTHON={python}", f"DEST={tmp_path / 'the results'}")
    result = subprocess.run([python, "tests/standin/run.py", *make], cwd=ROOT)
    summary = json.loads((tmp_path / "the results/summary.json").read_text())
    log = (tmp_path / "the results/gpu-check.log").read_text()
    assert result.returncode != 0
    assert ["stand-in is loaded" in problem for problem in summary["problems"]] == [True], log
    assert sum(step.get("tests", 0) for step in summary["steps"]) > 80
    with tarfile.open(tmp_path / "the results/recordings.tar.gz") as archive:
        assert "recordings/spin.counters" in archive.getnames()
