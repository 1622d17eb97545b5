import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from engine.backends.backend import BackendStatus, Executable, Weights
from engine.backends.opencl.nodes import gpu_nodes
from engine.backends.opencl.probing import check_device, check_drivers
from engine.program.program import Program
from schemas import BackendUnavailableError
from schemas.options import BackendName, Precision
from schemas.values import Array

if TYPE_CHECKING:
    from engine.backends.opencl.device import Device


class OpenClBackend:
    """Opens its device at first use, and again after the device has failed."""

    name = BackendName.OPENCL
    takes_passes = True

    def __init__(self, wanted: str | None, cache: Path | None, copy: Callable[[Array, Array], None]) -> None:
        self._wanted = wanted
        self._cache = cache
        self._copy = copy
        self._device: Device | None = None
        self._lock = threading.Lock()

    @property
    def device(self) -> str:
        return self.open().name

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return tuple(Precision) if self.open().has_f16 else (Precision.F32,)

    def open(self) -> "Device":
        with self._lock, self.reporting_failure():
            if self._device is None:
                from engine.backends.opencl.device import Device
                from engine.backends.opencl.discovery import is_gpu, pick_device

                check_drivers()
                if is_gpu(handle := pick_device(self._wanted)):
                    check_device(handle)
                self._device = Device(handle, self._copy, self._cache)
            return self._device

    def has_gpu(self) -> bool:
        """It opens nothing, since a driver for the CPU would start its threads."""
        if not self._wanted and not gpu_nodes():
            return False  # Merely listing the drivers' devices can take 80 MB.
        try:
            with self.reporting_failure():
                from engine.backends.opencl.discovery import is_gpu, pick_device

                check_drivers()
                return is_gpu(pick_device(self._wanted))
        except BackendUnavailableError:
            return False

    def status(self) -> BackendStatus:
        details = {}
        try:
            with self.reporting_failure():
                from engine.backends.opencl.discovery import describe, find_devices, pick_device

                check_drivers()
                devices, advice = find_devices()
                details = {"devices": list(map(describe, devices)), "advice": advice}
                return BackendStatus(self.name, pick_device(self._wanted).name.strip(), details=details)
        except BackendUnavailableError as error:
            return BackendStatus(self.name, reason=error.detail, details=details)

    def compile(self, program: Program, weights: Weights) -> Executable:
        device, schedule = self.open(), program.schedule
        from engine.backends.opencl.plan import DevicePlan

        with self.reporting_failure():
            plan = DevicePlan.of(device, schedule, weights)

        def execute(inputs: list[Array]) -> list[Array]:
            nonlocal plan
            with self.reporting_failure():
                if plan.device is not self._device:
                    weights.release()  # They lie on a device that has failed.
                    plan = DevicePlan.of(self.open(), schedule, weights)
                return plan(inputs)

        return execute

    def kernels(self, program: Program) -> list[list[str]]:
        device = self.open()
        from engine.backends.opencl.plan import recording_of

        with self.reporting_failure():
            return recording_of(device, program.schedule).kernels(program)

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            import pyopencl
        except ImportError as error:
            raise BackendUnavailableError(f"pyopencl cannot be loaded: {error}", "backend") from None
        try:
            yield
        except pyopencl.Error as error:
            # A context is not to be trusted after an error. Dropping its pools also frees what memory we can.
            if failed := self._device:
                self._device = None
                with failed.lock:
                    failed.memory.clear()
            what = "ran out of memory" if isinstance(error, pyopencl.MemoryError) else "failed"
            raise BackendUnavailableError(f"the OpenCL device {what}: {str(error)[:1500]}", "backend") from None
