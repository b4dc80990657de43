"""CuPy's ElementwiseKernel, ReductionKernel and fuse, whose code it generates for each call.

A call asks the driver for its device first of all, so the generators are called here directly, with
what a call would have worked out from its arguments.
"""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.common.instances import is_instance
from kernelprof.compiled.arguments import Argument, Keywords, by_name, given, pointer, words
from kernelprof.compiled.build import Build, NoSignatureError, Request
from kernelprof.compiled.embedded import places_of
from kernelprof.compiled.frontends import cupy as raw
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.layout import Layout, contiguous, without_data
from kernelprof.model.lines import Place

ELEMENTWISE, _FUSION = "cupy:ElementwiseKernel", "cupy._core.fusion:Fusion"
CLASSES = (ELEMENTWISE, "cupy:ReductionKernel", _FUSION)

#: What CuPy puts before the code that it generates.
HEADERS = "".join(
    f"#include <cupy/{name}>\n"
    for name in ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")
)
_CALL_OPTIONS = ("size", "block_size", "axis", "keepdims", "stream")
_ARRAY, _INDEXER, _SCALAR = 1, 2, 3
_ELEMENTWISE_BLOCK = 128
_NO_CUB = "CuPy runs its own reduction, not CUB's, as with CUPY_ACCELERATORS empty"

Shape = tuple[int, ...]


def symbols(kernel: Any) -> list[str]:
    return [kernel.name]


def examples_for(name: str, names: Sequence[str], least: int, request: Request) -> dict[str, Any]:
    request.kwargs.among(_CALL_OPTIONS)
    examples = by_name(names, request.args, request.kwargs)
    if len(examples) not in (least, len(names)) or list(examples) != list(names)[: len(examples)]:
        raise NoSignatureError(f"{name} needs example arguments for ({', '.join(names[:least])})")
    return {key: without_data(it) for key, it in examples.items()}


def array_argument(name: str, it: Layout) -> Argument:
    return pointer(name, it, it.size, *it.shape, *it.strides)


def fits_32_bits(it: Layout) -> bool:
    span = sum(abs(stride) * (size - 1) for size, stride in zip(it.shape, it.strides, strict=True))
    return max(span, it.size) < 2**31


def _broadcast(it: Layout, shape: Shape) -> Layout:
    own = (stride * (size > 1) for size, stride in zip(it.shape, it.strides, strict=True))
    return it._replace(shape=shape, strides=(*[0] * (len(shape) - len(it.shape)), *own))


def _permuted(it: Layout, axes: Sequence[int]) -> Layout:
    return it._replace(
        shape=tuple(it.shape[a] for a in axes), strides=tuple(it.strides[a] for a in axes)
    )


