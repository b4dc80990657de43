"""Every example of the manual runs."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import duckdb
import pytest
from support import python
from support.cpu import sampling
from support.manual import PAGES, ROOT, blocks
from support.native import build_app

#: What other tests run as written: installs, make's targets and the tests themselves.
ELSEWHERE = re.compile(r"pip install|make |\.venv/")
PLACEHOLDERS = {
    "/shared/": "./",
    "package.module": "script",
    "--pid 4242": "--pid $(pidof)",
    "--duration 10": "--duration 1",
    "EXE.AMX_BUSY": "task-clock --duration 1",
    ".ncu-rep --match naive=tiled": ".ncu-rep --match gemm=Kernel",
    ".kprof --match naive=tiled": ".kprof --match spin=spin",
}
PROGRAM = "from support.gpu import Gpu\ngpu = Gpu()\nfor _ in range(20):\n    gpu.spin(1000)\n"
REWRITE = """
import random

def inputs(): return random.randrange(10**4, 10**5)
def reference(n): return sum(range(n))
def candidate(n): return n * (n - 1) // 2
"""
KERNELS = """
from numba import cuda

@cuda.jit
def saxpy(a, x, y):
    y[0] += a * x[0]
"""


def test_python(data, tmp_path):
    shutil.copy(data / "ncu/rtx4090-transpose.ncu-rep", tmp_path / "report.ncu-rep")
    result = python("-m", "support.manual", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def workplace(data, tmp_path_factory):
    """The files and programs that the commands name, and an environment that finds them."""
    folder = tmp_path_factory.mktemp("workplace")
    app, cubin = build_app(tmp_path_factory.mktemp("app"))
    for name, command in {
        "app": f'exec "{app}" "{cubin}" plain',
        "solver": "exec ./app",
        "torchrun": 'shift 2; exec python "$@"',
        "mpirun": 'shift 2; exec "$@"',
        "pidof": "sleep 30 >/dev/null 2>&1 & echo $!",
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{command}\n")
        (folder / name).chmod(0o755)
    (folder / "script.py").write_text(PROGRAM)
    (folder / "train.py").write_text(PROGRAM)
    (folder / "preprocess.py").write_text("")
    (folder / "rewrite.py").write_text(REWRITE)
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "kernels.cu").write_text("__global__ void fill(float* x) { x[0] = 1; }")
    shutil.copy(data / "ncu/rtx3080-sgemm-vs-cublas-full.ncu-rep", folder / "report.ncu-rep")
    trace = (data / "traces/numba_matmul_2020.sqlite.gz").read_bytes()
    (folder / "report.sqlite").write_bytes(gzip.decompress(trace))
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    return folder, os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "tests")}


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line and not ELSEWHERE.match(line)]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands(page, workplace, tmp_path):
    if page.name == "cpu.md" and any(sampling.args):
        pytest.skip(sampling.kwargs["reason"])
    folder, env = workplace
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for line in commands(page):
        for example, here in PLACEHOLDERS.items():
            line = line.replace(example, here)
        if re.search(r"\[options\]", line):  # a synopsis
            line = re.sub(r" \[\w+\]", "", line).replace("COMMAND", "./app")
        if output := re.search(r"-o (\S+)", line):
            shutil.rmtree(tmp_path / f"{output[1]}.kprof", ignore_errors=True)
        for name in re.findall(r"\w+\.kprof", line):
            if not (tmp_path / name).exists():
                shutil.copytree(recorded(folder, env), tmp_path / name)
        result = subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True)
        assert result.returncode in ((0, 1) if "--fail-" in line else (0,)), (line, result.stderr)


def recorded(folder, env):
    if not (profile := folder.parent / f"{folder.name}.kprof").exists():
        command = ["kernelprof", "run", "-q", "-o", profile, "--", "./app"]
        subprocess.run(command, cwd=folder, env=env, check=True)
    return profile


def test_sql_and_toml(workplace):
    found = [block for page in PAGES for block in blocks(page, "sql")]
    for query in found:
        assert duckdb.sql(query.replace("NAME.kprof", str(recorded(*workplace)))).fetchall()
    assert found and all(tomllib.loads(block) for page in PAGES for block in blocks(page, "toml"))


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"(?<!\\)\]\(([^)#:]*)#?([^)]*)\)", prose):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in anchors, (page.name, target, anchor)
