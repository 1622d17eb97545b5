import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_broadcast_to, require_data_type, require_operand, require_rank
from engine.operators.common.results import exact_values, is_set, rearranged
from engine.operators.nn.products.operands import strides_of
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import Attend, Broadcast, Select, Strides, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import AttentionDescriptor, DataType, InvalidRequestError, Tensor, TensorInfo
from schemas.data_type import FLOATS

_HEADS = {"data_type": "F32", "shape": [1, 6, 197, 64]}


class Attention(Operator[AttentionDescriptor]):
    """softmax(scale · query · keyᵀ + mask) · value for each head, in memory that is linear in the lengths.

    `query` is [B, H, Q, D], `key` [B, G, K, D] and `value` [B, G, K, E], and the result is [B, H, Q, E]. G divides H,
    and neighbouring heads share their keys. `mask` broadcasts to [B, H, Q, K]. It holds floats to add, or is BOOL and
    false for a key that is not seen.
    """

    name = "attention"
    descriptor = AttentionDescriptor
    data_types = FLOATS
    inputs = ("query", "key", "value")
    optional_inputs = ("mask",)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "query": {"data_type": "F32", "shape": [1, 1, 1, 2], "data": [1, 0]},
            "key": {"data_type": "F32", "shape": [1, 1, 2, 2], "data": [1, 0, 1, 5]},
            "value": {"data_type": "F32", "shape": [1, 1, 2, 1], "data": [10, 20]},
        }
    }
    workloads = ((_HEADS, {}, _HEADS, _HEADS),)

    def infer(self, inputs: Infos, descriptor: AttentionDescriptor) -> Infos:
        query, key, value = (inputs[name] for name in self.inputs)
        for name in self.inputs:
            require_rank(name, inputs[name], [4])
            require_indexable(name, 2 * inputs[name].shape[2])
        (items, heads, queries, depth), (_, key_heads, keys, _) = query.shape, key.shape
        require_operand("key", key, FLOATS, (items, key_heads, keys, depth), "with the batch and depth of query")
        require_operand("value", value, FLOATS, (items, key_heads, keys, value.shape[3]), "a row for each key")
        if not (key_heads and keys and depth) or heads % key_heads:
            raise InvalidRequestError(
                f"expected elements, in heads that divide the {heads} of query, got {list(key.shape)}",
                "inputs.key.shape",
            )
        if mask := inputs.get("mask"):
            require_data_type("mask", mask, (*FLOATS, DataType.BOOL))
            require_broadcast_to("mask", mask, (items, heads, queries, keys))
        return {"output": rearranged(query, (items, heads, queries, value.shape[3]))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: AttentionDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        query, key, value = (exact_values(inputs[name]) for name in self.inputs)
        key, value = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
        scores = query @ key.swapaxes(2, 3) * _scale(inputs["query"].info, descriptor)
        if mask := inputs.get("mask"):
            scores += np.where(is_set(mask), 0, -np.inf) if mask.data_type is DataType.BOOL else mask.array
            # A mask of the least F32 absorbs the scores, and a query that sees no key then takes all alike.
            scores = np.where(abs(scores) > 1e30, scores.astype(np.float32), scores)
        if descriptor.is_causal:
            scores = np.where(np.tri(query.shape[2], key.shape[2], descriptor.causal_offset, bool), scores, -np.inf)
        powers = np.exp(scores - scores.max(3, keepdims=True))
        sums = powers.sum(3, keepdims=True)
        y = powers @ value / sums
        return {"output": np.where(sums > 0, y, 0) if descriptor.safe_softmax else y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: AttentionDescriptor, outputs: Values) -> None:
        query, key, value = (schedule.as_f32(inputs[name]) for name in self.inputs)
        (items, heads, queries, depth), (_, key_heads, keys, value_depth) = query.info.shape, value.info.shape
        mask, mask_strides = None, Strides(0, 0, 0, 0, 0)
        if "mask" in inputs:
            mask = _as_addend(schedule, inputs["mask"])
            mask_strides = strides_of(View.of(mask).broadcast((items, heads, queries, keys)))
        with schedule.f32_for(outputs["output"]) as y:
            primitive = Attend(
                query,
                key,
                value,
                y,
                mask,
                query_strides=strides_of(View.of(query)),
                key_strides=strides_of(View.of(key)),
                value_strides=strides_of(View.of(value)),
                target_strides=strides_of(View.of(y)),
                mask_strides=mask_strides,
                items=items,
                heads=heads,
                key_heads=key_heads,
                queries=queries,
                keys=keys,
                depth=depth,
                value_depth=value_depth,
                scale=_scale(query.info, descriptor),
                reach=max(-queries, min(keys, descriptor.causal_offset + 1)) if descriptor.is_causal else keys,
                is_safe=descriptor.safe_softmax,
            )
            schedule.add(primitive)

    def work(self, inputs: Infos, descriptor: AttentionDescriptor, outputs: Infos) -> int:
        depths = inputs["key"].shape[3] + inputs["value"].shape[3]
        return super().work(inputs, descriptor, outputs) + _scores(inputs) * (2 + depths // 4)

    def reference_cost(self, inputs: Infos, descriptor: AttentionDescriptor, outputs: Infos) -> ReferenceCost:
        copies = inputs["query"].shape[1] // inputs["key"].shape[1]
        return ReferenceCost(elements=_scores(inputs) + copies * (inputs["key"].size + inputs["value"].size))


def _scale(query: TensorInfo, descriptor: AttentionDescriptor) -> float:
    return 1 / math.sqrt(query.shape[3]) if descriptor.scale is None else float(descriptor.scale)


def _scores(inputs: Infos) -> int:
    return math.prod(inputs["query"].shape[:3]) * inputs["key"].shape[2]


def _as_addend(schedule: Schedule, mask: Value) -> Value:
    if mask.info.data_type is not DataType.BOOL:
        return schedule.as_f32(mask)
    operands = schedule.packed(mask), schedule.constant(0, DataType.F32), schedule.constant(-np.inf, DataType.F32)
    addend = schedule.temporary(DataType.F32, mask.info.shape, mask)
    schedule.add(Select(addend, *operands, Broadcast.between(addend, *operands)))
    return addend
