"""Each rule on a program that has its fault and no other, with stakes worked out by hand."""

import json

import pytest
from support import MS, US, command
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.model.language import language_of_symbol

NUMBA = "cudapy::__main__::scale(Array<float, 1, C, mutable, aligned>)"


def stakes(path):
    return {f.rule: f.saving_ns for f in kp.load(path).advice() if f.scope == "timeline"}


def healthy(t):
    t.call("cudaMalloc", 300)
    t.copy("HtoD", 10**7, 500)
    for step in range(200):
        t.kernel(400)
        t.kernel(3, "tiny", blocks=1)
        if step % 100 == 99:
            t.wait()
    t.copy("DtoH", 10**7, 500)
    t.call("cudaFree", 300)


def launch_bound(t):
    for _ in range(501):
        t.kernel(2, launch=10)


def idle(t):
    for _ in range(3):
        t.kernel(5000)
        t.pause(8000 - 5)


def synchronising(t):
    for _ in range(101):
        t.kernel(100, launch=18)
        t.wait()


def pageable(t):
    for _ in range(4):
        t.copy("HtoD", 10**7, 1000, "Pageable")
        t.kernel(3000)


def small_copies(t):
    for _ in range(100):
        t.copy("HtoD", 16, 6)
    t.kernel(2000)


def implicit_copies(t):
    for size in (10**6, 2 * 10**6):
        t.copy("HtoD", size, 100)
    t.kernel(500, NUMBA)
    for size in (10**6, 2 * 10**6):
        t.copy("DtoH", size, 100)


def allocating(t):
    for _ in range(21):
        t.kernel(100)
        t.pause(100)
        t.call("cudaFree", 30)
        t.call("cudaMalloc", 50)


def small_grid(t):
    for _ in range(10):
        t.kernel(1000, blocks=25)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (healthy, {}),
        (launch_bound, {"LaunchBound": 500 * 8 * US}),
        (idle, {"IdleGaps": 2 * 3 * MS}),
        (synchronising, {"SyncInLoop": 100 * (2 + 18) * US}),
        (pageable, {"PageableCopies": 4 * MS}),
        (small_copies, {"SmallCopies": 100 * 6 * US}),
        (implicit_copies, {"ImplicitCopies": 4 * 100 * US}),
        (allocating, {"AllocationInLoop": 20 * 80 * US}),
        (small_grid, {"SmallGrid": 10 * MS * 0.75}),
    ],
)
def test_a_rule_finds_its_fault_and_the_time_at_stake(tmp_path, program, expected):
    program(trace := TorchTrace())
    assert stakes(trace.save(tmp_path / "trace.json")) == expected


def test_a_pool_that_grows_and_explicit_copies_are_no_faults(tmp_path):
    trace = TorchTrace()
    for _ in range(21):
        trace.kernel(100)
        trace.pause(100)
        trace.call("cudaMalloc", 50)
    trace.copy("HtoD", 10**6, 300)
    trace.kernel(20_000, NUMBA)
    trace.copy("DtoH", 10**6, 300)
    assert stakes(trace.save(tmp_path / "trace.json")) == {}


@pytest.mark.parametrize(
    ("computing", "waiting", "expected"),
    [
        ((1000, 1000, 1010, 1000), (50, 50, 45, 50), None),
        (
            (1000, 1000, 1500, 1000),
            (550, 550, 50, 550),
            "With collectives left out, the kernels of rank 2 take 15.0 ms",
        ),
        ((1000, 1000, 1000, 1000), (550, 50, 550, 550), "The others wait for rank 1"),
    ],
)
def test_a_straggler(tmp_path, computing, waiting, expected):
    for rank in range(4):
        trace = TorchTrace(rank)
        for _ in range(10):
            trace.kernel(computing[rank])
            trace.kernel(waiting[rank], "ncclDevKernel_AllReduce", blocks=4)
        trace.save(tmp_path / f"rank{rank}.json")
    found = [f for f in kp.load(tmp_path).advice() if f.scope == "timeline"]
    assert [(f.rule, f.saving_ns) for f in found] == [("StragglingRank", 5 * MS)] * bool(expected)
    assert not expected or expected in found[0].message


