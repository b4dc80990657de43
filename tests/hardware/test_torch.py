"""Beside PyTorch, which launches through the runtime API and has a CUPTI profiler of its own."""

import json

import pytest
from support import US, python

pytest.importorskip("torch")

WORK = """
    import json, sys, torch
    import kernelprof as kp
    from support.gpu import Gpu

    a = torch.ones(2048, 2048, device="cuda")
    gpu = Gpu()

    def work():
        for _ in range(20):
            a @ a
            a + 1
            gpu.spin(100_000)
        torch.cuda.synchronize()

    def torch_profile():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as t:
            work()
        events = [e for e in t.events() if e.device_type == torch.autograd.DeviceType.CUDA]
        events.sort(key=lambda event: event.time_range.start)
        return [1000 * e.device_time for e in events if not e.name.startswith("Mem")]

    work()
"""


def output(script, ending):
    result = python(script(WORK + ending))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_launches_and_durations_agree_with_torch_profiler(script):
    theirs = output(script, "    print(json.dumps(torch_profile()))")
    ours, regions = output(
        script,
        """
    with kp.profile("cupti") as p, kp.region("work"):
        work()
    print(json.dumps([[r.duration_ns for r in p.records], [r.region for r in p.records]]))
    """,
    )
    assert regions == ["work"] * len(theirs)
    # Two runs are compared, so this is looser than the benchmark's target.
    assert sum(ours) == pytest.approx(sum(theirs), rel=0.05)
    assert ours[-1] == pytest.approx(theirs[-1], abs=2 * US)


def test_counters_of_runtime_api_launches(script):
    launches = output(
        script,
        """
    with kp.profile(metrics="sm__ctas_launched.sum", metric_limit=2) as p:
        work()
    replayed = [r for r in p.records if r.replayed]
    print(json.dumps([[r.metrics["sm__ctas_launched.sum"], *r.grid] for r in replayed]))
    """,
    )
    assert len(launches) >= 6
    assert [counted for counted, *_ in launches] == [x * y * z for _, x, y, z in launches]


def test_after_torch_profiler_times_are_right_or_the_conflict_is_named(script):
    toolkit, spin_ns, warnings, launches_before, launches_after = output(
        script,
        """
    before = torch_profile()
    with kp.profile() as p:
        work()
    spin_ns = p["spin"].median_ns if "spin" in p else None
    print(json.dumps([p.toolkit, spin_ns, p.warnings, len(before), len(torch_profile())]))
    """,
    )
    if toolkit == "cupti":
        assert spin_ns == pytest.approx(100 * US, abs=3 * US)
    else:
        assert "torch.profiler" in warnings[0]
    assert launches_after == launches_before
