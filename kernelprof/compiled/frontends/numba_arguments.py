"""The parameters that Numba makes of a kernel's arguments."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from kernelprof.compiled.arguments import (
    ASSUMED_SIZE,
    Argument,
    assumed_number,
    given,
    pointer,
    words,
)
from kernelprof.model.layout import Layout, contiguous, without_data


def _array(name: str, kind: Any, layout: Layout | None) -> Iterator[Argument]:
    from numba.cuda.np.numpy_support import as_dtype

    said, itemsize = None, as_dtype(kind.dtype).itemsize
    if not isinstance(layout, Layout) or len(layout.shape) != kind.ndim:
        layout = contiguous(SimpleNamespace(itemsize=itemsize), (ASSUMED_SIZE,) * kind.ndim)
        layout = layout._replace(strides=layout.strides[:: -1 if kind.layout == "F" else 1])
        order = " and contiguous" * (kind.layout == "A")
        said = f"{name} is {' by '.join(f'{size:,}' for size in layout.shape)} long{order}"
        said = said.replace(" long", "") if kind.ndim > 1 else said
    yield from [Argument(name)] * 2  # its owners on the host
    yield Argument(name, words(layout.size), assumed=said)
    yield Argument(name, words(itemsize))
    yield pointer(name, layout)
    yield from (Argument(name, words(it), assumed=said) for it in (*layout.shape, *layout.strides))


def flattened(name: str, kind: Any, example: Any) -> Iterator[Argument]:
    """`example` is None if there is none."""
    from numba.cuda import types

    example = without_data(example)
    if hasattr(kind, "ndim") and hasattr(kind, "layout"):
        yield from _array(name, kind, example)
    elif isinstance(kind, types.BaseTuple):
        for index, part in enumerate(kind):
            yield from flattened(f"{name}[{index}]", part, example[index] if example else None)
    elif isinstance(kind, types.Record | types.CPointer):
        yield pointer(name)
    elif isinstance(kind, types.Integer) and example is None:
        yield assumed_number(name)
    else:
        yield from [given(name, example)] * (1 + isinstance(kind, types.Complex))
