"""Orders a routine's basic blocks so that threads which part meet again where their paths do."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from kernelprof.analysis.machine_code import Function
from kernelprof.hardware.sass import SIZE


def jump_target(function: Function, index: int) -> int | None:
    """A call of what is no routine is a long jump."""
    jump = function.code[index].jump
    return None if jump is None or index * SIZE in function.callees else index + 1 + jump // SIZE


class Flow:
    """Instructions are named by their index."""

    def __init__(self, function: Function, entry: int) -> None:
        self._function = function
        code = function.code
        self._targets = {jump_target(function, index) for index in range(len(code))}
        #: The last instruction of each block, by its first.
        self.ends: dict[int, int] = {}
        #: Each block's turn. A loop's head has a second one, after the last block of the loop.
        self.turns: dict[int, int] = {}
        self.repeats: dict[int, int] = {}
        self._order(entry, *self._search(entry))

    def _after(self, first: int) -> Iterator[int]:
        code, last = self._function.code, first
        while (
            code[last].kind != "branch" and last + 1 < len(code) and last + 1 not in self._targets
        ):
            last += 1
        self.ends[first] = last
        successors = [last + 1] * code[last].falls_through + [
            jump_target(self._function, last) or -1
        ]
        return (it for it in dict.fromkeys(successors) if 0 <= it < len(code))

    def _search(self, entry: int) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """Returns each block's edges: those that lead on, and those that close a loop."""
        onward, back = defaultdict(list), defaultdict(list)
        path = {entry: self._after(entry)}
        while path:
            block = next(reversed(path))
            if (successor := next(path[block], None)) is None:
                del path[block]
            elif successor in path:
                back[block].append(successor)
            else:
                onward[block].append(successor)
                if successor not in self.ends:
                    path[successor] = self._after(successor)
        return onward, back

    def _order(self, entry: int, onward: dict[int, list[int]], back: dict[int, list[int]]) -> None:
        awaited = Counter(it for successors in onward.values() for it in successors)
        ready = [entry]
        while ready:
            block = heapq.heappop(ready)
            self.turns[block] = 2 * len(self.turns)
            self.repeats |= dict.fromkeys(back[block], self.turns[block] + 1)
            for successor in onward[block]:
                awaited[successor] -= 1
                if not awaited[successor]:
                    heapq.heappush(ready, successor)
