"""Matrix products."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import broadcast_shape, require_broadcast_to, require_data_type, require_rank
from engine.operators.common.results import stored
from engine.operators.nn.pointwise.activation import linear
from engine.operators.nn.products.operands import (
    Product,
    are_bytes,
    bias_types,
    check_bias,
    check_factors,
    factors_of,
    finished,
    product_into,
    product_result,
    sum_scales,
)
from engine.primitives import Slide, Strides, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataLayout,
    DataType,
    ElementwiseOperation,
    FullyConnectedDescriptor,
    GEMMDescriptor,
    InvalidRequestError,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import FLOATS, REAL
from schemas.values import Array

_RANKS = range(2, 7)


class FullyConnected(Operator[FullyConnectedDescriptor]):
    """input · weightsᵀ + bias, then the activation.

    The input keeps its first axis, and the rest is flattened in stored order to K values. The weights are [M, K].
    """

    name = "fully_connected"
    traits = (Trait.PRODUCT, Trait.TAKES_EPILOGUE)
    descriptor = FullyConnectedDescriptor
    data_types = REAL
    inputs = ("input", "weights")
    optional_inputs = ("bias",)
    weights = ("weights", "bias")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 3], "data": [1, 2, 3]},
            "weights": {"data_type": "F32", "shape": [2, 3], "data": [1, 1, 1, 1, 0, -1]},
        },
        "descriptor": {"activation": {"function": "RELU"}},
    }
    workloads = (({"data_type": "F32", "shape": [1, 1280]}, {}, {"data_type": "F32", "shape": [1000, 1280]}),)

    def infer(self, inputs: Infos, descriptor: FullyConnectedDescriptor) -> Infos:
        x, w = inputs["input"], inputs["weights"]
        require_rank("input", x, _RANKS)
        require_rank("weights", w, [2])
        check_factors(inputs, "input", "weights", channel_axis=0)
        if w.shape[1] != (depth := math.prod(x.shape[1:])):
            raise InvalidRequestError(
                f"expected {depth} columns, one per value of an input item, got {list(w.shape)}", "inputs.weights.shape"
            )
        check_bias(inputs, w.shape[0])
        return {"output": product_result(x, w, descriptor, [x.shape[0], w.shape[0]], layout=DataLayout.UNKNOWN)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: FullyConnectedDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, w = factors_of(inputs["input"], inputs["weights"])
        sums, infos = x.reshape(len(x), w.shape[1]) @ w.T, (inputs["input"].info, inputs["weights"].info)
        return {"output": finished(sums, *infos, inputs.get("bias"), descriptor.activation, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: FullyConnectedDescriptor, outputs: Values) -> None:
        x, w, y = inputs["input"], inputs["weights"], outputs["output"]
        with product_into(y, schedule, x, w, inputs.get("bias"), descriptor.activation) as operands:
            a = View.reshaped(operands.source, [1, x.info.shape[0], w.info.shape[1]])
            multiply(schedule, operands, a, View.reshaped(operands.weights, [1, *w.info.shape]))

    def work(self, inputs: Infos, descriptor: FullyConnectedDescriptor, outputs: Infos) -> int:
        return super().work(inputs, descriptor, outputs) + inputs["input"].shape[0] * inputs["weights"].size // 4


class _Operand(NamedTuple):
    """`a` or `b` as `lines` of `depth` values: the rows of `a`, or the columns of `b`."""

    batch: tuple[int, ...]
    lines: int
    depth: int
    lines_last: bool
    interleaved: int = 0
    """How many lines share a row, if it came reshaped."""

    def of_array(self, x: Array) -> Array:
        if self.interleaved:
            blocks = x.reshape(*x.shape[:-1], self.depth, self.interleaved).swapaxes(-1, -2)
            return blocks.reshape(*self.batch, x.shape[-2] * self.interleaved, self.depth)[..., : self.lines, :]
        return x.swapaxes(-1, -2) if self.lines_last else x

    def of_value(self, schedule: Schedule, x: Value, batch: tuple[int, ...]) -> View:
        """As [items, lines, depth], with one item if the operand has only one."""
        items = math.prod(self.batch)
        if items not in (1, math.prod(batch)):
            x, items = schedule.gathered(View.of(x).broadcast(batch + x.info.shape[-2:])), math.prod(batch)
        view = View.reshaped(x, [items, *x.info.shape[-2:]])
        if not self.interleaved:
            return view.permuted([0, 2, 1]) if self.lines_last else view
        plain = schedule.gathered(view.split(2, self.depth, self.interleaved).permuted([0, 1, 3, 2]))
        return View.reshaped(plain, [items, view.shape[1] * self.interleaved, self.depth]).sliced(1, range(self.lines))


class GEMM(Operator[GEMMDescriptor]):
    """alpha·op(a)·op(b) + beta·c, where op transposes if it is asked to.

    The axes before the last two, and `c`, broadcast as in NumPy. With a quantized `a`, `c` is S32 and counts in the
    product of the scales. It is added in integers, as a bias is, if it has the shape [N] and alpha and beta are 1.
    """

    name = "gemm"
    traits = (Trait.PRODUCT,)
    descriptor = GEMMDescriptor
    data_types = REAL
    inputs = ("a", "b")
    optional_inputs = ("c",)
    weights = ("b", "c")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "a": {"data_type": "F32", "shape": [2, 2], "data": [1, 2, 3, 4]},
            "b": {"data_type": "F32", "shape": [2, 2], "data": [1, 0, 1, 1]},
        },
        "descriptor": {"alpha": 0.5},
    }
    workloads = (({"data_type": "F32", "shape": [512, 512]}, {}, {"data_type": "F32", "shape": [512, 512]}),)

    def infer(self, inputs: Infos, descriptor: GEMMDescriptor) -> Infos:
        for name in self.inputs:
            require_rank(name, inputs[name], _RANKS)
        x, w, (a, b) = inputs["a"], inputs["b"], _operands(inputs["a"], inputs["b"], descriptor)
        check_factors(inputs, "a", "b", channel_axis=-1 if b.interleaved else w.rank - 2 + b.lines_last)
        if a.depth != b.depth:
            raise InvalidRequestError(
                f"expected a depth of {a.depth}, as a has, got {b.depth} in {list(w.shape)}", "inputs.b.shape"
            )
        info = descriptor.gemm_info.reshape_info
        for name, size in zip("mnk", (a.lines, b.lines, a.depth), strict=True):
            if info and getattr(info, name) != size:
                raise InvalidRequestError(
                    f"expected {size}, as the operands have, got {getattr(info, name)}",
                    f"descriptor.gemm_info.reshape_info.{name}",
                )
        shape = (*broadcast_shape("b", b.batch, a.batch), a.lines, b.lines)
        if c := inputs.get("c"):
            require_data_type("c", c, bias_types(x))
            require_broadcast_to("c", c, shape)
        y = product_result(x, w, descriptor, shape, layout=DataLayout.UNKNOWN)
        if y.data_type is DataType.S32 and not _is_plain(c, y, descriptor):
            raise UnsupportedError("S32 takes an alpha and beta of 1, and a c of [N]", "descriptor.output_data_type")
        return {"output": y}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: GEMMDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, w, c, y = inputs["a"].info, inputs["b"].info, inputs.get("c"), outputs["output"]
        a, b = map(_Operand.of_array, _operands(x, w, descriptor), factors_of(inputs["a"], inputs["b"]))
        sums = a @ b.swapaxes(-1, -2)
        if _is_plain(None if c is None else c.info, y, descriptor):
            return {"output": finished(sums, x, w, c, None, y)}
        real = descriptor.alpha * sums * (sum_scales(x, w) if are_bytes(x, w) else 1)
        if c is not None and descriptor.beta:
            real += descriptor.beta * c.array.astype(np.float64) * _unit_of_c(x, w)
        return {"output": stored(real, y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GEMMDescriptor, outputs: Values) -> None:
        x, w, c, y = inputs["a"], inputs["b"], inputs.get("c"), outputs["output"]
        plain, adds = _is_plain(c.info if c else None, y.info, descriptor), c if descriptor.beta else None
        target = y if plain else schedule.f32_beside(y)
        with product_into(target, schedule, x, w, c if plain else None, None) as operands:
            a, b = _operands(x.info, w.info, descriptor)
            batch = y.info.shape[:-2]
            views = a.of_value(schedule, operands.source, batch), b.of_value(schedule, operands.weights, batch)
            multiply(schedule, operands, *views)
        if plain:
            return
        if adds is None:
            schedule.pointwise(y, [target], linear(descriptor.alpha))
            return
        adds, unit = schedule.as_f32(adds), schedule.constant(_unit_of_c(x.info, w.info), DataType.F32)
        scaled = schedule.temporary(DataType.F32, np.broadcast_shapes(adds.info.shape, unit.info.shape), adds)
        schedule.pointwise(scaled, [adds, unit], ElementwiseOperation.MUL, linear(descriptor.beta))
        schedule.pointwise(y, [target, scaled], linear(descriptor.alpha), ElementwiseOperation.ADD)

    def unchanging_inputs(self, descriptor: GEMMDescriptor) -> tuple[str, ...]:
        return ("b",) if descriptor.gemm_info.reshape_b_only_on_first_run else ()

    def work(self, inputs: Infos, descriptor: GEMMDescriptor, outputs: Infos) -> int:
        a, _ = _operands(inputs["a"], inputs["b"], descriptor)
        return super().work(inputs, descriptor, outputs) + outputs["output"].size * a.depth // 4


def multiply(schedule: Schedule, operands: Product, a: View, b: View) -> None:
    """Both are [items, lines, depth], and either may have one item for all."""
    items, (_, m, k), n = max(a.shape[0], b.shape[0]), a.shape, b.shape[1]
    (a_item, a_line, a_element), (b_item, b_line, b_element) = (
        [stride // view.value.info.itemsize for stride in view.broadcast(view.shape).strides] for view in (a, b)
    )
    primitive = operands.convolve(
        source=a.value,
        weights=b.value,
        items=items,
        rows=Slide.still(1),
        columns=Slide.still(m),
        groups=1,
        channels=k,
        output_channels=n,
        source_strides=Strides(0, a_item, 0, a_line, a_element),
        weight_strides=Strides(0, b_line, 0, 0, b_element),
        target_strides=Strides(0, m * n, 0, n, 1),
        weights_per_item=b_item,
    )
    schedule.add(primitive)


def _operands(a: TensorInfo, b: TensorInfo, descriptor: GEMMDescriptor) -> tuple[_Operand, _Operand]:
    info = descriptor.gemm_info
    first, second = _plain(a, descriptor.transpose_a), _plain(b, not descriptor.transpose_b)
    if (sizes := info.reshape_info) and info.is_a_reshaped:
        first = _reshaped("a", a, sizes.m, sizes.k, 4 * sizes.mult_interleave4x4_height, descriptor.transpose_a)
    if sizes and info.is_b_reshaped:
        width = 16 // b.itemsize * sizes.mult_transpose1xW_width
        second = _reshaped("b", b, sizes.n, sizes.k, width, descriptor.transpose_b)
    return first, second


def _plain(x: TensorInfo, lines_last: bool) -> _Operand:
    lines, depth = x.shape[:-3:-1] if lines_last else x.shape[-2:]
    return _Operand(x.shape[:-2], lines, depth, lines_last)


def _reshaped(name: str, x: TensorInfo, lines: int, depth: int, interleaved: int, transposed: bool) -> _Operand:
    if transposed:
        raise InvalidRequestError(f"{name} is reshaped, so leave this out", f"descriptor.transpose_{name}")
    if x.shape[-2:] != (expected := (-(-lines // interleaved), depth * interleaved)):
        raise InvalidRequestError(
            f"expected it to end in {list(expected)}, from reshape_info, got {list(x.shape)}", f"inputs.{name}.shape"
        )
    if not lines:
        raise InvalidRequestError(f"expected at least one element, got {list(x.shape)}", f"inputs.{name}.shape")
    return _Operand(x.shape[:-2], lines, depth, False, interleaved)


def _is_plain(c: TensorInfo | None, y: TensorInfo, descriptor: GEMMDescriptor) -> bool:
    """Whether it is a product with at most a bias."""
    return descriptor.alpha == 1 and (c is None or (descriptor.beta == 1 and c.shape == y.shape[-1:]))


def _unit_of_c(a: TensorInfo, b: TensorInfo) -> Array:
    return np.ones(1, np.float32) if a.data_type in FLOATS else sum_scales(a, b)
