import subprocess
import sys
from pathlib import Path

from support import python

ROOT = Path(__file__).resolve().parents[2]


def test_imports_point_one_way():
    linter = Path(sys.executable).with_name("lint-imports")
    result = subprocess.run([linter, "--no-cache"], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_demo_falls_back_to_its_cpu_twins_and_says_so(tmp_path):
    result = python(
        ROOT / "examples/demo.py", tmp_path / "absent", env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert result.returncode == 0, result.stderr
    assert "CPU twins" in result.stdout
    table = result.stdout.partition("CPU kernels (host time)")[2]
    assert "saxpy" in table and "polynomial" in table


def test_the_demo_advises_on_a_real_recording_and_names_it(data):
    result = python(ROOT / "examples/demo.py", data / "ncu", env={"CUDA_VISIBLE_DEVICES": ""})
    advice = result.stdout.partition("rtx4090-transpose.ncu-rep")[2]
    assert "Nsight Compute recorded" in advice and "Next: coalesce the global stores" in advice


def test_a_profile_without_metrics_imports_no_rules():
    source = (
        "import sys, kernelprof as kp; kp.kernel, kp.profile('host').start(); print(*sys.modules)"
    )
    modules = python("-c", source).stdout.split()
    assert "kernelprof.capture.session" in modules and "kernelprof.rules" not in modules


def test_recording_imports_no_engine(tmp_path):
    source = f"""
import sys, kernelprof as kp
with kp.profile("host", output={str(tmp_path / "p.kprof")!r}), kp.region("step"):
    kp.kernel(len)("")
print(*sys.modules)"""
    modules = python("-c", source).stdout.split()
    assert "kernelprof.capture.output" in modules
    assert not {"duckdb", "numpy", "pandas", "pyarrow"} & set(modules)


def test_commands_that_pass_signals_on_start_no_thread_first():
    source = "import os, kernelprof.cli.cpu; print(len(os.listdir('/proc/self/task')))"  # and run
    assert python("-c", source).stdout == "1\n"
