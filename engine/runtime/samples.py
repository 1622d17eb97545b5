"""Random inputs for an operator's workloads."""

from typing import Any

import numpy as np

from engine.program.operator import Operator, Workload
from schemas import Tensor, TensorInfo


def random_inputs(operator: Operator[Any], workload: Workload) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs of each run, and the weights."""
    named = zip(operator.inputs + operator.optional_inputs, (workload[0], *workload[2:]), strict=False)
    inputs = {name: random_tensor(**x) for name, x in named}
    return inputs, {name: inputs.pop(name) for name in operator.weights if name in inputs}


def random_tensor(values: tuple[float, float] | None = None, **metadata: Any) -> Tensor:
    """`values` are the least and the greatest."""
    info, rng = TensorInfo.parse(metadata), np.random.default_rng(0)
    dtype = info.data_type.dtype
    if values:
        return Tensor.wrap(info, rng.uniform(*values, info.shape).astype(dtype))
    noise = rng.standard_normal(info.shape, np.float32) if dtype.kind == "f" else rng.integers(0, 256, info.shape)
    return Tensor.wrap(info, noise.astype(dtype))
