"""What the terminal and the page both say of a search over parameters."""

from collections import Counter
from collections.abc import Sequence

from kernelprof.common.text import spelled
from kernelprof.common.units import counted, duration
from kernelprof.model.tuning import Candidate


def conclusion(candidates: Sequence[Candidate]) -> tuple[str, str]:
    """Gives the answer, and what became of the other candidates."""
    best, counts = candidates[0], Counter[str](it.standing for it in candidates)
    fates = [
        f"{counts[standing]:,} {words}"
        for standing, words in (
            ("tie", "cannot be told from it"),
            ("slower", "slower"),
            ("rejected", "rejected"),
            ("untried", "untried"),
        )
        if counts[standing]
    ]
    if best.standing != "best":
        return "No candidate could be timed.", f"{', '.join(fates)}."
    clock = "host" if best.timer == "host" else "GPU"
    which = spelled(best.params) or "the call"
    others = counted(len(candidates) - 1, "other", "others")
    return (
        f"Best: {which}, at {duration(best.median_ns)} of {clock} time.",
        f"Of {others}: {', '.join(fates)}." if fates else "",
    )
