"""TFLite models whose types and scales are not the usual ones."""

import numpy as np

from tests.models.making import TfLite, noise, schema

KINDS = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
BYTES, WIDE = ("int8", "uint8"), ("int32", "int64")
_RANGES = {
    schema.BuiltinOperator.TANH: (2**-7, 128),
    schema.BuiltinOperator.L2_NORMALIZATION: (2**-7, 128),
    schema.BuiltinOperator.LOG_SOFTMAX: (2**-4, 255),
}


class Quantized(TfLite):
    """Takes int16 as well, which has no zero point, int8 weights and an int64 bias."""

    def __init__(self, dtype):
        super().__init__(0.04 / 64 if dtype == np.int16 else 0.04, dtype)

    def tensor(self, shape=(), dtype=np.float32, values=None, scales=None, offset=0, axis=0):
        if self.dtype == np.int16 and dtype == np.float32 and scales is None:
            dtype, scales = np.int16, [self.step]
        return super().tensor(shape, dtype, values, scales, offset, axis)

    def weights(self, values, axis=0):
        if self.dtype != np.int16:
            return super().weights(values, axis)
        self.dtype = np.int8
        w, narrow = super().weights(values, axis)
        self.dtype, units = np.int16, self.graph.tensors[narrow].quantization.scale
        bias = (noise(len(units)) / units).astype(np.int64)
        return w, self.tensor(bias.shape, np.int64, bias, units)

    def _stored(self, values):
        if self.dtype == np.int16 and values.dtype == np.float32:
            return (values / self.step).astype(np.int16)
        return super()._stored(values)


class Plain(TfLite):
    """Its floats become integers that state no scale."""

    def __init__(self, dtype):
        super().__init__()
        self.plain = np.dtype(dtype)

    def tensor(self, shape=(), dtype=np.float32, values=None, scales=None, offset=0, axis=0):
        is_real = dtype == np.float32 and scales is None
        return super().tensor(shape, self.plain if is_real else dtype, values, scales, offset, axis)

    def _stored(self, values):
        if values.dtype != np.float32:
            return values
        if self.plain.kind == "b":
            return values > 0
        whole = np.nan_to_num(values * 4).clip(-100, 100).round()
        return (np.where(whole == 0, 1, whole) + 100 * (self.plain.kind == "u")).astype(self.plain)


def tensors_of(m, kinds):
    return [tensor for tensor in m.graph.tensors if KINDS[tensor.type] in kinds]


def restate(tensor, scale, offset=0):
    tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[offset])


def as_built(m, outputs):
    """The scales that a converter would state."""


def other_scales(m, outputs):
    """Each tensor has a scale of its own. So no bias has the product of two."""
    rng = np.random.default_rng(0)
    for tensor in tensors_of(m, (*BYTES, "int16", *WIDE)):
        if stated := tensor.quantization:
            stated.scale = [scale * rng.uniform(0.6, 1.6) for scale in stated.scale]


def other_zero_points(m, outputs):
    rng = np.random.default_rng(0)
    for tensor in tensors_of(m, (*BYTES, "int16", *WIDE)):
        if stated := tensor.quantization:
            stated.zeroPoint = [stated.zeroPoint[0] + int(rng.integers(1, 20))] * len(stated.scale)


def other_outputs(m, outputs):
    for tensor in (m.graph.tensors[index] for index in outputs):
        if stated := tensor.quantization:
            restate(tensor, stated.scale[0] * 1.7, stated.zeroPoint[0] - 9 * (KINDS[tensor.type] in BYTES))


def unscaled_outputs(m, outputs):
    for index in outputs:
        m.graph.tensors[index].quantization = None


def unscaled_inputs(m, outputs):
    for index in m.graph.inputs:
        m.graph.tensors[index].quantization = None


def scales_on_all_wide(m, outputs):
    """Sizes, axes, indices, biases and floats."""
    for tensor in tensors_of(m, (*WIDE, "float32")):
        restate(tensor, 0.37)


def no_scales_on_wide(m, outputs):
    for tensor in tensors_of(m, WIDE):
        tensor.quantization = None


def scales_of_zero(m, outputs):
    for tensor in m.graph.tensors:
        restate(tensor, 0)


def negative_scales(m, outputs):
    for tensor in m.graph.tensors:
        restate(tensor, -0.5, 300)


def fixed_ranges(m, outputs):
    """The only scales that LiteRT lets the results of SOFTMAX, TANH and their like have."""
    last = m.model.operatorCodes[-1].builtinCode
    for tensor in (m.graph.tensors[index] for index in outputs):
        if (kind := KINDS[tensor.type]) == "int16":
            restate(tensor, 2**-15)
        elif kind in BYTES:
            scale, offset = _RANGES.get(last, (2**-8, 0))
            restate(tensor, scale, offset - 128 * (kind == "int8"))
