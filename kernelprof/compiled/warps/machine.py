"""Steps threads through a function. What comes from memory is unknown, and stays so."""

import functools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from kernelprof.analysis.machine_code import Function
from kernelprof.common.columns import Array
from kernelprof.compiled.warps.arithmetic import ACROSS_THE_WARP, MASK, MOVES, signed
from kernelprof.compiled.warps.decoding import Address, Input, Step, decode
from kernelprof.compiled.warps.flow import Flow, jump_target
from kernelprof.compiled.warps.inputs import LOCAL_WINDOW, SHARED_WINDOW, Inputs
from kernelprof.compiled.warps.looping import Comparison, Loop, Round
from kernelprof.compiled.warps.requests import Requests, Site
from kernelprof.compiled.warps.threads import DATA, UNKNOWN, Threads, Value, origins_of
from kernelprof.hardware.sass import SIZE

#: It stops after so many instructions, and leaves the accesses that it has not reached unknown.
MOST_STEPS = 50_000
_DEEPEST_CALL = 8
#: A function that is not followed may return something in these.
_RESULT_REGISTERS = [f"R{number}" for number in range(4, 16)]
#: The prefix of the names under which the stack's words are kept among the registers.
_STACK = "stack "

_Where = Array | tuple[str, object] | None


@functools.lru_cache(maxsize=1 << 12)
def _number(number: int) -> Value:
    return Value(np.array([number], np.int64))


