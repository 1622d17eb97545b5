"""Models spell 8-bit work as floats between `dequantize` and `quantize`. These rules make it work on the integers."""

import numpy as np

from engine.graph.passes.rewriting import Rewriter
from engine.operators.products import sum_scales
from engine.operators.results import stored_alike
from engine.primitives import Value
from engine.program import Node
from schemas import DataType
from schemas.data_type import AFFINE

_MOVES = (
    "permute",
    "slice",
    "pad",
    "gather",
    "broadcast_to",
    "depth_to_space",
    "space_to_depth",
    "space_to_batch_nd",
    "batch_to_space_nd",
)
_PRODUCTS = ("convolution", "deconvolution", "fully_connected", "gemm")
_ON_REAL_VALUES = ("activation", "elementwise", "pooling", "softmax", "reduce", "concatenate", "l2_normalize")


def delay_dequantizing(b: Rewriter, node: Node) -> Value | None:
    """What only moves values moves the integers."""
    if not (x := _integers(b, node.inputs.get("input"))):
        return None
    name, descriptor = node.operator.name, node.descriptor
    if name == "retag":
        moved = b.in_layout(b.reshape(x, descriptor.shape), descriptor.layout)
    elif (name in _MOVES and not (name == "pad" and descriptor.value)) or _only_picks(node):
        moved = b.redo(node, {"input": x})
    else:
        return None
    return b("dequantize", moved) if node.output.info.data_type is DataType.F32 else None


def take_integers(b: Rewriter, node: Node) -> Value | None:
    name, integers = node.operator.name, {port: _integers(b, x) for port, x in node.inputs.items()}
    if name == "quantize" and (x := integers["input"]):
        return x if stored_alike(x.info, node.output.info) else b.redo(node, {"input": x})
    if node.output.info.data_type is not DataType.F32 or b.is_fixed(node.output):
        return None
    if name in _ON_REAL_VALUES and all(integers.values()):
        return b.redo(node, {port: x for port, x in integers.items() if x}, output_data_type=DataType.F32)
    if name not in _PRODUCTS:
        return None
    ports = (*node.operator.inputs, *node.operator.optional_inputs)
    x, w, bias = integers[ports[0]], integers[ports[1]], node.inputs.get(ports[2])
    if not x or not w or x.info.itemsize > 1 or w.info.itemsize > 1:
        return None
    inputs = {ports[0]: x, ports[1]: w}
    if bias:
        with np.errstate(all="ignore"):
            units = np.rint(b.known(bias).astype(np.float64) / sum_scales(x.info, w.info))
        if not (abs(units) < 2**31).all():
            return None
        inputs[ports[2]] = b.constant(units, DataType.S32)
    return b.redo(node, inputs, output_data_type=DataType.F32)


def give_integers(b: Rewriter, node: Node) -> Value | None:
    """The node before a `quantize` stores its result in that form."""
    if node.operator.name != "quantize" or node.descriptor.rounding_policy != "TO_NEAREST_EVEN":
        return None
    x, y = node.inputs["input"], node.output.info
    earlier = b.made_by(x, *_PRODUCTS, *_ON_REAL_VALUES, alone=True)
    if earlier and x.info.data_type is DataType.F32 and y.data_type in AFFINE and y.quantization_axis is None:
        return b.redo(earlier, output_data_type=y.data_type, output_quantization=y.quantization)
    return None


def _integers(b: Rewriter, real: Value | None) -> Value | None:
    node = real and real.info.data_type is DataType.F32 and b.made_by(real, "dequantize")
    return node.inputs["input"] if node and node.inputs["input"].info.data_type in AFFINE else None


def _only_picks(node: Node) -> bool:
    if node.operator.name == "resample":
        return all(taps.each == 1 for taps in node.descriptor.taps)
    return node.operator.name == "pooling" and node.descriptor.pool_type == "MAX"
