"""Tries a driver in a child process first. One that crashes or hangs there is never given the chance to do so here."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from subprocess import DEVNULL, PIPE
from time import monotonic
from typing import TYPE_CHECKING

from schemas import BackendUnavailableError

if TYPE_CHECKING:
    import pyopencl as cl

_SECONDS = 60
_RETRY_SECONDS = 600
"""A board that was only overloaded gets another try."""

_logger = logging.getLogger("opserve")
_lock = threading.Lock()
_findings: dict[str, tuple[str | None, float]] = {}
"""For each step, what went wrong and when. Drivers belong to the process, so all engines share these."""


def check_drivers() -> None:
    """Raises BackendUnavailableError unless the drivers can be loaded and asked for their devices."""
    _check("listing the devices")


def check_device(device: "cl.Device") -> None:
    """Raises BackendUnavailableError unless the device can be opened and can run a kernel."""
    _check(f"opening {device.name.strip()}", device=_name_of(device))


def compiler_failure(device: "cl.Device", source: str, options: str) -> str | None:
    """What the compiler did in place of returning, if anything."""
    return _failure(device=_name_of(device), source=source, options=options)


def _name_of(device: "cl.Device") -> str:
    return f"{device.platform.name}: {device.name}"


def _check(step: str, **request: str) -> None:
    with _lock:
        failure, when = _findings.get(step, (None, 0))
        if step not in _findings or (failure and monotonic() > when + _RETRY_SECONDS):
            failure, _ = _findings[step] = _failure(**request), monotonic()
            if failure:
                _logger.warning("OpenCL is left alone, since a driver %s while %s in a child process", failure, step)
    if failure:
        raise BackendUnavailableError(f"an OpenCL driver {failure} while {step} in a child process", "backend")


def _failure(**request: str) -> str | None:
    command = [sys.executable, "-P", str(Path(__file__).with_name("probe.py"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        child = subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError as error:
        _note_untried(str(error))
        return None
    try:
        said, _ = child.communicate(json.dumps({"seconds": _SECONDS, **request}).encode(), _SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        # A process that is stuck inside the kernel's driver does not end at once.
        threading.Thread(target=child.communicate, name="opserve-reaper", daemon=True).start()
        return f"hung for {_SECONDS} s"
    if b"ready" not in said:
        _note_untried(f"it ended with status {child.returncode}")
        return None
    if child.returncode < 0:
        return f"crashed ({signal.strsignal(-child.returncode)})"
    return f"exited with status {child.returncode}" if child.returncode else None


def _note_untried(why: str) -> None:
    """A child that never gets as far as the driver, as under an emulator, says nothing of it."""
    _logger.info("OpenCL is used untried, since no child process can be started: %s", why)
