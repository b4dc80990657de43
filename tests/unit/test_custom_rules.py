import json

import pytest
from support import command

import kernelprof as kp

pytestmark = pytest.mark.usefixtures("own_rules")

HITS = "lts__t_sector_hit_rate.pct"
RULES = f"""
    import kernelprof as kp

    @kp.rule(metrics=["{HITS}"])
    def broken(metrics):
        return 1 / 0

    @kp.rule(metrics=["{HITS}"], name="ColdL2")
    def cold(metrics):
        if metrics["{HITS}"] < 50:
            return "Most L2 accesses miss."
"""


@pytest.fixture
def export(tmp_path):
    (tmp_path / "a.csv").write_text(f"ID,Kernel Name,{HITS}\n,,%\n0,cold,10\n1,warm,90\n")
    return tmp_path / "a.csv"


def analyzed(*arguments, **options):
    result = command("analyze", *arguments, "--format", "json", **options)
    return result.returncode, json.loads(result.stdout)


def test_a_rule_that_raises_is_reported_and_the_others_run(export, script):
    status, document = analyzed(export, "--rules", script(RULES), "--fail-on", "error")
    found = {(f["rule"], f["kernel"]): f for f in document["findings"]}
    assert set(found) == {("broken", "cold"), ("broken", "warm"), ("ColdL2", "cold")}
    assert found["ColdL2", "cold"]["evidence"] == {HITS: 10}
    assert "ZeroDivisionError" in found["broken", "cold"]["message"]
    assert "script.py, line 6" in found["broken", "cold"]["message"]
    assert status == 1


def test_an_entry_point_is_found_and_a_broken_one_is_noted(export, script, tmp_path):
    script(RULES, "house_rules.py")
    (tmp_path / "house-1.dist-info").mkdir()
    script("Name: house\nVersion: 1\n", "house-1.dist-info/METADATA")
    script(
        "[kernelprof.rules]\ngone = absent\nhouse = house_rules\n",
        "house-1.dist-info/entry_points.txt",
    )
    _, document = analyzed(export, env={"PYTHONPATH": str(tmp_path)})
    assert "ColdL2" in {finding["rule"] for finding in document["findings"]}
    assert "'gone'" in document["notes"][0]


def test_a_finding_is_ranked_with_the_others_and_its_metrics_are_collected():
    @kp.rule(metrics=HITS)
    def cold(metrics):
        yield kp.Finding(
            title="Cold L2", message="Misses.", fix="Tile it.", expected_gain_percent=140
        )

    advice = kp.rules.evaluate({HITS: 1, "launch__block_size": 7}, (9, 0))
    assert [(f.rule, f.expected_gain_percent) for f in advice] == [
        ("cold", 100),
        ("LaunchConfiguration", None),
    ]
    assert advice.diagnoses[0].fix == "Tile it."
    assert kp.rules.evaluate({}, (9, 0)).skipped[-1].missing == [HITS]
    assert HITS in kp.metrics.plan("auto", "gh100").metrics


def test_a_folder_of_rules_can_share_a_module(export, script, tmp_path):
    script("LIMIT = 50", "limits_of_ours.py")
    script(
        RULES.replace("< 50", "< LIMIT").replace("as kp", "as kp; from limits_of_ours import LIMIT")
    )
    assert "ColdL2" in {
        finding["rule"] for finding in analyzed(export, "--rules", tmp_path)[1]["findings"]
    }


def test_a_gate_fails_if_a_rule_of_ones_own_could_not_run(export, script):
    result = command(
        "analyze", export, "--rules", script(RULES.replace(".pct", ".pc")), "--fail-on", "error"
    )
    assert (result.returncode, "hit_rate.pc, for broken" in result.stderr) == (2, True)


def test_a_rule_sees_only_its_own_metrics_and_may_change_them():
    seen = []

    def meddle(metrics):
        seen.append((dict(metrics), metrics.compute_capability))
        metrics.clear()
        return "Seen."

    kp.rule(HITS, name="First", optional=["launch__block_size", "absent"])(meddle)
    kp.rule(HITS, name="Second")(meddle)
    advice = kp.rules.evaluate({HITS: 1, "launch__block_size": 64, "launch__grid_size": 9}, (9, 0))
    assert seen == [({HITS: 1, "launch__block_size": 64}, (9, 0)), ({HITS: 1}, (9, 0))]
    assert [finding.evidence for finding in advice] == [{HITS: 1}] * 2


def test_a_fix_is_worded_for_the_language_and_gives_the_headline():
    fix = kp.rules.Fix("tile it", "Reuse data.", cuda="use __shared__.")
    kp.rule(HITS, name="Cold")(lambda _: kp.Finding(fix=fix, expected_gain_percent=30))
    advice = kp.rules.evaluate({HITS: 1}, (9, 0), language="cupy")
    assert (type(advice[0].fix), advice[0].fix) == (str, "Reuse data. In CuPy: use __shared__.")
    assert advice.diagnoses[0].headline.endswith("Next: tile it (about 30% less time).")
    assert kp.rules.evaluate({HITS: 1}, (9, 0), language="numba")[0].fix == "Reuse data."
    with pytest.raises(kp.UnknownNameError, match="numba"):
        kp.rules.Fix("tile it", "Reuse data.", nunba="")


def test_order_settles_ties_and_a_later_rule_replaces_its_namesake():
    for name, message, options in [("A", "old", {}), ("B", "b", {"order": 1}), ("A", "a", {})]:
        kp.rule(HITS, name=name, **options)(lambda metrics, message=message: message)
    assert [finding.message for finding in kp.rules.evaluate({HITS: 1}, (9, 0))] == ["b", "a"]


def test_a_wrong_answer_is_reported():
    kp.rule(metrics=HITS, name="Odd")(lambda metrics: 42)
    (finding,) = kp.rules.evaluate({HITS: 1}, (9, 0))
    assert (finding.severity, "not 42" in finding.message) == ("error", True)


def test_a_rule_must_declare_its_metrics_and_have_its_own_name():
    with pytest.raises(kp.UsageError, match="name the metrics"):
        kp.rule(lambda metrics: None)
    with pytest.raises(kp.UsageError, match="cannot be called 'CPIStall'"):
        kp.rule(HITS, name="CPIStall")(print)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("def (", "SyntaxError"), ("x = 1", "defines no rule"), (None, "no such file")],
)
def test_a_bad_file_of_rules_gets_one_message(export, script, source, cause):
    result = command("analyze", export, "--rules", script(source) if source else "absent.py")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