def test_a_pause_for_compiling_hides_no_other_fault(tmp_path):
    trace = TorchTrace()
    trace.copy("HtoD", 10**6, 100)
    trace.pause(2 * 10**6)
    launch_bound(trace)
    assert set(stakes(trace.save(tmp_path / "trace.json"))) == {"IdleGaps", "LaunchBound"}


@pytest.mark.parametrize("gap", [100, 499, 500, 800])
def test_no_length_of_gap_goes_unnoticed(tmp_path, gap):
    trace = TorchTrace()
    for _ in range(101):
        trace.kernel(150, launch=150 + gap)
    assert list(stakes(trace.save(tmp_path / "trace.json")).values()) == [100 * gap * US]


@pytest.mark.parametrize("slow", [1000, 2000])
def test_files_with_no_rank_are_peers_and_a_second_trace_is_no_straggling(tmp_path, slow):
    for folder, ranks, starts in (
        ("none", [None] * 3, [0] * 3),
        ("twice", [0, 0, 1], [0, 10**7, 0]),
    ):
        (tmp_path / folder).mkdir()
        for index, (rank, start) in enumerate(zip(ranks, starts, strict=True)):
            (trace := TorchTrace(rank)).pause(start)
            trace.kernel(slow if index == 2 else 1000)
            trace.save(tmp_path / folder / f"{index}.json")
        assert stakes(tmp_path / folder) == ({"StragglingRank": MS} if slow > 1000 else {})


def test_time_between_two_traces_of_a_rank_is_no_gap(tmp_path):
    for index in range(2):
        trace = TorchTrace(rank=0)
        trace.pause(index * 10**7)
        trace.kernel(5000)
        trace.save(tmp_path / f"{index}.json")
    assert stakes(tmp_path) == {}


def test_unseen_graphs_are_not_taken_for_idle_time(tmp_path):
    idle(trace := TorchTrace())
    trace.call("cudaGraphLaunch")
    advice = kp.load(trace.save(tmp_path / "trace.json")).advice(rule="IdleGaps")
    assert (list(advice), advice.skipped[0].rule) == ([], "IdleGaps")
    assert "lacks the work of graph launches" in advice.notes[-1]


def test_analyze_prints_and_gates_on_them(tmp_path):
    launch_bound(trace := TorchTrace())
    path = trace.save(tmp_path / "trace.json")
    gate = ("analyze", path, "--fail-on", "optimization", "--rule")
    result = command(*gate, "LaunchBound")
    assert result.returncode == 1
    assert "At stake: at most 4.00 ms, 80% of the 5.00 ms traced." in " ".join(
        result.stdout.split()
    )
    assert command(*gate, "LaunchBound", "--kernel", "step").returncode == 1
    assert "No finding from IdleGaps" in command(*gate, "IdleGaps").stdout
    (finding,) = json.loads(command(*gate, "LaunchBound", "--format", "json").stdout)["findings"]
    assert finding["saving_ns"] == 4 * MS


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("streams_vector_add", set()),
        ("pytorch_nccl_2gpu", set()),
        ("cloth_sim_2022", set()),
        ("cupy_power_iteration", {"IdleGaps", "SyncInLoop"}),
    ],
)
def test_real_traces(data, name, expected):
    """The first three keep their GPU busy for over 90% of the time."""
    assert set(stakes(data / f"traces/{name}.sqlite.gz")) == expected


@pytest.mark.parametrize("number", [1, 12, 3456])
def test_numbas_kernels_are_known_however_many_it_has_compiled(number):
    from numba.core.itanium_mangler import mangle

    assert language_of_symbol(mangle("app.touch", [], abi_tags=["cw51"], uid=number)) == "numba"


def test_a_gate_does_not_pass_for_a_rule_that_could_not_run(data):
    trace = data / "traces/numba_matmul_2020.sqlite.gz"
    result = command("analyze", trace, "--rule", "Float64Arithmetic,IdleGaps", "--fail-on", "error")
    assert result.returncode == 2 and "for Float64Arithmetic" in result.stderr
