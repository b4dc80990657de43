"""Triton's kernels, compiled already or for example arguments."""

import functools
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from kernelprof.common.errors import CompileError, UsageError
from kernelprof.common.instances import is_instance
from kernelprof.compiled import toolchain
from kernelprof.compiled.arguments import Argument, assumed, by_name, given
from kernelprof.compiled.build import Build, Launched, NoSignatureError, Request
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.layout import ALIGNMENT, Layout, without_data

_COMPILED = "triton.compiler.compiler:CompiledKernel"
CLASSES = (_COMPILED, "triton.runtime.jit:KernelInterface")

_INLINE = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_LINE = re.compile(r"^[ \t]*\.loc\b.*", re.MULTILINE)


def _variants(kernel: Any) -> list[Any]:
    if is_instance(kernel, _COMPILED):
        return [kernel]
    caches = getattr(_jitted(kernel), "device_caches", {}).values()
    return [compiled for cache, *_ in caches for compiled in cache.values()]


def symbols(kernel: Any) -> list[str]:
    return [variant.name for variant in _variants(kernel)]


def launched(kernel: Any, symbol: str) -> Iterator[Launched]:
    for it in _variants(kernel):
        if it.name == symbol and (cubin := it.asm.get("cubin")):
            yield Launched(cubin, functools.partial(_twin, it))


def _hashable(option: object) -> object:
    """The options have been through JSON."""
    return tuple(map(_hashable, option)) if isinstance(option, list) else option


def _options(compiled: Any) -> dict[str, Any]:
    return {name: _hashable(value) for name, value in compiled.metadata._asdict().items()}


def _with_true_lines(compiled: Any) -> bytes:
    """Each further line of inline assembly counts as one of Python, which misplaces every load."""
    ptx, cubin = compiled.asm.get("ptx", ""), compiled.asm["cubin"]
    if (mended := _INLINE.sub(lambda found: _LINE.sub("", found[0]), ptx)) == ptx:
        return bytes(cubin)
    from triton.compiler import make_backend

    backend, options = make_backend(target := compiled.metadata.target), _options(compiled)
    again = bytes(backend.make_cubin(mended, options, backend.parse_options(options), target.arch))
    return (
        again
        if Cubin(again).code(compiled.name) == Cubin(cubin).code(compiled.name)
        else bytes(cubin)
    )


def _twin(compiled: Any) -> Build:
    import triton

    with triton.knobs.compilation.scope():
        triton.knobs.compilation.disable_line_info = False
        if not Cubin(compiled.asm["cubin"]).has_lines:
            compiled = triton.compile(compiled.src, compiled.metadata.target, _options(compiled))
        return Build(_with_true_lines(compiled), "triton")


def _jitted(kernel: Any) -> Any:
    while not hasattr(kernel, "device_caches") and hasattr(kernel, "fn"):
        kernel = kernel.fn  # an autotuner, or heuristics
    return kernel


def _stand_in(value: Any) -> Any:
    """Triton wants no more of a tensor than its type and its alignment."""
    import triton.language as tl

    if not isinstance(layout := without_data(value), Layout):
        return value.item() if hasattr(value, "item") else value
    name = str(layout.dtype).removeprefix("torch.")
    kind = getattr(tl, "int1" if name == "bool" else name, layout.dtype)
    return SimpleNamespace(dtype=kind, data_ptr=lambda: ALIGNMENT + layout.offset)


def _settings(kernel: Any, examples: dict[str, Any]) -> dict[str, Any]:
    """Adds what its wrappers would: the heuristics' values, and an autotuner's first choice."""
    while kernel is not _jitted(kernel):
        examples = (kernel.configs[0].all_kwargs() if hasattr(kernel, "configs") else {}) | examples
        for name, heuristic in getattr(kernel, "values", {}).items():
            examples[name] = heuristic(examples)
        kernel = kernel.fn
    return examples


def _compile(kernel: Any, request: Request) -> Any:
    """Specialises a function on its arguments as a launch would, with no driver."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile, make_backend
    from triton.runtime.jit import create_function_from_signature

    function, (major, minor) = _jitted(kernel), request.target
    backend = make_backend(target := GPUTarget("cuda", 10 * major + minor, WARP))
    bind = create_function_from_signature(function.signature, function.params, backend)
    examples = by_name(function.arg_names, request.args, request.kwargs)
    examples |= request.kwargs.among(vars(backend.parse_options({})))
    try:
        values = {name: _stand_in(it) for name, it in _settings(kernel, examples).items()}
        options, *source = function._pack_args(backend, values, *bind(**values))
    except (TypeError, KeyError) as error:
        cause = str(error).removeprefix("dynamic_func() ")
        raise NoSignatureError(f"{function.__name__} needs example arguments: {cause}") from None
    try:
        return compile(ASTSource(function, *source), target, vars(options))
    except Exception as error:
        raise CompileError(str(error) or repr(error)) from error


def _arguments(compiled: Any, request: Request) -> Iterator[Argument]:
    """Constants are compiled in, and so are integers that are 1."""
    kinds = getattr(getattr(compiled, "src", None), "signature", {})
    examples = by_name(list(kinds), request.args[: len(kinds)], request.kwargs)
    for name, kind in kinds.items():
        if not isinstance(kind, str) or kind.startswith("tensordesc"):
            return  # it takes several parameters, so the places of the rest are not known
        if kind != "constexpr":
            yield given(name, examples[name]) if name in examples else assumed(name, kind, 4)


def build(kernel: Any, request: Request) -> Build:
    variants = _variants(kernel)
    if not (is_instance(kernel, _COMPILED) or request.launched):
        is_new = (
            by_name(getattr(kernel, "arg_names", ()), request.args, request.kwargs) or not variants
        )
        variants = [_compile(kernel, request)] if is_new else variants
    if len(variants) != 1:
        raise UsageError(
            f"this Triton kernel has been compiled {len(variants)} times: give example arguments, "
            "or inspect what a launch, warmup() or triton.compile() returns"
        )
    (compiled,) = variants
    if "cubin" not in compiled.asm:
        raise UsageError("this Triton kernel was not compiled for an NVIDIA GPU")
    cubin = _with_true_lines(compiled)
    if request.max_registers:
        cubin = _capped(compiled.asm.get("ptx", ""), request.max_registers)
    return Build(
        cubin,
        "triton",
        block=(compiled.metadata.num_warps * WARP,),
        maps_threads=True,
        arguments=tuple(_arguments(compiled, request)),
        dynamic_shared_bytes=compiled.metadata.shared,
    )


def _capped(ptx: str, registers: int) -> bytes:
    """Triton's maxnreg only adds this directive to the PTX."""
    if not (target := re.search(r"\.target\s+(sm_\w+)", ptx)):
        raise UsageError("this Triton kernel has no PTX to compile again")
    uncapped = re.sub(r"\.maxnreg\s+\d+", "", ptx)
    capped = re.sub(r"(?=\.(reqntid|maxntid)\b)", f".maxnreg {registers}\n", uncapped, count=1)
    return toolchain.ptxas(capped, target[1], ())
