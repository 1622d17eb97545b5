"""Runs a batch of crops one item at a time, so that one plan serves any number of them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from engine.backends.memory import allocate
from schemas import Tensor, TensorInfo


def count_items(infos: Sequence[TensorInfo], batched: Collection[int]) -> int | None:
    """How many the inputs at the places `batched` have. None unless all have as many, and each can be had alone."""
    batches = [infos[place] for place in batched]
    if all(
        x.rank and x.shape[0] == batches[0].shape[0] and x.quantization_axis != 0 and not x.format and not x.row_stride
        for x in batches
    ):
        return batches[0].shape[0] if batches else None
    return None


def with_items(infos: Sequence[TensorInfo], batched: Collection[int], count: int) -> list[TensorInfo]:
    return [x.replace(shape=(count, *x.shape[1:])) if place in batched else x for place, x in enumerate(infos)]


def joined(item: TensorInfo, count: int) -> TensorInfo:
    """A result that has no axis for the batch gets one."""
    return item.replace(shape=(count, *item.shape[item.shape[:1] == (1,) :]))


def item_by_item(
    run: Callable[[list[Tensor]], Mapping[str, Any]],
    tensors: list[Tensor],
    batched: Collection[int],
    results: Iterable[TensorInfo],
) -> list[Tensor]:
    """`results` are those of one item."""
    count, singles = tensors[min(batched)].shape[0], with_items([x.info for x in tensors], batched, 1)
    wholes = [Tensor.wrap(joined(y, count), allocate((count, y.size), y.data_type.dtype)) for y in results]
    for item in range(count):
        inputs = list(tensors)
        for place in batched:
            inputs[place] = Tensor.wrap(singles[place], tensors[place].array[item : item + 1])
        for whole, y in zip(wholes, run(inputs).values(), strict=True):
            whole.storage[item] = y.array.reshape(-1)
    return [Tensor.wrap(y.info, y.storage.reshape(y.shape)) for y in wholes]
