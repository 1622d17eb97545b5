"""A GPU and the CPU as one back end: the CPU takes the nodes that the GPU refuses."""

from functools import partial
from itertools import groupby

from engine.backends.backend import Backend, BackendStatus, Executable, Weights
from engine.program.parts import Parts
from engine.program.program import Node, Program
from schemas import UnsupportedError
from schemas.options import Precision
from schemas.values import Array

CPU_ONLY_WORK = 1 << 18
"""Work up to this many operations is done before a GPU could have started."""


class SharedWork:
    """It goes by the GPU's name. Whether the trips between the two repay is for `auto` to measure."""

    takes_passes = True

    def __init__(self, gpu: Backend, cpu: Backend) -> None:
        self._gpu, self._cpu = gpu, cpu
        self.name = gpu.name

    @property
    def device(self) -> str:
        return self._gpu.device

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return self._gpu.precisions

    def status(self) -> BackendStatus:
        return self._gpu.status()

    def compile(self, program: Program, weights: Weights) -> Executable:
        """Raises UnsupportedError if nothing worth a trip is left for the GPU."""
        try:
            return self._gpu.compile(program, weights)
        except UnsupportedError:
            stretches = self._stretches(program)
            crossing = (y.info for _, part in stretches for y in part.outputs.values())
            if len(stretches) < 2 or any(info.row_stride for info in crossing):
                raise
        return partial(_run_in_turn, program, [(part, backend.compile(part, weights)) for backend, part in stretches])

    def kernels(self, program: Program) -> list[list[str]]:
        return self._gpu.kernels(program)

    def gpu_takes(self, program: Program) -> bool:
        try:
            self._gpu.kernels(program)
        except UnsupportedError:
            return False
        return True

    def _stretches(self, program: Program) -> list[tuple[Backend, Program]]:
        """Each run of nodes that stays in one place."""
        parts, places = Parts(program), list[tuple[Backend, Node]]()
        for is_taken, run in groupby(parts.nodes, lambda node: self.gpu_takes(parts.of([node]))):
            nodes = list(run)
            repays = is_taken and sum(node.work for node in nodes) > CPU_ONLY_WORK
            places += [(self._gpu if repays else self._cpu, node) for node in nodes]
        return [
            (backend, parts.of([node for _, node in run])) for backend, run in groupby(places, lambda place: place[0])
        ]


def _run_in_turn(program: Program, parts: list[tuple[Program, Executable]], inputs: list[Array]) -> list[Array]:
    storage = dict(zip(program.inputs.values(), inputs, strict=True))
    for part, execute in parts:
        storage.update(zip(part.outputs.values(), execute([storage[x] for x in part.inputs.values()]), strict=True))
    return [storage[y] for y in program.outputs.values()]
