"""The native kernel for each primitive, and its arguments. A kernel's buffers are the primitive's values in order."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import singledispatch
from typing import NamedTuple

from engine.affine import Affine
from engine.moves import Move, Stride
from engine.primitives import ByteStatistics, Convert, Copy, FindRanges, Normalize, Primitive, Statistics
from engine.reciprocal import split_reciprocals
from schemas import DataType, TensorInfo
from schemas.data_type import QUANTIZED

Arguments = dict[str, int | float | str | Sequence[int] | Sequence[float]]

# Threads share out whole runs, so a longer one is cut up.
_LONGEST_RUN = 64 << 10


class Call(NamedTuple):
    kernel: str
    arguments: Arguments
    offsets: tuple[int, ...] = ()
    """Bytes to skip at the start of each buffer."""


@singledispatch
def kernel_calls(step: Primitive) -> Iterator[Call]:
    raise NotImplementedError(f"the CPU has no kernel for {type(step).__name__}")


@kernel_calls.register
def _(step: Copy) -> Iterator[Call]:
    for move in _with_short_runs(step.move):
        # The kernel needs two loops, rows of columns, and threads share out the rows.
        once = Stride(1, 0, 0)
        loops = (*move.loops, once) if len(move.loops) == 1 and move.run > 8 else move.loops
        counts, sources, targets = zip(*(once,) * (2 - len(loops)), *loops, strict=True)
        arguments: Arguments = {"run": move.run, "counts": counts, "source_strides": sources, "target_strides": targets}
        yield Call("strided_copy", arguments, (move.source, move.target))


@kernel_calls.register
def _(step: Convert) -> Iterator[Call]:
    target = step.target.info
    arguments = _storage("input", step.source.info) | _storage("output", target)
    if target.data_type in QUANTIZED and (
        split := split_reciprocals(Affine.of(target).scales, 8 * target.itemsize, step.rounding)
    ):
        arguments |= {"output_reciprocals_high": split[0].tolist(), "output_reciprocals_low": split[1].tolist()}
    yield Call("convert", arguments | {"size": target.size, "rounding_policy": step.rounding.value})


@kernel_calls.register
def _(step: FindRanges) -> Iterator[Call]:
    source = step.source.info
    items = source.shape[0]
    yield Call("find_ranges", _storage("input", source) | {"items": items, "item_size": source.size // items})


@kernel_calls.register
def _(step: Normalize) -> Iterator[Call]:
    arguments: Arguments = {
        "dtype": step.source.info.data_type.dtype.name,
        "items": step.items,
        "channels": step.channels,
        "pixels": step.pixels,
        "gamma_step": int(step.gamma.info.size > 1),
        "beta_step": int(step.beta.info.size > 1),
        "epsilon": step.epsilon,
    }
    yield Call("instance_norm_nhwc" if step.channels_last else "instance_norm_nchw", arguments)


@kernel_calls.register
def _(step: Statistics) -> Iterator[Call]:
    source = step.source.info
    if source.quantization_axis is not None or source.data_type is DataType.F16:
        arguments = _storage("input", source) | {"scale": 1.0}
    else:
        arguments = {"dtype": source.data_type.dtype.name, "scale": Affine.of(source).scales.item()}
    yield Call("statistics", arguments | asdict(step.window))


@kernel_calls.register
def _(step: ByteStatistics) -> Iterator[Call]:
    affine = Affine.of(step.source.info)
    arguments: Arguments = {
        "dtype": step.source.info.data_type.dtype.name,
        "channels": step.channels,
        "wanted": step.wanted,
        "scale": affine.scales.item(),
        "offset": float(affine.offsets.item()),
    }
    yield Call("byte_statistics", arguments | asdict(step.window))


def _storage(side: str, info: TensorInfo) -> Arguments:
    """What a reader or writer of real values needs to know of a tensor."""
    arguments: Arguments = {"dtype": info.data_type.dtype.name}
    if info.data_type is DataType.U8:
        arguments["item_size"] = info.size // info.shape[0]
    elif info.data_type in QUANTIZED:
        affine = Affine.of(info)
        arguments |= {"scales": affine.scales.tolist(), "offsets": affine.offsets.tolist(), "run": affine.run}
    return {f"{side}_{name}": value for name, value in arguments.items()}


def _with_short_runs(move: Move) -> Iterator[Move]:
    pieces, rest = divmod(move.run, _LONGEST_RUN)
    if pieces:
        loops = (*move.loops, Stride(pieces, _LONGEST_RUN, _LONGEST_RUN), Stride(1, 0, 0))
        yield Move(move.source, move.target, loops, _LONGEST_RUN)
    if rest:
        done = pieces * _LONGEST_RUN
        yield Move(move.source + done, move.target + done, move.loops, rest)
