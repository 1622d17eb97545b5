"""Attention, whose matrix of scores is never written out."""

from dataclasses import dataclass

from engine.primitives.base import Primitive, Value
from engine.primitives.products import Strides


@dataclass(frozen=True)
class Attend(Primitive):
    """softmax(scale · query · keyᵀ + mask) · value, in F32.

    In the strides, a row is a head, a column a position and a channel a feature, or for the mask a key. The features
    of `query` and of `target` lie side by side.
    """

    query: Value
    key: Value
    value: Value
    target: Value
    mask: Value | None
    query_strides: Strides
    key_strides: Strides
    value_strides: Strides
    target_strides: Strides
    mask_strides: Strides
    items: int
    heads: int
    key_heads: int
    """Each serves as many neighbouring heads."""
    queries: int
    keys: int
    depth: int
    value_depth: int
    scale: float
    reach: int
    """Query i sees the keys before i + reach."""
    is_safe: bool
    """Whether a softmax that is not defined gives zeros."""

    @property
    def scratch_bytes(self) -> int:
        """The keys and values, packed in whole panels."""
        return 4 * self.items * self.key_heads * (self.keys + 64) * (self.depth + self.value_depth + 64)
