"""Quantizes an ncnn network by its greatest magnitudes, since ncnn's wheels lack the tools that do so.

Each product gets the scales of its weights and of its input. ncnn rounds the weights itself when it loads them.
"""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.runtimes import ncnn_blob, ncnn_net

_WEIGHT_COUNT = {"Convolution": "6", "ConvolutionDepthWise": "6", "InnerProduct": "2"}
"""The products, and the number of the parameter that counts their weights."""
_HAS_BIAS = {"Convolution": "5", "ConvolutionDepthWise": "5", "InnerProduct": "1"}
_GIVES_FLOATS, _GIVES_INTEGERS = "8=1", "8=101"


class _Layer:
    def __init__(self, line: str) -> None:
        self.kind, _, inputs, outputs, *rest = line.split()
        self.inputs, self.outputs = rest[: int(inputs)], rest[int(inputs) : int(inputs) + int(outputs)]
        self._parameters = dict(word.split("=") for word in rest if "=" in word)

    def number(self, key: str) -> int:
        return int(self._parameters.get(key, 0))


def quantize(source: Path, target: Path, samples: list[np.ndarray]) -> None:
    """Both paths are of .param files."""
    net, lines = ncnn_net(source, 1), source.read_text().splitlines()
    layers, stored = [_Layer(line) for line in lines[2:]], np.fromfile(source.with_suffix(".bin"), np.float32)
    readers = defaultdict(list)
    for layer in layers:
        for blob in layer.inputs:
            readers[blob].append(layer.kind)

    def scale_of(blob: str) -> list[float]:
        return [127 / max(abs(ncnn_blob(net, x, blob)).max() for x in samples)]

    parts = []
    for number, layer in enumerate(layers, 2):
        if layer.kind == "MemoryData":
            count = math.prod(layer.number(axis) or 1 for axis in ("0", "1", "2"))
            own, stored = np.split(stored, [count])
            parts.append(own)
        elif layer.kind in _WEIGHT_COUNT:
            channels, count = layer.number("0"), layer.number(_WEIGHT_COUNT[layer.kind])
            own, stored = np.split(stored, [1 + count + channels * layer.number(_HAS_BIAS[layer.kind])])
            weights = own[1 : 1 + count].reshape(channels, -1)  # A word that names their type comes first.
            parts += [own, 127 / abs(weights).max(1), scale_of(layer.inputs[0])]
            feeds_convolution = readers[layer.outputs[0]] in (["Convolution"], ["ConvolutionDepthWise"])
            lines[number] += f" {_GIVES_INTEGERS if feeds_convolution else _GIVES_FLOATS}"
            if feeds_convolution:
                parts.append(scale_of(layer.outputs[0]))
    target.write_text("\n".join(lines) + "\n")
    np.concatenate(parts, dtype=np.float32).tofile(target.with_suffix(".bin"))
