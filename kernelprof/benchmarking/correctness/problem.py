"""What can be wrong with a candidate, and what to do about each."""

from dataclasses import dataclass, replace

#: By a problem's code.
NEXT_STEPS = {
    "mismatch": "Fix the values. If the difference is acceptable, set rtol or atol.",
    "unwritten": "Write every element: look at the grid's size, the bounds check and the tail.",
    "nan": "Look for an overflow, a division by zero, or memory that is read before it is written.",
    "lower-precision": "Compute in the reference's precision, or accept less with rtol or atol.",
    "structure": "Return what the reference returns.",
    "shape": "Return the reference's shape.",
    "dtype": "Return the reference's dtype.",
    "changes-input": "Leave that argument as it is: work on a copy, or write to the output.",
    "inherits": "Compute the result, and write it to a buffer before returning that.",
    "remembers": "Compute the result in every call, from the values that the arguments hold then.",
    "first-calls-only": "Remove the state that it carries from one call to the next.",
    "not-while-timed": "Do the same work in every call. If it does, look for a race.",
    "left-running": "Before returning, join the threads, and make the current stream wait for "
    "the others.",
    "raises": "Fix the error.",
    "crash": "Look for an index out of bounds, or a call that ends the process.",
    "timeout": "Look for an endless loop or a deadlock, or raise --timeout.",
}


@dataclass(frozen=True)
class Problem:
    """One way in which a candidate is wrong. It prints as its `message`.

    Of wrong values, `where` names the worst, `count` says how many there are, and `error` is how
    far the worst is off, if that is a number.
    """

    code: str
    message: str
    where: str | None = None
    count: int | None = None
    error: float | None = None

    def __str__(self) -> str:
        return self.message

    def explained(self, code: str, cause: str) -> "Problem":
        return replace(self, code=code, message=f"{cause}: {self.message}")


class Refuted(Exception):
    """Ends the examination of a candidate."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = list(problems)


def described(error: BaseException) -> str:
    """Gives an error in one short line. A compiler's has its cause further down."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    text = " ".join([line for line in lines if "error" in line.lower()][:2] or lines)
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
