"""Traces the samples of one function back to the instructions that made its warps wait.

A sample marks the instruction that could not issue. docs/lines.md gives the method for each reason.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from kernelprof.hardware.sass import SIZE, Sass
from kernelprof.model.lines import Measured

#: A search gives up after so many instructions, and a function's searches after so many times its
#: length, so that no code can take long. Their samples stay where they were seen.
_LONGEST_SEARCH, _SEARCHES = 20_000, 200
#: The cycles within which arithmetic has its result, and a comparison its predicate.
_LATENCY = {"R": 6, "P": 14}
#: At most so many warps can wait at a barrier for one other.
_MOST_WAITING = 31

_OFF_CHIP = ("load", "store", "atomic", "local")
_BRANCHES = ("BRA", "BRX", "JMP", "JMX", "CALL", "RET", "BSYNC", "WARPSYNC")
_ASYNC_MATRIX = ("HGMMA", "IGMMA", "QGMMA")
_UNSEEN = Measured()

#: By the index of an instruction.
Weights = dict[int, float]


class Blamed(NamedTuple):
    #: The samples that each instruction caused, by reason.
    causes: dict[int, dict[str, float]]
    #: The samples of the warps that waited at each barrier.
    barriers: Weights


def _is_off_chip(it: Sass) -> bool:
    return (it.kind in _OFF_CHIP and it.name != "ATOMS") or it.name in ("LDGDEPBAR", "SYNCS")


def _is_write(it: Sass) -> bool:
    return it.kind in ("store", "atomic") or it.name == "STL"


def _is_barrier(it: Sass) -> bool:
    return it.name == "BAR"


class _Tracer:
    def __init__(self, code: Sequence[Sass], seen: Mapping[int, Measured]) -> None:
        self._code, self._seen = code, seen
        self._steps_left = _LONGEST_SEARCH + _SEARCHES * len(code)
        is_counted = any(it.executions for it in seen.values())
        self._before: defaultdict[int, list[int]] = defaultdict(list)
        for index, it in enumerate(code):
            if is_counted and not seen.get(index, _UNSEEN).executions:
                continue
            if it.falls_through:
                self._before[index + 1].append(index)
            if it.name == "BRA" and it.jump:
                self._before[index + 1 + it.jump // SIZE].append(index)

    def search(self, start: int, stops: Callable[[Sass], object]) -> list[int]:
        """Lists what can run before `start`, back to and with the instructions that it stops at."""
        found: dict[int, None] = {}
        waiting = list(self._before[start])
        while waiting:
            if (index := waiting.pop()) not in found:
                found[index] = None
                self._steps_left -= 1
                if self._steps_left < 0 or len(found) > _LONGEST_SEARCH:
                    return []
                if not stops(self._code[index]):
                    waiting += self._before[index]
        return list(found)

    def _weighed(self, causes: Iterable[int], victim: int) -> Weights:
        """Each counts as often as it can be waited for, times the work that it takes."""
        waits = self._seen.get(victim, _UNSEEN).executions
        weights = {}
        for index in causes:
            it = self._seen.get(index, _UNSEEN)
            runs = it.executions or 1
            work = it.sectors or it.wavefronts or runs
            weights[index] = min(runs, waits or runs) * work / runs
        return weights

    def _last(self, start: int, test: Callable[[Sass], bool]) -> list[int]:
        return [index for index in self.search(start, test) if test(self._code[index])]

    def scoreboard(self, victim: int, is_long: bool) -> Weights:
        """Finds the instructions that can still hold a scoreboard that it waits for."""
        results, operands = [], []
        for mask in (1 << bit for bit in range(6) if self._code[victim].awaits >> bit & 1):
            before = self.search(victim, lambda it, mask=mask: it.clears & mask)  # type: ignore[misc]
            results += [index for index in before if self._code[index].result_scoreboard == mask]
            operands += [index for index in before if self._code[index].operand_scoreboard == mask]
        fitting = [index for index in results if _is_off_chip(self._code[index]) == is_long]
        holders = fitting or operands or results
        return self._weighed([it for index in holders for it in self._copies(index)], victim)

    def _copies(self, index: int) -> list[int]:
        """LDGDEPBAR only closes a group of asynchronous copies."""
        if self._code[index].name != "LDGDEPBAR":
            return [index]
        group = self.search(index, lambda it: it.name == "LDGDEPBAR")
        return [it for it in group if self._code[it].name == "LDGSTS"] or [index]

    def producer(self, victim: int) -> Weights:
        """Finds the arithmetic whose register or predicate it needs, or else what just issued."""
        reads, index, cycles = self._code[victim].reads, victim, 0
        while cycles < _LATENCY["P"] and self._before[index] == [index - 1]:
            index -= 1
            cycles += self._code[index].stall_cycles or 1
            if any(cycles <= _LATENCY[it[0]] for it in reads & self._code[index].writes):
                return {index: 1}
        return self._weighed(self._before[victim], victim)

    def queue(self, victim: int, excess: str, total: str) -> Weights:
        """All warps share a queue, so the part that is waste goes to the wasteful instructions."""
        if not getattr(self._seen[victim], total):
            return {}
        wasted = {index: n for index, it in self._seen.items() if (n := getattr(it, excess))}
        needed = sum(getattr(it, total) or 0 for it in self._seen.values()) - sum(wasted.values())
        return wasted | {victim: wasted.get(victim, 0) + needed}

    def causes(self, victim: int, reason: str) -> Weights:
        """Weighs the causes of a stall. There are none if it is the instruction's own."""
        code = self._code
        match reason:
            case "long_scoreboard" | "short_scoreboard":
                return self.scoreboard(victim, reason == "long_scoreboard")
            case "wait":
                return self.producer(victim)
            case "lg_throttle":
                return self.queue(victim, "excess_sectors", "sectors")
            case "mio_throttle":
                return self.queue(victim, "excess_wavefronts", "wavefronts")
            case "branch_resolving":
                branches = (it for it in self._before[victim] if code[it].name in _BRANCHES)
                return self._weighed(branches, victim)
            case "drain" | "membar":
                # A warp that has exited is seen at the next address.
                start = victim - (
                    victim > 0 and code[victim - 1].name == "EXIT" != code[victim].name
                )
                writes = (it for it in self.search(start, _is_barrier) if _is_write(code[it]))
                return self._weighed(writes, start)
            case "gmma" | "warpgroup_arrive":
                return self._weighed(
                    self._last(victim, lambda it: it.name in _ASYNC_MATRIX), victim
                )
            case "barrier":
                return self._weighed(self._last(victim, _is_barrier), victim)
        return {}


