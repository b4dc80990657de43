"""The arithmetic and the traffic that one call of a PyTorch operator needs, from its arguments.

A multiply-add is two operations. Bytes are those of the arguments and the results, each moved once.
"""

import contextlib
import functools
import math
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from kernelprof.model.operator import Operator, Shape, items, shapes_in

Kind = Literal["product", "convolution", "attention", "elementwise", "reduction"]

_BYTES = {
    **dict.fromkeys(("bool", "unsigned char", "signed char"), 1),
    **dict.fromkeys(("c10::Half", "c10::BFloat16", "short", "short int"), 2),
    **dict.fromkeys(("float", "int"), 4),
    **dict.fromkeys(("double", "long", "long int", "__int64", "c10::complex<float>"), 8),
    **dict.fromkeys(("c10::Float8_e4m3fn", "c10::Float8_e5m2"), 1),
    "c10::complex<double>": 16,
}
_PRECISIONS = {
    "double": "fp64",
    "float": "fp32",
    "c10::Half": "fp16",
    "c10::BFloat16": "bf16",
    **dict.fromkeys(("c10::Float8_e4m3fn", "c10::Float8_e5m2"), "fp8"),
    "signed char": "int8",
}


def _named(*groups: tuple[int, str]) -> dict[str, int]:
    return {name: number for number, names in groups for name in names.split()}


#: The position of the first factor.
_PRODUCTS = _named(
    (0, "mm bmm mv dot _scaled_mm _int_mm"), (1, "addmm _addmm_activation baddbmm addmv")
)
_COMPARISONS = "eq ne lt le gt ge logical_and logical_or logical_xor"
#: How many arguments may be inputs. A later tensor is where the result goes.
_ELEMENTWISE = _named(
    (1, "abs neg exp expm1 log log1p log2 sqrt rsqrt sin cos tanh sigmoid erf reciprocal sign"),
    (1, "floor ceil round logit threshold softplus"),
    (1, "relu gelu silu elu mish leaky_relu hardtanh hardswish"),
    (2, f"add sub mul div pow maximum minimum clamp_min clamp_max remainder copy {_COMPARISONS}"),
    (2, "threshold_backward gelu_backward silu_backward sigmoid_backward tanh_backward fill"),
    (2, "leaky_relu_backward hardtanh_backward hardswish_backward logit_backward"),
    (3, "where addcmul addcdiv lerp clamp"),
)
#: How many arrays as large as the first argument are read or written.
_REDUCTIONS = _named(
    (1, "sum mean amax amin max min prod norm linalg_vector_norm argmax argmin var std all any"),
    (2, "_softmax _log_softmax native_layer_norm native_group_norm _fused_rms_norm"),
    (2, "native_batch_norm cudnn_batch_norm miopen_batch_norm"),
    (3, "_softmax_backward_data _log_softmax_backward_data native_layer_norm_backward"),
    (3, "native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward"),
)
#: The positions of the stride, the padding and the dilation.
_CONVOLUTIONS = {
    "cudnn_convolution": (3, 2, 4),
    "miopen_convolution": (4, 3, 5),
    "_conv_depthwise2d": (4, 5, 6),
}
_WEIGHTS_GRADIENT = ("cudnn_convolution_backward_weight", "cudnn_convolution_backward")


class _Attention(NamedTuple):
    """The positions of the query, of the causal flag, and of what makes the work unknown."""

    query: int
    causal: int
    unknown_with: Sequence[int]
    #: Of the query's four axes, that of the sequence.
    sequence_axis: int


_ATTENTION = {
    "_flash_attention_forward": _Attention(0, 8, (11, 12, 13), 1),
    "_flash_attention_backward": _Attention(1, 11, (15, 16), 1),
    "_efficient_attention_forward": _Attention(0, 9, (4, 12, 13), 1),
    "_efficient_attention_backward": _Attention(1, 14, (6, 18), 1),
    "_scaled_dot_product_cudnn_attention": _Attention(0, 6, (), 2),
    "_scaled_dot_product_cudnn_attention_backward": _Attention(1, 14, (), 2),
    "_cudnn_attention_forward": _Attention(0, 10, (), 2),
    "_cudnn_attention_backward": _Attention(1, 14, (), 2),
}


