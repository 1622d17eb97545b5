"""Recurrent layers and Fourier transforms."""

from collections.abc import Sequence
from typing import Any

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, UnsupportedError

_DIRECTIONS = ("forward", "reverse", "bidirectional")

# Our function, and the defaults of the parameters that it takes.
_FUNCTIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "Sigmoid": ("LOGISTIC", ()),
    "Tanh": ("TANH", ()),
    "Relu": ("RELU", ()),
    "LeakyRelu": ("LEAKY_RELU", (0.01,)),
    "HardSigmoid": ("HARD_SIGMOID", (0.2, 0.5)),
}
_USUAL_FUNCTIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


@converts(
    "RNN", "GRU", "LSTM", gives=3, direction=_DIRECTIONS, activations=_FUNCTIONS, input_forget=(0,), layout=(0, 1)
)
def recurrent(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    op: str,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: bool = False,
) -> list[Value]:
    for field, given in ("X", x), ("W", w), ("R", r):
        shared.require_rank(given, [3], field)
    directions, rows, units = r.info.shape
    shared.require_positive(r.info.shape, "R")
    how = _activations(op, activations, activation_alpha, activation_beta) | {
        "direction": direction,
        "clip": clip,
        "time_major": not layout,
    }
    hidden, cell = (state and b.permute(state, [1, 0, 2] if layout else [0, 1, 2]) for state in (hidden, cell))
    own_bias, state_bias = shared.split(b, bias, 1, [rows, rows]) if bias else (None, None)
    if op == "GRU":
        y, *states = b.outputs_of(
            "gru", x, w, r, own_bias, hidden, lengths, state_bias, linear_before_reset=linear_before_reset, **how
        )
    else:
        if own_bias and state_bias:
            bias = b.apply("ADD", b.cast(own_bias, DataType.F32), b.cast(state_bias, DataType.F32))
        if op == "LSTM":  # ONNX has the output gate second.
            w, r, bias = (terms and _reordered(b, terms, units, [0, 2, 3, 1]) for terms in (w, r, bias))  # type: ignore[assignment]
            peepholes = peepholes and _reordered(b, peepholes, units, [0, 2, 1])
        y, *states = b.outputs_of(op.lower(), x, w, r, bias, hidden, lengths, cell, peepholes, **how)
    y = b.reshape(y, [*x.info.shape[:2], directions, units])
    return [y, *(b.permute(state, [1, 0, 2]) for state in states)] if layout else [b.permute(y, [0, 2, 1, 3]), *states]


def _reordered(b: Builder, terms: Value, units: int, order: Sequence[int]) -> Value:
    gates = shared.split(b, terms, 1, [units] * len(order))
    return b.concatenate([gates[index] for index in order], 1)


def _activations(op: str, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> dict[str, Any]:
    """Each function takes the next of the parameters that it needs."""
    stated, functions, each = [iter(alphas), iter(betas)], [], len(_USUAL_FUNCTIONS[op])
    for name in names or _USUAL_FUNCTIONS[op]:
        function, defaults = _FUNCTIONS[name]
        functions.append({"function": function} | dict(zip("ab", map(next, stated, defaults), strict=False)))
    if len(functions) not in (each, 2 * each):
        raise InvalidRequestError(f"expected {each} for each direction, got {len(functions)}", "activations")
    if functions[:each] != functions[-each:] or (op == "LSTM" and functions[1] != functions[2]):
        raise UnsupportedError("expected the same in both directions, and for a cell's input and output", "activations")
    return {"activation": functions[-1]} | ({} if op == "RNN" else {"gate_activation": functions[0]})


@converts("DFT")
def fourier_transform(
    b: Builder,
    x: Value,
    length: int | None = None,
    axis: int | None = None,
    *,
    opset: int,
    inverse: bool = False,
    onesided: bool = False,
) -> Value:
    axis = shared.axis_in(x, (1 if opset < 20 else -2) if axis is None else axis)
    size = x.info.shape[axis]
    if length is None:
        length = 2 * (size - 1) if inverse and onesided else size
    shared.require_positive([length], "dft_length")
    if inverse and onesided:  # The other side mirrors this one, with the opposite imaginary parts.
        half = shared.of_length(b, shared.of_length(b, x, axis, length // 2 + 1), x.info.rank - 1, 2)
        mirrored = b.apply("MUL", b.slice(half, {axis: slice((length - 1) // 2, 0, -1)}), [1, -1])
        return b.slice(b("fft", b.concatenate([half, mirrored], axis), axes=axis, direction="INVERSE"), {-1: slice(1)})
    y = b("fft", shared.of_length(b, x, axis, length), axes=axis, direction="INVERSE" if inverse else "FORWARD")
    return b.slice(y, {axis: slice(length // 2 + 1)}) if onesided else y


@converts("STFT", in_f32=True)
def short_time_transform(
    b: Builder,
    x: Value,
    step: int,
    window: Value | None = None,
    length: int | None = None,
    *,
    opset: int,
    onesided: bool = True,
) -> Value:
    shared.require_rank(x, [2, 3], "signal")
    x = x if x.info.rank == 3 else shared.unsqueezed(b, x, [2])
    length = length or (window.info.size if window else x.info.shape[1])
    shared.require_positive([step, length, x.info.shape[1] - length + 1], "frame_length")
    shape = (x.info.shape[1] - length) // step + 1, length
    starts, offsets = (shared.positions_along(b, shape, axis) for axis in (0, 1))
    frames = b("gather", x, b.apply("ADD", b.apply("MUL", starts, step), offsets), axis=1)
    if window:
        frames = b.apply("MUL", frames, b.reshape(window, [length, 1]))
    return fourier_transform(b, frames, axis=2, opset=opset, onesided=onesided)
