"""`opserve bench`: how long typical work takes on each back end of this device."""

import statistics
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from engine import Plan
from engine.operators.registry import OPERATORS, find_operator
from engine.program.operator import Operator, Workload
from schemas import OpserveError, Tensor, TensorInfo
from service.core.settings import Settings


def print_timings(settings: Settings, names: Sequence[str], seconds: float) -> None:
    operators = [find_operator(name) for name in names or OPERATORS]
    engine = settings.engine()
    backends = [status for status in engine.backends() if status.available]
    table = Table("operator", "input", title=f"Milliseconds per call, transfers included; {engine.threads} threads")
    for status in backends:
        table.add_column(f"{status.name}\n{status.device}", justify="right")
    for operator in operators:
        for workload in operator.workloads:
            info, descriptor = workload[:2]
            inputs, weights = random_inputs(operator, workload)
            cells = []
            for status in backends:
                try:
                    plan = engine.configure(operator.name, inputs, descriptor, constants=weights, backend=status.name)
                    cells.append(f"{1000 * _median_seconds(plan, inputs, seconds):.3f}")
                except OpserveError as error:
                    cells.append(error.code)
            shape = "×".join(map(str, info["shape"]))
            table.add_row(operator.name, f"{info['data_type']} {shape} {info.get('layout', '')}", *cells)
    Console().print(table)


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


def _median_seconds(plan: Plan, inputs: dict[str, Tensor], seconds: float) -> float:
    plan.run(inputs)
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = perf_counter()
        plan.run(inputs)
        times.append(perf_counter() - start)
    return statistics.median(times)