class OperatorWork(NamedTuple):
    kind: Kind
    flops: int | None = None
    bytes: int | None = None
    #: Of the operands, such as "fp32". Only its kernel tells whether that was done in TF32.
    precision: str | None = None


class _UnknownError(Exception):
    """The arguments do not tell."""


class _Call:
    def __init__(self, operator: Operator) -> None:
        name = operator.name.removeprefix("aten::") if operator.name.startswith("aten::") else ""
        self.name, self.is_in_place = name.removesuffix("_"), name.endswith("_")
        self._shapes, self._strides = shapes_in(operator.shapes), shapes_in(operator.strides)
        self._types = list(map(str, items(operator.types)))
        self._scalars = list(map(str, items(operator.scalars)))
        self.outputs = shapes_in(operator.output_shapes)

    @property
    def tensors(self) -> list[int]:
        return [at for at, kind in enumerate(self._types) if kind in _BYTES]

    def shape(self, at: int, least_axes: int = 0) -> Shape:
        shape = self._shapes[at] if at < len(self._shapes) else None
        if shape is None or len(shape) < least_axes:
            raise _UnknownError
        return shape

    def item_bytes(self, at: int) -> int:
        if at not in self.tensors:
            raise _UnknownError
        return _BYTES[self._types[at]]

    def bytes(self, at: int) -> int:
        """An axis that is only a repeat, with a stride of 0, takes no memory."""
        shape = self.shape(at)
        strides = self._strides[at] if at < len(self._strides) else None
        if strides and len(strides) == len(shape):
            shape = tuple(size for size, stride in zip(shape, strides, strict=True) if stride)
        return math.prod(shape) * self.item_bytes(at)

    def precision(self, at: int) -> str | None:
        """It is unknown for complex numbers, whose operations are not those counted here."""
        if self._types and (at not in self.tensors or "complex" in self._types[at]):
            raise _UnknownError
        return _PRECISIONS.get(self._types[at]) if self._types else None

    def numbers(self, at: int) -> list[int]:
        """Reads a number, a flag, or a list of either."""
        text = self._scalars[at].lower() if at < len(self._scalars) else ""
        if not (found := re.findall(r"-?\d{1,12}|true|false", text)):
            raise _UnknownError
        return [int({"true": 1, "false": 0}.get(word, word)) for word in found]

    def is_given(self, at: int) -> bool:
        has_scalar = at < len(self._scalars) and self._scalars[at] not in ("", "-1", "None")
        return has_scalar or at in self.tensors


def _product(call: _Call) -> OperatorWork:
    first = _PRODUCTS[call.name]
    left, right = call.shape(first, 1), call.shape(first + 1, 1)
    across, precision = right[-1] if right[1:] else 1, call.precision(first)
    flops, moved = 2 * math.prod(left) * across, None
    if precision and precision not in ("fp8", "int8"):  # whose results are wider
        result = math.prod(left[:-1]) * across * call.item_bytes(first)
        moved = result + sum(map(call.bytes, range(first + 2)))
    return OperatorWork("product", flops, moved, precision)


def _convolved(images: Shape, weight: Shape, precision: str | None, times: int = 1) -> OperatorWork:
    """Each element of the `images` takes one multiply-add for each weight of its own filter."""
    flops = 2 * math.prod(images) * math.prod(weight[1:]) * times
    return OperatorWork("convolution", flops, None, precision)


