"""What an operator makes of the scales that a file states. Each rule is that of LiteRT's kernel.

Most operators read their 8-bit and 16-bit operands as real values, and take wider integers as they are stored. Those
that move or pick values never look at an input's scale. Products have rules of their own for weights and biases.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.graph.builder import Builder
from engine.importers.converters import ANY_NUMBER
from engine.importers.shared import affine
from engine.importers.tflite.schema import FileTensor, Scales
from engine.primitives import Value
from schemas import DataType, InvalidRequestError
from schemas.data_type import AFFINE

_NARROW = ("uint8", "int8", "int16")
_NO_OFFSET = np.zeros(1, np.int64)
_UNIT = Scales(np.ones(1), _NO_OFFSET)

_ALL = range(ANY_NUMBER)
_MOVED_INPUTS: dict[str, Sequence[int]] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "BROADCAST_TO", "TILE", "GATHER"), (0,)),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "SPLIT_V", "UNPACK", "MIRROR_PAD"), (0,)),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), (0,)),
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (0,)),
    **dict.fromkeys(("REDUCE_MIN", "REDUCE_MAX", "TOPK_V2"), (0,)),
    **dict.fromkeys(("GATHER_ND", "REVERSE_V2", "DENSIFY"), (0,)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), (1, 2)),
    **dict.fromkeys(("PAD", "PADV2"), (0, 2)),
    **dict.fromkeys(("SPLIT", "FILL"), (1,)),
    **dict.fromkeys(("PACK", "CONCATENATION", "MINIMUM", "MAXIMUM"), _ALL),
}
"""The inputs whose stored values reach the output, and there stand for whatever its scale says."""
_WITHOUT_SCALES = (
    *("CAST", "SHAPE", "RANK", "NEG", "FLOOR_DIV", "FLOOR_MOD"),
    *("ARG_MIN", "ARG_MAX", "WHERE", "SCATTER_ND", "ONE_HOT"),
)
COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
"""These heed the scales of bytes alone."""
_ALSO_ON_PLAIN_INTEGERS = {"ABS": ("int8", "int16"), "PAD": ("int8",)}
"""These pass over their output's scale if their input has none."""


class _Product(NamedTuple):
    """The positions of its inputs. The weights are always the second."""

    x: int
    bias: int
    channel_axis: int


_WEIGHTS = 1
_PRODUCTS = {
    "CONV_2D": _Product(x=0, bias=2, channel_axis=0),
    "DEPTHWISE_CONV_2D": _Product(x=0, bias=2, channel_axis=3),
    "TRANSPOSE_CONV": _Product(x=2, bias=3, channel_axis=0),
    "FULLY_CONNECTED": _Product(x=0, bias=2, channel_axis=0),
}


class Coding(NamedTuple):
    """How an operator reads or writes one tensor: its integers as real values, or with None as they are stored."""

    dtype: np.dtype
    quantization: Scales | None = None

    @classmethod
    def stated(cls, tensor: FileTensor) -> "Coding":
        has_scales = tensor.quantization.scales.size and tensor.dtype.kind in "iu"
        return cls(tensor.dtype, tensor.quantization if has_scales else None)

    @property
    def is_affine(self) -> bool:
        """Whether one of our quantized types can say it."""
        if self.quantization is None or self.dtype.name not in _NARROW:
            return False
        scales, offsets, _ = self.quantization
        limits = np.iinfo(self.dtype)
        low, high = (limits.min, limits.max) if self.dtype.itemsize == 1 else (0, 0)
        are_scales_fit = np.isfinite(scales).all() and scales.any() and scales.min() >= 0
        return bool(are_scales_fit and low <= offsets.min() and offsets.max() <= high)

    @property
    def fields(self) -> dict[str, Any]:
        """The metadata of such a tensor."""
        if self.quantization and self.is_affine:
            return affine(self.dtype, *self.quantization)
        return {"data_type": DataType.of(self.dtype), "quantization": None}

    def decoded(self, b: Builder, x: Value) -> Value:
        x = b.retag(x, **self.fields)
        if x.info.data_type in AFFINE:
            return b("dequantize", x)
        if self.quantization is None:
            return x
        scales, offsets = _aligned(self.quantization, x)
        return b.apply("MUL", b.apply("SUB", b.cast(x, DataType.F32), offsets), scales)

    def encoded(self, b: Builder, y: Value) -> Value:
        if self.is_affine:
            return b("quantize", y, **self.fields)
        if self.quantization is None:
            return b.cast(y, DataType.of(self.dtype))
        scales, offsets = _aligned(self.quantization, y)
        steps = b.apply("DIV", y, scales)
        # A cast drops the fraction, so twice the fraction tells whether to go one step further from zero.
        whole = b.cast(b.cast(steps, DataType.S32), DataType.F32)
        further = b.cast(b.cast(b.apply("MUL", b.apply("SUB", steps, whole), 2), DataType.S32), DataType.F32)
        return b.cast(b.apply("ADD", b.apply("ADD", whole, further), offsets), DataType.of(self.dtype))


