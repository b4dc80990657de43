"""Our findings against those of Nsight Compute's own rules."""

import json

import pytest
from support import command

import kernelprof as kp

RULES = ("HighPipeUtilization", "MemoryApertureUsage")


def expected(verdicts):
    return [
        {
            "rule": verdict["rule"],
            "title": verdict["title"],
            "severity": verdict["severity"],
            "focus_metrics": verdict["focus_metrics"],
            "speedup_type": verdict["speedup_type"] if gain else None,
            "speedup_percent": pytest.approx(verdict["speedup_percent"], abs=0.1) if gain else None,
        }
        for verdict in verdicts
        for gain in [(verdict["speedup_percent"] or 0) > 0]
        if verdict["rule"] in RULES and verdict["severity"] in ("ok", "optimization")
    ]


def comparable(findings):
    keys = ("rule", "title", "severity", "focus_metrics", "speedup_type", "speedup_percent")
    ours = [{key: finding[key] for key in keys} for finding in findings]
    return sorted(ours, key=lambda finding: (finding["rule"], finding["title"]))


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
            assert comparable(ours) == expected(launch["verdicts"]), (name, launch["index"])
            compared += len(ours)
    assert compared


def test_synthetic_cases(data):
    cases = json.loads((data / "ncu/synthetic.json").read_text())["cases"]
    assert cases
    for case in cases:
        advice = kp.rules.evaluate(case["metrics"], tuple(case["compute_capability"]))
        complaints = {v["rule"] for v in case["expected"] if v["severity"] in ("warning", "error")}
        aborted = {v["rule"] for v in case["expected"] if v["severity"] == "error"}
        ours = [vars(finding) for finding in advice if finding.rule not in aborted]
        assert comparable(ours) == expected(case["expected"]), case["name"]
        assert complaints <= {skipped.rule for skipped in advice.skipped}, case["name"]
