"""Recurrent layers and Fourier transforms. Each run starts a layer's state afresh."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflite import ActivationFunctionType

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts
from engine.importers.tflite.quantization import Coding
from engine.importers.tflite.schema import FileTensor
from engine.primitives import Value
from schemas import DataType, TensorInfo, UnsupportedError
from schemas.tensor_info import MAX_RANK

_FUNCTIONS: dict[int, dict[str, Any]] = {
    ActivationFunctionType.NONE: {"function": "IDENTITY"},
    ActivationFunctionType.RELU: {"function": "RELU"},
    ActivationFunctionType.RELU_N1_TO_1: {"function": "LU_BOUNDED_RELU", "a": 1, "b": -1},
    ActivationFunctionType.RELU6: {"function": "LU_BOUNDED_RELU", "a": 6, "b": 0},
    ActivationFunctionType.TANH: {"function": "TANH"},
}
_GREATEST_SUM = 8
"""An int8 layer holds its gates' sums in 16 bits, of which 12 are the fraction."""

_CELL_STATE = 19


@converts("UNIDIRECTIONAL_SEQUENCE_RNN", "RNN", fused_activation_function=_FUNCTIONS)
def rnn(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Value,
    hidden: Value,
    *,
    fused_activation_function: int = 0,
    time_major: bool = False,
) -> Value:
    terms = (shared.unsqueezed(b, own, [0]) for own in (w, r, bias, hidden))
    return _along_steps(b, "rnn", x, *terms, activation=_FUNCTIONS[fused_activation_function], time_major=time_major)


@converts(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "LSTM",
    fused_activation_function=_FUNCTIONS,
    kernel_type=(0,),
    diagonal_recurrent_tensors=(False,),
)
def lstm(
    b: Builder,
    x: Value,
    w_input: Value | None,
    w_forget: Value,
    w_cell: Value,
    w_output: Value,
    r_input: Value | None,
    r_forget: Value,
    r_cell: Value,
    r_output: Value,
    peephole_input: Value | None,
    peephole_forget: Value | None,
    peephole_output: Value | None,
    bias_input: Value | None,
    bias_forget: Value,
    bias_cell: Value,
    bias_output: Value,
    projection: Value | None,
    projection_bias: Value | None,
    hidden: Value,
    cell: Value,
    *,
    result: Coding,
    stated_inputs: Mapping[int, FileTensor],
    fused_activation_function: int = 0,
    cell_clip: float = 0,
    time_major: bool = False,
) -> Value:
    def joined(admitting: Value | None, forgetting: Value, *others: Value) -> Value:
        """With no input gate of its own, a cell admits what it does not keep, and 1 − σ(x) is σ(−x)."""
        gates = [admitting or b.activate(forgetting, "LINEAR", -1), forgetting, *others]
        return shared.unsqueezed(b, b.concatenate(gates, 0), [0])

    if projection or projection_bias:
        raise UnsupportedError("expected an LSTM with no projection")
    how: dict[str, Any] = {"activation": _FUNCTIONS[fused_activation_function], "time_major": time_major}
    limits = [cell_clip] if cell_clip > 0 else []
    if result.quantization:
        scales, offsets, _ = result.quantization
        how |= {
            "clip": _GREATEST_SUM,
            "hidden_state_scale": float(scales[0]),
            "hidden_state_zero_point": int(offsets[0]),
        }
        limits += (32767 * stated_inputs[_CELL_STATE].quantization.scales).tolist()
    weights = joined(w_input, w_forget, w_cell, w_output), joined(r_input, r_forget, r_cell, r_output)
    bias = joined(bias_input, bias_forget, bias_cell, bias_output)
    peepholes = (
        joined(peephole_input, peephole_forget, peephole_output) if peephole_forget and peephole_output else None
    )
    hidden, cell = (shared.unsqueezed(b, state, [0]) for state in (hidden, cell))
    return _along_steps(
        b,
        "lstm",
        x,
        *weights,
        bias,
        hidden,
        None,
        cell,
        peepholes,
        clipping_thres_cell=min(limits, default=None),
        **how,
    )


def _along_steps(b: Builder, operator: str, x: Value, *terms: Value | None, **how: Any) -> Value:
    """An input of rank 2 is one step."""
    if x.info.rank != 2:
        return b(operator, x, *terms, **how)
    return shared.squeezed(b, b(operator, shared.unsqueezed(b, x, [0]), *terms, **how | {"time_major": True}), [0])


@converts("RFFT2D")
def fourier_transform(b: Builder, x: Value, lengths: Sequence[int]) -> Value:
    shared.require_rank(x, range(2, MAX_RANK), "input")
    shared.require_count(lengths, 2, "fft_length")
    shared.require_positive(lengths, "fft_length")
    for axis, length in enumerate(lengths, x.info.rank - 2):
        x = shared.of_length(b, x, axis, length)
    y = b("fft", shared.unsqueezed(b, b.cast(x, DataType.F32), [-1]), axes=[-3, -2] if lengths[0] > 1 else [-2])
    y = b.slice(y, {-2: slice(lengths[1] // 2 + 1)})
    return b.retag(y, TensorInfo(data_type=DataType.U64, shape=y.info.shape[:-1]))


@converts("REAL", "IMAG", "COMPLEX_ABS")
def part(b: Builder, x: Value, *, op: str) -> Value:
    parts = b.retag(x, TensorInfo.parse({"data_type": DataType.F32, "shape": (*x.info.shape, 2)}))
    if op == "COMPLEX_ABS":
        return b.activate(shared.reduced(b, parts, "SUM_SQUARE", [-1], False), "SQRT")
    return shared.squeezed(b, shared.split(b, parts, -1, [1, 1])[op == "IMAG"], [-1])
