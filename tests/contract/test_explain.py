"""metrics="auto" and explain. A one-block spin idles every unit, which calls for the stalls."""

from support import US, python, warned

import kernelprof as kp

STALL = "smsp__average_warps_issue_stalled_wait_per_issue_active.ratio"


def test_auto_replays_each_shape_twice_and_joins_the_two(gpu):
    with kp.profile(metrics="auto", metric_limit=None) as p:
        for threads in (32, 64, 64, 32, 32, 64):
            gpu.launch("spin", block=(threads, 1, 1), argument=200 * US)
    assert [record.replayed for record in p.records] == [True] * 4 + [False] * 2
    assert [STALL in record.metrics for record in p.records[:4]] == [False, False, True, True]
    advice = p.advice()
    assert {finding.launch for finding in advice} == {0, 1}
    assert {"SOLBottleneck", "CPIStall"} <= set(advice.checked)
    assert advice.notes == []
    assert advice.diagnoses[0].bound == "launch"


def test_auto_says_when_the_second_launch_never_came(gpu):
    with kp.profile(metrics="auto") as p:
        gpu.spin(200 * US)
    assert "Launch again" in repr(p.advice()).partition("spin: launch-bound")[0]


def test_launches_that_did_different_work_are_not_joined(gpu):
    with kp.profile(metrics="auto") as p:
        gpu.spin(200 * US)
        gpu.spin(500 * US)
    assert "CPIStall" not in p.advice().checked
    assert "different amount of work" in p.advice().notes[0]


def test_explain_gives_notice_before_calling_twice(gpu, capsys):
    def step(ns):
        calls.append(capsys.readouterr().err)
        gpu.spin(ns)

    calls = []
    advice = kp.explain(step, kwargs={"ns": 200 * US})
    assert ["called twice" in said for said in calls] == [True, False]
    assert "CPIStall" in advice.checked

    calls.clear()
    advice = kp.explain(step, (200 * US,), once=True)
    assert calls == [""]
    assert advice.skipped == []


def test_short_launches_do_not_speak_for_long_ones(gpu):
    with kp.profile(metrics="advice", metric_limit=2) as p:
        for ns in (20 * US, 20 * US, 900 * US, 900 * US):
            gpu.spin(ns)
    advice = p.advice()
    (diagnosis,) = advice.diagnoses
    assert diagnosis.total_ns == sum(record.duration_ns for record in p.records)
    assert (diagnosis.launch in (2, 3), diagnosis.limit) == (True, None)
    assert "far shorter or longer" in advice.notes[0]


def test_explain_once_reads_every_shape(gpu):
    def step():
        for threads in (33, 33, 65):
            gpu.launch("spin", block=(threads, 1, 1), argument=100 * US)

    advice = kp.explain(step, once=True)
    assert {finding.launch for finding in advice if finding.rule == "SOLBottleneck"} == {0, 2}


def test_a_mistyped_metric_of_a_users_rule_gets_near_matches(gpu, own_rules):
    kp.rule("dram__byte.sum", name="Typo")(print)
    with kp.profile(metrics="auto") as p:
        gpu.spin(US)
    assert warned(p, "'dram__bytes.sum'")


def test_recording_counters_for_a_users_rule_imports_no_duckdb(script):
    program = """
        import sys
        import kernelprof as kp
        from support.gpu import Gpu

        gpu = Gpu()
        kp.rule("dram__bytes.sum", name="Traffic")(lambda metrics: "Seen.")
        with kp.profile(metrics="auto") as p:
            gpu.spin(1000)
        print("duckdb" in sys.modules, len(p.advice(rule="Traffic")))
    """
    result = python(script(program))
    assert result.stdout.split() == ["False", "1"], result.stderr
