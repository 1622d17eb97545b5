"""Comparisons, and work on truth values and on bits."""

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts
from engine.importers.tflite.quantization import COMPARISONS
from engine.primitives import Value


@converts(*COMPARISONS)
def comparison(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b.compare(op, x, y)


@converts("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logical(b: Builder, x: Value, y: Value | None = None, *, op: str) -> Value:
    return b("logical", x, y, operation=op.removeprefix("LOGICAL_"))


@converts("BITWISE_XOR", "RIGHT_SHIFT")
def bitwise(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    if op == "RIGHT_SHIFT":  # LiteRT brings the count within the type's width.
        y = b.apply("MIN", b.apply("MAX", y, 0), 8 * x.info.itemsize - 1)
    return b("bitwise", x, y, operation=op.removeprefix("BITWISE_"))


@converts("SELECT", "SELECT_V2")
def choice(b: Builder, condition: Value, x: Value, y: Value, *, op: str) -> Value:
    if op == "SELECT" and condition.info.rank == 1:  # It picks along the first axis.
        condition = b.reshape(condition, [condition.info.size, *[1] * (x.info.rank - 1)])
    return b.select(condition, x, y)


@converts("WHERE", hosted=True)
def non_zero(b: Builder, x: Value) -> Value:
    return shared.non_zero(b, x, transposed=False)


@converts("ONE_HOT")
def one_hot(b: Builder, indices: Value, depth: int, on: Value, off: Value, *, axis: int = 0) -> Value:
    return shared.one_hot(b, indices, depth, on, off, axis)
