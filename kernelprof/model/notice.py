"""What a reader of a profile should know before trusting it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Code = Literal[
    "failed",
    "unwritten",
    "untraced",
    "cut_off",
    "unrecorded",
    "untimed",
    "no_counters",
    "not_inspected",
    "throttled",
    "not_watched",
    "other",
]
#: The reasons why a recording is not `complete`.
INCOMPLETE: tuple[Code, ...] = ("failed", "unwritten", "untraced", "cut_off", "unrecorded")


@dataclass(frozen=True)
class Notice:
    """Programs go by its `code`, and people read its `message`."""

    code: Code
    message: str
    #: Of the records that it is about, where the counts of several processes add up.
    count: int | None = None


def incomplete(code: Code, reason: str) -> Notice:
    return Notice(code, f"The profile is incomplete: {reason}")


def untimed(count: int) -> Notice:
    message = f"{count:,} of the records have no time and are left out of the statistics."
    return Notice("untimed", message, count)


def joined(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Each once, with the counts of untimed records added up, and the incomplete first."""
    given = list(notices)
    total = untimed(sum(notice.count or 0 for notice in given if notice.code == "untimed"))
    distinct = dict.fromkeys(total if notice.code == "untimed" else notice for notice in given)
    return tuple(sorted(distinct, key=lambda notice: notice.code not in INCOMPLETE))


def messages(notices: Iterable[Notice], *codes: Code) -> list[str]:
    """Of those that have one of the `codes`."""
    return [notice.message for notice in notices if notice.code in codes]
