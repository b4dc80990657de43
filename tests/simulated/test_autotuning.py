"""Triton launches only through PyTorch's driver, so its autotuner is here in shape alone."""

import pytest
from support import MS, command, python

import kernelprof as kp

AUTOTUNER = """
    from ctypes import c_uint64
    from cuda.bindings.driver import cuLaunchKernel
    from support.gpu import Gpu
    from triton.testing import do_bench

    spin = Gpu().function("spin")
    launch = lambda ns: cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, 0, ((ns,), (c_uint64,)), 0)

    class Autotuner:
        def _bench(self, ns):
            def kernel_call():
                launch(ns)

            do_bench(kernel_call)

        def run(self):
            self._bench(20_000_000), self._bench(30_000_000)
            launch(1_000_000)
"""


@pytest.fixture
def installed(tmp_path, script):
    (tmp_path / "site-packages/triton/runtime").mkdir(parents=True)
    script("", "site-packages/triton/__init__.py")
    script(AUTOTUNER, "site-packages/triton/runtime/autotuner.py")
    script("def do_bench(call): call(), call()", "site-packages/triton/testing.py")
    return f"import sys; sys.path.insert(0, {str(tmp_path / 'site-packages')!r})"


@pytest.mark.parametrize(("toolkit", "trials"), [("cupti", 4), ("event", 0)])
def test_trials_are_not_the_tuned_kernels_time(installed, script, toolkit, trials):
    source = f"""
        {installed}
        import cupy  # events take a region's stream from a framework
        cupy.cuda.get_current_stream = lambda: cupy.cuda.Stream.null
        import kernelprof as kp
        from triton.runtime.autotuner import Autotuner

        with kp.profile("{toolkit}") as p:
            kp.kernel(Autotuner().run, name="tuned")()
        trials = sum(r.name == "spin (autotuning)" for r in p.records)
        assert p["tuned"].timer == "{toolkit}"
        print(trials, p["tuned"].count, p["tuned"].total_ns)
    """
    found = list(map(int, python(script(source)).stdout.split()))
    assert found[:2] == [trials, 1] and MS <= found[2] < 20 * MS


def test_trials_are_told_apart_in_a_program_that_knows_nothing_of_us(installed, script, tmp_path):
    source = f"{installed}; from triton.runtime.autotuner import Autotuner; Autotuner().run()"
    command("run", "-o", tmp_path / "p.kprof", script(source))
    p = kp.load(tmp_path / "p.kprof")
    assert {k.name: k.total_ns for k in p.kernels} == {"spin (autotuning)": 100 * MS, "spin": MS}
