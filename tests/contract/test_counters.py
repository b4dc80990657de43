"""Hardware counters. A launch's blocks and threads are counters whose true values are known."""

import threading

import pytest
from support import US, warned
from support.gpu import lasting

import kernelprof as kp
from kernelprof._core import chip_name

BLOCKS, THREADS = "sm__ctas_launched.sum", "smsp__threads_launched.sum"


def blocks_counted(p):
    return [(r.name, r.metrics[BLOCKS]) for r in p.records if r.replayed]


def test_every_launch_gets_its_own_values(gpu):
    with kp.profile(metrics=[BLOCKS, THREADS], metric_kernels="noth*", metric_limit=None) as p:
        for blocks in range(1, 71):
            gpu.launch("nothing", (blocks, 1, 1), (64, 1, 1))
            gpu.spin(20 * US)
    assert [record.name for record in p.records] == ["nothing", "spin"] * 70
    counted = [(r.metrics[BLOCKS], r.metrics[THREADS]) for r in p.records[::2]]
    assert counted == [(blocks, 64 * blocks) for blocks in range(1, 71)]
    assert [record.duration_ns for record in p.records[1::2]] == [lasting(20 * US)] * 70
    assert len(p.copies) == 0


def test_a_replayed_record(gpu):
    with kp.profile(metrics=BLOCKS) as p, kp.region("step"):
        gpu.launch("tile", (5, 4, 3), (96, 2, 1), 2000)
        gpu.spin(500 * US)
    tile, spin = p.records
    assert (tile.replayed, tile.start_ns, tile.region) == (True, None, "step")
    assert (tile.grid, tile.block) == ((5, 4, 3), (96, 2, 1))
    attributes = (tile.registers_per_thread, tile.shared_bytes, tile.active_blocks_per_sm)
    assert attributes == gpu.attributes("tile", 192, 2000)
    assert spin.duration_ns == round(spin.metrics["gpu__time_duration.sum"]) == lasting(500 * US)
    assert p["spin"].replayed
    assert warned(p, "warm-cache")


def test_skip_and_limit_count_each_kernel(gpu):
    with kp.profile(metrics=BLOCKS, metric_skip=2, metric_limit=3) as p:
        for blocks in range(1, 9):
            gpu.launch("nothing", (blocks, 1, 1))
            if blocks % 2:
                gpu.launch("tile", (10 * blocks, 1, 1))
    expected = [("nothing", 3), ("nothing", 4), ("nothing", 5), ("tile", 50), ("tile", 70)]
    assert blocks_counted(p) == expected
    result = p["nothing"]
    assert (result.count, result.launches, result.replayed) == (5, 8, False)
    assert result.metrics[BLOCKS] == 4
    assert len({record.stream for record in p.records}) == 1


def test_five_launches_are_replayed_by_default(gpu):
    with kp.profile(metrics=BLOCKS) as p:
        for _ in range(8):
            gpu.launch("nothing")
    assert [record.replayed for record in p.records] == [True] * 5 + [False] * 3


def test_threads_do_not_mix_their_counters(gpu):
    def work(first):
        gpu.make_current()
        stream = gpu.stream()
        for blocks in range(first, first + 8):
            gpu.launch("nothing", (blocks, 1, 1), stream=stream)
            gpu.spin(50 * US, stream)

    with kp.profile(metrics=BLOCKS, metric_kernels="nothing", metric_limit=None) as p:
        threads = [threading.Thread(target=work, args=(first,)) for first in (1, 101, 201)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    replayed = [record for record in p.records if record.replayed]
    assert [r.metrics[BLOCKS] for r in replayed] == [r.grid[0] for r in replayed]
    assert (len(replayed), p["spin"].count) == (24, 24)


def test_graphs_and_collectives_are_traced_but_not_replayed(gpu):
    stream = gpu.stream()
    with kp.profile(metrics=BLOCKS) as p:
        with gpu.capture(stream) as graph:
            gpu.spin(100 * US, stream)
        graph.launch(stream)
        gpu.spin(200 * US, stream, "nccl_spin")
    assert [record.duration_ns for record in p.records] == [lasting(100 * US), lasting(200 * US)]
    assert blocks_counted(p) == []
    assert warned(p, "No launch has counters")


@pytest.mark.parametrize("preset", kp.metrics.PRESETS)
def test_every_preset_is_collected(gpu, preset):
    with kp.profile(metrics=preset) as p:
        gpu.launch("tile", (264, 1, 1), (256, 1, 1))
    (record,) = p.records
    assert record.duration_ns > 0
    planned = kp.metrics.plan(preset, chip_name(0)).metrics
    # A hit rate has no value when nothing was looked up.
    assert set(record.metrics) >= {name for name in planned if "hit_rate" not in name}


def test_rules_say_what_they_lack(gpu):
    with kp.profile(metrics="triage") as p:
        gpu.launch("nothing")
    missing = {skipped.rule: skipped.missing for skipped in p.advice().skipped}
    fma = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active"
    assert fma in missing["HighPipeUtilization"]
    assert not any(name.startswith("pcie") for name in missing["MemoryApertureUsage"])


def test_a_wrong_name_fails_before_the_block_and_frees_cupti(gpu):
    with pytest.raises(KeyError, match=r"dram__bytes\.sum"), kp.profile(metrics="dram__byte.sum"):
        pytest.fail("the block ran")
    with kp.profile("cupti") as p:
        gpu.launch("nothing")
    assert len(p.records) == 1
