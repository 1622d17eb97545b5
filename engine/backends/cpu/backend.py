import itertools
import os
from functools import partial
from pathlib import Path

from engine import _native
from engine.backends.backend import BackendStatus, Executable, Weights
from engine.backends.cpu import calls  # noqa: F401 (each module registers its primitives)
from engine.backends.cpu.cores import core_types, usable_cores
from engine.backends.cpu.micro_kernels import MicroKernels
from engine.backends.cpu.recording import Call, Recording
from engine.backends.memory import allocator
from engine.backends.recording import on_host, take_constants
from engine.primitives import Value
from engine.primitives.schedule import Schedule
from engine.program.program import Program
from schemas import InvalidRequestError
from schemas.errors import one_of, quote
from schemas.options import BackendName
from schemas.values import Array

_LIBRARIES = Path(_native.__file__).parent
_CACHE_LINE = 64
_MOST_THREADS = 1024


def instruction_sets() -> list[str]:
    """Those that this CPU can run and this install has built, slowest first."""
    return [isa for isa in _supported_sets() if (_LIBRARIES / f"libkernels-{isa}.so").exists()]


class CpuBackend:
    name = BackendName.CPU
    takes_passes = True

    def __init__(self, threads: int | None, isa: str | None) -> None:
        if threads is not None and not 1 <= threads <= _MOST_THREADS:
            raise InvalidRequestError(f"expected 1 to {_MOST_THREADS}, got {threads}", "threads")
        self.threads = threads or usable_cores()
        self.device = _best_instruction_set(isa or os.environ.get("OPSERVE_ISA"))
        self._micro_kernels = MicroKernels.of(self.device, core_types())
        self.precisions = self._micro_kernels.precisions
        self._library = _native.KernelLibrary(str(_LIBRARIES), self.device)
        self._pool = _native.ThreadPool(self.threads)

    def status(self) -> BackendStatus:
        details = {
            "threads": self.threads,
            "features": _native.cpu_features(),
            "instruction_sets": instruction_sets(),
            "multipliers": list(self._micro_kernels.multipliers.values()),
            "in_order_cores": list(self._micro_kernels.in_order_cores),
        }
        return BackendStatus(self.name, self.device, details=details)

    def copy(self, target: Array, source: Array) -> None:
        """Copies bytes with all threads."""
        self._pool.copy(target, source, source.nbytes)

    def compile(self, program: Program, weights: Weights) -> Executable:
        def compute(recipe: Schedule) -> list[Array]:
            sources = {value: constant.load() for value, constant in recipe.constants.items()}
            return _NativePlan(recipe, sources, self._library, self._pool)([])

        recording = self._recording(program)
        recording.record_all()
        constants = take_constants(recording.schedule, weights, self.device, partial(on_host, weights), compute)
        return _NativePlan(recording.schedule, constants, self._library, self._pool)

    def kernels(self, program: Program) -> list[list[str]]:
        return self._recording(program).kernels(program)

    def _recording(self, program: Program) -> Recording:
        return Recording(self._library, self._micro_kernels, self.threads, program.schedule)


class _NativePlan:
    """The memories of a run are the inputs, the outputs, the constants, and one arena for all temporaries."""

    def __init__(
        self,
        schedule: Schedule,
        constants: dict[Value, Array],
        library: _native.KernelLibrary,
        pool: _native.ThreadPool,
    ) -> None:
        memories = [*schedule.inputs, *schedule.outputs, *constants]
        slots, slot_sizes = schedule.share_temporaries(constants)
        offsets = list(itertools.accumulate((size + -size % _CACHE_LINE for size in slot_sizes), initial=0))
        addresses = {value: (index, 0) for index, value in enumerate(memories)}
        addresses |= {value: (len(memories), offsets[slot]) for value, slot in slots.items()}

        self._plan = _native.Plan()
        for call in schedule.primitives:
            assert isinstance(call, Call)
            starts = zip(call.buffers, itertools.chain(call.offsets, itertools.repeat(0)), strict=False)
            buffers = [(addresses[value][0], addresses[value][1] + start) for value, start in starts]
            self._plan.append(library, call.kernel, buffers, call.arguments)
        self._pool = pool
        self._outputs = [allocator(value.info.shape, value.info.data_type.dtype) for value in schedule.outputs]
        self._arena = allocator((offsets[-1],)) if offsets[-1] else bytes
        self._constants = list(constants.values())
        self._sizes = [*(value.info.nbytes for value in memories), offsets[-1]]

    def __call__(self, inputs: list[Array]) -> list[Array]:
        outputs = [allocate() for allocate in self._outputs]
        self._plan.run(self._pool, [*inputs, *outputs, *self._constants, self._arena()], self._sizes)
        return outputs


def _supported_sets() -> list[str]:
    return [isa for isa, is_supported in _native.instruction_sets() if is_supported]


def _best_instruction_set(cap: str | None) -> str:
    known, built, wanted = [isa for isa, _ in _native.instruction_sets()], instruction_sets(), _supported_sets()[-1]
    if cap:
        if cap.lower() not in known:
            raise InvalidRequestError(f"expected {one_of(known)}, got {quote(cap)}", "isa")
        wanted = [isa for isa in _supported_sets() if known.index(isa) <= known.index(cap.lower())][-1]
    elif built:
        wanted = built[-1]
    if wanted not in built:
        raise InvalidRequestError(
            f"this install lacks the {wanted} kernels, since it was built only for its own CPU; "
            "run `uv run` or `uv sync` with OPSERVE_ISAS=all to build every set",
            "isa",
        )
    return wanted
