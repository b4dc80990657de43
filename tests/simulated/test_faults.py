"""What only the stand-in can stage: refusals, lost records, and a second GPU."""

import json

import pytest
from support import MS, US, command, standin, warned
from support.gpu import Gpu, cu, lasting

import kernelprof as kp

BLOCKS = "sm__ctas_launched.sum"
NO_PERMISSION, CUPTI_TAKEN, UNKNOWN, ILLEGAL_ADDRESS = 35, 39, 999, 700


def traced_spin(profiler, gpu, ns=US):
    handle = profiler.trace("spin", gpu.function("spin"), 1, 1)
    gpu.spin(ns)
    profiler.stop(handle)


@pytest.mark.parametrize(
    "call",
    ["cuptiProfilerInitialize", "cuptiProfilerGetCounterAvailability", "cuptiRangeProfilerEnable"],
)
def test_without_permission_timing_works_and_the_fix_is_given_once(gpu, call):
    standin.set_option(call, NO_PERMISSION)
    with kp.profile(metrics="advice") as p:
        for _ in range(3):
            gpu.spin(MS)
    assert [(r.duration_ns, r.metrics, r.replayed) for r in p.records] == [(MS, {}, False)] * 3
    (warning,) = p.warnings
    assert "NVreg_RestrictProfilingToAdminUsers=0" in warning
    advice = p.advice()
    assert "SOLBottleneck" in {skipped.rule for skipped in advice.skipped}
    assert warning in advice.notes[0]


def test_doctor_names_a_missing_permission():
    result = command(
        "doctor", "--format", "json", env={"STANDIN_OPTIONS": "cuptiRangeProfilerEnable=35"}
    )
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert (result.returncode, checks["tracing"]["ok"], checks["counter permission"]["ok"]) == (
        1,
        True,
        False,
    )
    assert "ERR_NVGPUCTRPERM" in checks["counter permission"]["detail"]


def test_an_unsupported_device_is_explained(gpu):
    standin.set_option("virtual_gpu")
    with kp.profile(metrics=BLOCKS) as p:
        gpu.spin(MS)
    assert warned(p, "virtual GPU")
    assert p["spin"].total_ns == MS


def test_with_cupti_taken_auto_uses_events_and_a_request_for_it_raises(gpu):
    standin.set_option("cuptiSubscribe", CUPTI_TAKEN)
    with kp.profile() as p:
        pass
    assert p.toolkit == "event"
    assert warned(p, "another tool holds CUPTI")
    with pytest.raises(kp.ToolkitError, match="another tool holds CUPTI"):
        kp.profile("cupti").start()
    standin.set_option("cuptiSubscribe", 0)
    with kp.profile() as p:
        pass
    assert p.toolkit == "cupti"


def test_a_replaced_clock_is_never_trusted(gpu):
    with kp.profile("cupti") as p:
        standin.set_option("clock_offset", -(10**17))
        gpu.spin(MS)
    assert p.records[0].duration_ns is None
    assert warned(p, "torch.profiler")
    with pytest.raises(kp.ToolkitError, match=r"torch\.profiler"):
        kp.profile("cupti").start()


def test_dropped_records_are_counted(gpu):
    with kp.profile("cupti") as p:
        gpu.spin(US)
        standin.set_option("drop_records")
        for _ in range(7):
            gpu.spin(US)
            len(p.records)
    assert (len(p.records), p.dropped_records) == (1, 7)
    assert warned(p, "dropped 7 records")


def test_a_record_without_timestamps_has_no_time(gpu):
    with kp.profile("cupti") as p, kp.region("step"):
        gpu.spin(MS)
        standin.set_option("zero_timestamps")
        gpu.spin(MS)
    assert [record.duration_ns for record in p.records] == [MS, None]
    assert (p["spin"].count, p["spin"].launches, p["spin"].min_ns) == (1, 2, MS)
    assert p.regions["step"].gpu is None
    assert warned(p, "1 of the records have no time")


@pytest.mark.parametrize("intruders", [1, 5])
def test_counters_that_may_be_another_kernels_are_withheld(gpu, intruders):
    standin.set_option("extra_ranges", intruders)
    with kp.profile(metrics=BLOCKS) as p:
        gpu.spin(MS)
    assert (p.records[0].metrics, p.records[0].duration_ns) == ({}, None)
    assert warned(p, f"{intruders + 1} kernels for one launch")


def test_a_counter_without_a_value_is_absent(gpu):
    standin.set_option(BLOCKS)
    with kp.profile(metrics=BLOCKS) as p:
        gpu.spin(MS)
    assert p.records[0].metrics == {"gpu__time_duration.sum": MS}
    assert warned(p, f"no value for {BLOCKS}")


