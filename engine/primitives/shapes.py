"""Moving elements without changing them."""

from dataclasses import dataclass

from engine.primitives.base import Primitive, Value
from engine.primitives.moves import Move


@dataclass(frozen=True)
class Copy(Primitive):
    source: Value
    target: Value
    move: Move
