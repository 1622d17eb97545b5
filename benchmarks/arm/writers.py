"""Writes the same layers, with the same random weights, as ONNX and as TFLite."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.models.making import Onnx, TfLite

BINS, CLASSES = 16, 80
"""A detector gives each side of a box as a distribution over so many distances."""


class Map(NamedTuple):
    """A square map. `tensor` is its name or number in the file."""

    tensor: Any
    side: int
    channels: int


class Writer(ABC):
    def __init__(self, side: int) -> None:
        self.side = side
        self._random = np.random.default_rng(0)

    def weights(self, *shape: int) -> tuple[np.ndarray, np.ndarray]:
        """With their bias, at a size that keeps the maps near 1. The output channels come first."""
        weights = self._random.normal(0, 1.2 / np.sqrt(np.prod(shape[1:])), shape)
        return weights.astype(np.float32), self._random.normal(0, 0.3, shape[0]).astype(np.float32)

    def grid(self, levels: list[Map]) -> tuple[np.ndarray, np.ndarray]:
        """The centres of all cells in units of cells, as [1, 2, cells], and each cell's side in pixels."""
        centres = np.concatenate([np.indices((x.side, x.side))[::-1].reshape(2, -1) + 0.5 for x in levels], 1)
        strides = np.concatenate([np.full(x.side**2, self.side / x.side) for x in levels])
        return centres[None].astype(np.float32), strides.astype(np.float32)

    @abstractmethod
    def input(self) -> Map: ...

    @abstractmethod
    def convolve(
        self, x: Map, channels: int, taps: int = 1, stride: int = 1, depthwise: bool = False, activation: str = ""
    ) -> Map: ...

    @abstractmethod
    def add(self, a: Map, b: Map, activation: str = "") -> Map: ...

    @abstractmethod
    def join(self, parts: list[Map]) -> Map: ...

    @abstractmethod
    def halve(self, x: Map) -> list[Map]: ...

    @abstractmethod
    def max_pool(self, x: Map, taps: int, stride: int) -> Map: ...

    @abstractmethod
    def upsample(self, x: Map) -> Map: ...

    @abstractmethod
    def classify(self, x: Map) -> Map:
        """A thousand logits, from the mean of each channel."""

    @abstractmethod
    def detect(self, levels: list[Map]) -> Map:
        """A column for each cell: its box's centre and size as shares of the picture, and its scores."""

    @abstractmethod
    def save(self, path: Path, y: Map) -> None: ...


