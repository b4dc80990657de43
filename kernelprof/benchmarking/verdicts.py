"""What an interval of a ratio must allow for, and what it then says."""

from kernelprof.analysis.comparison import Verdict

#: How far two measurements of one thing may lie apart for reasons that no sample shows: another
#: place in memory, another clock, and on a CPU other neighbours.
INTERLEAVED_ALLOWANCE, GPU_ALLOWANCE, HOST_ALLOWANCE = 0.01, 0.02, 0.08
MATCHED_ALLOWANCE = 0.03
#: An interval that holds 1, and lies within this of it, means "same".
SAME = 0.04


def verdict(interval: tuple[float, float] | None) -> Verdict:
    if interval is None:
        return "unsure"
    low, high = interval
    if low > 1 or high < 1:
        return "slower" if low > 1 else "faster"
    return "same" if low >= 1 - SAME and high <= 1 + SAME else "unsure"
