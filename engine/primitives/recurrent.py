"""The part of a recurrent layer that must go step by step."""

import math
from dataclasses import dataclass

from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import ActivationLayerInfo, GatedDescriptor, GruDescriptor, LstmDescriptor, RnnDescriptor


@dataclass(frozen=True)
class Recur(Primitive):
    """All is F32 but `lengths`, which is S32. `how` tells the kind of cell, whose operator gives the formulas."""

    sums: Value
    """The input's products with their bias: [batch, steps, directions, gates, units], or with the steps first."""
    weights: Value
    """The state's: [directions, units, gates, units]."""
    terms: Value
    """[directions, 3, units]: an LSTM's peephole weights, or a GRU's recurrent bias."""
    lengths: Value
    target: Value
    """Like `sums`, but with no gates."""
    hidden: Value
    """[directions, batch, units], as is `cell`. They hold the first states, and are left with the last."""
    cell: Value
    how: RnnDescriptor
    steps: int

    @property
    def kind(self) -> str:
        if isinstance(self.how, LstmDescriptor):
            return "LSTM"
        if isinstance(self.how, GruDescriptor):
            return "GRU" if self.how.linear_before_reset else "GRU_RESET_FIRST"
        return "RNN"

    @property
    def gates(self) -> int:
        return self.weights.info.shape[2]

    @property
    def gate_activation(self) -> ActivationLayerInfo:
        return self.how.gate_activation if isinstance(self.how, GatedDescriptor) else self.how.activation

    @property
    def limits(self) -> list[float]:
        """The greatest sum, the greatest cell state, and the hidden state's step or 0, with its zero point."""
        lstm = self.how if isinstance(self.how, LstmDescriptor) else LstmDescriptor()
        greatest = [self.how.clip or math.inf, lstm.clipping_thres_cell or math.inf]
        return [*greatest, lstm.hidden_state_scale or 0.0, float(lstm.hidden_state_zero_point)]

    @property
    def strides(self) -> tuple[int, int]:
        """How many rows of `sums` lie between two batch items, and between two steps."""
        return (1, self.hidden.info.shape[1]) if self.how.time_major else (self.steps, 1)

    @property
    def scratch_bytes(self) -> int:
        return scratch_for_threads(128 * self.hidden.info.shape[2])
