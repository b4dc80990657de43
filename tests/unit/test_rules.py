"""The rules, on values whose verdicts follow from their thresholds."""

import math

import pytest

import kernelprof as kp

ACTIVE = ".avg.pct_of_peak_sustained_active"
FMA, FP64 = (f"sm__pipe_{pipe}_cycles_active{ACTIVE}" for pipe in ("fma", "fp64"))
SYSMEM = "lts__t_sectors_srcunit_tex_aperture_sysmem_lookup_miss.sum"
FROM_HOST = {
    "lts__t_sectors_srcunit_tex.avg.pct_of_peak_sustained_elapsed": 70,
    "lts__t_sectors_srcunit_tex_lookup_miss.sum": 1000,
    "lts__t_sectors_srcunit_tex_aperture_peer_lookup_miss.sum": 0,
    SYSMEM: 800,
    "dram__bytes.sum.per_second": 400e9,
}
LINK = {"pcie__read_bytes.sum.per_second": 30e9, "pcie__write_bytes.sum.per_second": 10e9}


def missing(advice):
    return {skipped.rule: skipped.missing for skipped in advice.skipped}


@pytest.mark.parametrize(
    ("use", "title", "severity", "speedup"),
    [
        (15, "Low Utilization", "optimization", 85),
        (20, "Balanced", "ok", None),
        (60, "High Utilization", "optimization", None),
        (80, "Very High Utilization", "optimization", None),
    ],
)
def test_pipe_bands(use, title, severity, speedup):
    (finding,) = kp.rules.evaluate({FMA: 1, FP64: use}, compute_capability=(9, 0))
    assert (finding.title, finding.severity, finding.speedup_percent) == (title, severity, speedup)
    assert f"FP64 (float64 arithmetic), in use on {use}.0%" in finding.message


@pytest.mark.parametrize("unmeasured", [None, math.nan, math.inf, -1])
def test_a_value_that_is_no_measurement_skips_the_rule(unmeasured):
    advice = kp.rules.evaluate({FMA: 50, FP64: unmeasured}, (8, 0))
    assert list(advice) == []
    assert missing(advice)["HighPipeUtilization"] == [FP64]


def test_the_aperture_speedup_is_the_remote_share_times_the_links_shortfall():
    advice = kp.rules.evaluate(FROM_HOST | LINK | {FMA: 1, FP64: 0}, (9, 0))
    assert [finding.title for finding in advice] == ["System Memory Usage", "Low Utilization"]
    assert (advice[0].speedup_type, advice[0].focus_metrics) == ("global", [SYSMEM])
    assert advice[0].speedup_percent == pytest.approx(80 * (1 - 40 / 400))


def test_without_link_rates_the_finding_has_no_speedup():
    advice = kp.rules.evaluate(FROM_HOST, (9, 0))
    assert [(f.title, f.speedup_type, f.speedup_percent) for f in advice] == [
        ("System Memory Usage", None, None)
    ]
    assert missing(advice)["MemoryApertureUsage"] == list(LINK)


@pytest.mark.parametrize(
    ("metrics", "capability", "cause"),
    [({FMA: "50"}, (9, 0), "must be a number"), ({}, 90, "major, minor")],
)
def test_bad_input_is_named(metrics, capability, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.rules.evaluate(metrics, capability)
