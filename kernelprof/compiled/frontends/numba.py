"""Numba's CUDA kernels, compiled as a launch would compile them."""

import concurrent.futures
import contextlib
import functools
import inspect
import linecache
import re
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import replace
from numbers import Number
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from kernelprof.common.errors import CompileError, ToolkitError, UsageError
from kernelprof.common.units import counted
from kernelprof.compiled.arguments import by_name
from kernelprof.compiled.build import Build, Launched, NoSignatureError, Request
from kernelprof.compiled.frontends import numba_patches as patches
from kernelprof.compiled.frontends.numba_arguments import flattened
from kernelprof.compiled.listing import Listing, disassemble
from kernelprof.hardware.occupancy import Capability

CLASSES = (
    "numba.cuda.dispatcher:CUDADispatcher",
    "numba.cuda.dispatcher:ForAll",
    "numba.cuda.dispatcher:_LaunchConfiguration",
)


_builds: weakref.WeakKeyDictionary[Any, dict[Any, Build]] = weakref.WeakKeyDictionary()


def symbols(kernel: Any) -> list[str]:
    """Lists the symbols of the specialisations that a kernel has launched."""
    return [compiled.entry_name for compiled in _specialisations(kernel).values()]


def launched(kernel: Any, symbol: str) -> Iterator[Launched]:
    kernel = getattr(kernel, "dispatcher", kernel)
    for types, ran in _specialisations(kernel).items():
        for variant, cubin in ran.library._cubin_cache.items() if ran.entry_name == symbol else ():
            twin = functools.partial(_twin, kernel, types, variant[:2])
            yield Launched(bytes(cubin.code), None if ran.lineinfo or ran.debug else twin)


@functools.lru_cache(maxsize=64)
def _twin(kernel: Any, types: tuple[Any, ...], target: Capability) -> Build:
    return Build(_compile(kernel, types, target)[1], "numba")


def _specialisations(kernel: Any) -> dict[Any, Any]:
    kernel = getattr(kernel, "dispatcher", kernel)
    return {
        types: compiled
        for dispatcher in (kernel, *kernel.specializations.values())
        for types, compiled in dispatcher.overloads.items()
        if hasattr(compiled, "entry_name")
    }


def _argument_types(kernel: Any, request: Request) -> tuple[tuple[Any, ...], bool]:
    """Returns the types to compile for, and whether the user declared them."""
    from numba.cuda.core.sigutils import is_signature, normalize_signature

    name, args = kernel.py_func.__name__, request.args
    compiled = _specialisations(kernel)
    is_eager = kernel in patches.declared or not kernel._can_compile
    parameters = inspect.signature(kernel.py_func).parameters
    if request.launched:  # its arguments are without their data, and cannot be typed
        args = ()
    elif request.kwargs and isinstance(args, tuple | list):
        named = by_name(list(parameters), args, request.kwargs)
        args = tuple(named.values()) if len(named) == len(parameters) else args
    try:
        if not isinstance(args, tuple | list) and is_signature(args):
            return tuple(normalize_signature(args)[0]), True
        if not isinstance(args, tuple | list):
            raise TypeError(f"a {type(args).__name__} is no tuple of arguments; write (x,)")
        if args and all(map(_is_type, args)):
            return tuple(args), True
        given = tuple(map(kernel.typeof_pyval, args))
    except Exception as error:
        raise UsageError(f"cannot type the arguments of {name}: {error}") from None
    known = patches.declared.get(kernel) or [
        types for types, it in compiled.items() if request.launched in (None, it.entry_name)
    ]
    if len(known) == 1 and (is_eager or not args):
        return known[0], is_eager
    if args and len(args) != len(parameters):
        takes = counted(len(parameters), "argument", "arguments")
        raise UsageError(f"{name} takes {takes}, not {len(args)}")
    if args or not parameters:
        return given, is_eager
    has = f"has {len(known)} signatures" if known else "has not been compiled"
    raise NoSignatureError(
        f"{name} {has}: give example arguments for ({', '.join(parameters)}), or a signature such "
        'as "void(float32[::1], int32)"'
    )


def _is_type(value: object) -> bool:
    from numba.cuda import types

    return isinstance(value, types.Type)


