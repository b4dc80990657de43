"""A library's kernel that its caller could make cheaper, as far as its name tells.

| title | the kernel is |
|---|---|
| Float32 Product | a matrix product or a convolution on the FP32 pipe, on a GPU with tensor cores |
| TF32 Product | one on the tensor cores, in TF32 |
| Misaligned Product | one whose rows are no multiple of 16 bytes |
| Float64 Operation | any that works in float64 |
| Layout Conversion | a transpose that cuDNN adds around a convolution |
| Matrix Times Vector | a product that reads each element of the matrix for one multiply-add |
| Float32 Normalisation | a normalisation or softmax, which memory bounds |
| Unfused Operation | an elementwise operation, or a part of an optimiser's step |
| Collective | communication, whose time includes the wait for the other ranks |

These have no expected gain. The kernel's other findings keep their verdicts, but only a fix that a
caller can make: of types, shapes, layout, batching or fusion.
"""

from collections.abc import Iterator

from kernelprof.hardware import tensor_cores
from kernelprof.hardware.metric_names import DURATION
from kernelprof.model.device import Device
from kernelprof.model.finding import Change, Finding, Skipped
from kernelprof.model.library import LibraryKernel
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, does_not_apply

NAME = "LibraryCall"

MIXED_PRECISION = Fix(
    "use mixed precision",
    "With 16-bit inputs, products and convolutions run at the tensor cores' full rate, and the "
    "other operations move half the bytes. Check that the results stay good enough.",
    change="tensor_cores",
    pytorch='run the forward pass under torch.autocast("cuda"), with torch.amp.GradScaler when '
    "training in float16.",
    cupy="use float16 arrays, or set CUPY_TF32=1 on Ampere and later.",
    cuda="pass 16-bit types, with CUBLAS_COMPUTE_32F or CUDNN_TENSOR_OP_MATH.",
)
PAD_THE_SHAPES = Fix(
    "pad the sizes to multiples of 8",
    "The fastest kernels load 16 bytes at a time, so every row must start at a multiple of that.",
    pytorch="round layer widths, channels and the vocabulary up to a multiple of 8.",
)
SINGLE_PRECISION = Fix(
    "use float32 arrays",
    "If that is precise enough, it halves the bytes, and on most GPUs does far more for the "
    "arithmetic.",
    change="float64",
    cupy="arrays are float64 by default; create them with dtype=cupy.float32.",
    pytorch="tensors made from NumPy arrays are float64; call .float() on them.",
)
NARROWER_TYPES = Fix(
    "pass less data",
    "Only less traffic makes it faster: use a narrower data type, or a call that does more.",
)
CHANNELS_LAST = Fix(
    "keep the images channels-last",
    "The tensor cores want that layout, and the library converts to it and back at each call.",
    pytorch="call .to(memory_format=torch.channels_last) on the model and on its input.",
    cuda="use CUDNN_TENSOR_NHWC.",
)
CONTIGUOUS = Fix(
    "pass contiguous arrays",
    "A transposed or strided view makes the library's accesses scattered. Keep the data in the "
    "order in which it is used.",
    change="coalesce",
    pytorch="call .contiguous() once, where the view is made.",
    cupy="call cupy.ascontiguousarray once, where the view is made.",
)
BATCH = Fix(
    "give each call more data",
    "Raise the batch size, or stack small problems into one batched call.",
    change="grid_size",
    pytorch="use a larger batch, or torch.bmm and torch.vmap instead of a loop.",
    cupy="stack the arrays, and operate on the stack.",
)
SEVERAL_VECTORS = Fix(
    "multiply by several vectors at once",
    "The time goes on reading the matrix. Stack the vectors into one product if they are "
    "independent, or store the matrix in a narrower type.",
    change="data_reuse",
)
FUSE_OPERATIONS = Fix(
    "fuse the elementwise operations",
    "Each reads and writes whole arrays for very little arithmetic. Fused, a chain does so once.",
    change="fusion",
    pytorch="wrap the model or the function in torch.compile.",
    cupy="put the expression under @cupy.fuse, or into one ElementwiseKernel.",
)
FUSE_THE_OPTIMISER = Fix(
    "use a fused optimiser",
    "It updates the parameters in one pass over memory, instead of one per operation.",
    change="fusion",
    pytorch="pass fused=True to Adam, AdamW or SGD.",
)
OVERLAP_COMMUNICATION = Fix(
    "overlap communication with compute, or send less",
    "Start each collective as soon as its data is ready, and wait for it only where it is used. "
    "If one rank is always last, even out the work first.",
    pytorch="pass async_op=True, and send 16-bit tensors.",
)

#: What a caller can do about the faults that other rules find.
CALLERS_FIXES: dict[Change, Fix] = {
    "tensor_cores": MIXED_PRECISION,
    "float64": SINGLE_PRECISION,
    "coalesce": CONTIGUOUS,
}


def faults(
    kernel: LibraryKernel,
    capability: tuple[int, int] | None,
    device: Device | None,
    uses_tensor_cores: bool = False,
) -> Iterator[tuple[str, str, Fix]]:
    """Yields the title of each, what the kernel does, and the fix."""
    role, precision = kernel.role, kernel.precision
    if role == "collective":
        yield "Collective", "communicates, or waits for the other ranks", OVERLAP_COMMUNICATION
        return
    if precision == "fp64":
        yield "Float64 Operation", "works in float64", SINGLE_PRECISION
    if kernel.is_misaligned:
        yield "Misaligned Product", "is a slower one, for rows of odd length", PAD_THE_SHAPES
    is_unknown = capability is None and kernel.library in ("cuBLAS", "cuDNN")
    can_narrow = is_unknown or tensor_cores.speed_ratio(capability, device)
    if role == "product" and precision == "fp32" and can_narrow:
        if not uses_tensor_cores:
            yield "Float32 Product", "works in float32, without the tensor cores", MIXED_PRECISION
    elif role == "product" and precision == "tf32":
        yield "TF32 Product", "works in TF32, at half the rate of 16-bit types", MIXED_PRECISION
    elif role == "normalisation" and precision == "fp32" and can_narrow:
        yield "Float32 Normalisation", "passes over float32 data", MIXED_PRECISION
    elif role == "layout":
        yield "Layout Conversion", "only changes the layout of a tensor", CHANNELS_LAST
    elif role == "matrix_vector":
        yield "Matrix Times Vector", "multiplies a matrix by one vector", SEVERAL_VECTORS
    elif role == "elementwise" and not kernel.is_fused:
        yield "Unfused Operation", "does one elementwise operation", FUSE_OPERATIONS
    elif role == "optimiser" and not kernel.is_fused:
        yield "Unfused Operation", "does one operation on a list of tensors", FUSE_THE_OPTIMISER


@rule(name=NAME, order=5, optional=[DURATION], triage=())
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if kernel := launch.setting.library:
        gpu = launch.compute_capability, launch.setting.device
        for title, what, fix in faults(kernel, *gpu, launch.work.uses_tensor_cores):
            message = f"By its name, this kernel of {kernel.library} {what}."
            yield Finding(title=title, message=message, fix=fix)
    else:
        yield does_not_apply()
