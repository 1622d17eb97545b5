"""What the passes know of the kernels that will run a program."""

from dataclasses import dataclass

from engine.program.program import Node
from schemas import DataType
from schemas.data_type import FLOATS
from schemas.options import Precision


@dataclass(frozen=True)
class Target:
    arithmetic: DataType
    """The type in which kernels compute on floats, however those are stored."""
    precision: Precision = Precision.F32
    """With F16, the last pass moves the nodes that can bear it to kernels that compute in F16."""

    def computes_on_floats(self, node: Node) -> bool:
        """Whether `node` reads and writes only floats that this arithmetic holds exactly."""
        widest = self.arithmetic.dtype.itemsize
        for x in (*node.inputs.values(), *node.outputs.values()):  # A loop, since passes ask this of every node.
            if x.info.data_type not in FLOATS or x.info.itemsize > widest:
                return False
        return True

    def rounds_to_store(self, node: Node) -> bool:
        """Whether its result is narrower than the arithmetic, so that fusing it with its reader drops a rounding."""
        return node.output.info.itemsize < self.arithmetic.dtype.itemsize


F32_KERNELS = Target(DataType.F32)
F16_KERNELS = Target(DataType.F32, Precision.F16)
TARGETS = {Precision.F32: F32_KERNELS, Precision.F16: F16_KERNELS}