def build(kernel: Any, request: Request) -> Build:
    launch, kernel = kernel, getattr(kernel, "dispatcher", kernel)
    if kernel.targetoptions.get("device"):
        raise UsageError(f"{kernel.__name__} is a device function: inspect a kernel that calls it")
    if request.options:
        raise UsageError("a Numba kernel takes its options from cuda.jit, not from `options`")
    types, is_declared = _argument_types(kernel, request)
    if request.max_registers:
        capped = _compile(kernel, types, request.target, max_registers=request.max_registers)
        return _described(kernel, types, is_declared, *capped)
    ran = _specialisations(kernel).get(types)
    if ran and patches.variant(request.target) not in ran.library._cubin_cache:
        ran = None
    key = types, is_declared, request.target, ran or tuple(_frozen(kernel, set()))
    if key not in (built := _builds.setdefault(kernel, {})):
        compiled, cubin = _with_lines(kernel, types, request.target, ran)
        built[key] = _described(kernel, types, is_declared, compiled, cubin)
    threads = getattr(launch, "thread_per_block", 0)
    names = list(inspect.signature(kernel.py_func).parameters)
    has_examples = isinstance(request.args, tuple | list) and not any(map(_is_type, request.args))
    examples = by_name(names, request.args if has_examples else (), request.kwargs)
    return replace(
        built[key],
        block=getattr(launch, "blockdim", (threads,) if threads else None),
        grid=getattr(launch, "griddim", None),
        arguments=tuple(
            it
            for name, kind in zip(names, types, strict=False)
            for it in flattened(name, kind, examples.get(name))
        ),
        dynamic_shared_bytes=getattr(launch, "sharedmem", 0),
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def referred_to(kernel: Any) -> list[Any]:
    """Lists a kernel's globals and closure, and the attributes of modules that it may use."""
    function = kernel.py_func
    names = list(dict.fromkeys(_names(function.__code__)))
    values = [function.__globals__.get(name) for name in names]
    values += inspect.getclosurevars(function).nonlocals.values()
    modules = [vars(value) for value in values if isinstance(value, ModuleType)]
    return values + [module.get(name) for module in modules for name in names]


def _frozen(kernel: Any, seen: set[Any]) -> Iterator[object]:
    """What Numba compiles in as constants, so that a change of it is a new kernel."""
    seen.add(kernel)
    for value in referred_to(kernel):
        if hasattr(value, "py_func"):
            yield value.py_func
            yield from () if value in seen else _frozen(value, seen)
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, hash(value.tobytes())
        else:
            yield repr(value) if isinstance(value, Number | np.generic | str | tuple) else id(value)


def _with_lines(
    kernel: Any, types: tuple[Any, ...], target: Capability, ran: Any
) -> tuple[Any, bytes]:
    """Compiles again with line tables, but keeps the code that `ran` if the two differ."""
    if not ran:
        return _compile(kernel, types, target)
    cubin = bytes(ran.library._cubin_cache[patches.variant(target)].code)
    if ran.lineinfo or ran.debug:
        return ran, cubin
    with concurrent.futures.ThreadPoolExecutor(1) as pool, contextlib.suppress(CompileError):
        original = pool.submit(disassemble, cubin)
        again = _compile(kernel, types, target)
        if _essence(disassemble(again[1])) == _essence(original.result()):
            return again
    return ran, cubin


def _essence(listing: Listing) -> object:
    """Returns the machine code without its names, which Numba numbers anew each time."""
    code = (it for function in listing.functions.values() for it in function.instructions)
    return (
        sorted((it.opcode, it.operands.partition("`")[0]) for it in code),
        [size for name, size in listing.sizes.items() if name.startswith(".nv.shared")],
    )


def _compile(
    kernel: Any, types: tuple[Any, ...], target: Capability, **changes: Any
) -> tuple[Any, bytes]:
    from numba.cuda.dispatcher import _Kernel

    options = patches.with_lines(kernel.targetoptions) | changes
    options["link"] = list(options.get("link") or ())  # Numba appends to it
    with (
        patches.on_gpu(target),
        patches.device_functions_with_lines(),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            compiled = _Kernel(kernel.py_func, types, **options)
            return compiled, bytes(compiled.library.get_cubin().code)
        except Exception as error:
            if "'row_stack'" in str(error):
                raise ToolkitError(
                    "this numba-cuda cannot compile under NumPy 2.5: install 'numpy<2.5'"
                ) from error
            raise CompileError(str(error) or repr(error)) from error


def _described(
    kernel: Any, types: tuple[Any, ...], is_declared: bool, compiled: Any, cubin: bytes
) -> Build:
    function, options = kernel.py_func, kernel.targetoptions
    wide = {
        name: kind
        for name, kind in zip(inspect.signature(function).parameters, types, strict=False)
        if re.search(r"float64|complex128", str(kind))
    }
    scalars = tuple(name for name, kind in wide.items() if str(kind) in ("float64", "complex128"))
    debug = "debug=True" if options["debug"] else None if options["opt"] else "opt=False"
    file, header = function.__code__.co_filename, _header(function)
    naming = (n for n, text in header.items() if debug and debug.partition("=")[0] in text)
    carveout = compiled.shared_memory_carveout
    return Build(
        cubin,
        "numba",
        {compiled.entry_name: function.__name__},
        start=(file, max(header)),
        carveout_percent=None if carveout == -1 else carveout,
        takes_float64=bool(wide) and (is_declared or len(scalars) < len(wide)),
        float64_arguments=scalars,
        debug_option=debug,
        debug_line=next(naming, None),
    )


def _header(function: Any) -> dict[int, str]:
    """The lines from its first decorator to its `def`."""
    code, lines = function.__code__, {}
    first = code.co_firstlineno
    for number, text in enumerate(linecache.getlines(code.co_filename)[first - 1 :], first):
        lines[number] = text
        if re.search(r"^\s*def\s|\blambda\b", text):
            return lines
    return {first: ""}
