"""Whole programs, each in a process of its own."""

import json

import pytest
from support import MS, command, python
from support.gpu import lasting

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PROGRAM = """
    import sys
    from support.gpu import Gpu

    gpu = Gpu()
    gpu.launch("fp64_chain", (2112, 1, 1), (256, 1, 1))
    gpu.spin(50_000_000)
    sys.exit(int(sys.argv[1]))
"""


def test_run_profiles_an_unchanged_script(script):
    result = command("run", "--format", "json", script(PROGRAM), "3")
    assert result.returncode == 3, result.stderr
    kernels = {kernel["name"]: kernel for kernel in json.loads(result.stdout)["kernels"]}
    assert set(kernels) == {"fp64_chain", "spin"}
    assert kernels["spin"]["total_ns"] == lasting(50 * MS)


def test_run_prints_advice(script):
    result = command(
        "run", "--metrics", "advice", "--metric-kernels", "fp64*", script(PROGRAM), "0"
    )
    assert result.returncode == 0, result.stderr
    assert "fp64_chain: compute-bound (the FP64 pipe" in result.stdout
    assert "Next: compute in float32" in result.stdout
    assert "analyze --all" in result.stdout


def test_run_refuses_a_wrong_metric_before_the_script_starts(script):
    result = command("run", "--metrics", "dram__byte.sum", script("print('started')"))
    assert (result.returncode, result.stdout) == (2, "")
    assert "'dram__bytes.sum'" in result.stderr


def test_doctor_finds_a_working_gpu(gpu):
    result = command("doctor", "--format", "json")
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    for name in ("driver", "device", "CUPTI", "tracing", "counter permission"):
        assert checks[name]["ok"], checks[name]
    assert gpu.name in checks["device"]["detail"]


def test_metrics_takes_this_gpus_chip():
    result = command("metrics", "--plan", "triage", "--format", "json")
    assert json.loads(result.stdout)["passes"] >= 1


def test_a_profile_does_not_initialise_cuda(script, toolkit):
    source = f"""
        from cuda.bindings import driver
        import kernelprof as kp

        with kp.profile({toolkit!r}), kp.region("early"):
            print(driver.cuDeviceGetCount()[0].name)
    """
    assert python(script(source)).stdout == "CUDA_ERROR_NOT_INITIALIZED\n"


def test_forking_and_exiting_with_a_profile_open(script, toolkit):
    source = f"""
        import os, sys
        import kernelprof as kp
        from support.gpu import Gpu

        kp.profile({toolkit!r}).start()
        with kp.region("open"):
            Gpu().spin(1000)
            if not os.fork():
                sys.exit(5)
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]) + 1)
    """
    result = python("-W", "ignore", script(source))
    assert (result.returncode, result.stderr) == (6, "")


def test_without_a_visible_gpu_auto_says_why_it_takes_the_host(script):
    source = """
        import kernelprof as kp

        with kp.profile() as p:
            pass
        print(p.toolkit, p.warnings)
    """
    output = python(script(source), env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert output.startswith("host")
    assert "CUDA_ERROR_NO_DEVICE" in output
