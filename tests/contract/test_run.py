"""`kernelprof run` on programs that use the GPU, through the driver's injection hook."""

import signal

import pytest
from support import MS, US, command, stats
from support.gpu import lasting
from support.native import build_app

import kernelprof as kp

PREAMBLE = """
    import os, sys, time
    from support.gpu import Gpu
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build_app(tmp_path_factory.mktemp("app"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.kprof"


def test_a_cpp_program(app, out):
    result = command("run", "-o", out, "--", *app, "plain")
    assert (result.returncode, result.stdout) == (0, "finished\n"), result.stderr
    assert "GPU kernels" in result.stderr
    found = stats(out)
    assert (found["complete"], found["warnings"], found["toolkit"]) == (True, [], "cupti")
    spin = found["kernels"]["spin"]
    assert (spin["count"], spin["min_ns"]) == (30, lasting(100 * US))
    assert found["copies"]["HtoD"]["bytes"] == 1 << 20
    assert found["api"]["cuLaunchKernel"]["count"] == 30
    assert found["api"]["cuCtxSynchronize"]["count"] == 1
    assert set(found["regions"]) == {"main", "main/solver:step", "wait é"}
    step = found["regions"]["main/solver:step"]["gpu"]
    assert (step["count"], step["median_ns"]) == (10, pytest.approx(700 * US, rel=0.03))
    assert found["memory"][0]["peak_bytes"] >= 1 << 20
    ranges = kp.load(out).to_arrow("ranges").to_pylist()
    assert {r["name"]: r["style"] for r in ranges} == {
        "main": "PushPop",
        "step": "PushPop",
        "wait é": "StartEnd",
        "done": "Mark",
    }


def test_native_callers(app, out):
    command("run", "-q", "-o", out, "--", *app, "plain")
    found = stats(out, "--callers")
    counts = {(c["kind"], c["caller"]): c["count"] for c in found["callers"]}
    assert found["gpu_use"] == "ran kernels"
    assert counts["kernel", "predict() in app"] == 10
    assert counts["kernel", "correct() in app"] == 20
    assert counts["upload", "upload(unsigned long) in app"] == 1
    assert counts["allocation", "upload(unsigned long) in app"] == 1


@pytest.mark.parametrize(
    ("mode", "verdict"),
    [
        ("context", "only created a context"),
        ("upload", "only uploaded data"),
        ("vanish", "only created a context"),
        ("plain", "ran kernels"),
    ],
)
def test_expect_no_gpu_names_the_first_caller(app, out, mode, verdict):
    result = command("run", "--expect-no-gpu", "-o", out, "--", *app, mode)
    assert result.returncode == 1
    assert f"the program {verdict}. The first caller was main in app" in result.stderr


def test_asking_about_gpus_is_no_use_of_one(app, out):
    assert command("run", "--expect-no-gpu", "-o", out, "--", *app, "query").returncode == 0


@pytest.mark.parametrize("mode", ["unsynchronised", "reset"])
def test_an_abrupt_but_orderly_end_loses_nothing(app, out, mode):
    assert command("run", "-q", "-o", out, "--", *app, mode).returncode == 0
    found = stats(out)
    assert (found["kernels"]["spin"]["count"], found["complete"]) == (30, True)


@pytest.mark.parametrize(
    ("mode", "number"),
    [("term", signal.SIGTERM), ("segfault", signal.SIGSEGV), ("kill", signal.SIGKILL)],
)
def test_a_program_that_dies(app, out, mode, number):
    assert command("run", "-q", "-o", out, "--", *app, mode).returncode == -number
    found = stats(out)
    assert (found["kernels"]["spin"]["count"], found["complete"]) == (30, False)
    assert f"ended by signal {number:d}" in found["warnings"][0]
    assert "main/solver:step" in found["regions"]  # inside a range that was never closed


def test_exiting_from_a_signal_handler_does_not_hang(app, out):
    assert command("run", "-q", "-o", out, "--", *app, "exit in a handler").returncode == 3


def test_a_long_queue_does_not_hold_back_finished_kernels(app, out):
    """It is killed two seconds into six of queued 10 ms kernels."""
    command("run", "-q", "-o", out, "--", *app, "backlog")
    assert 30 + 100 <= stats(out)["kernels"]["spin"]["count"] <= 30 + 300


def test_python_callers(script, out):
    source = f"""{PREAMBLE}
    import ctypes
    from cuda.bindings import driver
    gpu = Gpu()
    def étape():
        driver.cuLaunchKernel(gpu.function("nothing"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
    for _ in range(3):
        étape()
        driver.cuMemAlloc(64)
    """
    path = script(source)
    command("run", "-q", "-o", out, path)
    callers = {
        (c["kind"], c["caller"], c["library"], c["count"])
        for c in stats(out, "--callers")["callers"]
    }
    assert ("kernel", f"{path}:9 (étape)", "cuda", 3) in callers
    assert ("allocation", f"{path}:12 (<module>)", "cuda", 3) in callers


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_workers_and_subprocesses(script, out, method):
    source = f"""{PREAMBLE}
    import multiprocessing, subprocess
    def work(_=None):
        gpu = Gpu()
        for _ in range(100):
            gpu.spin(1000)
        gpu.synchronize()
    if sys.argv[1:] == ["child"]:
        work()
    elif __name__ == "__main__":
        context = multiprocessing.get_context({method!r})
        worker = context.Process(target=work)
        worker.start()
        with context.Pool(1) as pool:  # which ends its worker with SIGTERM
            pool.map(work, [0])
        subprocess.run([sys.executable, __file__, "child"], env=os.environ | {{"RANK": "7"}})
        worker.join()
    """
    result = command("run", "-q", "-o", out, script(source))
    assert (result.returncode, result.stderr) == (0, "")
    p = kp.load(out)
    assert (p["spin"].count, p.warnings) == (300, [])
    assert len({record.pid for record in p.records}) == 3
    assert kp.load(out, rank=7)["spin"].count == 100


def test_the_programs_own_profiles_work_and_are_included(script, out, toolkit):
    source = f"""{PREAMBLE}
    import kernelprof as kp
    gpu = Gpu()
    launch = kp.kernel(lambda: gpu.spin(1000), name="launch")
    with kp.region("before"):
        gpu.spin(1000)
    with kp.profile({toolkit!r}) as p, kp.region("inside"):
        launch()
        launch()
    print(p.toolkit, p.regions["inside/launch"].host.count)
    gpu.spin(1000)
    """
    result = command("run", "-q", "-o", out, script(source))
    assert result.stdout == f"{toolkit} 2\n", result.stderr
    found = stats(out)
    assert found["kernels"]["spin"]["count"] == found["api"]["cuLaunchKernel"]["count"] == 4
    assert found["regions"]["before"]["gpu"]["count"] == 1
    assert found["regions"]["inside/launch"]["host"]["count"] == 2
    assert len(list(out.glob("launches/*"))) == 1


def test_a_profile_that_begins_before_cuda_does(script, out):
    source = f"""{PREAMBLE}
    import kernelprof as kp
    with kp.profile("cupti") as p:
        gpu = Gpu()
        gpu.spin(1000)
    gpu.spin(1000)
    print(p["spin"].count)
    """
    assert command("run", "-q", "-o", out, script(source)).stdout == "1\n"
    assert stats(out)["kernels"]["spin"]["count"] == 2


def test_counters_in_a_cpp_program(app, out):
    options = ("--metrics", "sm__ctas_launched.sum", "--metric-skip", "1", "--metric-limit", "2")
    assert command("run", "-q", "-o", out, *options, "--", *app, "plain").returncode == 0
    records = kp.load(out).records
    assert [index for index, record in enumerate(records) if record.replayed] == [1, 2]
    assert records[1].metrics["sm__ctas_launched.sum"] == 1


def test_a_duration_ends_on_time_while_the_gpu_is_busy(app, out):
    command("run", "-q", "-o", out, "--duration", "1.5", "--", *app, "many", "1200000")
    p = kp.load(out)
    calls = p.to_arrow("api")["start_ns"]
    assert calls[-1].as_py() - calls[0].as_py() < 1500 * MS
    assert abs(p["spin"].launches - p.api["cuLaunchKernel"].count) <= p["spin"].launches / 1000


def test_sigterm_keeps_the_records_of_the_programs_own_profile(script, out):
    source = f"""{PREAMBLE}
    import kernelprof as kp
    gpu = Gpu()
    with kp.profile("cupti"):
        gpu.spin(1000)
        os.kill(os.getpid(), 15)
    """
    assert command("run", "-q", "-o", out, script(source)).returncode == -15
    assert kp.load(out)["spin"].count == 1


def test_delay_and_duration(script, out):
    source = f"""{PREAMBLE}
    import json
    origin = json.load(open({str(out / "runs/main.json")!r}))["started_ns"] / 1e9
    gpu = Gpu()
    for at, name in ((0, "spin_other"), (5.5, "spin"), (8, "nccl_spin")):
        time.sleep(max(0, origin + at - time.time()))
        gpu.spin({MS}, name=name)
        gpu.synchronize()
    print("went on")
    """
    result = command("run", "-q", "-o", out, "--delay", "4.5", "--duration", "2", script(source))
    assert (result.returncode, result.stdout) == (0, "went on\n")
    found = stats(out)
    assert (list(found["kernels"]), found["complete"]) == (["spin"], True)
