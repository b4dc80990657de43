"""Products and convolutions in float32 or TF32, on a GPU whose tensor cores do better in 16 bits.

Their kernels' names tell the precision. At stake is their time, with that of the float32
normalisations between them, which the same fix makes narrower.
"""

import functools
from collections.abc import Iterator

from kernelprof.common.units import duration
from kernelprof.hardware.peaks import peaks_of
from kernelprof.model.finding import Finding
from kernelprof.rules.callers import Callers
from kernelprof.rules.callers.by_name import has_fault
from kernelprof.rules.launch.library_call import MIXED_PRECISION
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

_WHAT = {
    "Float32 Product": "float32 products without the tensor cores",
    "TF32 Product": "TF32 products",
    "Float32 Normalisation": "float32 normalisations",
}

AT_LEAST_TF32 = Fix(
    "allow TF32, or use mixed precision",
    "TF32 keeps float32 arrays, and multiplies with 10 bits of mantissa on the tensor cores. With "
    "16-bit inputs they are twice as fast again. Check that the results stay good enough.",
    change="tensor_cores",
    pytorch='call torch.set_float32_matmul_precision("high"), or run the forward pass under '
    'torch.autocast("cuda").',
    cupy="set CUPY_TF32=1, or use float16 arrays.",
    cuda="pass CUBLAS_COMPUTE_32F_FAST_TF32, or 16-bit types.",
)


@rule(name="WideProducts", scope="callers", order=10)
def check(callers: Callers) -> Iterator[Finding]:
    found = {title: callers.times(functools.partial(has_fault, title)) for title in _WHAT}
    plain, in_tf32, _ = (sum(times.values()) for times in found.values())
    if not callers.is_notable(plain + in_tf32):
        return
    parts = [f"{duration(sum(it.values()))} in {_WHAT[title]}" for title, it in found.items() if it]
    message = f"The GPU spends {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}."
    plain_work = found["Float32 Product"]
    device = max(plain_work, key=plain_work.__getitem__).device if plain > in_tf32 else None
    peaks = peaks_of(device).flops
    if "fp32" in peaks and "fp16" in peaks:
        message += f" Its 16-bit peak is {peaks['fp16'] / peaks['fp32']:.0f} times that in float32."
    has_tf32 = device and (device.compute_capability or (0, 0)) >= (8, 0)
    yield from callers.located(
        {work: time for times in found.values() for work, time in times.items()},
        Finding(
            title="Float32 Products" if plain > in_tf32 else "TF32 Products",
            message=message,
            fix=AT_LEAST_TF32 if has_tf32 else MIXED_PRECISION,
        ),
    )
