"""Networks that are built layer by layer, to see what a back end makes of whole programs."""

import numpy as np

from engine.graph.builder import Builder
from engine.graph.passes import optimized
from engine.graph.tracing import Traced
from schemas import DataType, Tensor
from tests.opencl.devices import whole_numbers

CLAMP = {"function": "LU_BOUNDED_RELU", "a": 9, "b": -9}


class Network:
    """Layers on maps of whole numbers with channels last, which all back ends compute exactly."""

    def __init__(self, engine, seed=0, channels=8, shape=(2, 4, 6)):
        self.engine, self.rng, self.b = engine, np.random.default_rng(seed), Builder()
        self.input = Tensor(whole_numbers(self.rng, *shape, channels), layout="NHWC")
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
        method = "GEMM" if taps > 1 and groups == 1 else "AUTO"  # Winograd's method would round.
        how = {"groups": groups, "pad_stride_info": same, "activation": CLAMP, "method": method}
        return self.b("convolution", self.b.in_layout(x, "NHWC"), weights, **how)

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
        planner, own = self.engine.planner, self.engine.backend
        got, want = (planner.compile(Traced.of(program), on).run({"x": self.input}) for on in (own, "reference"))
        for name, y in want.items():
            np.testing.assert_array_equal(got[name].array, y.array)
        return [name for names in planner.backends[own].kernels(program) for name in names]
