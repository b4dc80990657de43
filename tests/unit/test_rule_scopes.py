"""Users' rules of every scope, with the manual's examples among them."""

import json
from dataclasses import replace

import pytest
from support import MS, US, command
from support.manual import ROOT, blocks
from support.recordings import profile_of
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.analysis import stretches
from kernelprof.formats.tables import table_from_rows
from kernelprof.model.cpu import UNITS, CpuProfile, Site
from kernelprof.model.recording import LAUNCHES, Recording
from kernelprof.rules import registry

pytestmark = pytest.mark.usefixtures("own_rules")

COUNTER = "__global__ void count(int* n) {\n  atomicAdd(n + threadIdx.x, 2);\n}\n"


@pytest.fixture
def manual(tmp_path):
    """A file of the manual's rules that declare a scope."""
    examples = [it for it in blocks(ROOT / "docs/own-rules.md", "python") if "scope=" in it]
    (path := tmp_path / "examples.py").write_text("import kernelprof as kp\n" + "".join(examples))
    return path


@pytest.fixture
def job(tmp_path):
    """Rank 0 has 2 copies of 3 ms, each before a kernel of 1 ms. Rank 1 has 4 of each."""
    (folder := tmp_path / "job").mkdir()
    for rank in range(2):
        trace = TorchTrace(rank)
        for _ in range(2 + 2 * rank):
            trace.copy("HtoD", 10**7, 3000)
            trace.kernel(1000, "cupy_add")
        trace.save(folder / f"{rank}.json")
    return folder


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "count.cu").write_text(COUNTER)
    return path


def sampled():
    site = Site("sse", 128, path=("k",), kernels=("k",))
    rows = [{"name": "k", "timer": "host", "duration_ns": 1, "replayed": False}]
    cpu = CpuProfile(((site, 900),), "a CPU", UNITS[:2])
    return profile_of(Recording("host", table_from_rows(LAUNCHES, rows), cpu=cpu))


def with_code(job, source):
    """The job, as if its kernel had been decorated and were the one in `source`."""
    code = replace(kp.inspect(source, arch="sm_90")._only.code, name="cupy_add")
    return profile_of(replace(kp.load(job)._analysis.recording(), compiled={"cupy_add": code}))


def of_rule(findings, name):
    return [finding for finding in findings if finding.rule == name]


def test_the_command_inspect_takes_rules_that_print(manual, source):
    manual.write_text(manual.read_text() + "kp.rule(scope='code')(print)")
    options = "--arch", "sm_90", "--rules", manual, "--format", "json", "--fail-on", "optimization"
    result = command("inspect", source, *options)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["rule"], finding["line"]) == (1, "atomics", 2)


def test_a_rule_on_code_runs_in_inspect_and_in_advice(manual, job, source):
    kp.rules.load(manual)
    (finding,) = kp.inspect(source, arch="sm_90").findings
    assert (finding.rule, finding.scope, finding.kernel) == ("atomics", "code", "count")
    assert (finding.file, finding.line) == (str(source), 2) and "atomicAdd" in finding.source
    advice = with_code(job, source).advice(rule="atomics")
    assert (list(advice), advice.checked) == ([replace(finding, kernel="cupy_add")], ["atomics"])


def test_a_rule_on_timelines_reports_the_worst(manual, job):
    kp.rules.load(manual)
    (finding,) = kp.load(job).advice(rule="long_copies")
    assert (finding.scope, finding.saving_ns) == ("timeline", 4 * 3 * MS)
    assert finding.expected_gain_percent == pytest.approx(100 * 3 / (3 + 1))
    assert finding.message.startswith("Copies of over 1 ms: 4. That is on GPU 0 of rank 1; 2 of")
    assert finding.fix == "Use a narrower type. In CuPy: x.astype(cupy.float16)."


def test_savings_are_summed_over_stretches(job, monkeypatch):
    monkeypatch.setattr(stretches, "STRETCH_ROWS", 3)

    @kp.rule(scope="timeline")
    def per_item(timeline):
        yield kp.Finding(message="Items.", saving_ns=len(timeline.start) * US)
        yield "A remark."

    first, second = kp.load(job / "1.json").advice(rule="per_item")
    # The 8 API calls make three stretches, and no work starts in the second.
    assert first.saving_ns == 8 * US and "the worst of 2 stretches" in first.message
    assert (second.message, second.saving_ns) == ("A remark.", None)


def test_a_rule_on_the_job_needs_its_ranks(manual, job):
    kp.rules.load(manual)
    (finding,) = of_rule(kp.load(job).advice(), "uneven_launches")
    assert (finding.scope, finding.message) == ("timeline", "The ranks launch from 2 to 4 kernels.")
    assert {it.rule: it.missing for it in kp.load(job / "0.json").advice().skipped[-3:]} == {
        "atomics": ["a decorated kernel's code"],
        "uneven_launches": ["two or more ranks"],
        "uses_sse": ["CPU samples"],
    }