@pytest.mark.parametrize(
    "call",
    [
        "cuptiGetStreamIdEx",
        "cuptiRangeProfilerGetCounterDataSize",
        "cuptiRangeProfilerSetConfig",
        "cuptiRangeProfilerStart",
        "cuptiRangeProfilerStop",
        "cuptiRangeProfilerDecodeData",
        "cuptiProfilerHostEvaluateToGpuValues",
        "cuptiActivityGetNumDroppedRecords",
        "cuCtxSynchronize",
    ],
)
def test_a_failing_call_becomes_a_warning_and_the_next_profile_works(gpu, call):
    with kp.profile(metrics=BLOCKS) as p:
        standin.set_option(call, UNKNOWN)
        gpu.spin(US)
    assert len(p.records) == 1
    assert warned(p, f"{call} failed")
    standin.set_option(call, 0)
    with kp.profile(metrics=BLOCKS) as p:
        gpu.spin(US)
    assert p["spin"].metrics[BLOCKS] == 1


def test_a_failed_launch_leaves_no_record_and_no_range_open(gpu):
    with kp.profile(metrics=BLOCKS) as p:
        with pytest.raises(AssertionError, match="INVALID_VALUE"):
            gpu.launch("nothing", block=(2048, 1, 1))
        gpu.launch("nothing", (3, 1, 1))
    assert [record.metrics[BLOCKS] for record in p.records] == [3]


@pytest.mark.parametrize(
    "call", ["cuEventCreate", "cuEventRecord", "cuEventQuery", "cuEventElapsedTime"]
)
def test_a_failing_event_call_leaves_the_launch_untimed(gpu, call):
    with kp.KernelProfiler("event") as profiler:
        standin.set_option(call, ILLEGAL_ADDRESS)
        traced_spin(profiler, gpu)
    assert [record.kernel_time for record in profiler.get_traced_records()] == [None]
    assert f"{call} failed with CUDA_ERROR_ILLEGAL_ADDRESS" in profiler.warnings[0]


def test_events_are_reused_and_no_launch_waits(gpu):
    def waits():
        return sum(standin.count(f"cu{what}Synchronize") for what in ("Event", "Stream", "Ctx"))

    with kp.KernelProfiler("event") as profiler:
        traced_spin(profiler, gpu)
        before = waits()
        for _ in range(5000):
            traced_spin(profiler, gpu)
        assert waits() == before
        assert standin.count("events") < 1200
    assert profiler.query("spin").counter == 5001


def test_two_devices(gpu, toolkit):
    second = Gpu(1)
    with kp.KernelProfiler(toolkit) as profiler:
        for device, ms in ((second, 30), (gpu, 2)):
            device.make_current()
            device.keep_busy()
            traced_spin(profiler, device, ms * MS)
    records = [record for record in profiler.get_traced_records() if record.name == "spin"]
    assert [(r.device, r.kernel_time * MS) for r in records] == [
        (1, lasting(30 * MS)),
        (0, lasting(2 * MS)),
    ]


def test_a_context_reset_during_a_profile(gpu, toolkit):
    standin.may_leak.add("events")  # they go with their context
    second = Gpu(1)
    with kp.KernelProfiler(toolkit) as profiler:
        traced_spin(profiler, second)
        second.synchronize()
        cu("cuDevicePrimaryCtxReset", 1)
        gpu.make_current()
        traced_spin(profiler, gpu)
    timed = [record.kernel_time is not None for record in profiler.get_traced_records()]
    assert timed == [toolkit == "cupti", True]


def test_explain_without_permission_goes_on_with_shapes_and_declared_bytes(gpu):
    standin.set_option("cuptiRangeProfilerEnable", NO_PERMISSION)
    calls = []

    def stream():
        calls.append(1)
        gpu.launch("spin", (13200, 1, 1), (100, 1, 1), argument=MS)

    # The stand-in's DRAM moves 2 * 2619 MHz * 640 bytes, or 3.35 GB a millisecond.
    advice = kp.explain(kp.kernel(stream, bytes=3e9))
    assert len(calls) == 1
    assert repr(advice).startswith("Not checked, for lack of counters")
    assert [finding.title for finding in advice] == ["Block Size", "Low Theoretical Occupancy"]
    (diagnosis,) = advice.diagnoses
    assert (diagnosis.bound, round(diagnosis.limit_percent)) == ("memory", 89)


def test_a_kernel_at_its_limit_needs_no_second_call(gpu):
    advice = kp.explain(gpu.launch, ("increment", (13200, 1, 1), (256, 1, 1)))
    assert (advice.diagnoses[0].launches, advice.diagnoses[0].limit, advice.notes) == (
        1,
        "DRAM",
        [],
    )
