"""What a reader of a profile should know before trusting it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

#: docs/format.md says what each means.
Code = Literal[
    # The profile is incomplete.
    "failed",
    "unwritten",
    "untraced",
    "cut_off",
    "unrecorded",
    # Something is missing from it.
    "dropped",
    "missing_work",
    "missing_part",
    "narrowed",
    "missing_details",
    "untimed",
    "timing_failed",
    "no_counters",
    "missing_counters",
    "missing_samples",
    "no_lines",
    "missing_lines",
    "not_inspected",
    # How it was measured.
    "fallback",
    "unsupported",
    "replayed",
    "imprecise",
    "suspect",
    "profiler_error",
    # The conditions of a benchmark.
    "throttled",
    "shared_gpu",
    "not_watched",
    "inputs_changed",
    "tracing_overhead",
    "unchecked",
    # Text from a version 1 file that none of the above fits.
    "other",
]
#: The reasons why a recording is not `complete`.
INCOMPLETE: tuple[Code, ...] = ("failed", "unwritten", "untraced", "cut_off", "unrecorded")

# The type checker holds our own notices to the list. A later release may store other codes.
if TYPE_CHECKING:
    StoredCode = Code
else:
    StoredCode = str


@dataclass(frozen=True)
class Notice:
    """One warning about a profile. Programs go by its `code`, and people read its `message`."""

    code: StoredCode
    message: str
    #: How many records it is about, for a code whose counts add up over processes.
    count: int | None = None


def incomplete(code: Code, reason: str) -> Notice:
    return Notice(code, f"The profile is incomplete: {reason}")


def untimed(count: int) -> Notice:
    message = f"{count:,} of the records have no time and are left out of the statistics."
    return Notice("untimed", message, count)


def joined(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Drops repeats, adds up the untimed records, and puts the INCOMPLETE codes first."""
    given = list(notices)
    total = untimed(sum(notice.count or 0 for notice in given if notice.code == "untimed"))
    distinct = dict.fromkeys(total if notice.code == "untimed" else notice for notice in given)
    return tuple(sorted(distinct, key=lambda notice: notice.code not in INCOMPLETE))


def messages(notices: Iterable[Notice], *codes: Code) -> list[str]:
    """The messages of the notices that have one of the `codes`."""
    return [notice.message for notice in notices if notice.code in codes]
