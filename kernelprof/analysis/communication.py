"""The time in collectives: how much no other kernel hides, and how much is waiting for a rank."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np

from kernelprof.analysis.database import Database
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.stretches import stretches
from kernelprof.analysis.timeline import covered
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Part, Place
from kernelprof.model.attribution import Communication
from kernelprof.model.library import is_collective
from kernelprof.model.recording import PLACE, Recording

_COLUMNS = ("name", "start_ns", "duration_ns", "device", *PLACE)
#: One collective ends on all its ranks within this share of its shortest run, and this time.
_END_SHARE, _END_NS = 0.1, 10_000
#: Two hosts' clocks are set by each other only if this share of their collectives then agree.
_LEAST_AGREEING = 0.8


@dataclass
class _Member:
    """One process's kernels on one GPU."""

    #: The time in which a collective ran, another kernel did, and either did.
    covered_ns: list[int] = field(default_factory=lambda: [0, 0, 0])
    #: Of its collectives, in pieces: rows of the end, the duration and a hash of the name.
    collectives: list[Array] = field(default_factory=list)


def communication(scans: Scans) -> list[Communication]:
    members: defaultdict[tuple[Place, int], _Member] = defaultdict(_Member)
    for key, piece in scans.each(_of_part, "launches"):
        members[key].covered_ns = np.add(members[key].covered_ns, piece.covered_ns).tolist()
        members[key].collectives += piece.collectives
    rows, collectives = [], []
    for place, device in sorted(members, key=lambda key: (key[0].order(), key[1])):
        member = members[place, device]
        if (own := np.concatenate(member.collectives, axis=1)).size:
            total, others, either = member.covered_ns
            rows.append(Communication(*place[:3], device, own.shape[1], total, either - others))
            collectives.append(own[:, np.argsort(own[0])])
    return list(_with_waits(rows, collectives)) if len(rows) > 1 else rows


def _of_part(part: Part, database: Database) -> Iterator[tuple[tuple[Place, int], _Member]]:
    latest: defaultdict[tuple[Place, int, int], int] = defaultdict(lambda: NULL)
    for place, stretch in stretches(part, Recording(""), {"launches": _COLUMNS}):
        start, length, device = (read_integers(stretch.launches[it]) for it in _COLUMNS[1:4])
        codes, names = columns.read_texts(stretch.launches["name"])
        hashes = np.array([crc32(it.encode()) if is_collective(it) else -1 for it in names])[codes]
        timed = np.flatnonzero((start != NULL) & (length != NULL))
        timed, device = timed[np.argsort(start[timed], kind="stable")], np.maximum(device, 0)
        for rows in (timed[own] for own in columns.runs(device[timed])):
            index, own = int(device[rows[0]]), rows[hashes[rows] >= 0]
            member = _Member([], [np.array([start[own] + length[own], length[own], hashes[own]])])
            for which, chosen in enumerate((own, rows[hashes[rows] < 0], rows)):
                ends, since = start[chosen] + length[chosen], latest[place, index, which]
                member.covered_ns.append(covered(start[chosen], ends, since))
                latest[place, index, which] = int(ends.max(initial=since))
            yield (place._replace(window=None), index), member


def _end_together(apart: Array, length: Array, other_length: Array) -> Array:
    return np.asarray(abs(apart) <= _END_NS + _END_SHARE * np.minimum(length, other_length))


def _clock_offset(own: Array, reference: Array) -> int:
    """Ranks that ran the same collectives ended each at one moment, whatever their clocks say."""
    if own.shape != reference.shape or own.shape[1] < 3:
        return 0

    def agreeing(partners: Array, offset: int) -> Array:
        return _end_together(
            own[0] - reference[0, partners] - offset, own[1], reference[1, partners]
        )

    # Where the clocks are right, a loop's rounds must not be paired one apart.
    later = np.minimum(reference[0].searchsorted(own[0]), own.shape[1] - 1)
    are_right = (agreeing(later, 0) | agreeing(later - 1, 0)).mean() > 0.5
    offset = 0 if are_right else int(np.median(own[0] - reference[0]))
    return offset if agreeing(np.arange(own.shape[1]), offset).mean() >= _LEAST_AGREEING else 0


def _with_waits(rows: Sequence[Communication], each: Sequence[Array]) -> Iterator[Communication]:
    """The last rank to arrive has the shortest kernel, and what the others' take longer is waiting.

    Collectives are paired by their ends, as a trace may lack some and ranks may form groups.
    """
    member = np.repeat(np.arange(len(each)), [own.shape[1] for own in each])
    end, length, name = np.concatenate(each, axis=1)
    end -= np.array([_clock_offset(own, each[0]) for own in each])[member]
    order = np.argsort(end, kind="stable")
    member, end, length, name = member[order], end[order], length[order], name[order]
    goes_on = (name[1:] == name[:-1]) & _end_together(np.diff(end), length[1:], length[:-1])
    group = np.append(0, np.cumsum(~goes_on))
    sizes = np.bincount(group)
    distinct = np.bincount(np.unique(group * len(each) + member) // len(each))
    is_paired = ((sizes > 1) & (sizes == distinct))[group]
    last = np.lexsort((length, group))[np.cumsum(sizes) - sizes][group]
    for number, row in enumerate(rows):
        if (own := np.flatnonzero(is_paired & (member == number))).size:
            waits = length[own] - length[last[own]]
            late = rows[int(np.bincount(member[last[own]], waits).argmax())]
            row = replace(
                row,
                waiting_ns=int(waits.sum()),
                transfer_ns=int(length[last[own]].sum()),
                late_rank=late.process if waits.any() else None,
            )
        yield row
