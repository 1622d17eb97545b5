"""`opserve inspect`: a model's plan, partition by partition."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from engine.graph.printer import described, rows
from schemas import InputSpec, InvalidRequestError, TensorInfo
from schemas.errors import one_of, quote, shorten
from service.core.settings import Settings

_FREE_SIZE = 224
"""For a size that neither the file nor the command states, unless it is the batch."""


def print_plan(settings: Settings, path: Path, shapes: Sequence[str]) -> None:
    engine, console = settings.engine(), Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 400
    model, backend = engine.load(path), engine.planner.likely_backend(engine.backend)
    infos = _infos(model.inputs, shapes)
    console.print(f"{path.name} on {backend.name} ({backend.device})")
    for name, info in infos.items():
        console.print(f"input {name}: {described(info)}")

    partitions = model.partitions(infos)
    for number, (leg, prepared) in enumerate(partitions, 1):
        program, plan = prepared.traced.program, engine.planner.plan(prepared, backend.name, leg.partition)
        table = Table("", "node", "operator", "inputs", "output", "kernels", "bytes", box=None)
        for *cells, nbytes in rows(program, backend.kernels(program)):
            table.add_row(*map(str, cells), f"{nbytes:,}")
        title = f"\nPartition {number}"
        if leg.within:
            title += f", of the model {'.'.join(leg.within)}"
        if leg.waits_for_data:
            title += ", at its largest, since the data decide its sizes"
        console.print(title, table)
        weights = sum(weight.nbytes for weight in set(plan.weights))
        temporaries, work = prepared.footprint.temporaries, prepared.estimate.work
        console.print(f"Weights {weights:,} bytes, temporaries {temporaries:,} bytes, about {work:,} operations.")
    if unplanned := model.partition_count - len(partitions):
        console.print(f"\n{unplanned} more can be planned only once a run has given the values that they need.")


def _infos(specs: Mapping[str, InputSpec], shapes: Sequence[str]) -> dict[str, TensorInfo]:
    infos = {name: _with_one_item(spec).sample(_FREE_SIZE) for name, spec in specs.items()}
    for stated in shapes:
        name, _, sizes = stated.rpartition("=")
        if not re.fullmatch(r"(\d{1,10}([x×,]\d{1,10})*)?", sizes) or name not in infos:
            raise InvalidRequestError(f"expected NAME=1x3x224x224 for {one_of(infos)}, got {quote(stated)}")
        fields = dict(infos[name]) | {"shape": [int(size) for size in re.findall(r"\d+", sizes)], "format": None}
        infos[name] = TensorInfo.parse(fields, f"inputs.{shorten(name)}")
    return infos


def _with_one_item(spec: InputSpec) -> InputSpec:
    """A free first axis is the batch, except in a picture."""
    if spec.shape and len(spec.shape) > 1 and spec.shape[0] is None and not spec.format:
        return spec.model_copy(update={"shape": (1, *spec.shape[1:])})
    return spec