def _split(samples: float, weights: Weights) -> Iterable[tuple[int, float]]:
    total = sum(weights.values())
    return ((index, samples * weight / total) for index, weight in weights.items() if weight)


def blame(code: Sequence[Sass], seen: Mapping[int, Measured]) -> Blamed:
    """`seen` is by the index of the instruction. The causes add up to its samples."""
    tracer = _Tracer(code, {index: it for index, it in seen.items() if 0 <= index < len(code)})
    causes: defaultdict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    barriers: Weights = defaultdict(float)
    traced: dict[int, Weights] = defaultdict(lambda: defaultdict(float))
    for victim, it in seen.items():
        for reason, samples in it.stalls.items():
            weights = tracer.causes(victim, reason) if 0 <= victim < len(code) else {}
            for index, part in _split(samples, weights or {victim: 1}):
                if reason == "barrier" and weights:
                    barriers[index] += part
                else:
                    causes[index][reason] += part
                    traced[victim][index] += part
    # Warps wait at a barrier for those that are still on their way to it, and so for their causes.
    for barrier, waiting in barriers.items():
        holding: Weights = defaultdict(float)
        for victim in [barrier, *tracer.search(barrier, _is_barrier)]:
            is_own = victim == barrier or not _is_barrier(code[victim])
            for index, part in traced.get(victim, {}).items() if is_own else ():
                holding[index] += part
        explained = min(waiting, _MOST_WAITING * sum(holding.values()))
        for index, part in [*_split(explained, holding), (barrier, waiting - explained)]:
            causes[index]["barrier"] += part
    return Blamed(causes, barriers)
