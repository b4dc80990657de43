"""How many of a kernel's blocks fit on a multiprocessor, what limits them, and what would help."""

import bisect
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kernelprof.common.errors import UsageError
from kernelprof.common.units import counted

Capability = tuple[int, int]
#: Of those that limit alike, the first is named: with no slot left, no saving can help.
Resource = Literal["warps", "blocks", "registers", "shared_memory", "barriers"]

WARP = 32
SCHEDULERS_PER_SM = 4
MOST_BLOCK_THREADS = 1024
MOST_REGISTERS = 255
_CURVE_REGISTER_STEP = 8

_REGISTERS_PER_SCHEDULER = 16384
#: A thread's registers come in multiples of this.
_REGISTER_STEP = 8
#: The shares of L1, in KiB, that can be made shared memory.
_CARVEOUTS = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)


class Architecture(NamedTuple):
    """What one multiprocessor holds."""

    threads: int
    blocks: int
    shared_kib: int
    #: None where they never limit.
    barriers: int | None = None


ARCHITECTURES = {
    **dict.fromkeys([(7, 0), (7, 2)], Architecture(2048, 32, 96)),
    (7, 5): Architecture(1024, 16, 64),
    (8, 0): Architecture(2048, 32, 164),
    **dict.fromkeys([(8, 6), (8, 8)], Architecture(1536, 16, 100)),
    (8, 7): Architecture(1536, 16, 164),
    (8, 9): Architecture(1536, 24, 100),
    **dict.fromkeys([(9, 0), (10, 0), (10, 3)], Architecture(2048, 32, 228, 64)),
    **dict.fromkeys([(10, 1), (11, 0)], Architecture(1536, 24, 228, 24)),
    **dict.fromkeys([(12, 0), (12, 1)], Architecture(1536, 24, 100, 24)),
}


class Demand(NamedTuple):
    """What one block asks for."""

    threads: int
    registers_per_thread: int
    shared_bytes: int
    barriers: int = 1
    #: The share of shared memory that the kernel asks to be kept from L1, if it asks.
    carveout_percent: int | None = None


@dataclass(frozen=True)
class Occupancy:
    """`fraction` of a multiprocessor's warp slots are filled by `active_blocks` blocks.

    One more block fits, for `next_fraction`, if both amounts to shed are shed. They are None where
    that resource is not in the way, and all three are if the slots are full.
    """

    fraction: float
    active_blocks: int
    limiter: Resource
    block_limits: dict[Resource, int]
    #: The block sizes that reach `best_fraction` with the same registers and shared memory.
    best_block_sizes: list[int]
    best_fraction: float
    registers_to_shed: int | None
    shared_bytes_to_shed: int | None
    next_fraction: float | None

    def remedies(self) -> Iterator[str]:
        if self.next_fraction:
            amounts = (
                (self.registers_to_shed, "register", "registers"),
                (self.shared_bytes_to_shed, "byte of shared memory", "bytes of shared memory"),
            )
            shed = " and ".join(counted(count, *what) for count, *what in amounts if count)
            yield f"Shedding {shed} gives {self.next_fraction:.0%}."
        if self.best_fraction > self.fraction:
            sizes = sorted(sorted(self.best_block_sizes, key=lambda n: abs(n - 256))[:3])
            threads = " or ".join(map(str, sizes))
            yield f"Blocks of {threads} threads give {self.best_fraction:.0%}."


def capability_of(arch: object) -> Capability:
    """Reads a compute capability from "sm_90", "sm_90a", "compute_90", "9.0", 90 or (9, 0)."""
    text = ".".join(map(str, arch)) if isinstance(arch, tuple | list) else str(arch).lower()
    found = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)[af]?", text)
    if not found or (capability := (int(found[1]), int(found[2]))) not in ARCHITECTURES:
        known = ", ".join(map(arch_name, sorted(ARCHITECTURES)))
        raise UsageError(f"unknown architecture {arch!r}. There is {known}")
    return capability


def arch_name(capability: Capability) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def reserved_shared_bytes(capability: Capability) -> int:
    """What the driver adds to each block."""
    return 1024 if capability >= (8, 0) else 0


