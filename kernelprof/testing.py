"""Assertions on a profile. Each refuses a profile that could not have seen what it is about."""

from collections import Counter

from kernelprof.api.profile import Profile
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.finding import SEVERITIES, Severity
from kernelprof.model.vocabulary import COPY_KINDS, MEMSET

__all__ = ["assert_bytes_copied", "assert_launches", "assert_no_findings"]

__tracebackhide__ = True


def _check(what: str, found: int, exactly: int | None, at_most: int | None, detail: str) -> None:
    if (exactly is None) == (at_most is None):
        raise UsageError("give either the exact number or at_most")
    if found != exactly and (at_most is None or found > at_most):
        expected = f"{exactly:,}" if at_most is None else f"at most {at_most:,}"
        raise AssertionError(
            f"expected {expected} {what}, found {found:,}{detail and f': {detail}'}"
        )


def _require_whole(profile: Profile) -> None:
    if not isinstance(profile, Profile):
        raise UsageError(f"this asserts on a profile, not on a {type(profile).__name__}")
    if profile.dropped_records or not profile.complete:
        raise UsageError(f"records are missing. {' '.join(profile.warnings)}")


def assert_launches(
    profile: Profile, count: int | None = None, *, at_most: int | None = None, kernel: str = "*"
) -> None:
    """Asserts the launches of kernels that match `kernel`. Without CUPTI, only decorated count."""
    _require_whole(profile)
    kernels = profile._analysis.kernels
    found = (it for it in kernels.identities if it.matches(kernel))
    counts = Counter({it.shown: kernels.grouping().launches(it.full_name) for it in found})
    if not counts and profile.toolkit in ("event", "host"):
        raise UsageError(f"the {profile.toolkit} toolkit saw no decorated kernel that matches")
    if not counts and at_most and kernel != "*":
        raise unknown_name("kernel", kernel, list(profile))
    detail = ", ".join(f"{n:,} x {name}" for name, n in counts.most_common(10))
    _check("launches", counts.total(), count, at_most, detail)


def assert_bytes_copied(
    profile: Profile,
    count: int | None = None,
    *,
    at_most: int | None = None,
    kind: str | None = None,
) -> None:
    """Asserts the bytes copied: of a `kind` ("HtoD" includes migrations), or all but memsets."""
    if kind not in (None, MEMSET, *COPY_KINDS):
        raise unknown_name("kind of copy", str(kind), (*COPY_KINDS, MEMSET))
    _require_whole(profile)
    kinds = COPY_KINDS if kind is None else (kind, f"unified {kind}")
    copies = [copy for copy in profile.copies if copy.kind in kinds]
    if profile.toolkit in ("event", "host", "ncu") or any(copy.bytes is None for copy in copies):
        raise UsageError(
            f"this profile, by the {profile.toolkit} toolkit, lacks the sizes of copies"
        )
    detail = ", ".join(f"{copy.bytes:,} {copy.kind}" for copy in copies)
    _check("bytes copied", sum(copy.bytes or 0 for copy in copies), count, at_most, detail)


def assert_no_findings(
    profile: Profile, above: Severity = "ok", *, kernel: str | None = None, rule: str | None = None
) -> None:
    """Asserts that no finding is more severe than `above`, minor ones aside."""
    if above not in SEVERITIES:
        raise unknown_name("severity", str(above), SEVERITIES)
    advice = profile.advice(kernel or (), rule or ())
    if not advice.checked:
        raise UsageError(f"no rule could run. {' '.join(advice.notes)}")
    worse = SEVERITIES[SEVERITIES.index(above) + 1 :]
    lines = {
        (
            f.kernel,
            f.rule,
            f.title,
        ): f"[{f.severity}] {f.kernel or 'timeline'}: {f.title}. {f.message}"
        for f in advice
        if f.severity in worse and not f.minor
    }
    if lines:
        raise AssertionError("\n".join([f"findings above {above}:", *lines.values()]))
