"""opserve, but a `reference` run notes its start in the file STALL.runs and then waits while the file STALL exists."""

import os
import time
from pathlib import Path

from engine.backends import reference
from service.cli.app import app

interpret = reference.interpret
stall = Path(os.environ["STALL"])


def stalling(*arguments):
    with stall.with_suffix(".runs").open("a") as runs:
        runs.write("x")
    while stall.exists():
        time.sleep(0.005)
    return interpret(*arguments)


reference.interpret = stalling
app()