class OnnxWriter(Writer):
    def __init__(self, side: int) -> None:
        super().__init__(side)
        self._node = Onnx(image=[1, 3, side, side])

    def input(self) -> Map:
        return Map("image", self.side, 3)

    def convolve(
        self, x: Map, channels: int, taps: int = 1, stride: int = 1, depthwise: bool = False, activation: str = ""
    ) -> Map:
        groups = channels if depthwise else 1
        weights, bias = self.weights(channels, x.channels // groups, taps, taps)
        y = self._node("Conv", x.tensor, weights, bias, group=groups, dilations=[1, 1], **self._window(taps, stride))
        return Map(self._activate(y, activation), x.side // stride, channels)

    def add(self, a: Map, b: Map, activation: str = "") -> Map:
        return a._replace(tensor=self._activate(self._node("Add", a.tensor, b.tensor), activation))

    def join(self, parts: list[Map]) -> Map:
        joined = self._node("Concat", *[x.tensor for x in parts], axis=1)
        return Map(joined, parts[0].side, sum(x.channels for x in parts))

    def halve(self, x: Map) -> list[Map]:
        half = x.channels // 2
        return [Map(y, x.side, half) for y in self._node("Split", x.tensor, [half, half], axis=1, count=2)]

    def max_pool(self, x: Map, taps: int, stride: int) -> Map:
        return Map(self._node("MaxPool", x.tensor, **self._window(taps, stride)), x.side // stride, x.channels)

    def upsample(self, x: Map) -> Map:
        how = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return Map(self._node("Resize", x.tensor, "", [1.0, 1, 2, 2], **how), 2 * x.side, x.channels)

    def classify(self, x: Map) -> Map:
        means = self._node("Flatten", self._node("GlobalAveragePool", x.tensor), axis=1)
        return Map(self._node("Gemm", means, *self.weights(1000, x.channels), transB=1), 1, 1000)

    def detect(self, levels: list[Map]) -> Map:
        node, (centres, strides) = self._node, self.grid(levels)
        cells = node("Concat", *[node("Reshape", x.tensor, [1, x.channels, -1]) for x in levels], axis=2)
        sides, logits = node("Split", cells, [4 * BINS, CLASSES], axis=1, count=2)
        shares = node("Softmax", node("Transpose", node("Reshape", sides, [1, 4, BINS, -1]), perm=[0, 2, 1, 3]), axis=1)
        bins = np.arange(BINS, dtype=np.float32).reshape(1, BINS, 1, 1)
        distances = node("Reshape", node("Conv", shares, bins, dilations=[1, 1], **self._window(1, 1)), [1, 4, -1])
        before, after = node("Split", distances, [2, 2], axis=1, count=2)
        first, last = node("Sub", centres, before), node("Add", centres, after)
        boxes = node("Concat", node("Mul", node("Add", first, last), 0.5), node("Sub", last, first), axis=1)
        boxes = node("Mul", boxes, strides[None, None] / self.side)
        return Map(node("Concat", boxes, node("Sigmoid", logits), axis=1), 1, 4 + CLASSES)

    def save(self, path: Path, y: Map) -> None:
        self._node.save(path, y.tensor)

    @staticmethod
    def _window(taps: int, stride: int) -> dict[str, list[int]]:
        return {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "pads": [taps // 2] * 4}

    def _activate(self, x: str, activation: str) -> str:
        if activation == "SWISH":
            return self._node("Mul", x, self._node("Sigmoid", x))
        if activation == "RELU6":
            return self._node("Clip", x, 0.0, 6.0)
        return self._node("Relu", x) if activation else x


class TfLiteWriter(Writer):
    def __init__(self, side: int) -> None:
        super().__init__(side)
        self._file = TfLite()

    def input(self) -> Map:
        return Map(self._file.input(np.zeros((1, self.side, self.side, 3), np.float32)), self.side, 3)

    def convolve(
        self, x: Map, channels: int, taps: int = 1, stride: int = 1, depthwise: bool = False, activation: str = ""
    ) -> Map:
        weights, bias = self.weights(channels, 1 if depthwise else x.channels, taps, taps)
        source, fields = self._window(x, taps, stride)
        fields["fusedActivationFunction"] = self._fused(activation)
        if depthwise:
            operator, weights = "DEPTHWISE_CONV_2D", weights.transpose(1, 2, 3, 0)
            fields |= {"options": "DepthwiseConv2D", "depthMultiplier": 1}
        else:
            operator, weights = "CONV_2D", weights.transpose(0, 2, 3, 1)
            fields |= {"options": "Conv2D"}
        y = self._map(x.side // stride, channels, operator, source, weights, bias, **fields)
        if activation != "SWISH":
            return y
        gate = self._map(y.side, channels, "LOGISTIC", y.tensor)
        return self._map(y.side, channels, "MUL", y.tensor, gate.tensor, options="Mul")

    def add(self, a: Map, b: Map, activation: str = "") -> Map:
        fields = {"options": "Add", "fusedActivationFunction": self._fused(activation)}
        return self._map(a.side, a.channels, "ADD", a.tensor, b.tensor, **fields)

    def join(self, parts: list[Map]) -> Map:
        channels, tensors = sum(x.channels for x in parts), [x.tensor for x in parts]
        return self._map(parts[0].side, channels, "CONCATENATION", *tensors, options="Concatenation", axis=3)

    def halve(self, x: Map) -> list[Map]:
        half = x.channels // 2
        return [Map(self._part(x.tensor, [1, x.side, x.side, half], at), x.side, half) for at in (0, half)]

    def max_pool(self, x: Map, taps: int, stride: int) -> Map:
        source, fields = self._window(x, taps, stride)
        fields |= {"options": "Pool2D", "filterWidth": taps, "filterHeight": taps}
        return self._map(x.side // stride, x.channels, "MAX_POOL_2D", source, **fields)

    def upsample(self, x: Map) -> Map:
        side = 2 * x.side
        fields = {"options": "ResizeNearestNeighbor"}
        return self._map(side, x.channels, "RESIZE_NEAREST_NEIGHBOR", x.tensor, [side, side], **fields)

    def classify(self, x: Map) -> Map:
        means = self._node([1, x.channels], "MEAN", x.tensor, [1, 2], options="Reducer")
        weights = self.weights(1000, x.channels)
        return Map(self._node([1, 1000], "FULLY_CONNECTED", means, *weights, options="FullyConnected"), 1, 1000)

    def detect(self, levels: list[Map]) -> Map:
        node, (centres, strides) = self._node, self.grid(levels)
        count, centres = len(strides), centres.swapaxes(1, 2)
        pair, joining = [1, count, 2], {"options": "Concatenation", "axis": 2}
        rows = [self._reshape(x.tensor, [1, x.side**2, x.channels]) for x in levels]
        cells = node([1, count, levels[0].channels], "CONCATENATION", *rows, options="Concatenation", axis=1)
        sides = self._reshape(self._part(cells, [1, count, 4 * BINS], 0), [1, count, 4, BINS])
        shares = node([1, count, 4, BINS], "SOFTMAX", sides, options="Softmax", beta=1)
        bins, no_bias = np.arange(BINS, dtype=np.float32).reshape(1, 1, 1, BINS), np.zeros(1, np.float32)
        distances = node([1, count, 4, 1], "CONV_2D", shares, bins, no_bias, options="Conv2D", strideW=1, strideH=1)
        distances = self._reshape(distances, [1, count, 4])
        first = node(pair, "SUB", centres, self._part(distances, pair, 0), options="Sub")
        last = node(pair, "ADD", centres, self._part(distances, pair, 2), options="Add")
        middle = node(pair, "MUL", node(pair, "ADD", first, last, options="Add"), np.float32([0.5]), options="Mul")
        boxes = node([1, count, 4], "CONCATENATION", middle, node(pair, "SUB", last, first, options="Sub"), **joining)
        boxes = node([1, count, 4], "MUL", boxes, strides[None, :, None] / self.side, options="Mul")
        scores = node([1, count, CLASSES], "LOGISTIC", self._part(cells, [1, count, CLASSES], 4 * BINS))
        answers = node([1, count, 4 + CLASSES], "CONCATENATION", boxes, scores, **joining)
        return Map(node([1, 4 + CLASSES, count], "TRANSPOSE", answers, [0, 2, 1]), 1, 4 + CLASSES)

    def save(self, path: Path, y: Map) -> None:
        """With a signature, which the quantizer needs."""
        ends = [schema.TensorMapT("image", self._file.graph.inputs[0])], [schema.TensorMapT("answers", y.tensor)]
        self._file.model.signatureDefs = [schema.SignatureDefT(*ends, "serving_default")]
        self._file.save(path, y.tensor)

    def _node(self, shape: list[int], operator: str, *inputs: Any, **fields: Any) -> Any:
        return self._file(operator, *inputs, results=[self._file.tensor(shape)], **fields)

    def _map(self, side: int, channels: int, operator: str, *inputs: Any, **fields: Any) -> Map:
        return Map(self._node([1, side, side, channels], operator, *inputs, **fields), side, channels)

    def _reshape(self, x: int, shape: list[int]) -> Any:
        return self._node(shape, "RESHAPE", x, shape)

    def _part(self, x: int, shape: list[int], first_channel: int) -> Any:
        return self._node(shape, "SLICE", x, [0] * (len(shape) - 1) + [first_channel], shape)

    def _window(self, x: Map, taps: int, stride: int) -> tuple[int, dict[str, Any]]:
        """With a stride, TFLite's own padding is lopsided, so a node before it pads, as converters have it."""
        fields = {"strideW": stride, "strideH": stride, "padding": schema.Padding.SAME}
        if stride == 1 or taps == 1:
            return x.tensor, fields
        pad = taps // 2
        padded = self._map(x.side + 2 * pad, x.channels, "PAD", x.tensor, [[0, 0], [pad, pad], [pad, pad], [0, 0]])
        return padded.tensor, fields | {"padding": schema.Padding.VALID}

    @staticmethod
    def _fused(activation: str) -> Any:
        return getattr(schema.ActivationFunctionType, activation, schema.ActivationFunctionType.NONE)
