"""`opserve tune`: times the ways to run a model's layers on the OpenCL device, and keeps the best."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import track
from rich.table import Table

from service.cli.shapes import input_infos
from service.core.settings import Settings

if TYPE_CHECKING:
    from engine.runtime.tuner import Finding


def tune_model(settings: Settings, path: Path, shapes: Sequence[str]) -> bool:
    """False if the device computes some layer wrongly in every way."""
    engine, console = settings.engine(), Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    model = engine.load(path)
    infos, tuner = input_infos(model.inputs, shapes), engine.tuner()
    tuning = tuner.device.tuning
    tuning.save()  # A folder that cannot be written is found before the wait.
    console.print(f"{path.name} on {tuner.device.name}, from the profile {tuner.device.profile.family}")

    findings = []
    tasks = tuner.tasks(prepared.traced.program for _, prepared in model.partitions(infos, "opencl"))
    for task in track(tasks, "Tuning", console=Console(stderr=True)):
        findings.append(tuner.tune(task))
        tuning.save()

    table = Table("layer", "profile, µs", "tuned, µs", "choice", "wrong", box=None)
    for finding in findings:
        times = (
            _microseconds(finding.seconds.get(choice)) if choice else "" for choice in (finding.usual, finding.best)
        )
        table.add_row(finding.layer, *times, str(finding.best or "none"), str(len(finding.wrong) or ""))
    console.print(table)
    console.print(
        _summary(findings),
        f"The choices are in {tuning.file}. A server reads them when it starts.",
        sep="\n",
        soft_wrap=True,
    )
    return all(finding.best for finding in findings)


def _microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1e6 * seconds:,.1f}"


def _summary(findings: Sequence["Finding"]) -> str:
    changed = sum(finding.best not in (None, finding.usual) for finding in findings)
    summary = f"{changed} of {len(findings)} layers run in another way than the profile's."
    if wrong := sum(len(finding.wrong) for finding in findings):
        summary += f" {wrong} candidates were dropped, since their results differ from the CPU's."
    return summary