def test_a_rule_on_cpu_kernels(manual):
    kp.rules.load(manual)
    (finding,) = sampled().advice()
    assert (finding.rule, finding.scope, finding.kernel) == ("uses_sse", "cpu", "k")
    assert finding.message == "k has 100% of the 900 CPU samples. Most of it is SSE code."


def test_a_timeline_without_a_need_is_passed_over(tmp_path):
    trace = TorchTrace(multiprocessors=None)
    trace.kernel(100)
    kp.rule(scope="timeline", needs=["api_calls", "grids"], name="Grids")(lambda timeline: "Ran.")
    advice = kp.load(trace.save(tmp_path / "trace.json")).advice(rule="Grids")
    assert (list(advice), advice.checked) == ([], [])
    assert [it.missing for it in advice.skipped] == [["the multiprocessor count and the grids"]]


def test_the_commands_take_them(manual, job, tmp_path):
    def gate(*arguments):
        return command("analyze", job, "--rules", manual, "--fail-on", *arguments)

    assert gate("optimization", "--rule", "long_copies").returncode == 1
    assert gate("warning", "--rule", "long_copies,uneven_launches").returncode == 0
    unchecked = gate("warning")
    assert unchecked.returncode == 2 and "kernel's code, for atomics" in unchecked.stderr
    report = command("report", job, "--rules", manual, "-o", tmp_path / "job.html")
    assert report.returncode == 0, report.stderr


def test_they_run_on_a_dask_cluster(manual, job):
    from distributed import LocalCluster

    arguments = "analyze", job, "--rules", manual, "--format", "json"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        remote = command(*arguments, "--scheduler", cluster.scheduler_address)
    assert remote.stdout == command(*arguments).stdout, remote.stderr
    found = {it["rule"]: it["saving_ns"] for it in json.loads(remote.stdout)["findings"]}
    assert (found["long_copies"], found["StragglingRank"]) == (12 * MS, 2 * MS)


@pytest.mark.parametrize("scope", ["launch", "code", "timeline", "job", "cpu"])
def test_a_rule_that_raises_becomes_an_error_and_the_next_still_runs(scope, job, source):
    metrics = ["launch__block_size"] if scope == "launch" else []
    kp.rule(metrics, scope=scope, name="Broken")(lambda subject: 1 / 0)
    kp.rule(metrics, scope=scope, name="Sound")(lambda subject: "Fine.")
    advice = (sampled() if scope == "cpu" else with_code(job, source)).advice()
    (error,) = of_rule(advice, "Broken")
    assert (error.severity, error.title) == ("error", "Rule Failed")
    assert "ZeroDivisionError" in error.message and __file__ in error.message
    assert len(of_rule(advice, "Sound")) == 1


def test_an_error_in_a_built_in_rule_is_raised(job, monkeypatch):
    broken = replace(registry.all_rules("timeline")[0], check=lambda timeline: 1 / 0)
    monkeypatch.setitem(registry.RULES, (broken.name, True), broken)
    with pytest.raises(ZeroDivisionError):
        kp.load(job).advice()


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({}, "name the metrics"),
        ({"metrics": [3]}, "name the metrics"),
        ({"scope": "kernel"}, "one of launch, code, timeline, job, callers, cpu, not 'kernel'"),
        ({"scope": "code", "metrics": ["dram__bytes.sum"]}, "only a rule on launches has metrics"),
        ({"scope": "code", "needs": "ranks"}, "can need nothing, not 'ranks'"),
        ({"scope": "timeline", "needs": ["api"]}, "can need 'api_calls', "),
        ({"scope": "timeline", "name": "IdleGaps"}, "cannot be called 'IdleGaps'"),
        ({"scope": "cpu", "order": "first"}, "must be a number"),
        ({"metrics": "dram__bytes.sum", "follow_ups": ["lts__t_bytes.sum"]}, "FollowUp"),
    ],
)
def test_a_bad_declaration_is_refused(declaration, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.rule(**declaration)(print)
    assert registry.users_rules() == []


def test_a_rule_may_share_its_name_with_a_built_in_one_of_another_scope(job):
    kp.rule("launch__block_size", name="StragglingRank")(lambda metrics: "Mine.")
    advice = kp.load(job).advice(rule="StragglingRank")
    assert [finding.scope for finding in advice] == ["timeline", "launch"]


def test_built_in_rules_have_a_file_and_an_order_of_their_own():
    rules = registry.all_rules()
    assert len({rule.check.__module__ for rule in rules}) == len(rules)
    assert len({(rule.scope, rule.order) for rule in rules}) == len(rules)
