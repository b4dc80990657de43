"""Kernels of cupyx.jit, translated as a launch would, but with the lines of their Python."""

import ast
import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kernelprof.common.errors import CompileError
from kernelprof.compiled.arguments import given
from kernelprof.compiled.build import Build, Request
from kernelprof.compiled.frontends import cupy as raw
from kernelprof.compiled.frontends.cupy_generated import (
    HEADERS,
    array_argument,
    examples_for,
    fits_32_bits,
)
from kernelprof.compiled.frontends.numba_patches import in_this_thread
from kernelprof.compiled.toolchain import line_directive
from kernelprof.model.layout import Layout

CLASSES = ("cupyx.jit._interface:_JitRawKernel",)


def symbols(kernel: Any) -> list[str]:
    return [kernel._func.__name__]


@contextlib.contextmanager
def _with_lines(translator: Any) -> Iterator[None]:
    parse, translate = translator._parse_function_object, translator._transpile_stmt
    directives: dict[ast.AST, str] = {}

    def parsed(function: Any) -> Any:
        tree, source = parse(function)
        code = function.__code__
        for node in ast.walk(tree):
            own = 1 if function.__name__ == "<lambda>" else getattr(node, "lineno", 1)
            directives[node] = line_directive(code.co_firstlineno + own - 1, code.co_filename)
        return tree, source

    def translated(statement: ast.AST, *rest: Any) -> list[Any]:
        parts = translate(statement, *rest)
        return [it for part in parts for it in (directives.get(statement, ""), part)]

    with (
        in_this_thread(translator, "_parse_function_object", parsed),
        in_this_thread(translator, "_transpile_stmt", translated),
    ):
        yield


def build(kernel: Any, request: Request) -> Build:
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    function = kernel._func
    names = list(inspect.signature(function).parameters)
    examples = examples_for(function.__name__, names, len(names), request)
    try:
        types = [
            _cuda_types.CArray(it.dtype, len(it.shape), it.is_contiguous, fits_32_bits(it))
            if isinstance(it, Layout)
            else _cuda_typerules.get_ctype_from_scalar(kernel._mode, it)
            for it in examples.values()
        ]
        with _with_lines(_compile):
            attributes = ['extern "C"', "__global__"]
            result = _compile.transpile(function, attributes, kernel._mode, types, _cuda_types.void)
    except Exception as error:
        raise CompileError(str(error) or repr(error)) from error
    file, line = function.__code__.co_filename, function.__code__.co_firstlineno
    entry = f'extern "C" __global__ void {result.func_name}('
    code = HEADERS + result.code.replace(entry, f"{line_directive(line, file)}\n{entry}")
    options = (*result.options, *["-DCUPY_JIT_NVCC"] * (result.backend == "nvcc"), *request.flags)
    arguments = (
        array_argument(name, it) if isinstance(it, Layout) else given(name, it)
        for name, it in examples.items()
    )
    built = raw.compile_code(code, options, result.backend, request.target, "")
    return replace(built, start=(file, line), arguments=tuple(arguments))
