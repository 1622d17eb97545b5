"""Lets convolutions that follow each other take turns at bands of rows, so that the maps between stay in the cache.

Such a map is never whole. It has room for one band, and the rows that the next band needs again move to its front.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from engine.primitives import Convolve, Primitive, Slide, Strides, Value
from engine.primitives.accesses import Accesses
from engine.primitives.schedule import Schedule

_CACHED_BYTES = 1 << 20
"""A map that is no larger stays in the second cache, or close to it. This and a band are for each thread."""
_BAND_BYTES = 256 << 10
_MOST_BANDS = 32


@dataclass(frozen=True)
class Turn:
    """What one layer does for one band."""

    outputs: range
    elements: range
    """The rows of its source that those read."""


@dataclass(frozen=True)
class Banded(Primitive):
    layers: tuple[Convolve, ...]
    """The target of each but the last is packed with channels last, and only the next reads it."""
    bands: tuple[tuple[Turn, ...], ...]

    @property
    def values(self) -> list[Value]:
        return [value for layer in self.layers for value in layer.values]

    def part(self, index: int, turn: Turn, first_source_row: int, first_target_row: int) -> Convolve:
        """A layer's turn, where its source and its target begin with these rows."""
        layer, rows = self.layers[index], self.layers[index].rows
        before = turn.elements.start + rows.before - turn.outputs.start * rows.stride
        after = max(0, _reach(rows, turn.outputs).stop - turn.elements.stop)
        return replace(
            layer,
            rows=rows._replace(size=len(turn.elements), outputs=len(turn.outputs), before=before, after=after),
            source_strides=_from_row(layer.source_strides, turn.elements.start - first_source_row),
            target_strides=_from_row(layer.target_strides, turn.outputs.start - first_target_row),
            addend_strides=_from_row(layer.addend_strides, turn.outputs.start),
        )


def in_bands(
    primitives: Sequence[Primitive | None], schedule: Schedule, threads: int, may_join: Callable[[Convolve], bool]
) -> list[Primitive | None]:
    """A `Banded` stands for the last of its layers, and None for each of the others."""
    accesses, rewritten = Accesses(primitives, schedule), list(primitives)
    runs: list[dict[int, Convolve]] = [{}]
    for index, primitive in enumerate(primitives):
        if not primitive or schedule.runs_once(primitive):
            continue
        if not isinstance(primitive, Convolve) or not _has_bands(primitive) or not may_join(primitive):
            runs.append({})
        elif runs[-1] and _feeds(accesses, max(runs[-1]), index, threads):
            runs[-1][index] = primitive
        else:
            runs.append({index: primitive})
    for run in runs:
        if len(run) > 1 and (banded := _banded(tuple(run.values()), threads)):
            for index in run:
                rewritten[index] = banded if index == max(run) else None
    return rewritten


def _has_bands(convolve: Convolve) -> bool:
    """Whether each row of its windows reads some of its source."""
    rows = convolve.rows
    return (
        convolve.items == 1
        and _reach(rows, range(1)).stop > 0
        and _reach(rows, range(rows.outputs)[-1:]).start < rows.size
    )


def _feeds(accesses: Accesses, earlier: int, later: int, threads: int) -> bool:
    first, second = accesses.primitives[earlier], accesses.primitives[later]
    assert isinstance(first, Convolve)
    assert isinstance(second, Convolve)
    between, channels = first.target, first.groups * first.output_channels
    if (
        between.info.nbytes <= _CACHED_BYTES * threads
        or not accesses.is_temporary(between)
        or accesses.is_crowded(between)
    ):
        return False
    uses = [value for value in second.values if accesses.is_same(value, between)]
    is_private = accesses.users(between) == [earlier, later] and len(uses) == 1
    packed = first.columns.outputs * channels, channels, 1
    are_alike = all(
        (strides.start, *strides[2:]) == (0, *packed) for strides in (first.target_strides, second.source_strides)
    )
    sizes = first.rows.outputs, first.columns.outputs, channels, between.info.itemsize
    is_whole = sizes == (
        second.rows.size,
        second.columns.size,
        second.groups * second.channels,
        second.source.info.itemsize,
    )
    return is_private and accesses.is_same(second.source, between) and are_alike and is_whole


def _banded(layers: tuple[Convolve, ...], threads: int) -> Banded | None:
    rows, largest = layers[-1].rows.outputs, max(layer.target.info.nbytes for layer in layers[:-1])
    tallest = max(len(_reach(layer.rows, range(1))) for layer in layers)
    count = min(largest // (_BAND_BYTES * threads), rows // tallest, _MOST_BANDS)
    if count < 2:
        return None
    bands, done = [], [0] * len(layers)
    for start, stop in pairwise(rows * number // count for number in range(count + 1)):
        wanted, turns = range(start, stop), []
        for index, layer in reversed(list(enumerate(layers))):
            outputs = range(max(wanted.start, done[index]), wanted.stop)
            if not outputs:
                return None
            reach, done[index] = _reach(layer.rows, outputs), outputs.stop
            wanted = range(max(reach.start, 0), min(reach.stop, layer.rows.size))
            turns.append(Turn(outputs, wanted))
        bands.append(tuple(reversed(turns)))
    return Banded(layers, tuple(bands))


def _reach(rows: Slide, outputs: range) -> range:
    """The rows that these outputs' windows span, padding included."""
    last = (outputs.stop - 1) * rows.stride + (rows.taps - 1) * rows.dilation
    return range(outputs.start * rows.stride - rows.before, last + 1 - rows.before)


def _from_row(strides: Strides, row: int) -> Strides:
    return strides._replace(start=strides.start + row * strides.row)
