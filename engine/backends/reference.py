"""The back end that runs each operator's NumPy specification. It answers only requests that name it."""

from functools import partial

import numpy as np

from engine.backends.backend import BackendStatus, Executable, Weights
from engine.backends.recording import on_host
from engine.primitives import Value
from engine.program.program import Program
from schemas import Tensor
from schemas.options import BackendName, Precision
from schemas.values import Array


class ReferenceBackend:
    name = BackendName.REFERENCE
    device = "numpy"
    takes_passes = False  # It specifies them too.
    precisions: tuple[Precision, ...] = (Precision.F32,)
    # About the most that a reference allocates for each element that it reads or writes: a few F64 copies.
    scratch_per_element = 40
    # A turn of a loop in Python takes about as long as so many elementary operations.
    work_per_turn = 50_000

    def status(self) -> BackendStatus:
        return BackendStatus(self.name, self.device, details={"version": np.__version__})

    def compile(self, program: Program, weights: Weights) -> Executable:
        constants = {}
        for value, constant in program.constants.items():
            stored = on_host(weights, value, constant)
            constants[value] = stored.reshape(-1).view(value.info.data_type.dtype)
        return partial(interpret, program, constants)

    def kernels(self, program: Program) -> list[list[str]]:
        return [[] for _ in program.nodes]


def interpret(program: Program, constants: dict[Value, Array], inputs: list[Array]) -> list[Array]:
    storage = constants | dict(zip(program.inputs.values(), inputs, strict=True))
    last_reader = {x: node for node in program.nodes for x in (*node.outputs.values(), *node.inputs.values())}
    outputs = set(program.outputs.values())
    for node in program.nodes:
        tensors = {name: Tensor.wrap(value.info, storage[value]) for name, value in node.inputs.items()}
        infos = {name: value.info for name, value in node.outputs.items()}
        with np.errstate(all="ignore"):  # NaN and infinities are results like any other.
            results = node.operator.reference(tensors, node.descriptor, infos)
            for name, value in node.outputs.items():
                stored = np.array(results[name], value.info.data_type.dtype, order="C")
                storage[value] = stored if value.info.row_stride else stored.reshape(value.info.shape)
        for value in {*node.inputs.values(), *node.outputs.values()} - outputs:
            if last_reader[value] is node:
                del storage[value]
    return [storage[value] for value in program.outputs.values()]
