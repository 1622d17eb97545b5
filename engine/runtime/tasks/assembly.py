"""Puts a task's graph together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.graph.graphs import network_of
from engine.graph.network import Network
from engine.primitives import Constant
from engine.runtime.tasks.pixels import MASK, PictureInput
from schemas import DataType, Graph, InputSpec, Tensor, TensorInfo

FRAME = "frame"
_MASK_SIDE = 64
"""DETR resizes its mask, so one of any size serves."""


class Assembly:
    """Call it with an operator and its inputs. It gives the source of that node's output."""

    def __init__(self, network: Network, spec: InputSpec) -> None:
        self._network, self._spec = network, spec
        self._nodes: dict[str, dict[str, Any]] = {}
        self._constants: dict[str, tuple[TensorInfo, Constant]] = {}

    def __call__(self, operator: str, inputs: str | Mapping[str, str], name: str = "", **descriptor: Any) -> str:
        name, named = name or f"{operator}{len(self._nodes)}", {"input": inputs} if isinstance(inputs, str) else inputs
        self._nodes[name] = {"name": name, "operator": operator, "inputs": named, "descriptor": descriptor}
        return f"{name}.output"

    def constant(self, name: str, values: ArrayLike, data_type: DataType) -> str:
        tensor = Tensor(values, data_type=data_type)
        self._constants[name] = tensor.info, Constant.hashed(tensor.storage)
        return name

    def run_model(self, pixels: str) -> None:
        """Its tensors are then the outputs of the node `network`."""
        inputs = {PictureInput.of(self._network).name: pixels}
        if mask := self._network.specs.get(MASK):
            ones = np.ones(mask.with_one_item().sample(_MASK_SIDE).shape)
            inputs[MASK] = self.constant(MASK, ones, mask.data_type or DataType.S64)
        self._nodes["network"] = {"name": "network", "model": "network", "inputs": inputs}

    def real(self, tensor: str, info: TensorInfo) -> str:
        """One of the model's tensors in F32."""
        if info.quantization:
            return self("dequantize", f"network.{tensor}")
        return (
            f"network.{tensor}"
            if info.data_type is DataType.F32
            else self("cast", f"network.{tensor}", data_type="F32")
        )

    def part(self, x: str, axis: int, start: int, end: int) -> str:
        """Of a tensor of rank 3."""
        starts, ends = [0] * 3, [2**31 - 1] * 3
        starts[axis], ends[axis] = start, end
        return self("slice", x, starts=starts, ends=ends)

    def network(self, outputs: Mapping[str, str], labels: tuple[str, ...] = ()) -> Network:
        graph = Graph.parse({"nodes": list(self._nodes.values()), "outputs": outputs})
        network = network_of(graph, {FRAME: self._spec}, self._constants, lambda name: self._network)
        network.labels, network.is_from_file, network.is_task = labels, True, "pixels" in self._nodes
        return network
