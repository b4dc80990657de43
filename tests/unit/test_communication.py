"""The time in collectives."""

import pytest
from support import US, command, stats
from support.traces import TorchTrace

import kernelprof as kp

NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def test_the_recommender_against_a_count_of_its_microseconds(data):
    path = data / "traces/kineto_recsys_rank0.json.gz"
    running = {True: set(), False: set()}
    for it in kp.load(path).records:
        start = it.start_ns // US
        running["nccl" in it.name].update(range(start, start + it.duration_ns // US))
    (row,) = stats(path)["communication"]
    assert (row["rank"], row["total_ns"]) == (0, len(running[True]) * US)
    assert row["exposed_ns"] == len(running[True] - running[False]) * US
    assert (round(row["total_ns"], -5), round(row["exposed_ns"], -5)) == (396.2e6, 337e6)
    assert "396 ms   337 ms" in command("stats", path).stdout


def job(folder, arrivals, clocks=(0, 0), skipped=()):
    """Ten rounds. Rank r computes for arrivals[r] us, and the transfer then takes 200."""
    for rank, (arrival, clock) in enumerate(zip(arrivals, clocks, strict=True)):
        t = TorchTrace(rank)
        t.gpu = 10**6 + clock
        for step in range(10):
            t.kernel(arrival)
            length = max(arrivals) - arrival + 200
            t.kernel(length, "step" if (rank, step) in skipped else NCCL)
        t.save(folder / f"rank{rank}.json")
    return kp.load(folder)


@pytest.mark.parametrize("clocks", [(0, 0), (0, 7777)])
def test_waiting_for_a_late_rank_is_told_from_transfer_whatever_the_clocks(tmp_path, clocks):
    p = job(tmp_path, (1000, 4000), clocks)
    assert [(it.waiting_ns, it.transfer_ns, it.late_rank) for it in p.communication] == [
        (30_000 * US, 2000 * US, "rank 1"),
        (0, 2000 * US, None),
    ]
    (finding,) = p.advice(rule="ExposedCommunication")
    assert "30.0 ms is waiting, mostly for rank 1" in finding.message
    assert finding.step == "even out the ranks"


def test_collectives_that_a_rank_lacks_are_not_paired_with_others(tmp_path):
    first, _ = job(tmp_path, (1000, 4000), skipped={(0, 0), (1, 9)}).communication
    assert (first.count, first.waiting_ns, first.transfer_ns) == (9, 8 * 3000 * US, 8 * 200 * US)


def test_collectives_that_overlap_count_once_and_other_kernels_hide_them(tmp_path):
    t = TorchTrace()
    for start, length, name in ((2000, 1000, NCCL), (2500, 1000, NCCL), (3200, 900, "step")):
        t.gpu = start
        t.kernel(length, name)
    (row,) = kp.load(t.save(tmp_path / "trace.json")).communication
    assert (row.total_ns, row.exposed_ns, row.waiting_ns) == (1500 * US, 1200 * US, None)
