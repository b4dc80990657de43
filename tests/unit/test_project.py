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


def test_commands_that_pass_signals_on_start_no_thread_first():
    source = "import os, kernelprof.cli.cpu; print(len(os.listdir('/proc/self/task')))"  # and run
    assert python("-c", source).stdout == "1\n"


def test_recording_loads_no_library_for_analysis_and_a_benchmark_no_duckdb(tmp_path):
    source = """if True:
        import sys, kernelprof as kp
        for output in (None, sys.argv[1]):
            with kp.profile(output=output), kp.region("r"):
                kp.kernel(abs)(1)
        print({"numpy", "pyarrow", "pandas", "duckdb", "msgspec"} & set(sys.modules))
        result = kp.bench(list, max_seconds=0.01)
        result.save(sys.argv[1], overwrite=True)
        print("duckdb" in sys.modules, len(result.kernels), "duckdb" in sys.modules)
    """
    result = python("-c", source, tmp_path / "p.kprof")
    assert result.stdout == "set()\nFalse 1 True\n", result.stderr


def test_planning_counters_for_a_rule_of_ones_own_imports_no_duckdb():
    source = (
        "import sys, kernelprof as kp; kp.rule('dram__bytes.sum')(print); kp.rules.load;"
        "kp.metrics.plan('auto', 'gh100'); print(*sys.modules)"
    )
    modules = python("-c", source).stdout.split()
    assert "kernelprof.rules.timeline.idle_gaps" in modules and "duckdb" not in modules


def test_the_metric_catalogue_imports_no_rules():
    source = "import sys, kernelprof as kp; kp.metrics.catalog('gh100'); print(*sys.modules)"
    modules = python("-c", source).stdout.split()
    assert "kernelprof.metrics.catalogue" in modules and "kernelprof.rules" not in modules
