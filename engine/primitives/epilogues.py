"""Lets a convolution take over the pointwise work after it: a bias, an activation, a residual and then a clamp."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from engine.primitives import Convolve, Pointwise, Primitive, Value
from engine.primitives.accesses import Accesses, bytes_written
from engine.primitives.pointwise import is_rare
from engine.primitives.schedule import Schedule
from schemas import ActivationLayerInfo, DataType, ElementwiseOperation
from schemas.data_type import FLOATS
from schemas.options import Precision

_UNBOUNDED = (-math.inf, math.inf)


Predicate = Callable[[Convolve], bool]


def with_epilogues(
    primitives: Sequence[Primitive | None], schedule: Schedule, takes_addend: Predicate = lambda convolve: True
) -> list[Primitive | None]:
    """None stands for each `Pointwise` that a convolution has taken over."""
    accesses = Accesses(primitives, schedule)
    for index, pointwise in enumerate(primitives):
        if (
            isinstance(pointwise, Pointwise)
            and not schedule.runs_once(pointwise)
            and not accesses.is_crowded(*pointwise.values)
        ):
            commutes = pointwise.stages[:1] == (ElementwiseOperation.ADD,)
            for position in range(1 + commutes):
                if _join(accesses, index, pointwise, position, takes_addend):
                    break
    return accesses.primitives


def _join(accesses: Accesses, index: int, pointwise: Pointwise, position: int, takes_addend: Predicate) -> bool:
    """Whether the convolution that makes the operand at `position` could take it over."""
    sums, target = pointwise.operands[position], pointwise.target
    maker, *readers = accesses.users(sums)
    convolve = accesses.primitives[maker]
    if not isinstance(convolve, Convolve) or convolve.scaling or not accesses.is_same(convolve.target, sums):
        return False
    is_private = accesses.is_temporary(sums) and readers == [index] and not accesses.schedule.is_constant(sums)
    is_whole = bytes_written(convolve) == sums.info.nbytes and sums.info.size == target.info.size
    # Joining the two drops the rounding between them.
    may_skip = sums.info.data_type is DataType.F32 or pointwise.precision is Precision.F16
    if not (is_private and is_whole and may_skip) or target.info.data_type not in FLOATS:
        return False
    others = [place for place in range(len(pointwise.operands)) if place != position]
    are_ready = all(accesses.is_final_before(pointwise.operands[place], maker) for place in others)
    if not are_ready or accesses.users(target)[0] != index:
        return False
    if not (joined := _followed_by(convolve, pointwise, others, takes_addend)):
        return False
    accesses.put(index, None)
    accesses.put(maker, joined)
    return True


def _followed_by(
    convolve: Convolve, pointwise: Pointwise, others: list[int], takes_addend: Predicate
) -> Convolve | None:
    """`others` are the places of the operands that the stages take."""
    places = iter(others)
    for stage in pointwise.stages:
        is_bare = convolve.activation.bounds == _UNBOUNDED and not convolve.addend
        if isinstance(stage, ActivationLayerInfo):
            if is_bare and not is_rare(stage):
                convolve = replace(convolve, activation=stage)
            elif convolve.addend and convolve.bounds == _UNBOUNDED and stage.bounds:
                convolve = replace(convolve, bounds=stage.bounds)
            else:
                return None
        elif stage is ElementwiseOperation.ADD and not convolve.addend:
            operand = pointwise.operands[place := next(places)]
            if is_bare and not convolve.bias and _is_a_bias(convolve, pointwise, operand, place):
                convolve = replace(convolve, bias=operand)
            elif operand.info.size == pointwise.target.info.size and takes_addend(convolve):
                convolve = replace(convolve, addend=operand, addend_strides=convolve.target_strides)
            else:
                return None
        else:
            return None
    if convolve.addend and convolve.addend.info.data_type is not pointwise.target.info.data_type:
        return None
    return replace(convolve, target=pointwise.target)


def _is_a_bias(convolve: Convolve, pointwise: Pointwise, operand: Value, place: int) -> bool:
    """Whether it has one F32 for each output channel, and those come last."""
    outputs, (counts, strides) = convolve.groups * convolve.output_channels, pointwise.broadcast
    follows_channels = convolve.target_strides.channel == 1 and (counts[-1], strides[place][-1]) == (outputs, 1)
    return operand.info.data_type is DataType.F32 and operand.info.size == outputs and follows_channels
