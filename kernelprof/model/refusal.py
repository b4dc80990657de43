"""The warning that a profile gets when its counters cannot be read."""

from collections.abc import Iterable

#: How it starts, here and in the native core.
NO_COUNTERS = "Counters are unavailable, though timing still works"


def counter_refusal(warnings: Iterable[str]) -> str | None:
    """The warning that says why no counters could be read, if there is one."""
    return next((warning for warning in warnings if warning.startswith(NO_COUNTERS)), None)
