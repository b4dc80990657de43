"""Our findings against those of Nsight Compute's own rules."""

import json

import pytest
from support import command

import kernelprof as kp

SAMPLER_CHECKS = {"PCSamplingData", "PMSamplingData"}
OURS_ALONE = {
    "UnoptimisedCode",
    "LibraryCall",
    "AtomicContention",
    "RepeatedLoads",
    "ReductionTree",
    "SlowArithmetic",
    "ExposedLoads",
    "UnusedTensorCores",
    "LocalMemoryTraffic",
    "LoneBlock",
}
SYNTHETIC_RULES = {"HighPipeUtilization", "MemoryApertureUsage"}


def is_finding(verdict):
    closing_remark = (verdict["rule"], verdict["severity"]) == ("CPIStall", "ok")
    return verdict["severity"] in ("ok", "optimization") and not closing_remark


def matches(finding, verdict):
    if (verdict["speedup_percent"] or 0) > 0:
        speedup = (verdict["speedup_type"], pytest.approx(verdict["speedup_percent"], abs=0.1))
    else:
        speedup = (None, None)
    return (
        (finding["rule"], finding["severity"]) == (verdict["rule"], verdict["severity"])
        and verdict["title"] in ("", finding["title"])
        and finding["focus_metrics"] == verdict["focus_metrics"]
        and (finding["speedup_type"], finding["speedup_percent"]) == speedup
    )


def unexpected(findings, verdicts):
    """Asserts that each verdict has a finding of its own, and returns the other findings."""
    left = list(findings)
    for verdict in filter(is_finding, verdicts):
        match = next((finding for finding in left if matches(finding, verdict)), None)
        assert match, (verdict, [f for f in left if f["rule"] == verdict["rule"]])
        left.remove(match)
    return left


def complaints(verdicts):
    return {v["rule"] for v in verdicts if v["severity"] in ("warning", "error")} - SAMPLER_CHECKS


def test_real_reports(data):
    reports = json.loads((data / "ncu/verdicts.json").read_text())
    assert set(reports) == {path.name for path in data.glob("ncu/*.ncu-rep")}
    compared = 0
    for name, launches in reports.items():
        result = command("analyze", data / "ncu" / name, "--format", "json")
        assert result.returncode == 0, result.stderr
        findings = json.loads(result.stdout)["findings"]
        for launch in launches:
            ours = [finding for finding in findings if finding["launch"] == launch["index"]]
            assert {finding["kernel"] for finding in ours} <= {launch["kernel"]}
            assert all(finding["title"] and finding["message"] for finding in ours)
            more = {finding["rule"] for finding in unexpected(ours, launch["verdicts"])}
            assert more - OURS_ALONE <= complaints(launch["verdicts"]), (name, launch["index"])
            compared += sum(map(is_finding, launch["verdicts"]))
    assert compared


def test_synthetic_cases(data):
    cases = json.loads((data / "ncu/synthetic.json").read_text())["cases"]
    assert cases
    for case in cases:
        advice = kp.rules.evaluate(case["metrics"], tuple(case["compute_capability"]))
        aborted = {v["rule"] for v in case["expected"] if v["severity"] == "error"}
        ours = [vars(finding) for finding in advice if finding.rule in SYNTHETIC_RULES - aborted]
        assert unexpected(ours, case["expected"]) == [], case["name"]
        assert complaints(case["expected"]) <= {s.rule for s in advice.skipped}, case["name"]
