"""What a point on the roofline comes to, in a sentence."""

from kernelprof.common.units import number, rate
from kernelprof.hardware.roofline import Point

#: From this share of its roof on, a kernel gains little but by a higher roof.
_NEAR_THE_ROOF = 0.8


def conclusion(point: Point) -> str:
    unit = "FP32" if point.kind == "declared" else point.kind
    intensity = number(float(f"{point.intensity:.3g}"))
    said = f"{rate(point.flops_per_second, 1e9, 'FLOP')} at {intensity} FLOP/B"
    if point.ridge is None or (share := point.share_of_roof) is None:
        return f"{said}. Its roof is not known, so this does not say what bounds it."
    is_fed = point.intensity >= point.ridge
    roof = f"the {unit} ceiling" if is_fed else "what DRAM can feed"
    said += f" is {share:.0%} of its roof, which is {roof}."
    if share > 1.05:
        beyond = "Tensor cores do the work" if is_fed else "A cache serves it"
        return f"{said} {beyond}, or the work is less than was stated."
    if share < _NEAR_THE_ROOF:
        return (
            f"{said} Reaching it would be {1 / share:,.1f} times faster; the kernel's findings say "
            "what holds it back."
        )
    if is_fed:
        return f"{said} Only less arithmetic, or a faster unit, would gain much."
    return f"{said} Only moving fewer bytes would gain much."
