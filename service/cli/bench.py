"""`opserve bench`: how long a model, or each operator's typical work, takes on this device."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from engine import Engine, Outputs
from engine.graph.printer import described
from engine.operators.registry import OPERATORS, find_operator
from engine.program.operator import Operator
from engine.runtime.samples import random_inputs
from schemas import BackendUnavailableError, OpserveError, Tensor, TensorInfo, UnsupportedError
from schemas.options import BackendName, Precision
from service.cli.shapes import input_infos
from service.core.settings import Settings


def print_timings(settings: Settings, names: Sequence[str], seconds: float) -> None:
    """`names` are operators, or a model's file and the shapes of its inputs."""
    if names and Path(names[0]).suffix:
        # Both precisions are timed unless one is asked for.
        precisions = [settings.precision] if "precision" in settings.model_fields_set else list(Precision)
        _time_model(settings.engine(), Path(names[0]), names[1:], precisions, seconds)
    else:
        _time_operators(settings.engine(), [find_operator(name) for name in names or OPERATORS], seconds)


def _time_model(engine: Engine, path: Path, shapes: Sequence[str], precisions: list[Precision], seconds: float) -> None:
    model, console = engine.load(path), Console(highlight=False, markup=False, emoji=False)
    infos = input_infos(model.inputs, shapes)
    inputs = {name: _plausible(info) for name, info in infos.items()}
    console.print(f"{path.name}, with {engine.threads} threads; transfers are included")
    for name, info in infos.items():
        console.print(f"input {name}: {described(info)}")
    table = Table("back end", "device", "precision", "first run, ms", "median, ms", "a second", box=None)
    for status in engine.backends():
        if not status.available or status.name is BackendName.REFERENCE:
            continue
        for precision in precisions:
            run = partial(model.run, inputs, backend=status.name, precision=precision)
            table.add_row(status.name, status.device, precision, *_model_cells(run, precision, seconds))
    console.print(table)


def _model_cells(run: Callable[[], Outputs], precision: Precision, seconds: float) -> list[str]:
    start = perf_counter()
    try:
        outputs = run()
    except (UnsupportedError, BackendUnavailableError) as error:
        return [error.code]
    first = perf_counter() - start
    if outputs.precision is not precision:
        return [f"runs as {outputs.precision}"]
    median = _median_seconds(run, seconds)
    return [f"{1000 * first:.1f}", f"{1000 * median:.2f}", f"{1 / median:.1f}"]


def _plausible(info: TensorInfo) -> Tensor:
    """Noise for floats and bytes. Wider integers are mostly indices or masks, and 1 is fit for either."""
    dtype, rng = info.data_type.dtype, np.random.default_rng(0)
    count = info.nbytes // info.itemsize
    if dtype.kind == "f":
        return Tensor.wrap(info, rng.random(count).astype(dtype))
    return Tensor.wrap(info, rng.integers(0, 256, count).astype(dtype) if info.itemsize == 1 else np.ones(count, dtype))


def _time_operators(engine: Engine, operators: list[Operator[Any]], seconds: float) -> None:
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
                    cell = f"{1000 * _median_seconds(partial(plan.run, inputs), seconds):.3f}"
                    cells.append(f"{cell} in F16" if plan.precision is Precision.F16 else cell)
                except OpserveError as error:
                    cells.append(error.code)
            shape = "×".join(map(str, info["shape"]))
            table.add_row(operator.name, f"{info['data_type']} {shape} {info.get('layout', '')}", *cells)
    Console().print(table)


def _median_seconds(run: Callable[[], Outputs], seconds: float) -> float:
    run()
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return statistics.median(times)
