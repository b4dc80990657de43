"""What we compute for live profiles, against what Nsight Compute stored in real reports."""

import math

import pytest
from support.counters import WAVES, throughputs

import kernelprof as kp
from kernelprof.hardware import derived, launch_metrics, limits
from kernelprof.hardware.occupancy import Demand, block_limits
from kernelprof.rules.launch import uncoalesced_global_access as uncoalesced

SHARED_LIMIT = "launch__occupancy_limit_shared_mem"


@pytest.fixture(scope="module")
def launches(data):
    profiles = [kp.load(path) for path in [*data.glob("ncu/*.ncu-rep"), *data.glob("ncu/*raw.csv")]]
    return [(p.devices[0], record) for p in profiles for record in p.records[:6]]


def shape(record):
    return math.prod(record.block), record.registers_per_thread, record.shared_bytes


def test_launch_values(launches):
    compared = set()
    for device, record in launches:
        ours = launch_metrics.launch_values(
            device, record.grid, record.block, *shape(record)[1:], None
        )
        for name in ours.keys() & record.metrics.keys() - {SHARED_LIMIT}:
            assert ours[name] == pytest.approx(record.metrics[name], abs=0.01), (record.name, name)
            compared.add(name)
    assert compared >= {
        WAVES,
        launch_metrics.MOST_WARPS,
        launch_metrics.THEORETICAL_WARPS,
        "launch__occupancy_limit_registers",
    }


def test_the_shared_memory_limit_given_the_drivers_carveout(launches):
    compared = 0
    for device, record in launches:
        most = record.metrics.get("device__attribute_max_shared_memory_per_multiprocessor")
        if record.shared_bytes and (size := record.metrics.get("launch__shared_mem_config_size")):
            # Old versions reckon with all the shared memory.
            ours = [
                block_limits(device.compute_capability, Demand(*shape(record), 1, carveout))[
                    "shared_memory"
                ]
                for carveout in (int(100 * size / most), 100)
            ]
            assert record.metrics[SHARED_LIMIT] in ours, record.name
            compared += 1
    assert compared > 10


def test_the_largest_part_stands_for_a_throughput(launches):
    compared = 0
    for _, record in launches:
        parts = {
            name: record.metrics[spelt]
            for name, spelt in derived.find(limits.PARTS, record.metrics).items()
        }
        derived.complete(parts)
        for whole in throughputs(0, 0).keys() & parts.keys() & record.metrics.keys():
            assert parts[whole] == pytest.approx(record.metrics[whole], abs=2.5), record.name
            compared += 1
    assert compared > 40


def test_kernel_level_counters_give_the_per_instruction_excess(launches):
    wasteful = 0
    for _, record in launches:
        metrics = dict(record.metrics)
        derived.complete(metrics)
        if not metrics.get(uncoalesced.TOTAL) or not set(uncoalesced.COUNTS) <= set(metrics):
            continue
        excess, total = uncoalesced.traffic({name: metrics[name] for name in uncoalesced.COUNTS})
        exact = metrics[uncoalesced.EXCESS] / metrics[uncoalesced.TOTAL]
        assert excess / total == pytest.approx(exact, abs=0.02), record.name
        wasteful += exact > 0
    assert wasteful > 3


def test_loads_of_active_cycles_follow_from_those_of_elapsed_ones(data):
    metrics = kp.load(data / "ncu/rtx5090-flash-attention-full.ncu-rep").records[0].metrics
    derived.complete(metrics)
    # A multiprocessor can issue four instructions a cycle.
    issued = 100 * metrics["sm__inst_issued.avg.per_cycle_active"] / 4
    assert metrics["sm__inst_issued.avg.pct_of_peak_sustained_active"] == pytest.approx(issued)


def test_the_peak_bandwidth_is_the_data_sheets(data):
    (a100,) = kp.load(data / "ncu/a100-silu-full.ncu-rep").devices
    assert a100.memory_bandwidth == pytest.approx(1555e9, rel=0.001)
