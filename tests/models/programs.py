"""Random programs that the passes rewrite, on values where one rounding decides: ties and exact quotients."""

import numpy as np

from engine.graph.builder import Builder
from schemas import DataType, Tensor

NUMBERS = [41, 3, 6, 7, 49, 0.1, 1 / 3, 0.5, 2, -1, 0, -0.0, 1, 1.0000001]
EXTREMES = [1e30, 1e-30, 3e38, 1e-39, np.inf, np.nan]


class RandomProgram:
    """Each method named `grow_*` adds a few nodes after an F32 tensor of rank 4, and returns another."""

    def __init__(self, seed):
        self.rng, self.b = np.random.default_rng(seed), Builder()
        self.is_extreme = self.rng.random() < 0.25
        values = self.rng.integers(-6, 7, (1, 3, 4, 4)) * self.pick([41, 49, 7, 3, 1, 0.5])
        if self.is_extreme:
            values = np.where(self.rng.random(values.shape) < 0.2, self.rng.choice(EXTREMES, values.shape), values)
        self.input = Tensor(values.astype(np.float32))
        self.tensors, outputs = [self.b.program.add_input("x", self.input.info)], []
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")] + [self.grow_arithmetic] * 4
        for _ in range(self.rng.integers(2, 8)):
            x = self.tensors[-1] if self.rng.random() < 0.85 else self.pick(self.tensors)
            self.tensors.append(self.pick(growers)(x))
            if self.rng.random() < 0.15:
                outputs.append(self.decide(self.tensors[-1]))
        outputs.append(self.decide(self.tensors[-1]) if self.rng.random() < 0.7 else self.tensors[-1])
        self.program = self.b.program.leading_to({str(n): y for n, y in enumerate(outputs)})

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, values):
        return self.b.constant(values, DataType.F32)

    def decide(self, x):
        match self.pick(["cast", "cast", "arg_max", "top_k", "quantize"]):
            case "cast":
                return self.b.cast(x, self.pick([DataType.S32, DataType.U8, DataType.BOOL]))
            case "arg_max":
                return self.b("reduce", x, operation="ARG_MAX", axes=[self.pick([1, 3])])
            case "top_k":
                self.b("top_k", x, k=1)
                return self.b.program.nodes[-1].outputs["indices"]
        return self.quantized(x, self.pick([2, 0.1, 82, 1]), self.pick(["TO_NEAREST_EVEN", "TO_ZERO", "TO_NEAREST_UP"]))

    def quantized(self, x, scale, rounding="TO_NEAREST_EVEN"):
        data_type, offset = self.pick([("QASYMM8", 128), ("QASYMM8_SIGNED", -3), ("QASYMM8_SIGNED", 0)])
        quantization = {"scale": scale, "offset": offset}
        return self.b("quantize", x, data_type=data_type, quantization=quantization, rounding_policy=rounding)

    def grow_arithmetic(self, x):
        number = self.constant(self.pick(NUMBERS + EXTREMES * self.is_extreme))
        operands = (x, number) if self.rng.random() < 0.8 else (number, x)
        return self.b.apply(self.pick(["ADD", "SUB", "MUL", "MUL", "DIV", "DIV", "MAX"]), *operands)

    def grow_per_channel(self, x):
        numbers = self.constant(self.rng.choice(NUMBERS, (x.info.shape[1], 1, 1)))
        return self.b.apply(self.pick(["ADD", "MUL", "DIV"]), x, numbers)

    def grow_branches(self, x):
        other = self.pick([y for y in self.tensors if y.info.shape == x.info.shape])
        if self.rng.random() < 0.3:
            return self.b.concatenate([x, other], self.pick([1, 2]))
        return self.b.apply(self.pick(["ADD", "SUB", "MUL", "MIN"]), x, other)

    def grow_activation(self, x):
        return self.b.activate(x, *self.pick([("RELU",), ("ABS",), ("BOUNDED_RELU", 6), ("LINEAR", 0.1, 0)]))

    def grow_hard_swish(self, x):
        """Its input is bounded, since the activation has no product x · 6 that overflows on the way."""
        b, x = self.b, self.b.apply("MIN", x, 1e30)
        gate = b.activate(b.apply("ADD", x, 3), "LU_BOUNDED_RELU", 6, 0)
        if self.rng.random() < 0.5:
            return b.apply("DIV", b.apply("MUL", x, gate), 6)
        return b.apply("MUL", x, b.apply("DIV", gate, 6))

    def grow_rounding(self, x):
        if self.rng.random() < 0.3:
            return self.b.cast(self.b.cast(x, DataType.S32), DataType.F32)
        return self.b("dequantize", self.quantized(x, self.pick([2, 0.1, 41, 1])))

    def grow_joined_bytes(self, x):
        parts = [self.b("dequantize", self.quantized(y, self.pick([2, 0.1, 1]))) for y in (x, self.grow_activation(x))]
        return self.b("dequantize", self.quantized(self.b.concatenate(parts, self.pick([1, 3])), self.pick([2, 1])))

    def grow_gated_bytes(self, x):
        """As a quantizer writes x · gate(x): each step is rounded to bytes."""
        x = self.b("dequantize", self.quantized(x, self.pick([2, 1])))
        gate = self.b("dequantize", self.quantized(self.grow_activation(x), self.pick([0.1, 1])))
        return self.b("dequantize", self.quantized(self.b.apply("MUL", x, gate), self.pick([2, 41])))

    def grow_other_storage(self, x):
        b, axis = self.b, self.pick([1, 3])
        match self.pick(["per channel", "wide", "half", "layout"]):
            case "per channel":
                scales = {"scale": [2.0 ** (n % 3) for n in range(x.info.shape[axis])], "axis": axis}
                return b("dequantize", b("quantize", x, data_type="QSYMM8", quantization=scales))
            case "wide":
                return b("dequantize", b("quantize", x, data_type="QSYMM16", quantization={"scale": 0.5}))
            case "half":
                return b.cast(b.permute(b.cast(x, DataType.F16), (0, 1, 3, 2)), DataType.F32)
        return b.in_layout(b.activate(b.in_layout(x, "NHWC"), "RELU"), "NCHW")

    def grow_halves(self, x):
        """Arithmetic that is stored as F16 on the way, and then decides integers."""
        b, y = self.b, self.b.cast(x, DataType.F16)
        if self.rng.random() < 0.5:
            weights = b.constant(self.rng.integers(-3, 4, (3, x.info.shape[1], 1, 1)), DataType.F16)
            y = b("convolution", b.cast(b.cast(x, DataType.S8), DataType.F16), weights)
        for _ in range(self.rng.integers(1, 4)):
            y = b.apply(self.pick(["ADD", "MUL", "DIV"]), y, self.pick(NUMBERS))
            if self.rng.random() < 0.3:
                y = b.activate(y, *self.pick([("RELU",), ("ABS",), ("BOUNDED_RELU", 0.1)]))
        return b.cast(b.cast(y, DataType.S32), DataType.F32)

    def grow_reduction(self, x):
        greatest = self.b("reduce", x, operation="MAX", axes=[self.pick([1, 2, -1])], keep_dims=True)
        return self.b.apply("SUB", x, greatest)

    def grow_matrix_product(self, x):
        """It multiplies bytes, so that its sums are exact in any order."""
        b, depth, columns = self.b, x.info.shape[3], self.pick([1, 2, 4])
        axis, is_transposed = self.pick([0, 1]), self.pick([False, True])
        weights = self.rng.integers(-3, 4, (columns, depth) if is_transposed else (depth, columns), np.int8)
        scales = {"scale": [2.0 ** -(n % 3) for n in range(weights.shape[axis])], "axis": axis}
        w = b("dequantize", b.constant(Tensor(weights, data_type="QSYMM8", quantization=scales)))
        c = self.constant(self.rng.integers(-8, 9, self.pick([(), (columns,), (x.info.shape[2], 1)])) / 8)
        factors = {"alpha": self.pick([1, 1, 2]), "beta": self.pick([1, 1, 0.5]), "transpose_b": is_transposed}
        return b("gemm", b("dequantize", self.quantized(x, 1)), w, self.pick([c, None]), **factors)

    def grow_float_product(self, x):
        """Of whole numbers, likewise."""
        weights = self.constant(self.rng.integers(-3, 4, (x.info.shape[3], self.pick([1, 2, 4]))))
        return self.b("gemm", self.b.cast(self.b.cast(x, DataType.S8), DataType.F32), weights)

    def grow_shuffle(self, x):
        b, (items, channels, *sides) = self.b, x.info.shape
        pairs = b.reshape(b.concatenate([x, self.grow_activation(x)], 1), [items, 2, channels, *sides])
        return b.reshape(b.permute(pairs, (0, 2, 1, 3, 4)), [items, 2 * channels, *sides])

    def grow_move(self, x):
        b, (_, channels, height, width) = self.b, x.info.shape
        match self.pick(["permute", "reshape", "pad", "slice", "pool", "gather"]):
            case "permute":
                return b.permute(x, self.pick([(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2)]))
            case "reshape":
                return b("reshape", x, shape=[1, height, width, channels])
            case "pad":
                return b("pad", x, pad_list=[[0, 0], [0, 0], [1, 0], [0, 1]], value=self.pick([0, 0, 1]))
            case "slice":
                return b.slice(x, {3: slice(None, None, -1)})
            case "pool":
                stated = self.pick([{}, {"output_data_type": "F32"}])
                return b("pooling", x, pool_type="MAX", pool_size={"width": min(2, width), "height": 1}, **stated)
        return b("gather", x, b.constant([0, channels - 1, 0], DataType.S32), axis=1)

    def grow_convolution(self, x):
        """Its input is whole numbers, so that its sums are exact in any order."""
        b, kernels = self.b, self.pick([1, 3, 4])
        weights = self.rng.integers(-3, 4, (kernels, x.info.shape[1], 1, 1))
        bias = self.constant(self.rng.integers(-8, 9, kernels) * self.pick([1, 0.125]))
        if self.rng.random() < 0.5:
            x, w = b.cast(b.cast(x, DataType.S8), DataType.F32), self.constant(weights)
        else:
            scales = self.pick([{"scale": 0.5}, {"scale": [2.0**-n for n in range(kernels)], "axis": 0}])
            stored = Tensor(weights.astype(np.int8), data_type="QSYMM8", quantization=scales)
            x, w = b("dequantize", self.quantized(x, self.pick([1, 2]))), b("dequantize", b.constant(stored))
        if self.rng.random() < 0.3:
            x = b("pad", x, pad_list=[[0, 0], [0, 0], [1, 1], [0, 1]])
        y = b("convolution", x, w, self.pick([bias, None]))
        if self.rng.random() < 0.2:
            return b.activate(y, "RELU")
        if self.rng.random() < 0.3:
            mean, variance = (self.constant(self.rng.integers(1, 50, kernels)) for _ in range(2))
            return b("batch_normalization", y, mean, variance)
        return y
