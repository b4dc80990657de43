"""What a launch's warps do, and so what kind of kernel it is."""

import math
from functools import cached_property

from kernelprof.hardware import limits
from kernelprof.hardware.launch_metrics import BLOCK_SIZE, GRID_SIZE, MULTIPROCESSORS, SHARED_BYTES
from kernelprof.hardware.limits import Limits, Metrics, Unit
from kernelprof.hardware.metric_names import CYCLES, OF_ELAPSED, SM_CYCLES, thread_rates
from kernelprof.hardware.occupancy import SCHEDULERS_PER_SM, WARP
from kernelprof.hardware.opcode_counts import opcode

#: Barriers go through this pipe, as do a few instructions at a warp's start.
ADDRESS_PIPE = f"sm__inst_executed_pipe_adu{OF_ELAPSED}"
#: Those that do something for at least one thread.
SHARED_LOADS = "smsp__sass_inst_executed_op_shared_ld.sum"
GLOBAL_LOADS, GLOBAL_STORES = (
    f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")
)

_ARITHMETIC = {
    bits: (thread_rates(letter), [opcode(letter.upper() + it) for it in ("ADD", "MUL", "FMA")])
    for bits, letter in ((32, "f"), (64, "d"))
}
_BARRIERS, _ALL_OPCODES = opcode("BAR"), opcode("EXIT")
METRICS = (
    *(BLOCK_SIZE, GRID_SIZE, MULTIPROCESSORS, CYCLES, *SM_CYCLES, *limits.PARTS),
    *(ADDRESS_PIPE, SHARED_LOADS, GLOBAL_LOADS, _BARRIERS, _ALL_OPCODES),
    *(name for kinds in _ARITHMETIC.values() for names in kinds for name in names),
    *(limits.SHARED_LOAD, SHARED_BYTES, GLOBAL_STORES),
)
#: Those that cost no pass beside the loads of the units.
FIRST_METRICS = (
    CYCLES,
    *SM_CYCLES,
    GLOBAL_LOADS,
    GLOBAL_STORES,
    *thread_rates("f"),
    *thread_rates("d"),
)

#: Warp instructions that a multiprocessor's unit takes in a cycle; wavefronts, for L1.
_PEAKS = {
    limits.ISSUE: SCHEDULERS_PER_SM,
    limits.LOAD_STORE: 0.5,
    limits.SPECIAL: 0.5,
    limits.L1: 1,
}
_RESERVED_BYTES = 1024
_ADDRESS_PEAK, _AT_THE_START = 0.5, 2

#: A kernel that streams loads L1 less than L2, and L2 less than DRAM. This much more is rereading.
REREADING = 1.5
#: A thread of a product has at least this many multiply-adds, and few other operations.
LEAST_PRODUCTS, LEAST_FUSED_SHARE = 32, 0.8
#: A tree over a block has at least this many steps, with under two loads a warp in each.
LEAST_STEPS, MOST_LOADS_PER_STEP = 5, 2


class Work:
    """Counts are of warp instructions, for each warp, and None where they were not measured."""

    def __init__(self, metrics: Metrics, measured: Limits) -> None:
        self._metrics, self._loads = metrics, measured.loads
        self.warps = metrics.get(GRID_SIZE, 0) * -(-metrics.get(BLOCK_SIZE, 0) // WARP)
        count = metrics.get(MULTIPROCESSORS, 0)
        all_cycles = metrics.get(SM_CYCLES[1]) or metrics.get(CYCLES, 0) * count
        #: The length of the launch.
        self.cycles = all_cycles / count if count else metrics.get(CYCLES, 0)
        self._cycles_per_warp = all_cycles / self.warps if self.warps else 0
        #: A report lists only the opcodes that ran, and every kernel runs this one.
        self.has_opcodes = _ALL_OPCODES in metrics

    def each(self, name: str) -> float | None:
        """A metric that counts over all warps."""
        return self._metrics[name] / self.warps if self.warps and name in self._metrics else None

    def in_threads(self, rate: str) -> float | None:
        """A metric that counts thread instructions per cycle."""
        each = self.each(rate)
        return each * self.cycles / WARP if each is not None and self.cycles else None

    def on(self, unit: Unit) -> float | None:
        if not self._cycles_per_warp or unit not in self._loads:
            return None
        return self._loads[unit] / 100 * _PEAKS[unit] * self._cycles_per_warp

    def arithmetic(self, bits: int) -> list[float]:
        """The adds, the multiplies and the multiply-adds; 0 for what is not known."""
        rates, opcodes = _ARITHMETIC[bits]
        counts = map(self.each, opcodes) if self.has_opcodes else map(self.in_threads, rates)
        return [count or 0 for count in counts]

    @cached_property
    def barriers(self) -> float | None:
        """Without counts by opcode this is an upper bound, and holds where barriers stall."""
        if self.has_opcodes:
            return self.each(_BARRIERS) or 0
        if ADDRESS_PIPE not in self._metrics or not self._cycles_per_warp:
            return None
        instructions = self._metrics[ADDRESS_PIPE] / 100 * _ADDRESS_PEAK * self._cycles_per_warp
        return max(0, instructions - _AT_THE_START)

    @cached_property
    def loads_per_step(self) -> float | None:
        """Of a tree, such as a reduction's or a scan's; None if the kernel has none."""
        loads, steps = self.each(SHARED_LOADS), self.barriers or 0
        if loads is None or steps < LEAST_STEPS or self.uses_tensor_cores:
            return None
        if not loads or (self.each(GLOBAL_STORES) or 0) >= steps / 2:  # it is in global memory
            loads += self.each(GLOBAL_LOADS) or 0
        per_step = loads / steps
        return per_step if 0 < per_step < MOST_LOADS_PER_STEP else None

    @property
    def has_idle_tail(self) -> bool:
        """Whether most warps have no thread at work in most steps of a tree."""
        return (self.loads_per_step or 1) < 1

    @property
    def uses_tensor_cores(self) -> bool:
        return self._loads.get(limits.TENSOR, 0) >= limits.WORTHWHILE_PERCENT

    @cached_property
    def rereads_l1(self) -> bool:
        """Whether L1 and shared memory serve far more than comes to them from L2."""
        loads = self._loads
        served = max(loads.get(limits.L1, 0), loads.get(limits.LOAD_STORE, 0))
        least = max(REREADING * loads.get(limits.L2, math.inf), loads.get(limits.DRAM, math.inf))
        return served > least

    @property
    def rereads_l2(self) -> bool:
        return self._loads.get(limits.L2, 0) > REREADING * self._loads.get(limits.DRAM, math.inf)

    @cached_property
    def product_bits(self) -> int | None:
        """32 or 64, for a kernel like a matrix product that does not use the tensor cores."""
        if self.uses_tensor_cores or not self.rereads_l1:
            return None
        for bits in _ARITHMETIC:
            *_, fused = counts = self.arithmetic(bits)
            least = max(LEAST_PRODUCTS, LEAST_FUSED_SHARE * sum(counts))
            accesses = self.on(limits.LOAD_STORE) or 0
            if fused >= max(least, accesses / 4) and accesses >= LEAST_PRODUCTS / 2:
                return bits
        return None

    @property
    def is_product(self) -> bool:
        return self.uses_tensor_cores or self.product_bits is not None

    @property
    def is_tiled(self) -> bool:
        """Whether it reads most of its operands from shared memory."""
        if limits.SHARED_LOAD in self._metrics:
            return self._metrics[limits.SHARED_LOAD] > self._loads.get(limits.L1, 0) / 2
        return self._metrics.get(SHARED_BYTES, 0) > _RESERVED_BYTES
