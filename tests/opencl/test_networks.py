"""What the back end makes of whole programs: few launches, and weights that stay narrow."""

import numpy as np
import pytest

from engine.graph.builder import Builder
from engine.graph.passes import optimized
from engine.graph.tracing import Traced
from engine.program.target import F32_KERNELS
from schemas import DataType, Tensor
from tests.kernels.harness import engine_for
from tests.opencl.devices import launches, results, whole_numbers


class Network:
    """Layers on maps of whole numbers with channels last, which all back ends compute exactly."""

    def __init__(self, seed, channels=8):
        self.rng, self.b = np.random.default_rng(seed), Builder()
        self.input = Tensor(whole_numbers(self.rng, 2, 4, 6, channels), layout="NHWC")
        self.x = self.b.program.add_input("x", self.input.info)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, *shape):
        return self.b.constant(whole_numbers(self.rng, *shape), DataType.F32)

    def convolve(self, x, outputs, taps=1, groups=1):
        weights, same = (
            self.constant(outputs, taps, taps, x.info.shape[3] // groups),
            {"pad_x": taps // 2, "pad_y": taps // 2},
        )
        clamp = {"function": "LU_BOUNDED_RELU", "a": 9, "b": -9}
        return self.b(
            "convolution", self.b.in_layout(x, "NHWC"), weights, groups=groups, pad_stride_info=same, activation=clamp
        )

    def grow(self, x, earlier):
        b, channels = self.b, x.info.shape[3]
        alike = self.pick([y for y in earlier if y.info.shape == x.info.shape])
        match self.pick(["dense", "dense", "depthwise", "add", "slice", "join", "join", "permute", "pad", "product"]):
            case "dense":
                return self.convolve(x, self.pick([1, 3, 8, channels]), self.pick([1, 3]))
            case "depthwise":
                return self.convolve(x, channels, 3, channels)
            case "add":
                y = b.apply("ADD", *self.rng.permutation([self.convolve(x, channels), alike]))
                return b.activate(y, *self.pick([("RELU",), ("ABS",), ("IDENTITY",)]))
            case "slice":
                axis = self.pick([0, 1, 2, 3, 3, 3])
                middle = x.info.shape[axis] // 2
                part = self.pick([slice(middle, None), slice(middle + 1), slice(None, None, 2), slice(None, None, -1)])
                return b.slice(x, {axis: part})
            case "join":
                return b.concatenate([x, alike, self.pick([x, self.convolve(x, channels)])], self.pick([0, 1, 3, 3]))
            case "permute":
                return b.in_layout(b.permute(x, self.pick([(0, 2, 1, 3), (0, 3, 1, 2), (1, 0, 2, 3)])), "NHWC")
            case "pad":
                mode = self.pick(["CONSTANT", "SYMMETRIC"])
                return b("pad", x, pad_list=[[0, 0], [1, 0], [0, 1], [0, self.pick([0, 1])]], mode=mode)
        other = self.pick([b.permute(alike, (0, 1, 3, 2)), self.constant(channels, 5)])
        y = b("gemm", x, other)
        y = b.apply("ADD", y, self.constant(*self.pick([y.info.shape[3:], (y.info.shape[2], 1)])))
        return b.in_layout(b.activate(y, "LU_BOUNDED_RELU", 9, -9), "NHWC")

    def check(self, *outputs, target=None):
        """Returns the launches."""
        program = optimized(self.b.program.leading_to({str(n): y for n, y in enumerate(outputs)}), target)
        engine = engine_for("opencl")
        got, want = (results(engine, program, backend, x=self.input) for backend in ("opencl", "reference"))
        for pair in zip(got, want, strict=True):
            np.testing.assert_array_equal(*pair)
        return launches(engine, program)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", range(0, 240, 60))
def test_random_networks_keep_their_results(seeds):
    for seed in range(seeds, seeds + 60):
        net = Network(seed)
        maps = [net.x]
        for _ in range(net.rng.integers(3, 10)):
            maps.append(net.b.in_layout(net.grow(net.pick(maps[-2:]), maps), "NHWC"))
        assert net.check(maps[-1], net.pick(maps), target=net.pick([None, F32_KERNELS])), seed


def test_a_block_that_splits_adds_and_joins_is_only_its_convolutions():
    net = Network(0)
    both = net.convolve(net.x, 16)
    first, second = (net.b.slice(both, {3: part}) for part in (slice(8), slice(8, None)))
    third = net.b.activate(net.b.apply("ADD", second, net.convolve(second, 8, 3)), "RELU")
    y = net.convolve(net.b.concatenate([first, second, third], 3), 8)
    assert net.check(y, target=F32_KERNELS) == ["convolve"] * 3


def test_a_matrix_product_takes_its_bias_and_activation_or_residual():
    net = Network(0)
    b = net.b
    y = b.activate(b.apply("ADD", b("gemm", net.x, net.constant(8, 16)), net.constant(16)), "ABS")
    y = b.apply("ADD", b.apply("ADD", b("gemm", y, net.constant(16, 8)), net.constant(8)), net.x)
    assert net.check(y, target=F32_KERNELS) == ["convolve"] * 2


@pytest.mark.parametrize(("outputs", "groups"), [(64, 1), (64, 64), (2, 1)])
@pytest.mark.parametrize(
    ("data_type", "quantization"),
    [
        ("F16", None),
        ("QASYMM8", {"scale": 0.5, "offset": 2}),
        ("QSYMM8", {"axis": 0}),
        ("QSYMM8", {"axis": 1}),
    ],
)
def test_narrow_weights_beside_floats_keep_their_width(data_type, quantization, outputs, groups):
    """But for those whose scale changes within a sum."""
    net, engine = Network(0, channels=64), engine_for("opencl")
    stored = (whole_numbers(net.rng, outputs, 3, 3, 64 // groups) + 2).astype(DataType(data_type).dtype)
    if axis_given := quantization and "axis" in quantization:
        quantization = quantization | {"scale": 2.0 ** (np.arange(stored.shape[quantization["axis"]]) % 3)}
    weights = net.b.constant(Tensor(stored, data_type=data_type, quantization=quantization))
    if quantization:
        weights = net.b("dequantize", weights)
    net.check(y := net.b("convolution", net.x, weights, groups=groups))
    plan = engine.planner.compile(Traced.of(net.b.program.leading_to({"y": y})), "opencl")
    width = 4 if axis_given and quantization["axis"] else stored.itemsize
    assert max(packed.nbytes for packed in plan.weights) == width * stored.size
