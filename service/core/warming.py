"""Plans and runs a model before its first request."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from engine import Model
from engine.runtime.repository import Version
from schemas import DataType, OpserveError, Tensor, TensorInfo
from schemas.options import BackendName
from service.core.invocation import Use
from service.core.jobs import Jobs
from service.core.targets import ModelTarget

_TYPICAL_SIDE = 224


def warm_up(jobs: Jobs, version: Version, earlier: Version | None) -> None:
    """It also repeats the latest uses of `earlier`. It raises if the model has one size, and cannot run at that."""
    model = version.model
    assert model
    if (infos := _only_infos(model)) is not None:
        _plan(jobs, ModelTarget(model), Use(infos))
        _try(jobs, ModelTarget(model), Use(infos))
    elif model.network.notes and not version.task:  # Its weights are then packed for any size.
        with suppress(OpserveError):
            _plan(
                jobs,
                ModelTarget(model),
                Use({name: spec.with_one_item().sample(_TYPICAL_SIDE) for name, spec in model.inputs.items()}),
            )
    if earlier and earlier.model:
        pairs = {earlier.model: ModelTarget(model)}
        if earlier.task and version.task:
            pairs[earlier.task.model] = ModelTarget(version.task.model)
        for old, target in pairs.items():
            for use in jobs.latest_uses(old):
                _try(jobs, target, use)


def _plan(jobs: Jobs, target: ModelTarget, use: Use) -> None:
    estimate = target.model.estimate(use.infos, use.outputs, *use.placement)
    nbytes = sum(info.nbytes for info in estimate.tensors.values())
    jobs.settings.enforce("max_output_bytes", nbytes, "the outputs take {} bytes")
    jobs.check_work(estimate, target)
    if not use.outputs:
        target.model.configure(use.infos, backend=use.placement.backend, precision=use.placement.precision)


def _try(jobs: Jobs, target: ModelTarget, use: Use) -> None:
    """Runs it on zeros, which it may well refuse."""
    if (use.placement.backend or jobs.engine.backend) is BackendName.REFERENCE:
        return
    with suppress(OpserveError):
        _plan(jobs, target, use)
        zeros = {
            name: Tensor.wrap(x, np.zeros(x.nbytes // x.itemsize, x.data_type.dtype)) for name, x in use.infos.items()
        }
        backend, precision = use.placement
        target.model.run(zeros, outputs=use.outputs, backend=backend, precision=precision, guard=jobs.check_partition)
        jobs.note_use(target.model, use)


def _only_infos(model: Model) -> Mapping[str, TensorInfo] | None:
    """The metadata of its inputs as clients usually send them, if it takes only one shape."""
    infos = {}
    for name, spec in model.inputs.items():
        if not spec.data_type or spec.shape is None or None in spec.shape:
            return None
        infos[name] = TensorInfo.parse({"data_type": DataType.of(spec.data_type.dtype), "shape": spec.shape})
    return infos