def codings(
    operator: str, inputs: Mapping[int, FileTensor], outputs: Sequence[FileTensor]
) -> tuple[dict[int, Coding], list[Coding]]:
    """How the operator reads each input, and writes each output."""
    first, result = inputs[min(inputs)], outputs[0]
    is_plain = first.dtype.name in _ALSO_ON_PLAIN_INTEGERS.get(operator, ()) and not _has_scale(first)
    if operator in _WITHOUT_SCALES or is_plain or (operator in COMPARISONS and first.dtype.itemsize > 1):
        return {n: Coding(x.dtype) for n, x in inputs.items()}, [Coding(y.dtype) for y in outputs]
    if operator in ("QUANTIZE", "DEQUANTIZE"):  # Only these heed the scale of 32-bit integers.
        return {0: _scaled(first)}, [Coding.stated(result)]
    if operator == "BATCH_MATMUL" and result.dtype == np.int32:  # The sums of the stored values' products.
        return {n: Coding(x.dtype, _UNIT) for n, x in inputs.items()}, [Coding(result.dtype)]
    if operator.endswith(("LSTM", "RNN")):
        return {n: _of_recurrent(x) for n, x in inputs.items()}, list(map(_real, outputs))
    if operator == "EMBEDDING_LOOKUP" and result.dtype == inputs[1].dtype:  # For a float result, it dequantizes.
        return _of_move([1], inputs, outputs)
    joins_by_scale = operator == "CONCATENATION" and result.dtype == np.uint8 and _has_scale(result)
    if operator in _MOVED_INPUTS and not joins_by_scale:
        return _of_move(_MOVED_INPUTS[operator], inputs, outputs)

    writes = list(map(_real, outputs))
    reads = {
        n: _scaled(x) if writes[0].quantization and x.dtype == result.dtype else _real(x) for n, x in inputs.items()
    }
    if operator in _PRODUCTS:
        reads |= _of_product(operator, inputs)
    if operator == "SOFTMAX" and result.dtype == np.uint8 and _has_scale(result):  # It adds no zero point.
        writes = [Coding(result.dtype, result.quantization._replace(offsets=_NO_OFFSET))]
    return reads, writes


def _has_scale(tensor: FileTensor) -> bool:
    return bool(tensor.quantization.scales.any())


def _real(tensor: FileTensor) -> Coding:
    return Coding.stated(tensor) if tensor.dtype.name in _NARROW else Coding(tensor.dtype)


def _scaled(tensor: FileTensor) -> Coding:
    """The coding of an operand that needs a scale. One that is not stated is 0."""
    if tensor.dtype.kind in "iu" and not tensor.quantization.scales.size:
        return Coding(tensor.dtype, Scales(np.zeros(1), _NO_OFFSET))
    return Coding.stated(tensor)


def _of_recurrent(tensor: FileTensor) -> Coding:
    """The biases of an int8 layer have scales too. Before TFLite had INT8, signed weights were typed UINT8."""
    coding = Coding.stated(tensor)
    return coding._replace(dtype=np.dtype(np.int8)) if tensor.dtype == np.uint8 else coding


def _of_move(
    moved: Sequence[int], inputs: Mapping[int, FileTensor], outputs: Sequence[FileTensor]
) -> tuple[dict[int, Coding], list[Coding]]:
    """Values are read and written with one scale, so the integers stay. It is the output's if that can serve."""
    dtype, (scales, offsets, _) = outputs[0].dtype, outputs[0].quantization
    choices = Scales(scales[:1], offsets[:1]), _UNIT._replace(offsets=offsets[:1]), _UNIT
    common = next(
        (coding for coding in (Coding(dtype, choice) for choice in choices) if coding.is_affine), Coding(dtype)
    )

    def coding_of(tensor: FileTensor) -> Coding:
        return common if tensor.dtype == dtype else Coding(tensor.dtype)

    reads = {n: coding_of(x) if n in moved else Coding(x.dtype) for n, x in inputs.items()}
    return reads, list(map(coding_of, outputs))


def _of_product(operator: str, inputs: Mapping[int, FileTensor]) -> dict[int, Coding]:
    """The codings of a product's weights and bias."""
    product = _PRODUCTS[operator]
    x, w, bias = inputs[product.x], inputs[_WEIGHTS], inputs.get(product.bias)
    if w.dtype.kind == "f":
        return {}
    is_hybrid = x.dtype.kind == "f"
    scales, offsets, _ = w.quantization
    if not scales.size:
        raise InvalidRequestError("expected a scale for integer weights, got none", "weights")
    # Before TFLite had INT8, the signed weights of a float operator were typed UINT8.
    dtype = np.dtype(np.int8) if is_hybrid and w.dtype == np.uint8 else w.dtype
    takes_offset = dtype == np.uint8 or (operator == "FULLY_CONNECTED" and not is_hybrid and scales.size == 1)
    found = {_WEIGHTS: Coding(dtype, Scales(scales, offsets if takes_offset else _NO_OFFSET, product.channel_axis))}
    if bias and not is_hybrid and bias.dtype.kind == "i":
        if x.quantization.scales.size != 1:
            raise InvalidRequestError(f"expected one scale, got {x.quantization.scales.size}", "input")
        # The bias is added to the integer sums as it is stored, whatever scale it states.
        units = x.quantization.scales.astype(np.float64) * scales
        found[product.bias] = Coding(bias.dtype, Scales(units, _NO_OFFSET))
    return found


def _aligned(quantization: Scales, x: Value) -> tuple[Any, Any]:
    """The scales and the offsets, shaped to broadcast with `x`."""
    scales, offsets, axis = quantization
    if scales.size == 1:
        return scales[0], offsets[0]
    if x.info.shape[axis : axis + 1] != scales.shape:
        raise InvalidRequestError(f"expected {scales.size} channels, one for each scale, got {list(x.info.shape)}")
    shape = (-1, *[1] * (x.info.rank - axis - 1))
    return scales.reshape(shape), offsets.reshape(shape)
