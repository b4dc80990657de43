"""Takes from a launch's findings the fixes and gains that cannot work there. Verdicts stay."""

from kernelprof.hardware.limits import WAVES
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, atomic_contention, library_call, unoptimised_code
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS, MOVE_FEWER_BYTES
from kernelprof.rules.rule import Fix, fix_of

#: A library's kernel that fills more of the GPU than this was given enough work.
_SMALL_CALL_WAVES = 0.5


def fitted(findings: list[Finding], launch: Launch, users: set[str]) -> list[Finding]:
    """The findings of the `users`' rules are left as they are."""
    if any(finding.rule == unoptimised_code.NAME for finding in findings):
        own = {unoptimised_code.NAME, *users}
        return [it if it.rule in own else _without_fix(it) for it in findings]
    if launch.setting.library:
        own = {library_call.NAME, *users}
        return [it if it.rule in own else _for_the_caller(it, launch) for it in findings]
    queueing = (it for it in findings if it.title == atomic_contention.GLOBAL)
    if held := next((it.expected_gain_percent for it in queueing), None):
        own = {atomic_contention.NAME, *users}
        return [it if it.rule in own else _at_most(it, 100 - held) for it in findings]
    return findings


def callers_fix(fix: Fix | None, launch: Launch) -> Fix | None:
    """What the caller of a library can do in place of a change to the kernel, if anything."""
    kernel = launch.setting.library
    if fix is None or kernel is None or kernel.role == "collective":
        return None
    if fix is MORE_BLOCKS:
        return library_call.BATCH if launch.get(WAVES, 0) < _SMALL_CALL_WAVES else None
    if fix is MOVE_FEWER_BYTES:
        return library_call.NARROWER_TYPES
    # Only an elementwise kernel's accesses follow the layout of its arguments.
    if fix.change == "coalesce" and kernel.role != "elementwise":
        return None
    return library_call.CALLERS_FIXES.get(fix.change)


def _without_fix(finding: Finding) -> Finding:
    return finding.replace(fix=None, change=None, step=None, expected_gain_percent=None, minor=True)


def _at_most(finding: Finding, gain: float) -> Finding:
    """No other fix shortens the time for which atomics take turns."""
    is_over = (finding.expected_gain_percent or 0) > gain
    return finding.replace(expected_gain_percent=gain) if is_over else finding


def _for_the_caller(finding: Finding, launch: Launch) -> Finding:
    fix = callers_fix(fix_of(finding), launch)
    return (
        finding.replace(fix=fix, change=fix.change, step=fix.step) if fix else _without_fix(finding)
    )
