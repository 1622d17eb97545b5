"""`opserve inspect`: a model's plan, partition by partition."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from engine.graph.printer import described, rows
from service.cli.shapes import input_infos
from service.core.settings import Settings


def print_plan(settings: Settings, path: Path, shapes: Sequence[str]) -> None:
    engine, console = settings.engine(), Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 400
    model, backend = engine.load(path), engine.planner.likely_backend(engine.backend)
    infos = input_infos(model.inputs, shapes)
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
