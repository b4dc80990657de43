"""Sums one kernel's measured instructions, and the samples that they caused, by source line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from kernelprof.analysis.blame import blame
from kernelprof.analysis.identity import Identity
from kernelprof.analysis.machine_code import Function, routine_name
from kernelprof.hardware.sass import SIZE, UNKNOWN
from kernelprof.model.lines import Measured, MeasuredInstruction, MeasuredLine, Place

COUNTS = (
    "executions",
    "predicated_on_executions",
    "sectors",
    "ideal_sectors",
    "wavefronts",
    "ideal_wavefronts",
)
#: Calls are followed so far up to a line of the user's, which also ends a recursion.
_DEEPEST_CALL = 16


class At(NamedTuple):
    """An instruction."""

    function: Function
    offset: int


@dataclass
class _Sum:
    stalls: Counter[str] = field(default_factory=Counter)
    instructions: list[MeasuredInstruction] = field(default_factory=list)


def _largest_first(amounts: Mapping[str, Any]) -> dict[str, Any]:
    return dict(sorted(((k, v) for k, v in amounts.items() if v), key=lambda it: (-it[1], it[0])))


def _added(amounts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: defaultdict[str, float] = defaultdict(float)
    for some in amounts:
        for reason, amount in some.items():
            total[reason] += amount
    return _largest_first(total)


class LineSums:
    def __init__(self, seen: Mapping[At, Measured], innermost: Mapping[At, Place]) -> None:
        """`innermost` has the lines that the tables give, which hold even with no cubin."""
        self._seen, self._innermost = seen, innermost
        self.samples = sum(it.samples for it in seen.values())
        self._causes: dict[At, Mapping[str, float]] = {}
        self._barriers: dict[At, float] = {}
        by_function: defaultdict[Function, dict[int, Measured]] = defaultdict(dict)
        for at, it in seen.items():
            by_function[at.function][at.offset // SIZE] = it
        for function, own in by_function.items():
            causes, barriers = blame(function.code, own)
            self._causes |= {At(function, index * SIZE): it for index, it in causes.items()}
            self._barriers |= {At(function, index * SIZE): it for index, it in barriers.items()}
        self._pass_to_callers(by_function)

    def _pass_to_callers(self, functions: Iterable[Function]) -> None:
        """What a subroutine with none of the user's lines causes is caused by the calls to it."""
        is_counted = any(it.executions for it in self._seen.values())
        calls: defaultdict[tuple[Any, str], dict[At, float]] = defaultdict(dict)
        for function in functions:
            for offset, callee in function.callees.items():
                it = self._seen.get(at := At(function, offset), Measured())
                if weight := it.executions if is_counted else it.samples + 0.5:
                    calls[function.module, callee][at] = weight
        for _ in range(_DEEPEST_CALL):
            owed: defaultdict[tuple[Any, str], list[Mapping[str, float]]] = defaultdict(list)
            for at in list(self._causes):
                key = at.function.module, at.function.routine_at(at.offset)
                if key in calls and not at.function.users_line(at.offset):
                    owed[key].append(self._causes.pop(at))
            if not owed:
                return
            for key, amounts in owed.items():
                total, weights = _added(amounts), sum(calls[key].values())
                for at, weight in calls[key].items():
                    part = {reason: amount * weight / weights for reason, amount in total.items()}
                    self._causes[at] = _added([self._causes.get(at, {}), part])

    def _instruction(self, at: At) -> MeasuredInstruction:
        function, offset = at
        sass, causes = function.instruction_at(offset), self._causes.get(at, {})
        shares = {reason: amount / self.samples for reason, amount in causes.items() if amount}
        seen = self._seen.get(at, Measured())
        blamed = replace(seen, caused_share=sum(shares.values()), causes=_largest_first(shares))
        return MeasuredInstruction(
            **vars(blamed),
            module=function.module,
            function=function.symbol,
            pc_offset=offset,
            opcode=sass.opcode if sass else UNKNOWN,
            kind=sass.kind if sass else "other",
            callee=routine_name(callee) if (callee := function.callees.get(offset)) else None,
            barrier_share=self._barriers.get(at, 0) / (self.samples or 1),
        )

    def lines(self, kernel: Identity, text_at: Callable[[Place], str | None]) -> list[MeasuredLine]:
        """The file that caused most comes first, and the functions without lines last."""
        sums: defaultdict[Place | str, _Sum] = defaultdict(_Sum)
        for at in sorted({*self._seen, *self._causes}, key=lambda it: (it.function.symbol, it[1])):
            routine = at.function.routine_at(at.offset)
            name = kernel.shown if routine in kernel.symbols else routine_name(routine)
            innermost = self._innermost.get(at) or name
            instruction = self._instruction(at)
            sums[innermost].stalls.update(instruction.stalls)
            sums[at.function.line(at.offset) or innermost].instructions.append(instruction)
        lines = [
            _line(key, it, text_at) for key, it in sums.items() if it.stalls or it.instructions
        ]
        by_file = _added({line.file or "": line.caused_share} for line in lines)
        return sorted(
            lines,
            key=lambda it: (
                (True, -it.samples, it.function, 0)
                if it.file is None
                else (False, -by_file.get(it.file, 0), it.file, it.line)
            ),
        )


def _line(key: Place | str, found: _Sum, text_at: Callable[[Place], str | None]) -> MeasuredLine:
    def total(count: str) -> int | None:
        known = [n for it in found.instructions if (n := getattr(it, count)) is not None]
        return sum(known) if known else None

    causes = _added(it.causes for it in found.instructions)
    counts: dict[str, Any] = {count: total(count) for count in COUNTS}
    return MeasuredLine(
        file=None if isinstance(key, str) else key[0],
        line=None if isinstance(key, str) else key[1],
        text=None if isinstance(key, str) else text_at(key),
        function=key if isinstance(key, str) else None,
        samples=found.stalls.total(),
        stalls=_largest_first(found.stalls),
        caused_share=sum(causes.values()),
        causes=causes,
        instructions=tuple(found.instructions),
        **counts,
    )
