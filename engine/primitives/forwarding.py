"""Drops the copies that their neighbours can do without, by reading and writing through other strides.

A copy that fills a temporary goes if all who read that can read its source. One that empties a temporary goes if all
who use that can use its target. So slices are read in place, and the parts of a concatenation are written in place.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.primitives import Convolve, Copy, Primitive, Strides, Value
from engine.primitives.accesses import Accesses, bytes_written
from engine.primitives.attention import Attend
from engine.primitives.moves import Move
from engine.primitives.relocation import Relocation
from engine.primitives.schedule import Schedule

_FEW_CHANNELS = 4
"""With fewer, a convolution has no vectors to load, wherever its channels lie."""


def without_copies(primitives: Sequence[Primitive | None], schedule: Schedule) -> list[Primitive | None]:
    """None stands for each `Copy` that is dropped."""
    accesses = Accesses(primitives, schedule)
    for rewrite in _read_in_place, _join_to_next, _write_in_place:
        for index in range(len(primitives)):
            if not isinstance(copy := accesses.primitives[index], Copy) or accesses.is_same(copy.source, copy.target):
                continue
            if not accesses.is_crowded(copy.source, copy.target):
                rewrite(accesses, index, copy)
    return accesses.primitives


def _read_in_place(accesses: Accesses, index: int, copy: Copy) -> None:
    is_only_writer = accesses.writers(copy.target) == [index]
    if is_only_writer and accesses.is_final_before(copy.source, index):
        _relocate(accesses, index, copy.target, copy.source, copy.move.reversed())


def _join_to_next(accesses: Accesses, index: int, copy: Copy) -> None:
    """Two halves of one tensor that are joined again are one copy."""
    following, move = accesses.primitives[index + 1 : index + 2], copy.move
    if not following or not isinstance(other := following[0], Copy):
        return
    continues = other.move == Move(move.source + move.run, move.target + move.run, move.loops, other.move.run)
    if continues and accesses.is_same(copy.source, other.source) and accesses.is_same(copy.target, other.target):
        accesses.put(index, None)
        accesses.put(
            index + 1, replace(copy, move=Move.of(move.source, move.target, move.loops, move.run + other.move.run))
        )


def _write_in_place(accesses: Accesses, index: int, copy: Copy) -> None:
    if accesses.schedule.is_constant(copy.source) or not accesses.is_final_before(copy.source, index):
        return
    # The target's bytes come earlier and are read later, so each must be written just once.
    writers = [accesses.primitives[writer] for writer in accesses.writers(copy.target)]
    parts = [bytes_written(writer) for writer in writers if isinstance(writer, Attend | Convolve | Copy)]
    whole = accesses.schedule.storage(copy.target).info
    if len(parts) == len(writers) and sum(parts) == whole.nbytes and not whole.row_stride:
        _relocate(accesses, index, copy.source, copy.target, copy.move)


def _relocate(accesses: Accesses, index: int, old: Value, new: Value, move: Move) -> None:
    """Drops the copy at `index`, if all others who use `old` can find its bytes in `new`, where `move` puts them."""
    relocation = Relocation.of(move, accesses.schedule.storage(old).info.nbytes)
    if not relocation or not accesses.is_temporary(old):
        return
    moved = {}
    for user in accesses.users(old):
        if user != index:
            if not (primitive := _relocated(accesses, accesses.primitives[user], old, new, relocation)):
                return
            moved[user] = primitive
    accesses.put(index, None)
    for user, primitive in moved.items():
        accesses.put(user, primitive)


def _relocated(
    accesses: Accesses, primitive: Primitive | None, old: Value, new: Value, relocation: Relocation
) -> Primitive | None:
    if isinstance(primitive, Convolve):
        return _relocated_convolve(accesses, primitive, old, new, relocation)
    if isinstance(primitive, Attend):
        return _relocated_attend(accesses, primitive, old, new, relocation)
    if not isinstance(primitive, Copy) or accesses.is_same(primitive.source, primitive.target):
        return None
    if accesses.is_same(primitive.target, old):
        move = relocation.of_source(primitive.move.reversed())
        return Copy(primitive.source, new, move.reversed()) if move else None
    if accesses.schedule.is_constant(old) and not accesses.schedule.is_constant(primitive.target):
        return None  # Runs would need all of a constant for the sake of a part.
    move = relocation.of_source(primitive.move)
    return Copy(new, primitive.target, move) if move else None


def _relocated_convolve(
    accesses: Accesses, convolve: Convolve, old: Value, new: Value, relocation: Relocation
) -> Convolve | None:
    if convolve.bias and accesses.is_same(convolve.bias, old):
        return None
    rows, columns, outputs = convolve.rows, convolve.columns, convolve.groups * convolve.output_channels
    results = convolve.items, rows.outputs, columns.outputs, outputs
    operands = [
        ("source", "source_strides", (convolve.items, rows.size, columns.size, convolve.groups * convolve.channels)),
        ("weights", "weight_strides", (outputs, rows.taps, columns.taps, convolve.channels)),
        ("target", "target_strides", results),
        ("addend", "addend_strides", results),
    ]
    if (changes := _relocated_operands(accesses, convolve, operands, old, new, relocation)) is None:
        return None
    moved = replace(convolve, **changes)
    loses_vectors = moved.source_strides.channel != 1 and moved.source is not convolve.source
    return None if loses_vectors and convolve.groups * convolve.channels >= _FEW_CHANNELS else moved


def _relocated_attend(
    accesses: Accesses, attend: Attend, old: Value, new: Value, relocation: Relocation
) -> Attend | None:
    queries, keys = (attend.items, attend.heads, attend.queries), (attend.items, attend.key_heads, attend.keys)
    operands = [
        ("query", "query_strides", (*queries, attend.depth)),
        ("key", "key_strides", (*keys, attend.depth)),
        ("value", "value_strides", (*keys, attend.value_depth)),
        ("target", "target_strides", (*queries, attend.value_depth)),
        ("mask", "mask_strides", (*queries, attend.keys)),
    ]
    if (changes := _relocated_operands(accesses, attend, operands, old, new, relocation)) is None:
        return None
    moved = replace(attend, **changes)
    has_rows = moved.query_strides.channel == moved.target_strides.channel == 1 and moved.mask_strides.channel <= 1
    return moved if has_rows else None


def _relocated_operands(
    accesses: Accesses,
    primitive: Attend | Convolve,
    operands: Sequence[tuple[str, str, tuple[int, ...]]],
    old: Value,
    new: Value,
    relocation: Relocation,
) -> dict[str, Any] | None:
    """The fields that change. `operands` holds the fields of each value and of its strides, and its sizes."""
    changes: dict[str, Any] = {}
    for name, strides_name, sizes in operands:
        if not (value := getattr(primitive, name)) or not accesses.is_same(value, old):
            continue
        if value.info.data_type.dtype != new.info.data_type.dtype or new.info.row_stride:
            return None
        start, *strides = getattr(primitive, strides_name)
        per_item = primitive.weights_per_item if isinstance(primitive, Convolve) and name == "weights" else 0
        axes = [*zip(sizes, strides, strict=True), (primitive.items, per_item)]
        if not (found := relocation.of_elements(start, axes, value.info.itemsize)):
            return None
        changes |= {name: new, strides_name: Strides(*found[:-1])}
        if name == "weights":
            changes["weights_per_item"] = found[-1]
    return changes