class Machine:
    def __init__(self, function: Function, texts: Mapping[int, str], inputs: Inputs) -> None:
        """`texts` has the function's instructions as nvdisasm prints them, by offset."""
        self._function, self._texts, self._inputs = function, texts, inputs
        self._flow = functools.cache(functools.partial(Flow, function))
        self._comparisons: list[Comparison] = []
        self._steps = 0
        self.requests = Requests(inputs.multiples)

    def run(self) -> Requests:
        if self._function.code:
            with np.errstate(all="ignore"):
                self._routine(0, self._inputs.threads(), 0)
        return self.requests

    def _routine(self, entry: int, threads: Threads, depth: int) -> Threads | None:
        """Returns the threads that return."""
        flow, returned = self._flow(entry), None
        loops: dict[int, Loop] = defaultdict(Loop)
        waiting = {(flow.turns[entry], entry): threads}
        while waiting and self._steps < MOST_STEPS:
            turn, first = key = min(waiting)
            threads = waiting.pop(key)
            if turn != flow.turns[first]:
                for head in (it for it in loops if flow.turns[first] < flow.turns[it] < turn):
                    loops[head] = Loop(rounds_in_all=loops[head].rounds_in_all)
                if not self._repeats(loops[first], threads):
                    if waiting:  # those that left the loop stand for these too
                        leaving = waiting[min(waiting)]
                        leaving.weight = leaving.weight + threads.weight * (leaving.weight > 0)
                    continue
            for target, part in self._block(first, flow.ends[first], threads, depth):
                if target is None:
                    returned = _joined(returned, part)
                elif target in flow.turns:
                    is_back = flow.turns[target] <= flow.turns[first]
                    key = (flow.repeats if is_back else flow.turns)[target], target
                    waiting[key] = _joined(waiting.get(key), part)
        self.requests.is_whole &= not waiting
        return returned

    def _repeats(self, loop: Loop, threads: Threads) -> bool:
        """Ends a round of a loop, and says whether to run another."""
        log = self.requests.log
        loop.rounds.append(Round(dict(threads.values), len(self._comparisons), len(log)))
        loop.rounds_in_all += 1
        if loop.summary or loop.is_too_long():
            self.requests.is_whole = False
            return loop.widen(threads)
        if count := loop.safe_rounds(self._comparisons, threads.weight > 0):
            self.requests.repeat(loop.rounds[-2].accessed, count)
            loop.skip(threads, count)
            loop.rounds.clear()
        return True

    def _block(
        self, first: int, last: int, threads: Threads, depth: int
    ) -> list[tuple[int | None, Threads]]:
        """Returns where its threads go on: at an instruction, or in the caller."""
        self._steps += last + 1 - first
        for index in range(first, last + 1):
            step = decode(self._texts.get(index * SIZE, "NOP"))
            if step.outputs or step.addresses:
                self._execute(index, step, threads)
        if step.name not in ("BRA", "BRX", "BRXU", "JMP", "JMX", "CALL", "RET", "EXIT"):
            return [(last + 1, threads)]
        conditions = [self._condition(it, threads) for it in (step.guard, *step.inputs) if it]
        # Threads that have parted meet again here anyway, so a branch on that is never taken.
        share = np.array([float("DIV" not in step.modifiers)])
        for condition in conditions:
            share = share * (0.5 if condition is None else condition)
        taken, rest = threads.part(share), threads.part(1 - share)
        ways: list[tuple[int | None, Threads | None]] = [(last + 1, rest)]
        if not taken.weight.any() or step.name == "EXIT":
            pass
        elif (target := jump_target(self._function, last)) is not None or step.name == "RET":
            ways.append((target, taken))
        elif step.name == "CALL":
            ways.append((last + 1, self._call(last, taken, depth)))
        else:
            self.requests.is_whole = False
        return [(target, part) for target, part in ways if part and part.weight.any()]

    def _call(self, index: int, threads: Threads, depth: int) -> Threads | None:
        jump = self._function.code[index].jump
        if jump is not None and depth < _DEEPEST_CALL:
            return self._routine(index + 1 + jump // SIZE, threads, depth + 1)
        threads.values |= dict.fromkeys(_RESULT_REGISTERS, UNKNOWN)
        return threads

    def _read(self, it: Input, threads: Threads, where: _Where) -> Value:
        value = threads.values.get(it.name, UNKNOWN) if it.name else _number(it.number)
        if value.only is not None and not _covers(value.only, where, threads):
            return Value(None, value.origins | DATA)
        if it.bank is not None:
            index = _shared_by_all(value, threads) if it.name else 0
            value = UNKNOWN if index is None else self._inputs.constant(it.bank, index + it.number)
        if value.word is None or not (it.sign or it.shift):
            return value
        flipped = value.word >> it.shift ^ {"": 0, "!": 1}.get(it.sign, MASK)
        return Value(flipped + (it.sign == "-"), value.origins)

    def _condition(self, it: Input, threads: Threads) -> Array | None:
        value = self._read(it, threads, None)
        self.requests.origins |= value.origins
        return value.word

    def _execute(self, index: int, step: Step, threads: Threads) -> None:
        where: _Where = None
        if step.guard and (guard := self._condition(step.guard, threads)) is None:
            where = step.guard.sign, threads.values.get(step.guard.name or "")
        elif step.guard and guard is not None:
            here = threads.weight > 0
            if not (chosen := here & (guard > 0)).any():
                return
            where = None if np.array_equal(chosen, here) else chosen
        values = [self._read(it, threads, where) for it in step.inputs]
        words = [it.word for it in values if it.word is not None]
        results: list[Value] = []
        origins = origins_of(values) | DATA * (step.operation is None)
        if step.addresses:
            results = self._access(index, step, threads, where, values)
        elif step.name in MOVES and step.operation and len(values) > 1:
            # One word may be known though another is not.
            results = [Value(it.word, it.origins) for it in values]
        elif step.operation and len(words) == len(values):
            if step.name in ACROSS_THE_WARP:
                words.insert(0, (_weights(threads, where) > 0).astype(np.int64))
            elif step.name == "ISETP" and "EX" not in step.modifiers:
                self._comparisons.append((index, signed(words[0] - words[len(words) // 2])))
            results = [Value(it, origins) for it in step.operation(step.modifiers, *words)]
        for place, name in enumerate(step.outputs):
            if not name.endswith(("Z", "T")):
                threads.write(
                    name, results[place] if place < len(results) else Value(None, origins), where
                )

    def _access(
        self, index: int, step: Step, threads: Threads, where: _Where, values: list[Value]
    ) -> list[Value]:
        """Records its requests, and returns what it loads from the stack."""
        for address in step.addresses:
            terms = [self._read(term, threads, where) for term, _ in address.terms]
            parts = [
                it.word * n
                for it, (_, n) in zip(terms, address.terms, strict=True)
                if it.word is not None
            ]
            whole = sum(parts[1:], parts[0]) & MASK if len(parts) == len(terms) else None
            value, space = Value(whole, origins_of(terms)), address.space
            if space == "generic":
                window = _shared_by_all(self._read(address.high, threads, where), threads)
                space = "shared" if window == SHARED_WINDOW else "global"
                if window == LOCAL_WINDOW:
                    _forget_the_stack(threads, address)
                    return []
            if space == "local":
                return _on_the_stack(step, _shared_by_all(value, threads), threads, where, values)
            weights = _weights(threads, where)
            if values and space == "global":  # a copy that reads only under a predicate
                weights = weights * (0.5 if values[0].word is None else values[0].word)
            site = Site(index * SIZE, "shared" if space == "shared" else "global", address.kind)
            self.requests.add(site, step, address, value, weights)
        return []


def _joined(earlier: Threads | None, later: Threads) -> Threads:
    if earlier:
        later.join(earlier)
    return later


def _weights(threads: Threads, where: _Where) -> Array:
    return threads.weight * (where if isinstance(where, np.ndarray) else 0.5 if where else 1)


def _covers(only: Array | tuple[str, object], where: _Where, threads: Threads) -> bool:
    """Whether all the threads that read a value are among those that have it."""
    if isinstance(only, np.ndarray):
        return bool(only[_weights(threads, where) > 0].all())
    return isinstance(where, tuple) and only[0] == where[0] and only[1] is where[1]


def _shared_by_all(value: Value, threads: Threads) -> int | None:
    if value.word is None:
        return None
    words = value.word if len(value.word) == 1 else value.word[threads.weight > 0]
    return int(words[0]) if (words == words[0]).all() else None


def _forget_the_stack(threads: Threads, address: Address) -> None:
    if address.kind != "load":
        threads.values |= {name: UNKNOWN for name in threads.values if name.startswith(_STACK)}


def _on_the_stack(
    step: Step, place: int | None, threads: Threads, where: _Where, stored: list[Value]
) -> list[Value]:
    """Follows the registers that spill."""
    if place is None:
        _forget_the_stack(threads, step.addresses[0])
        return []
    names = [f"{_STACK}{place // 4 + word}" for word in range(len(stored) or len(step.outputs))]
    is_whole = step.addresses[0].width >= 4
    for name, value in zip(names, stored, strict=False):
        threads.write(name, Value(value.word, value.origins) if is_whole else UNKNOWN, where)
    loaded = (threads.values.get(name, UNKNOWN) for name in names)
    return [it if is_whole and it.only is None else UNKNOWN for it in loaded]
