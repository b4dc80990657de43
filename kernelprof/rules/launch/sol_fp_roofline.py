"""How much of the GPU's float32 and float64 peak a kernel reaches.

| title | when |
|---|---|
| FP64/32 Utilization | float64 is over 15% of its peak, and float32 under 60% of its own |
| High FP Utilization | both are over 60% |
| Roofline Analysis | otherwise |
"""

from collections.abc import Iterator

from kernelprof.hardware import limits
from kernelprof.hardware.metric_names import thread_rates
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, weighted
from kernelprof.rules.launch.high_pipe_utilization import FP64, pipe_load
from kernelprof.rules.launch.sol_bottleneck import FEWER_INSTRUCTIONS, USE_FLOAT32
from kernelprof.rules.registry import rule

HIGH_SHARE, NOTABLE_FP64_SHARE = 0.6, 0.15


RATES_32, RATES_64 = thread_rates("f"), thread_rates("d")
PEAKS = tuple(f"sm__sass_thread_inst_executed_op_{p}fma_pred_on.sum.peak_sustained" for p in "fd")
NEEDED = (*PEAKS, *RATES_32, *RATES_64)


@rule(name="SOLFPRoofline", order=130, metrics=NEEDED)
def check(launch: Launch) -> Iterator[Finding]:
    fma32, fma64, fadd, fmul, ffma, dadd, dmul, dfma = (launch[name] for name in NEEDED)
    if not fma32 or not fma64:
        return
    done32, done64 = fadd + fmul + 2 * ffma, dadd + dmul + 2 * dfma
    share32, share64 = done32 / (2 * fma32), done64 / (2 * fma64)
    message = (
        f"The kernel reaches {share32:.0%} of the float32 peak and {share64:.0%} of the float64 "
        f"peak. The first peak is {fma32 / fma64:.3g} times the second."
    )
    if share32 < HIGH_SHARE and share64 > NOTABLE_FP64_SHARE:
        cheaper = max(0, 1 - fma64 / fma32)
        yield Finding(
            title="FP64/32 Utilization",
            message=message,
            fix=USE_FLOAT32,
            expected_gain_percent=launch.gains.less_work({limits.FP64: cheaper}),
            focus_metrics=list(RATES_64) if cheaper else [],
            evidence=launch.pick(RATES_64),
            **weighted(done64 / (done32 + done64) * cheaper, pipe_load(launch, FP64)),
        )
    elif share32 > HIGH_SHARE and share64 > HIGH_SHARE:
        yield Finding(
            title="High FP Utilization",
            message=message,
            fix=FEWER_INSTRUCTIONS,
            evidence=launch.pick(NEEDED),
        )
    else:
        yield Finding(title="Roofline Analysis", severity="ok", message=message)
