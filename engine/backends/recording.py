"""What recording a schedule involves on any back end: which launches run once, and how their results are shared."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

from engine.backends.backend import Weights
from engine.primitives import Cast, Constant, Convert, Primitive, Value
from engine.primitives.schedule import Schedule
from engine.program.program import Program, lower
from schemas import DataType
from schemas.data_type import QUANTIZED
from schemas.values import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Launch(Primitive):
    """One call of a back end's kernel. It stands in a schedule as a primitive does."""

    @property
    def kernel_name(self) -> str:
        raise NotImplementedError

    @property
    def signature(self) -> object:
        """All that decides its results, but for its buffers. Its `repr` must show all of that."""
        raise NotImplementedError


class Recorder(ABC):
    """Turns primitives into launches, which it adds to its own `schedule`."""

    def __init__(self, source: Schedule) -> None:
        self.schedule = source.without_primitives()
        self.narrow_forms: dict[Value, Value] = {}
        """For the storage of a constant that was widened to floats, the value that it came from."""
        self._source = source

    @abstractmethod
    def record(self, primitive: Primitive) -> None:
        """Adds the launches of one primitive."""

    def rewritten(self, primitives: Sequence[Primitive], schedule: Schedule) -> Sequence[Primitive | None]:
        """What to record in the place of each primitive. `schedule` holds their values."""
        return primitives

    def record_all(self) -> None:
        for primitive in self.rewritten(self._source.primitives, self._source):
            if primitive:
                self._record_noting_constants(primitive)

    def kernels(self, program: Program) -> list[list[str]]:
        """For each node of the source's `program`, the kernels that it launches in every run."""
        lowered, ends = self._source.without_primitives(), [0]
        for node in program.nodes:
            lower(node, lowered)
            ends.append(len(lowered.primitives))
        self.schedule.constants |= lowered.constants
        self.schedule.computed_constants |= lowered.computed_constants
        primitives, names = self.rewritten(lowered.primitives, lowered), []
        for start, end in pairwise(ends):
            self.schedule.primitives = []
            for primitive in filter(None, primitives[start:end]):
                self._record_noting_constants(primitive)
            names.append([x.kernel_name for x in launches_of(self.schedule) if not self.schedule.runs_once(x)])
        return names

    def _record_noting_constants(self, primitive: Primitive) -> None:
        first = len(self.schedule.primitives)
        if isinstance(primitive, Convert | Cast):
            self._note_widening(primitive)
        self.record(primitive)
        if self.schedule.runs_once(primitive):
            self.schedule.note_constants(first)

    def _note_widening(self, primitive: Convert | Cast) -> None:
        """A product can read such weights as they were."""
        source, target = primitive.source, primitive.target
        is_bytes = isinstance(primitive, Convert) and source.info.data_type in QUANTIZED and source.info.itemsize == 1
        is_narrow = is_bytes or source.info.data_type is DataType.F16
        if is_narrow and target.info.data_type is DataType.F32 and self.schedule.is_constant(target):
            self.narrow_forms[self.schedule.storage(target)] = source


def launches_of(schedule: Schedule) -> list[Launch]:
    return [launch for launch in schedule.primitives if isinstance(launch, Launch)]


def on_host(weights: Weights, value: Value, constant: Constant) -> Array:
    """The bytes of a constant that runs read as they are stored."""
    if constant.nbytes:  # It is in memory already.
        return constant.load()
    return weights.get(constant.key, value.info.nbytes, constant.load)


def take_constants(
    schedule: Schedule,
    weights: Weights,
    device: Hashable,
    load: Callable[[Value, Constant], T],
    compute: Callable[[Schedule], list[T]],
) -> dict[Value, T]:
    """Removes the launches that need no input, such as those that pack weights. Returns what the others read.

    `load` brings a stored constant to the device, and `compute` runs launches there. Those run only if no other plan
    holds their results, and a few at a time, so that a model's plain weights are never all in memory.
    """
    once, each_run = list[Launch](), list[Primitive]()
    for launch in launches_of(schedule):
        (once if schedule.runs_once(launch) else each_run).append(launch)
    schedule.primitives = each_run
    used = dict.fromkeys(value for launch in each_run for value in launch.values)
    constants = {value: load(value, schedule.constants[value]) for value in used if value in schedule.constants}
    for launches in _recipes(once, schedule):
        touched = dict.fromkeys(value for launch in launches for value in launch.values)
        if results := [value for value in touched if value in used and value not in schedule.constants]:
            sources = {value: schedule.constants[value] for value in touched if value in schedule.constants}
            recipe, nbytes = Schedule([], results, sources, [*launches]), sum(y.info.nbytes for y in results)
            computed = weights.get((device, _digest(recipe)), nbytes, partial(compute, recipe))
            constants.update(zip(results, computed, strict=True))
    for value in used:
        if value in schedule.computed_constants and value not in constants:  # It is empty, so nothing computes it.
            (constants[value],) = compute(Schedule([], [value], {}))
    return constants


def _recipes(launches: list[Launch], schedule: Schedule) -> list[list[Launch]]:
    """Groups the launches that share a computed constant. Each group keeps their order."""
    leaders = list(range(len(launches)))
    first_toucher: dict[Value, int] = {}

    def leader_of(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for index, launch in enumerate(launches):
        for value in launch.values:
            if value not in schedule.constants:
                leaders[leader_of(index)] = leader_of(first_toucher.setdefault(value, index))
    groups: dict[int, list[Launch]] = {}
    for index, launch in enumerate(launches):
        groups.setdefault(leader_of(index), []).append(launch)
    return list(groups.values())


def _digest(recipe: Schedule) -> bytes:
    """Equal for recipes that make the same bytes of the same constants."""
    numbers: dict[Value, int] = {}

    def name_of(value: Value) -> object:
        if value in recipe.constants:
            return [recipe.constants[value].key]
        return numbers.setdefault(value, len(numbers)), value.info.nbytes

    launches = [(launch.signature, *map(name_of, launch.values)) for launch in launches_of(recipe)]
    return hashlib.sha256(repr((launches, *map(name_of, recipe.outputs))).encode()).digest()
