"""A kernel like a matrix product that runs on the FP32 pipe of a GPU with tensor cores.

Its threads reread their data from L1, and four in five of their operations are multiply-adds. The
gain is for float16 operands: half the bytes at every level, and the arithmetic at eight times the
rate on data-centre GPUs, or twice on the others.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits, tensor_cores, work
from kernelprof.hardware.limits import in_use
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp

USE_TENSOR_CORES = Fix(
    "move the product to the tensor cores",
    "If it is a matrix product or a convolution, and 16-bit or TF32 inputs are precise enough, run "
    "it on the tensor cores. That changes the results.",
    change="tensor_cores",
    numba="Numba has no tensor-core operations; hand it to cupy.matmul, which takes device arrays "
    "through cupy.asarray with no copy.",
    cupy="use cupy.matmul on float16 arrays, or set CUPY_TF32=1 for float32 ones.",
    triton="write it as tl.dot on float16 or bfloat16 tiles.",
    cuda="call cuBLAS, or use nvcuda::wmma fragments.",
    kinds=("fp32",),
)


@rule(
    name="UnusedTensorCores",
    order=29,
    needs="throughputs",
    optional=[*work.METRICS, *tensor_cores.COUNTERS],
    triage=work.FIRST_METRICS,
    # Where they are used, these place the kernel on the roofline.
    follow_ups=[FollowUp(tensor_cores.OF_16_BITS, [in_use(limits.TENSOR)])],
)
def check(launch: Launch) -> Iterator[Finding]:
    does = launch.work
    if does.product_bits != 32:
        return
    if ratio := tensor_cores.speed_ratio(launch.compute_capability, launch.setting.device):
        relief = dict.fromkeys(launch.limits.loads, 0.5)
        relief[limits.FMA] = 1 - 1 / ratio
        yield Finding(
            title="Tensor Cores Not Used",
            message=f"Each thread does {does.arithmetic(32)[-1]:,.0f} float32 multiply-adds on "
            f"data that it rereads, as in a matrix product. The tensor cores, at least {ratio} "
            "times as fast on float16, are idle.",
            fix=USE_TENSOR_CORES,
            expected_gain_percent=launch.gains.less_work(relief),
            evidence=launch.pick([*limits.FMA.parts[:1], *limits.TENSOR.parts]),
        )
