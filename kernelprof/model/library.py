"""Tells a library's kernels from the user's own, and what they do, by their names."""

import functools
import re
from typing import Literal, NamedTuple

Role = Literal[
    "collective", "layout", "matrix_vector", "product", "optimiser", "normalisation", "elementwise"
]
Precision = Literal["fp64", "fp32", "tf32", "narrow"]

_CHIP = r"(maxwell|pascal|volta|turing|ampere|hopper|ada|blackwell)_"
_GENERATED = r"(sm\d+_xmma|xmma\w*::|cutlass(3x)?_(sm)?\d|cutlass::Kernel2?<cutlass_|cask_plugin)"
_CONVOLUTION = r".*(fprop|dgrad|wgrad|implicit_gemm|conv|cudnn)"
# Each is matched from the start of the function's name, so that the types of a user's arguments
# say nothing. The first that fits counts.
_LIBRARIES = {
    "NCCL": r"nccl[A-Z]\w*Kernel|nccl(Dev|Symk?)?Kernel",
    "RCCL": r"rccl|msccl",
    "cuDNN": rf"cudnn(::|_)|{_CHIP}\w*cudnn|{_GENERATED}{_CONVOLUTION}|"
    r"(implicit|explicit|precomputed)_convolve\w*_sgemm<|(nchwToNhwc|nhwcToNchw|nhwcAddPadding)"
    r"Kernel<|winograd(Forward|Wgrad)\w+4x4<|(wgrad_alg\d|dgrad(2d)?(_alg\w+)?)_engine\w*<|"
    r"(DSE::)?(regular_|vector_)?fft[12]d_(r2c|c2r)\w*<|flip_filter<|scalePackedTensor_kernel<|"
    r"conv2d_grouped_direct_kernel<|pointwise_mult_and_sum_complex<",
    "cuBLAS": rf"cublas\w*::|{_CHIP}(\w+_)?[sdchzi]\d*gemm_\w*\d+x\d+|{_GENERATED}|nvjet_|"
    r"gemv(2[NT]|NSP|k1)_kernel\w*<|(internal::)?gemvx::|.*cublasGemv\w*Params|gemmk1_kernel<|"
    r"gemmSN_\w+_kernel\w*<|splitKreduce_kernel<|[sdcz]gemm_largek_lds64<|magma_[sdcz]gemm|"
    r"(dot|nrm2|reduce_1Block|scal|axpy)_kernel\w*<.*cublas",
    "cuFFT": r"(regular|vector|composite_2way|prime)_fft\w*<|[sd]p(Radix|Vector|RealComplex)\w*::",
    "cuSPARSE": r"cusparse\w*::",
    "cuSOLVER": r"cusolver\w*::",
    "cuRAND": r"(gen_sequenced|generate_seed_pseudo)\w*[<(]",
    "rocBLAS": r"Cijk_|rocblas_",
    "MIOpen": r"(?i:miopen)",
    "CUTLASS": r"cutlass::",
    "PyTorch": r"(at|c10d?|torch|at_cuda_detail|pytorch_flash)::|triton_(poi|red|per|tem|for)_|"
    r"fmha_cutlass[FB]_|softmax_warp_(for|back)ward<|CatArrayBatchedCopy|"
    r"elementwise_kernel_with_index<",
    "FBGEMM": r"fbgemm(_gpu)?::|split_embedding_\w*(codegen|backward|nobag)|permute_pooled_embs_",
    "FlashAttention": r"(flash::)?flash_(fwd|bwd)_\w*kernel<",
    "FlashInfer": r"flashinfer::|Batch(Decode|Prefill)With\w+KVCacheKernel<|"
    r"PersistentVariableLengthMergeStatesKernel<",
    "vLLM": r"vllm::",
    "TensorRT": r"tensorrt\w*::|trt_\w+_(sm|v)\d|__myl_",
    "CuPy": r"cupyx?_",
    "Thrust": r"thrust::",
    "CUB": r"cub::",
}
_OPERATORS = {"aten": "PyTorch", "fbgemm": "FBGEMM"}
_ROLES: dict[Role, str] = {
    "collective": r"^[nr]ccl|^msccl",
    "layout": r"nchwToNhwc|nhwcToNchw",
    "matrix_vector": r"[gG]emv",
    "product": r"gemm|scudnn|[dw]grad|fprop|convolve|winograd|^nvjet|^Cijk_",
    "optimiser": r"multi_tensor_apply",
    "normalisation": r"\bbn_[fb]w|batch_?norm|layer_?norm|[sS]oft[mM]ax",
    "elementwise": r"::(vectorized_|unrolled_)?elementwise_kernel|^cupy_\w+__\w",
}
# The narrowest that is named counts, as sums and scalars are often wider than the data.
_PRECISIONS: dict[Precision, str] = {
    "narrow": r"fp?16|[hH]alf|[fF]loat16|_h\d*gemm|h\d+cudnn|^nvjet_[hqt]|e[45]m[23]|i8|int8",
    "tf32": r"tf32|s1688",
    "fp32": r"[sc]gemm|scudnn|f32|float(?!64)|complex64",
    "fp64": r"[dz]\d*gemm|f64|double|float64|complex128",
}
# A return type, and namespaces that have no name.
_PREAMBLE = re.compile(
    r"^void |^(std::)?enable_if<.*?>::type |(\(anonymous namespace\)|<unnamed>)::"
)


class LibraryKernel(NamedTuple):
    library: str
    #: These are None where the name does not tell.
    role: Role | None
    precision: Precision | None
    #: Its operands are aligned to fewer elements than the tensor cores' fastest loads take.
    is_misaligned: bool
    is_fused: bool


def is_collective(name: str) -> bool:
    return bool(re.match(_ROLES["collective"], name))


@functools.lru_cache(maxsize=4096)
def library_kernel(full_name: str, caller: str | None = None) -> LibraryKernel | None:
    """None for a kernel that the user may have written. `caller` may be a PyTorch operator."""
    name = _PREAMBLE.sub("", full_name[:2000])
    library = next((it for it, pattern in _LIBRARIES.items() if re.match(pattern, name)), None)
    if not (library := library or _OPERATORS.get((caller or "").partition("::")[0])):
        return None
    return LibraryKernel(
        library,
        next((it for it, pattern in _ROLES.items() if re.search(pattern, name)), None),
        next((it for it, pattern in _PRECISIONS.items() if re.search(pattern, name)), None),
        bool(re.search(r"(tensorop|wmma).*align[12]\b", name)),
        "fused" in name.lower() or name.startswith("triton_"),
    )