def _convolution(call: _Call) -> OperatorWork:
    images, weight = call.shape(0, 3), call.shape(1, 3)
    output = call.outputs[0] if call.outputs else None
    if not output or (len(output), output[:2]) != (len(images), (images[0], weight[0])):
        settings = (call.numbers(at) for at in _CONVOLUTIONS[call.name])
        stride, padding, dilation = (it * len(images) if len(it) == 1 else it for it in settings)
        axes = zip(images[2:], weight[2:], stride, padding, dilation, strict=False)
        sizes = [(n + 2 * p - d * (k - 1) - 1) // max(s, 1) + 1 for n, k, s, p, d in axes]
        if len(sizes) != len(images) - 2 or min(sizes) < 1:
            raise _UnknownError
        output = images[0], weight[0], *sizes
    return _convolved(output, weight, call.precision(0))


def _other_convolution(call: _Call, parent: _Call | None) -> OperatorWork:
    if call.name == "convolution_backward":
        is_transposed, gradients = call.numbers(7)[0], sum(call.numbers(10)[:2])
        images = call.shape(1 if is_transposed else 0, 3)
        return _convolved(images, call.shape(2, 3), call.precision(0), gradients)
    if call.name == "cudnn_convolution_transpose":
        return _convolved(call.shape(0, 3), call.shape(1, 3), call.precision(0))
    # Until 2022, each gradient had an operator of its own.
    if call.name == "cudnn_convolution_backward_input":
        return _convolved(call.shape(1, 3), call.shape(2, 3), call.precision(1))
    if parent and (call.name, parent.name) == _WEIGHTS_GRADIENT:
        return _convolved(call.shape(1, 3), parent.shape(2, 3), call.precision(1))
    raise _UnknownError


def _attention(call: _Call) -> OperatorWork:
    layout = _ATTENTION[call.name]
    query, key, value = (call.shape(layout.query + at, 4) for at in range(3))
    queries, keys = query[layout.sequence_axis], key[layout.sequence_axis]
    is_causal = call.numbers(layout.causal)[0]
    if any(map(call.is_given, layout.unknown_with)) or (is_causal and queries != keys):
        raise _UnknownError
    # Forward, there is one product with the keys and one with the values; backward, three and two.
    width = 3 * query[3] + 2 * value[3] if layout.query else query[3] + value[3]
    flops = 2 * math.prod(query[:3]) * keys * width // (2 if is_causal else 1)
    return OperatorWork("attention", flops, None, call.precision(layout.query))


def _broadcast(shapes: Sequence[Shape]) -> int:
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    return math.prod(max(sizes) * all(sizes) for sizes in axes)


def _elementwise(call: _Call) -> OperatorWork:
    inputs = [at for at in call.tensors if at < _ELEMENTWISE[call.name]]
    if not inputs:
        raise _UnknownError
    if call.is_in_place or call.tensors[len(inputs) :]:
        written = call.bytes(0 if call.is_in_place else call.tensors[len(inputs)])
    else:
        # A single number does not widen the result.
        widest = max(map(call.item_bytes, [at for at in inputs if call.shape(at)] or inputs))
        is_test = call.name in _COMPARISONS.split()
        written = _broadcast(list(map(call.shape, inputs))) * (1 if is_test else widest)
    read = inputs[call.name in ("copy", "fill") :]
    return OperatorWork("elementwise", bytes=written + sum(map(call.bytes, read)))


@functools.lru_cache(maxsize=1 << 14)
def work_of(operator: Operator | None, parent: Operator | None = None) -> OperatorWork | None:
    """None where the operator is not one of these kinds, or its arguments were not recorded."""
    if operator is None:
        return None
    call = _Call(operator)
    try:
        for names, model in (
            (_PRODUCTS, _product),
            (_CONVOLUTIONS, _convolution),
            (_ATTENTION, _attention),
            (_ELEMENTWISE, _elementwise),
        ):
            if call.name in names:
                return model(call)
        if call.name in _REDUCTIONS:
            return OperatorWork("reduction", bytes=call.bytes(0) * _REDUCTIONS[call.name])
        return _other_convolution(call, parent and _Call(parent))
    except _UnknownError:
        return None


def elements(operator: Operator | None) -> int | None:
    """The size of its largest argument."""
    shapes = shapes_in(operator.shapes) if operator else ()
    return min(max((math.prod(it) for it in shapes if it), default=0), 2**62) or None


def factors(operator: Operator | None) -> tuple[Shape, Shape] | None:
    """The shapes of the two matrices, if it is a product of such."""
    if operator and (call := _Call(operator)).name in _PRODUCTS:
        with contextlib.suppress(_UnknownError):
            return call.shape(_PRODUCTS[call.name], 2), call.shape(_PRODUCTS[call.name] + 1, 2)
    return None