def _steps(amount: int, step: int) -> int:
    return -(-amount // step)


def _shared_limit(capability: Capability, demand: Demand) -> int | None:
    step = 128 if capability >= (8, 0) else 256
    taken = _steps(demand.shared_bytes + reserved_shared_bytes(capability), step) * step
    most = ARCHITECTURES[capability].shared_kib << 10
    wished = most if demand.carveout_percent is None else most * demand.carveout_percent // 100
    least = 32 << 10 if capability == (7, 5) else 0
    needed = max(wished, taken, least)
    given = min((kib << 10 for kib in _CARVEOUTS if needed <= kib << 10), default=most)
    return min(given, most) // taken if taken else None


def block_limits(capability: Capability, demand: Demand) -> dict[Resource, int]:
    """Blocks per multiprocessor if only that resource counted; an unused one has the slots'."""
    has, warps = ARCHITECTURES[capability], _steps(demand.threads, WARP)
    per_warp = _steps(demand.registers_per_thread, _REGISTER_STEP) * _REGISTER_STEP * WARP
    limits: dict[Resource, int | None] = {
        "warps": has.threads // WARP // warps,
        "blocks": has.blocks,
        "registers": (
            _REGISTERS_PER_SCHEDULER // per_warp * SCHEDULERS_PER_SM // warps if per_warp else None
        ),
        "shared_memory": _shared_limit(capability, demand),
        "barriers": has.barriers // demand.barriers if has.barriers and demand.barriers else None,
    }
    return {name: has.blocks if limit is None else limit for name, limit in limits.items()}


def filled(capability: Capability, threads: int, blocks: int) -> float:
    """The share of the warp slots that so many blocks take."""
    return blocks * _steps(threads, WARP) * WARP / ARCHITECTURES[capability].threads


def fraction(capability: Capability, demand: Demand) -> float:
    return filled(capability, demand.threads, min(block_limits(capability, demand).values()))


def _to_shed(capability: Capability, demand: Demand, resource: Resource, blocks: int) -> int | None:
    """The least saving that makes room for `blocks`; 0 if there is room, None if none will do."""
    field = "registers_per_thread" if resource == "registers" else "shared_bytes"
    used: int = getattr(demand, field)

    def fits(saving: int) -> bool:
        smaller = Demand(**demand._asdict() | {field: used - saving})
        return block_limits(capability, smaller)[resource] >= blocks

    least = bisect.bisect(range(used + 1), False, key=fits)
    return least if least <= used else None


def calculate(
    capability: Capability, demand: Demand, most_threads: int = MOST_BLOCK_THREADS
) -> Occupancy:
    limits = block_limits(capability, demand)
    limiter = min(limits, key=limits.__getitem__)
    blocks = limits[limiter]
    by_size = {
        threads: fraction(capability, demand._replace(threads=threads))
        for threads in range(WARP, max(most_threads, WARP) + 1, WARP)
    }
    best = max(by_size.values())
    registers = _to_shed(capability, demand, "registers", blocks + 1)
    shared = _to_shed(capability, demand, "shared_memory", blocks + 1)
    has_room = min(limits["warps"], limits["blocks"], limits["barriers"]) > blocks
    can_step = has_room and None not in (registers, shared) and bool(registers or shared)
    return Occupancy(
        filled(capability, demand.threads, blocks),
        blocks,
        limiter,
        limits,
        [threads for threads, reached in by_size.items() if reached == best > 0],
        best,
        registers or None if can_step else None,
        shared or None if can_step else None,
        filled(capability, demand.threads, blocks + 1) if can_step else None,
    )


@functools.lru_cache(maxsize=256)
def curves(capability: Capability, demand: Demand) -> dict[str, Any]:
    """The occupancy in percent as the block's size varies, and as the registers do."""

    def curve(field: str, step: int, most: int) -> dict[str, Any]:
        own = getattr(demand, field)
        x = sorted({*range(step, most, step), most, own})
        y = [100 * fraction(capability, demand._replace(**{field: value})) for value in x]
        return {"x": x, "y": y, "at": own}

    return {
        "threads": curve("threads", WARP, MOST_BLOCK_THREADS),
        "registers": curve("registers_per_thread", _CURVE_REGISTER_STEP, MOST_REGISTERS),
    }
