"""The three kinds of cell."""

from typing import Any

import numpy as np

from engine.operators.nn.pointwise.activation import activated
from engine.operators.nn.recurrent.layer import RecurrentLayer
from engine.program.operator import Workload
from schemas import GruDescriptor, LstmDescriptor, RnnDescriptor
from schemas.values import Array


def _example(gates: int) -> dict[str, Any]:
    return {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 2, 1], "data": [1, -2]},
            "weights": {"data_type": "F32", "shape": [1, gates, 1], "data": [0.5] * gates},
            "recurrent_weights": {"data_type": "F32", "shape": [1, gates, 1], "data": [1] * gates},
        }
    }


def _workloads(gates: int) -> tuple[Workload, ...]:
    weights = {"data_type": "F32", "shape": [2, gates * 128, 128], "values": (-0.09, 0.09)}
    return (({"data_type": "F32", "shape": [1, 32, 128]}, {"direction": "BIDIRECTIONAL"}, weights, weights),)


class Rnn(RecurrentLayer[RnnDescriptor]):
    """A plain recurrent layer over a whole sequence: h = activation(W·x + R·h + b).

    With D directions and U units, `input` is [batch, steps, I], `weights` [D, U, I], `recurrent_weights` [D, U, U] and
    `bias` [D, U]. `output` is [batch, steps, D·U], forward first. `hidden_state` is [D, batch, U]: as an input it is
    the first, which is else zeros, and as an output the last. Steps past an item's S32 `sequence_lengths` give zeros,
    and leave its state alone.
    """

    name = "rnn"
    descriptor = RnnDescriptor
    optional_inputs = ("bias", "hidden_state", "sequence_lengths")
    gates = 1
    example = _example(gates)
    workloads = _workloads(gates)

    def step(
        self, sums: Array, weights: Array, terms: Array, states: list[Array], descriptor: RnnDescriptor
    ) -> list[Array]:
        return [activated(_clipped(sums[0] + states[0] @ weights[0], descriptor.clip), descriptor.activation)]


class Gru(RecurrentLayer[GruDescriptor]):
    """A layer of gated recurrent units over a whole sequence.

    It is as `rnn`, but the weights and biases have 3·U rows: those of the update gate z, the reset gate r and the new
    state n. The gates take W·x + b + R·h + c, where c is `recurrent_bias`. n = activation(W·x + b + r·(R·h + c)), or
    without `linear_before_reset` activation(W·x + b + R·(r·h) + c). Then h = (1 − z)·n + z·h.
    """

    name = "gru"
    descriptor = GruDescriptor
    optional_inputs = ("bias", "hidden_state", "sequence_lengths", "recurrent_bias")
    gates = 3
    terms = "recurrent_bias"
    example = _example(gates)
    workloads = _workloads(gates)

    def step(
        self, sums: Array, weights: Array, terms: Array, states: list[Array], descriptor: GruDescriptor
    ) -> list[Array]:
        (hidden,) = states
        own = hidden @ weights + terms[:, None]
        update, reset = activated(_clipped(sums[:2] + own[:2], descriptor.clip), descriptor.gate_activation)
        carried = reset * own[2] if descriptor.linear_before_reset else (reset * hidden) @ weights[2] + terms[2]
        new = activated(_clipped(sums[2] + carried, descriptor.clip), descriptor.activation)
        return [(1 - update) * new + update * hidden]


class Lstm(RecurrentLayer[LstmDescriptor]):
    """A layer of long short-term memory over a whole sequence.

    It is as `rnn`, but the weights and the bias have 4·U rows: those of the input gate i, the forget gate f, the new
    cell g and the output gate o. Each takes W·x + R·h + b. Then c = f·c + i·g and h = o·activation(c). `cell_state` is
    like `hidden_state`. `peephole_weights` is [D, 3·U], and adds its product with c to i and f, and with the new c
    to o.
    """

    name = "lstm"
    descriptor = LstmDescriptor
    optional_inputs = ("bias", "hidden_state", "sequence_lengths", "cell_state", "peephole_weights")
    gates = 4
    states = ("hidden_state", "cell_state")
    terms = "peephole_weights"
    example = _example(gates)
    workloads = _workloads(gates)

    def step(
        self, sums: Array, weights: Array, terms: Array, states: list[Array], descriptor: LstmDescriptor
    ) -> list[Array]:
        hidden, cell = states
        sums = sums + hidden @ weights
        admit, keep = activated(
            _clipped(sums[:2] + terms[:2, None] * cell, descriptor.clip), descriptor.gate_activation
        )
        new = activated(_clipped(sums[2], descriptor.clip), descriptor.activation)
        cell = _clipped(keep * cell + admit * new, descriptor.clipping_thres_cell)
        show = activated(_clipped(sums[3] + terms[2] * cell, descriptor.clip), descriptor.gate_activation)
        hidden = show * activated(cell, descriptor.activation)
        if scale := descriptor.hidden_state_scale:
            zero_point = descriptor.hidden_state_zero_point
            hidden = np.rint(hidden / scale).clip(-128 - zero_point, 127 - zero_point) * scale
        return [hidden, cell]


def _clipped(x: Array, greatest: float | None) -> Array:
    return x.clip(-greatest, greatest) if greatest else x
