"""Random inputs for workloads and for tuning."""

from typing import Any

import numpy as np

from engine.program.operator import Operator, Workload
from schemas import Tensor, TensorInfo
from schemas.values import Array


def random_inputs(operator: Operator[Any], workload: Workload) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs of each run, and the weights."""
    named = zip(operator.inputs + operator.optional_inputs, (workload[0], *workload[2:]), strict=False)
    inputs = {name: random_tensor(**x) for name, x in named}
    return inputs, {name: inputs.pop(name) for name in operator.weights if name in inputs}


def random_tensor(values: tuple[float, float] | None = None, **metadata: Any) -> Tensor:
    """`values` are the least and the greatest."""
    info = TensorInfo.parse(metadata)
    if values:
        return Tensor.wrap(info, np.random.default_rng(0).uniform(*values, info.shape).astype(info.data_type.dtype))
    return Tensor.wrap(info, noise(info, 0))


def noise(info: TensorInfo, seed: int) -> Array:
    """Storage for such a tensor."""
    rng, dtype, count = np.random.default_rng(seed), info.data_type.dtype, info.nbytes // info.itemsize
    return (rng.standard_normal(count, np.float32) if dtype.kind == "f" else rng.integers(0, 256, count)).astype(dtype)
