"""Counts the requests that the threads' memory instructions make."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.compiled.warps.decoding import Address, Step
from kernelprof.compiled.warps.threads import DATA, Value
from kernelprof.hardware import transactions
from kernelprof.hardware.occupancy import WARP
from kernelprof.hardware.transactions import BANK_BYTES, BANKS, IDLE
from kernelprof.model.compiled import AccessKind, AccessSpace

#: Of each instruction, so many executions are kept to describe it.
_MOST_EXAMPLES = 8


class Site(NamedTuple):
    offset: int
    space: AccessSpace
    kind: AccessKind


@dataclass
class Seen:
    """What one instruction did in one space."""

    width: int = 0
    origins: int = 0
    depends_on_data: bool = False
    #: Whether it first ran under a condition that depends on data.
    is_conditional: bool = False
    #: Each is the addresses of all threads, by warp.
    examples: list[Array] = field(default_factory=list)
    #: Whether a program could combine its updates of one address: not those of a lock, nor counts
    #: that the hardware combines itself.
    could_combine: bool = False


class Requests:
    def __init__(self, multiples: Array) -> None:
        self._multiples = multiples
        self.seen: dict[Site, Seen] = defaultdict(Seen)
        #: Each execution's requests, their sectors or wavefronts, and the ideal, for the launch.
        self.log: list[tuple[Site, Array]] = []
        #: Whether every request was counted, as often as it is made.
        self.is_whole = True
        #: Those of all the addresses and conditions.
        self.origins = 0
        self._costs: dict[tuple[object, ...], Array] = {}

    def add(self, site: Site, step: Step, address: Address, value: Value, weights: Array) -> None:
        seen = self.seen[site]
        seen.width, seen.origins = address.width, seen.origins | value.origins
        self.origins |= value.origins
        seen.could_combine = not {"POPC", "CAS", "EXCH"} & set(step.modifiers)
        if value.word is None:
            seen.depends_on_data |= bool(value.origins & DATA)
            self.is_whole = False
            return
        chance = weights.reshape(-1, WARP).max(axis=1)
        is_conditional = bool((chance % 1).any())
        seen.is_conditional |= is_conditional and not seen.examples
        self.is_whole &= not is_conditional
        addresses = np.where(weights > 0, value.word, IDLE).reshape(-1, WARP)
        addresses[:, address.lanes :] = IDLE
        if not chance.any():
            return
        if len(seen.examples) < _MOST_EXAMPLES:
            seen.examples.append(addresses)
        merges = site.kind == "load" and step.name != "LDSM"
        self.log.append(
            (
                site,
                self._cost(addresses, site.space, address.width, merges)
                @ (chance * self._multiples),
            )
        )

    def _cost(self, addresses: Array, space: AccessSpace, width: int, merges: bool) -> Array:
        # Unrolled code repeats a few patterns at many offsets, which matter only within a row.
        start = addresses.max() // (BANKS * BANK_BYTES) * BANKS * BANK_BYTES
        key = (
            np.where(addresses == IDLE, 1 << 40, addresses - start).tobytes(),
            space,
            width,
            merges,
        )
        if key not in self._costs:
            counts = (
                transactions.sectors(addresses, width)
                if space == "global"
                else transactions.wavefronts(addresses, width, merges)
            )
            self._costs[key] = np.array([counts[0] > 0, *counts], float)
        return self._costs[key]

    def totals(self, since: int = 0) -> dict[Site, Array]:
        found: dict[Site, Array] = defaultdict(lambda: np.zeros(3))
        for site, counts in self.log[since:]:
            found[site] += counts
        return found

    def repeat(self, since: int, times: int) -> None:
        """Counts what was logged from there on so many times more."""
        self.log += [(site, counts * times) for site, counts in self.totals(since).items()]