class _Call:
    """A call's arguments by name: broadcast, and with the outputs that it would allocate."""

    def __init__(self, kernel: Any, request: Request) -> None:
        from cupy._core._kernel import _decide_params_type

        self._kernel, parameters = kernel, (*kernel.in_params, *kernel.out_params)
        self.inputs, self.outputs = (
            [it.name for it in own] for own in (kernel.in_params, kernel.out_params)
        )
        self.values = examples_for(kernel.name, self.inputs + self.outputs, kernel.nin, request)
        self._raw = {it.name for it in parameters if it.raw}
        given_types = (
            tuple(
                self.values[it].dtype if isinstance(self.values[it], Layout) else None
                for it in own
                if it in self.values
            )
            for own in (self.inputs, self.outputs)
        )
        *types, self.type_map = _decide_params_type(
            kernel.in_params, kernel.out_params, *given_types
        )
        self._types = dict(
            zip(self.inputs + self.outputs, map(np.dtype, sum(types, ())), strict=True)
        )

    def arrays(self, names: Sequence[str]) -> dict[str, Layout]:
        """Those that CuPy indexes itself."""
        own = {it: self.values.get(it) for it in names if it not in self._raw}
        return {name: it for name, it in own.items() if isinstance(it, Layout)}

    def broadcast(self, names: Sequence[str]) -> Shape:
        shape = np.broadcast_shapes(*(it.shape for it in self.arrays(names).values()))
        self.values |= {name: _broadcast(it, shape) for name, it in self.arrays(names).items()}
        return shape

    def allocate(self, shape: Shape) -> None:
        self.values = {it: contiguous(self._types[it], shape) for it in self.outputs} | self.values

    def flatten(self, names: Sequence[str], shape: Shape) -> Shape:
        arrays = self.arrays(names)
        if not (
            self._kernel.reduce_dims and shape and all(it.is_contiguous for it in arrays.values())
        ):
            return shape
        for name, it in arrays.items():
            self.values[name] = it._replace(shape=(it.size,), strides=(it.dtype.itemsize,))
        return (math.prod(shape),)

    def described(self, *indexers: Shape) -> tuple[tuple[Any, ...], tuple[Argument, ...]]:
        """Its arguments, for CuPy's generator and for the machine."""
        from cupy import ndarray
        from cupy._core._kernel import _ArgInfo

        infos, found = [], []
        for name, kind in self._types.items():
            if isinstance(it := self.values[name], Layout):
                infos.append(
                    _ArgInfo(
                        _ARRAY, ndarray, it.dtype, len(it.shape), it.is_contiguous, fits_32_bits(it)
                    )
                )
                found.append(array_argument(name, it))
            else:
                infos.append(_ArgInfo(_SCALAR, object, kind, 0, True, True))
                found.append(given(name, it))
        for shape in indexers:
            infos.append(
                _ArgInfo(_INDEXER, object, None, len(shape), True, math.prod(shape) < 2**31)
            )
            found.append(Argument("", words(math.prod(shape), *shape, *[0] * len(shape))))
        return tuple(infos), tuple(found)


def _compiled(
    code: str, pieces: Sequence[str], start: Place | None, options: Sequence[str], request: Request
) -> Build:
    code = HEADERS + code
    places = dict.fromkeys(range(code.count("\n") + 2), start) if start else places_of(code, pieces)
    built = raw.at_lines(code, places, (*options, *request.flags), "nvrtc", request.target, "")
    return replace(built, start=places.get(1), maps_threads=True)


