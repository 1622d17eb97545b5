"""All the partitions that a run goes through, with those of its models, and the tensors that pass between them."""

from collections.abc import Mapping
from typing import NamedTuple

from engine.graph.network import Network, Port, check_size
from engine.graph.partitions import ModelRun, Partition, cut
from engine.primitives import Constant
from schemas import OpserveError, TensorInfo


class Leg(NamedTuple):
    """A partition, and the slots of the tensors that it reads and writes."""

    partition: Partition
    inputs: list[int]
    known_inputs: list[int]
    outputs: list[int]
    within: tuple[str, ...]
    """The nodes that lead to its model, outermost first."""
    waits_for_data: bool
    """Whether only the data tell its sizes."""
    batched: tuple[int, ...] = ()
    """The places of those `inputs` that have an item for each of some boxes."""
    keeps_items_apart: bool = False
    """Whether that is sure, as it is of a model file. A graph's own operators may work across a batch."""

    @property
    def place(self) -> str:
        """What the fields of its errors start with."""
        return ".".join(f"nodes.{name}" for name in self.within)


class Route:
    """Each tensor that passes between partitions has a numbered slot."""

    def __init__(self, network: Network, outputs: tuple[str, ...]) -> None:
        self.legs: list[Leg] = []
        self._nodes = 0
        self.constants: dict[int, tuple[TensorInfo, Constant]] = {}
        """The constants that a graph gives to its models, by slot."""
        self.inputs = {name: slot for slot, name in enumerate(network.inputs)}
        self._slots = len(self.inputs)
        self._sized_by_data: set[int] = set()
        self._batches: set[int] = set()
        self.outputs = self._add(network, outputs, self.inputs, ())

    def _add(
        self,
        network: Network,
        outputs: tuple[str, ...],
        inputs: Mapping[str, int],
        within: tuple[str, ...],
        row_input: str = "",
    ) -> dict[str, int]:
        """Adds the legs of one network. Returns the slots of its outputs."""
        slots = {port: inputs[name] for name, port in network.inputs.items()}
        ports, parts = cut(network, outputs)
        for part in parts:
            self._nodes += 1 if isinstance(part, ModelRun) else len(part.nodes)
            check_size(self._nodes // 2)  # A constant is traced in each partition that needs it.
            if isinstance(part, ModelRun):
                slots |= self._add_model(part, slots, within)
                continue
            slots |= self._add_partition(part, slots, within)
            is_plain_model = network.notes and len(parts) == 1 and not any(node.hosted for node in part.nodes)
            self._note_batches({inputs[row_input]} if row_input else self._batches, bool(row_input or is_plain_model))
        return {name: slots[port] for name, port in ports.items()}

    def _add_partition(self, part: Partition, slots: Mapping[Port, int], within: tuple[str, ...]) -> dict[Port, int]:
        inputs, known = [slots[port] for port in part.inputs], [slots[port] for port in part.known_inputs]
        waits_for_data = bool(known) or not self._sized_by_data.isdisjoint(inputs)
        outputs = {port: self._new_slot() for port in part.outputs}
        for port, slot in outputs.items():
            if waits_for_data or port.name in port.node.hosted:
                self._sized_by_data.add(slot)
        self.legs.append(Leg(part, inputs, known, list(outputs.values()), within, waits_for_data))
        return outputs

    def _note_batches(self, batches: set[int], keeps_items_apart: bool) -> None:
        """Of the last leg."""
        leg = self.legs[-1]
        if batched := tuple(place for place, slot in enumerate(leg.inputs) if slot in batches):
            self.legs[-1] = leg._replace(batched=batched, keeps_items_apart=keeps_items_apart)
            self._batches.update(leg.outputs)

    def _add_model(self, run: ModelRun, slots: Mapping[Port, int], within: tuple[str, ...]) -> dict[Port, int]:
        inputs = {}
        for name, port in run.node.inputs.items():
            if port.node.constant:
                inputs[name] = self._new_slot()
                self.constants[inputs[name]] = port.node.constant
            else:
                inputs[name] = slots[port]
        try:
            outputs = self._add(run.model, run.outputs, inputs, (*within, run.node.name), run.node.row_input)
        except OpserveError as error:
            raise error.within(run.node.place) from None
        return {Port(run.node, name): slot for name, slot in outputs.items()}

    def _new_slot(self) -> int:
        self._slots += 1
        return self._slots - 1
