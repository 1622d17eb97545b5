"""Products of floats with int8 weights. LiteRT rounds the floats to bytes over their own range."""

from collections.abc import Callable, Mapping

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite.schema import FileTensor
from engine.primitives import Value
from schemas import DataType

_LEAST_PRODUCTS = 96
"""For each value that is read or written. With fewer, the passes that round and scale cost more than bytes save."""


def stored_weights(b: Builder, w: Value, stated_inputs: Mapping[int, FileTensor]) -> Value | None:
    """The bytes of the weights, if the layer is one to multiply in bytes. Others keep their floats, and round less."""
    maker, (outputs, *_, depth) = b.producers.get(w), w.info.shape
    is_hybrid = (stated_inputs[0].kind, stated_inputs[1].dtype.itemsize) == ("FLOAT32", 1)
    repays = w.info.size == outputs * depth >= _LEAST_PRODUCTS * (outputs + depth)  # Windows have Winograd's method.
    return maker.inputs["input"] if is_hybrid and repays and maker and maker.operator.name == "dequantize" else None


def product(b: Builder, multiply: Callable[..., Value], x: Value, w: Value, bias: Value | None) -> Value:
    """Each row of a matrix has a range of its own, as has each batch item of maps."""
    scale, offset = shared.byte_range(b, x, range(1, x.info.rank))
    steps = b(
        "quantize", b.apply("ADD", b.apply("DIV", x, scale), offset), data_type="QASYMM8", quantization={"scale": 1}
    )
    # The zero point comes with each run, so its share is taken off afterwards.
    ones = b("broadcast_to", b.constant(1, DataType.U8), shape=[1, w.info.shape[-1]])
    ones, rows = b.retag(ones, data_type="QASYMM8", quantization={"scale": 1}), b.reshape(w, [w.info.shape[0], -1])
    shares = b.apply("MUL", offset, b("fully_connected", ones, rows, output_data_type=DataType.F32))
    y = b.apply("MUL", b.apply("SUB", multiply(steps, w, output_data_type=DataType.F32), shares), scale)
    return b.apply("ADD", y, bias) if bias else y
