"""What the engine keeps for one piece of work, be it a lone operator or a partition of a network."""

import threading
from collections.abc import Hashable
from typing import Any

from engine.graph.passes import optimized
from engine.graph.tracing import Traced
from engine.primitives import Constant
from engine.program.estimate import Estimate
from engine.program.footprint import Footprint
from engine.program.program import infos_of
from engine.program.target import Target
from engine.runtime.plan import Plan
from engine.runtime.weights import Packed
from schemas import DataType, KeyPoint, TensorInfo
from schemas.options import BackendName

Weight = Packed | Constant
"""Memory that several plans may share."""

_SOME_KEY_POINTS = TensorInfo(data_type=DataType.F32, shape=(1, len(KeyPoint.columns)))
_PACKING = 2
"""How many times its own size a constant may take once a back end has packed it, as for Winograd's method."""
_WIDENING = 4
"""The same for weights that are stored as bytes and used as F32."""
_LEAST_SHARED_BYTES = 4 << 10
"""Smaller weights are counted with each plan, which is quicker than telling them apart."""


class Prepared:
    """A program for inputs with given metadata, its estimate, and its plan for each back end that has been asked."""

    def __init__(self, key: Hashable, traced: Traced, target: Target | None) -> None:
        self.key = key
        self.traced = traced._replace(program=optimized(traced.program, target))
        self.plans: dict[BackendName, Plan] = {}
        self.lock = threading.Lock()
        """Held while a plan is made."""
        program = self.traced.program
        self.footprint = Footprint.of(program)
        self.result_infos, described = _results(self.traced)
        """Each result at its largest."""
        estimate = Estimate.of(program, self.footprint, [host.node for host in traced.hosts])
        if target is None:
            estimate.count_reference(program)
        # What a plan makes of a model's weights is the model's own. What grows beyond them is the request's doing.
        stored = sum(x.info.nbytes for x in program.constants)
        estimate.nbytes += _PACKING * max(0, self.footprint.computed_constants - _WIDENING * stored)
        self.estimate = estimate.with_outputs(described, self.result_infos)

    def holdings(self) -> tuple[int, frozenset[Weight]]:
        """About the most bytes that it holds alone, and the weights that it may share with others."""
        plans = list(self.plans.values())
        weights: set[Weight] = {*self.traced.program.constants.values(), *(x for plan in plans for x in plan.weights)}
        shared = frozenset(weight for weight in weights if weight.nbytes >= _LEAST_SHARED_BYTES)
        return self.footprint.plan * max(1, len(plans)) + sum(weight.nbytes for weight in weights - shared), shared


def _results(traced: Traced) -> tuple[dict[str, TensorInfo], dict[str, Any]]:
    """Each result's metadata at its largest, and as JSON with null for what depends on the data."""
    infos = {name: y.info for name, y in traced.program.outputs.items()}
    described = {name: info.to_json() for name, info in infos.items()}
    for node, _, gives in traced.hosts:
        fields = node.operator.describe(infos_of(node.outputs))
        for name, own in gives.items():
            described[name] = fields[own]
            infos[name] = node.outputs[own].info if fields[own] else _SOME_KEY_POINTS
    return {name: infos[name] for name in traced.results}, {name: described[name] for name in traced.results}