def _elementwise(kernel: Any, request: Request, start: Place | None) -> Build:
    from cupy._core._kernel import _get_elementwise_kernel_code

    call = _Call(kernel, request)
    names = call.inputs + call.outputs
    if not call.arrays(names) and "size" not in request.kwargs:
        raise NoSignatureError(f"{kernel.name} has only raw arrays: give size in kwargs")
    shape = call.broadcast(names) if call.arrays(names) else (request.kwargs["size"],)
    call.allocate(shape)
    infos, arguments = call.described(call.flatten(names, shape))
    code = _get_elementwise_kernel_code(
        infos,
        call.type_map,
        kernel.params,
        kernel.operation,
        kernel.name,
        kernel.preamble,
        **kernel.kwargs,
    )
    built = _compiled(
        code, [kernel.operation, kernel.preamble], start, kernel.kwargs.get("options", ()), request
    )
    size = max(1, math.prod(shape))
    threads = request.kwargs.get("block_size", _ELEMENTWISE_BLOCK)
    return replace(built, block=(threads,), grid=(-(-size // threads),), arguments=arguments)


def _adjacent_outputs(inputs: Mapping[str, Layout], kept: int) -> int:
    """How many outputs have their inputs side by side, which CuPy gives to neighbouring threads."""
    most = 1
    for it in inputs.values():
        count = 1
        for size, stride in list(zip(it.shape, it.strides, strict=True))[::-1][:kept]:
            if stride != count * it.dtype.itemsize:
                break
            count *= size
        most = max(most, count)
    return min(most, WARP)


def _reduction(kernel: Any, request: Request, start: Place | None) -> Build:
    from cupy._core import _kernel, _reduction

    call = _Call(kernel, request)
    shape = call.broadcast(call.inputs)
    reduced, kept = _reduction._get_axis(request.kwargs.get("axis"), len(shape))
    if kernel.nin == 1 and len(kept) <= 1:  # CuPy then reduces in the order of memory
        (only,) = call.arrays(call.inputs).values()
        reduced = tuple(sorted(reduced, key=lambda axis: -abs(only.strides[axis])))
    call.values |= {
        name: _permuted(it, reduced + kept) for name, it in call.arrays(call.inputs).items()
    }
    call.allocate(out_shape := tuple(shape[axis] for axis in kept))
    adjacent = _adjacent_outputs(call.arrays(call.inputs), len(kept))
    threads, stride, blocks = _reduction._get_block_specs(
        math.prod(shape), max(1, math.prod(out_shape)), adjacent, -1
    )
    infos, arguments = call.described(
        call.flatten(call.inputs, tuple(shape[axis] for axis in reduced + kept)),
        call.flatten(call.outputs, out_shape),
    )
    expressions = kernel.map_expr, kernel.reduce_expr, kernel.post_map_expr
    code = _reduction._ReductionKernel_get_cached_function_code(
        *(kernel.nin, kernel.nout, kernel._params),
        (*infos, _kernel._ArgInfo(_SCALAR, object, np.dtype("int32"), 0, True, True)),
        _kernel._TypeMap((*call.type_map._pairs, ("IndexT", np.dtype("int32")))),
        *(kernel.name, threads, kernel.reduce_type, kernel.identity, *expressions),
        *(kernel.preamble, kernel.options),
    )
    return replace(
        _compiled(code, [kernel.map_expr, kernel.preamble], start, kernel.options, request),
        block=(threads,),
        grid=(blocks,),
        arguments=(*arguments, given("", stride)),
        assumptions=(_NO_CUB,),
    )


def _phantom(it: Any) -> Any:
    """An array that has no memory, for tracing."""
    import cupy

    if not isinstance(it, Layout):
        return it
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(1 << 40, 1 << 40, None, 0), 0)
    return cupy.ndarray(it.shape, it.dtype, memory)


def _fused(kernel: Any, request: Request) -> Build:
    from cupy._core import _fusion_thread_local, fusion

    names = list(inspect.signature(kernel.func).parameters)
    examples = list(examples_for(kernel.name, names, len(names), request).values())
    state = _fusion_thread_local.thread_local
    state.history, state.is_old_fusing = fusion._FusionHistory(), True
    try:
        one, options = state.history.get_fusion(
            kernel.func, tuple(map(_phantom, examples)), kernel.name
        )
    except Exception as error:
        raise UsageError(
            f"cannot inspect {kernel.name}: only elementwise operations and at most one reduction "
            f"fuse without a GPU ({error})"
        ) from error
    finally:
        state.history, state.is_old_fusing = None, False
    used = {name: it for name, it in zip(names, examples, strict=True) if it is not None}
    code = kernel.func.__code__
    header = inspect.getsourcelines(code)[0] if inspect.getsourcefile(code) else []
    first = next((n for n, text in enumerate(header) if not text.lstrip().startswith("@")), 0)
    own = replace(request, args=tuple(used.values()), kwargs=Keywords(options))
    built = _generated(one, own, (code.co_filename, code.co_firstlineno + first))
    renamed = dict(zip((it.name for it in one.in_params), used, strict=True))
    arguments = (
        it._replace(name=renamed.get(it.name, "the result")) for it in built.arguments or ()
    )
    return replace(built, arguments=tuple(arguments))


def _generated(kernel: Any, request: Request, start: Place | None = None) -> Build:
    try:
        return (_elementwise if is_instance(kernel, ELEMENTWISE) else _reduction)(
            kernel, request, start
        )
    except KernelprofError:
        raise
    except (TypeError, ValueError, LookupError) as error:
        raise UsageError(f"{kernel.name} cannot take these arguments: {error}") from error


def build(kernel: Any, request: Request) -> Build:
    return _fused(kernel, request) if is_instance(kernel, _FUSION) else _generated(kernel, request)
