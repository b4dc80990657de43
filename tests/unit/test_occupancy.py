import random
import subprocess

import pytest
from support.native import build

import kernelprof as kp
from kernelprof.hardware.occupancy import ARCHITECTURES, Demand, block_limits, calculate


def demands(count):
    choose = random.Random(1)
    for _ in range(count):
        capability = choose.choice(list(ARCHITECTURES))
        most_shared = choose.choice([0, 4000, 50_000, 1100 * ARCHITECTURES[capability].shared_kib])
        yield (
            capability,
            Demand(
                choose.choice([choose.randint(1, 1024), 32, 64, 256]),
                choose.randint(0, choose.choice([64, 255])),
                choose.randint(0, most_shared),
                choose.choice([0, 1, 1, 3, 16]),
                choose.choice([None, None, 0, 30, 100]),
            ),
        )


def test_it_agrees_with_nvidias_calculator(tmp_path):
    cases = list(demands(20_000))
    rows = [
        (*chip, has.threads, has.shared_kib, *demand[:4], -1 if demand[4] is None else demand[4])
        for chip, demand in cases
        for has in [ARCHITECTURES[chip]]
    ]
    theirs = subprocess.check_output(
        build("occupancy.cpp", tmp_path / "calculator"),
        input="\n".join(" ".join(map(str, row)) for row in rows),
        text=True,
    )
    assert [min(block_limits(*case).values()) for case in cases] == list(map(int, theirs.split()))


def test_shedding_what_it_says_is_enough_and_no_less_is():
    stepped = 0
    for chip, demand in demands(600):
        demand = demand._replace(carveout_percent=None)
        found = calculate(chip, demand)
        if found.next_fraction is None:
            continue
        stepped += 1
        registers, shared = found.registers_to_shed or 0, found.shared_bytes_to_shed or 0

        def blocks(registers, shared, chip=chip, demand=demand):
            lighter = (demand.threads, demand[1] - registers, demand[2] - shared, demand.barriers)
            return min(block_limits(chip, Demand(*lighter)).values())

        assert blocks(registers, shared) > found.active_blocks
        assert not registers or blocks(registers - 1, shared) == found.active_blocks
        assert not shared or blocks(registers, shared - 1) == found.active_blocks
    assert stepped > 100


def test_by_arithmetic():
    # A scheduler's 16,384 registers hold 7 warps of 72, so 28 warps: three blocks of eight.
    found = kp.occupancy(arch="sm_80", block=256, registers_per_thread=70)
    assert (found.fraction, found.limiter, found.active_blocks) == (24 / 64, "registers", 3)
    assert (found.registers_to_shed, found.shared_bytes_to_shed) == (6, None)
    assert (found.next_fraction, found.best_fraction) == (0.5, 28 / 64)
    assert found.best_block_sizes == [32, 64, 128, 224, 448, 896]
    tiny = kp.occupancy(arch=(7, 0), block=32, registers_per_thread=16)
    assert (tiny.fraction, tiny.limiter, tiny.next_fraction) == (0.5, "blocks", None)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"arch": "sm_61"}, "unknown architecture 'sm_61'"),
        ({"block": 2048}, "at most 1,024 threads"),
        ({"block": (8, 0)}, "block must be"),
        ({"registers_per_thread": 300}, "registers_per_thread must be"),
        ({"shared_bytes": -1}, "shared_bytes must be"),
    ],
)
def test_impossible_kernels(given, words):
    with pytest.raises(kp.UsageError, match=words):
        kp.occupancy(**{"arch": "sm_90", "registers_per_thread": 32} | given)
