"""Holds the addresses that `inspect` works out to the counts that GPUs measured.

Usage: accesses.py DATA [--json]. Every Nsight Compute report under DATA gives its cubins, the
shapes of its launches, and each instruction's measured and ideal sectors or wavefronts. It does not
give the kernels' arguments, so those are assumed as `inspect` assumes them.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import kernelprof as kp
from kernelprof.analysis.machine_code import Function
from kernelprof.compiled import arguments
from kernelprof.compiled.accesses import follow
from kernelprof.compiled.warps.inputs import origin_of
from kernelprof.formats.cubin.assembly import disassembled
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.symbols import demangle

#: Two figures agree if they are within this share of the measured one.
TOLERANCE = 0.1
WASTEFUL = 2

_MEASURED = """
    SELECT symbol, module, grid, block, list(i) AS rows
    FROM launches JOIN instructions i USING (correlation, symbol)
    WHERE function = symbol AND module IS NOT NULL AND (ideal_sectors > 0 OR ideal_wavefronts > 0)
    GROUP BY correlation, symbol, module, grid, block ORDER BY correlation"""
_COUNTS = {"global": "sectors", "shared": "wavefronts"}


class Outcome(NamedTuple):
    """One instruction in one space."""

    kernel: str
    opcode: str
    measured: float
    ours: float | None
    is_assumed: bool

    @property
    def agrees(self) -> bool:
        return abs((self.ours or 0) / self.measured - 1) <= TOLERANCE


def _outcomes(
    name: str, launch: dict[str, Any], cubin: Cubin, seconds: list[float]
) -> Iterator[Outcome]:
    function, places = (
        Function(None, symbol := launch["symbol"], cubin, None),
        cubin.parameters(symbol),
    )
    if not (texts := disassembled(function.encoded)):  # nvdisasm no longer knows Volta
        return
    declared = arguments.declared(symbol, demangle(symbol), "", len(places))
    given = arguments.of_c_kernel(declared, [size for _, size in places], (), arguments.Keywords())
    assumed = sum(origin_of(number) for number, it in enumerate(given) if it.assumed)
    began = time.perf_counter()
    requests = follow(function, texts, (launch["block"], launch["grid"]), places, given)
    seconds.append(time.perf_counter() - began)
    ours = {
        site[:2]: (float(counts[1] / counts[2]), bool(seen.origins & assumed))
        for site, counts in requests.totals().items()
        if not (seen := requests.seen[site]).depends_on_data
    }
    for row in launch["rows"]:
        opcode = next(it for it in texts[row["pc_offset"]].split() if it[0] != "@")
        for space, count in _COUNTS.items():
            if row[count] and row[f"ideal_{count}"]:
                found = ours.get((row["pc_offset"], space), (None, False))
                yield Outcome(name, opcode, row[count] / row[f"ideal_{count}"], *found)


def outcomes(data: Path, seconds: list[float]) -> Iterator[Outcome]:
    """The same code in the same shape counts once."""
    done = set()
    for path in sorted(data.glob("*/*.ncu-rep*")):
        with contextlib.suppress(kp.FormatError):
            profile = kp.load(path)
            modules = profile.sql("SELECT module, cubin FROM modules").to_pylist()
            cubins = {it["module"]: Cubin(it["cubin"]) for it in modules}
            for launch in profile.sql(_MEASURED).to_pylist():
                cubin = cubins[launch["module"]]
                if (
                    key := (cubin.code(launch["symbol"]), *launch["grid"], *launch["block"])
                ) not in done:
                    done.add(key)
                    name = f"{path.name.partition('.')[0]} {len(done)}"
                    yield from _outcomes(name, launch, cubin, seconds)


def score(found: list[Outcome]) -> dict[str, int]:
    judged = [it for it in found if it.ours]
    wasteful = [it for it in found if it.measured >= WASTEFUL]
    flagged = [it for it in judged if it.ours and it.ours >= WASTEFUL]
    return {
        "accesses": len(found),
        "judged": len(judged),
        "agree": sum(it.agrees for it in judged),
        "assumed": sum(it.is_assumed for it in judged),
        "assumed and agree": sum(it.is_assumed and it.agrees for it in judged),
        "wasteful": len(wasteful),
        "found": sum(it.measured >= WASTEFUL for it in flagged),
        "false alarms": sum(it.measured < WASTEFUL and not it.agrees for it in flagged),
    }


def main(data: Path) -> None:
    found = list(outcomes(data, seconds := []))
    # Unrolling repeats an access hundreds of times, so copies with the same figures count once too.
    distinct = {(*it[:2], round(it.measured, 1), it.ours and round(it.ours, 1)): it for it in found}
    scores = {"instructions": score(found), "distinct": score(list(distinct.values()))}
    if "--json" in sys.argv:
        print(json.dumps(scores))
        return
    for what, it in scores.items():
        agreeing, caught = it["agree"] / it["judged"], it["found"] / it["wasteful"]
        print(f"{what}: {agreeing:.1%} agree (target 95%), {caught:.1%} found (target 70%). {it}")
    usual, longest = statistics.median(seconds), max(seconds)
    print(f"{len(seconds)} launches took a median of {usual:.2f} s, and at most {longest:.2f} s.")
    for it in distinct.values():
        if (it.ours and not it.agrees) or (not it.ours and it.measured >= WASTEFUL):
            ours = f"{it.ours:.2f}" if it.ours else "unknown"
            print(f"  {it.kernel:<36}{it.opcode:<20}measured {it.measured:5.2f}, ours {ours}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
