"""Windows, allocations, API calls and stored profiles, on the GPU."""

import pytest
from support import MS, US, standin, stats
from support.gpu import cu, lasting

import kernelprof as kp
from kernelprof.analysis.analysis import Analysis


def test_api_calls_are_the_programs_own(gpu):
    with kp.profile("cupti") as p:
        gpu.spin(300 * MS)
        cu("cuCtxGetCurrent")
        gpu.synchronize()
        assert p["spin"].count == 1  # reading synchronises too
    assert {call.name: call.count for call in p.api} == {"cuLaunchKernel": 1, "cuCtxSynchronize": 1}
    assert p.api["cuCtxSynchronize"].total_ns > 5 * MS


def test_memory_over_time(gpu):
    earlier = cu("cuMemAlloc", 64 << 20)
    with kp.profile("cupti", memory=True) as p:
        first, second = cu("cuMemAlloc", 2 << 20), cu("cuMemAlloc", 6 << 20)
        for pointer in (earlier, first):
            cu("cuMemFree", pointer)
        cu("cuMemFreeHost", cu("cuMemAllocHost", 32 << 20))
        third = cu("cuMemAlloc", 4 << 20)
        for pointer in (second, third):
            cu("cuMemFree", pointer)
    held = p.to_arrow("allocations")["held_bytes"].drop_null().to_pylist()
    assert [size >> 20 for size in held] == [2, 8, 8, 6, 10, 4, 0]
    assert [(use.device, use.peak_bytes, use.allocations) for use in p.memory] == [(0, 10 << 20, 3)]


def test_windows_trace_only_their_steps_and_open_once_finished(gpu, tmp_path):
    out, subscribed = tmp_path / "job.kprof", []
    with kp.profile("cupti", output=out, schedule=kp.schedule(2, every_steps=5)) as p:
        for step in range(12):
            subscribed.append(standin.LOADED and standin.count("subscribers"))
            gpu.spin((step + 1) * 100 * US)
            gpu.synchronize()
            p.step()
            if step == 6:
                window = kp.load(out, window=1)
                assert (window["spin"].count, window.complete) == (2, True)
    steps = [0, 1, 5, 6, 10, 11]
    assert [r.duration_ns for r in p.records] == [lasting((s + 1) * 100 * US) for s in steps]
    assert [r.window for r in p.records] == [0, 0, 1, 1, 2, 2]
    assert not standin.LOADED or [i for i, count in enumerate(subscribed) if count] == steps
    assert (stats(out)["kernels"]["spin"]["count"], p.complete) == (6, True)
    assert not (out / "spool").exists()


@pytest.mark.parametrize("name", ["saved.kprof", "saved.kprof.zip"])
def test_saving_keeps_everything(gpu, tmp_path, name):
    with kp.profile("cupti", "auto", memory=True, callers=True) as p, kp.region("all"):
        cu("cuMemsetD8", cu("cuMemAlloc", 4096), 0, 4096)
        for _ in range(7):
            gpu.launch("fp64_chain", (2112, 1, 1), (256, 1, 1))
    p.save(tmp_path / name)
    loaded = kp.load(tmp_path / name)
    for table in ("launches", "copies", "regions", "api", "allocations"):
        assert loaded.to_arrow(table).to_pylist() == p.to_arrow(table).to_pylist() != []
    assert (loaded.devices, loaded.warnings) == (p.devices, p.warnings)
    assert loaded.advice().to_dict() == p.advice().to_dict()


def test_a_spool_reads_the_same_however_it_is_cut(gpu, monkeypatch, toolkit):
    """Each read ends a chunk, here with regions open and their launches still to come."""
    from numba import cuda

    from kernelprof.formats.spool import segments

    @kp.kernel(name="named", bytes=lambda ns: ns)
    @cuda.jit
    def spin(ns):
        pass

    @kp.kernel(flops=5)
    def twice(p):
        spin[1, 1](1000)
        len(p.records)
        spin[1, 1](2000)

    @kp.kernel(flops=7)
    def once(p):
        gpu.spin(3000)
        len(p.records)

    with kp.profile(toolkit) as p, kp.region("outer"):
        for _ in range(3):
            with kp.region("inner"):
                twice(p)
                once(p)
                kp.kernel(abs)(1)
            spin[1, 1](5 * MS)
            p._windows._session._profiler.flush()

    def tables():
        recording = Analysis.load(p._windows.sources()).recording()
        return [
            sorted(table.to_pylist(), key=lambda row: (row["start_ns"], row["name"]))
            for table in (recording.launches, recording.regions)
        ]

    whole = tables()
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1)
    assert tables() == whole
    assert p.regions["outer"].gpu.total_ns > 0
