"""A launch of a debug build, whose counters say nothing about the real kernel.

The signs are a cubin that was built for the debugger, or instructions of which a third only copy
registers while no access knows its memory space. This finding then leads, and the kernel's others
get no gain. The gain is that of three quarters fewer instructions, which is usual for `-G`.
"""

from collections.abc import Iterator

from kernelprof.hardware.opcode_counts import DEBUG_BUILD, PER_OPCODE, opcode
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.code.debug_build import OPTIMISE
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import does_not_apply

NAME = "UnoptimisedCode"

NEEDLESS_SHARE, MOVES_SHARE = 0.75, 1 / 3

MOVES, GENERIC_LOADS = opcode("MOV"), opcode("LD")
TYPED_ACCESSES = tuple(map(opcode, ("LDG", "STG", "LDS", "STS")))


def _sign(launch: Launch) -> str | None:
    if (code := launch.setting.code) and code.debug_option:
        return f"It is compiled with {code.debug_option}"
    if launch.get(DEBUG_BUILD):
        return "Its cubin was built for the debugger"
    moves = launch.get(MOVES, 0) / (launch.get(PER_OPCODE) or float("inf"))
    if moves >= MOVES_SHARE and launch.get(GENERIC_LOADS) and not launch.pick(TYPED_ACCESSES):
        return f"{moves:.0%} of its instructions only copy registers, as in a debug build"
    return None


@rule(
    name=NAME,
    order=1,
    optional=[DEBUG_BUILD, PER_OPCODE, MOVES, GENERIC_LOADS, *TYPED_ACCESSES],
    triage=(),
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if sign := _sign(launch):
        yield Finding(
            title="Debug Build",
            severity="warning",
            message=f"{sign}, so it is not optimised. Nothing else that was measured of it holds "
            "for the real kernel: rebuild it, and profile again.",
            fix=OPTIMISE,
            expected_gain_percent=launch.gains.fewer_instructions(NEEDLESS_SHARE),
        )
    elif not launch.setting.code and PER_OPCODE not in launch:
        yield does_not_apply()
