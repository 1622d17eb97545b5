from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_operand, require_rank
from engine.operators.common.pictures import GREY_FRAME, require_addressable, require_alike, require_grey
from engine.operators.vision.filters.filters import correlated, derivatives, shrinking, shrunk
from engine.operators.vision.geometry.warp import bilinear
from engine.primitives import Track
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    DataType,
    GradientDescriptor,
    GradientKernel,
    InvalidRequestError,
    KeyPoint,
    OpticalFlowDescriptor,
    Records,
    Tensor,
    TensorInfo,
    Termination,
)
from schemas.records import Record
from schemas.values import Array

_STATUS = KeyPoint.columns.index("tracking_status")
_MOST_ITERATIONS = 1000


def _bowl(shift: int) -> dict[str, Any]:
    return {
        "data_type": "U8",
        "data": [[4 * (x - 3 - shift) ** 2 + 4 * (y - 3) ** 2 for x in range(9)] for y in range(8)],
    }


class OpticalFlow(Operator[OpticalFlowDescriptor]):
    """Follows `keypoints` from one frame to the next by Lucas-Kanade over pyramids, and lists them again in order.

    `keypoints` and `estimates`, the first guesses, are lists of key points, or F32 tensors with a row of x, y,
    strength, scale, orientation, tracking_status and error for each. A level is given up if a window does not fit in
    the image, or if the smaller eigenvalue of its SCHARR gradients / 32 is under 0.1024 per pixel. At the finest level
    that loses the point: `tracking_status` becomes 0, and it keeps its old position. A lost point or estimate stays
    lost. Other fields are copied. UNDEFINED reads as REPLICATE.
    """

    name = "optical_flow"
    hosted = ("keypoints",)
    descriptor = OpticalFlowDescriptor
    data_types = (DataType.U8,)
    inputs = ("old_image", "new_image", "keypoints")
    optional_inputs = ("estimates",)
    records: ClassVar[Mapping[str, type[Record]]] = {"keypoints": KeyPoint, "estimates": KeyPoint}
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"old_image": _bowl(0), "new_image": _bowl(1), "keypoints": [{"x": 3, "y": 3}]},
        "descriptor": {
            "num_levels": 1,
            "window_dimension": 5,
            "termination": "TERM_CRITERIA_EPSILON",
            "epsilon": 0.0001,
        },
    }
    workloads = (
        (
            GREY_FRAME,
            {"num_levels": 4, "window_dimension": 21, "termination": "TERM_CRITERIA_ITERATIONS", "num_iterations": 10},
            GREY_FRAME,
            {"data_type": "F32", "shape": [1000, 7], "values": (100, 980)},
        ),
    )

    def infer(self, inputs: Infos, descriptor: OpticalFlowDescriptor) -> Infos:
        for name in "old_image", "new_image":
            require_grey(name, inputs[name])
            require_addressable(name, inputs[name])
        require_alike(inputs, "old_image", "new_image")
        require_rank("keypoints", inputs["keypoints"], [2])
        shape = inputs["keypoints"].shape[0], len(KeyPoint.columns)
        for name in self.records.keys() & inputs.keys():
            require_operand(name, inputs[name], [DataType.F32], shape, "a row per key point")
        return {"keypoints": TensorInfo(data_type=DataType.F32, shape=shape)}

    def check_values(self, inputs: Infos, values: Mapping[str, Array]) -> None:
        for name, matrix in values.items():
            if not np.isfinite(matrix).all():
                raise InvalidRequestError("expected finite numbers", f"inputs.{name}")

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: OpticalFlowDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        points, estimates = inputs["keypoints"].array, inputs.get("estimates", inputs["keypoints"]).array
        levels = [(inputs["old_image"].array, inputs["new_image"].array)]
        while len(levels) < descriptor.num_levels:
            old, new = (shrunk(image, _halved(image.shape), descriptor.outside) for image in levels[-1])
            levels.append((old, new))
        wanted = (points[:, _STATUS] != 0) & (estimates[:, _STATUS] != 0)
        guesses, tracked = estimates[:, :2].astype(np.float64) / 2**descriptor.num_levels, wanted.copy()
        for level, (old, new) in reversed(list(enumerate(levels))):
            gradients = [
                correlated(old, matrix, descriptor.outside) / 32
                for matrix in derivatives(GradientDescriptor(kernel=GradientKernel.SCHARR))
            ]
            layers = np.dstack([old, *gradients])
            guesses *= 2
            for i in np.flatnonzero(wanted):
                tracked[i] = _follow(layers, new[..., None], points[i, :2] / 2.0**level, guesses[i], descriptor)
        results = points.copy()
        results[tracked, :2], results[~tracked, _STATUS] = guesses[tracked], 0
        return {"keypoints": results}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: OpticalFlowDescriptor, outputs: Values) -> None:
        levels = [(inputs["old_image"], inputs["new_image"])]
        while len(levels) < descriptor.num_levels:
            old, new = (schedule.temporary(DataType.U8, _halved(image.info.shape)) for image in levels[-1])
            for source, target in zip(levels[-1], (old, new), strict=True):
                schedule.add(shrinking(source, target, descriptor.outside))
            levels.append((old, new))
        points, target = schedule.packed(inputs["keypoints"]), outputs["keypoints"]
        guesses, gain = schedule.packed(inputs.get("estimates", points)), 2.0 ** (1 - len(levels))
        for level, (old, new) in reversed(list(enumerate(levels))):
            schedule.add(
                Track(
                    old,
                    new,
                    points,
                    guesses,
                    target,
                    2.0**-level,
                    gain,
                    descriptor.window_dimension,
                    *_limits(descriptor),
                    descriptor.outside,
                )
            )
            guesses, gain = target, 2.0

    def finish(self, outputs: Mapping[str, Tensor], descriptor: OpticalFlowDescriptor) -> dict[str, Records]:
        columns = dict(zip(KeyPoint.columns, outputs["keypoints"].array.T, strict=True))
        return {"keypoints": KeyPoint.listed(**columns | {"tracking_status": columns["tracking_status"] != 0})}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"keypoints": None}

    def most_records(self, outputs: Infos, descriptor: OpticalFlowDescriptor) -> int:
        return outputs["keypoints"].shape[0]

    def work(self, inputs: Infos, descriptor: OpticalFlowDescriptor, outputs: Infos) -> int:
        steps = outputs["keypoints"].shape[0] * descriptor.num_levels * (_limits(descriptor)[0] + 3)
        return 20 * inputs["old_image"].size + steps * 4 * (descriptor.window_dimension + 8) ** 2

    def reference_cost(self, inputs: Infos, descriptor: OpticalFlowDescriptor, outputs: Infos) -> ReferenceCost:
        """A level rarely takes more than ten steps, whatever it is allowed."""
        steps = 1 + min(_limits(descriptor)[0], 10)
        return ReferenceCost(turns=outputs["keypoints"].shape[0] * descriptor.num_levels * steps)


def _halved(shape: tuple[int, ...]) -> list[int]:
    return [(side + 1) // 2 for side in shape]


def _limits(descriptor: OpticalFlowDescriptor) -> tuple[int, float]:
    """The most steps, and the square of a step that ends a level."""
    by_epsilon = descriptor.termination is Termination.TERM_CRITERIA_EPSILON
    by_count = descriptor.termination is Termination.TERM_CRITERIA_ITERATIONS
    return (
        _MOST_ITERATIONS if by_epsilon else descriptor.num_iterations or 0,
        -1.0 if by_count else descriptor.epsilon or 0.0,
    )


def _follow(old: Array, new: Array, point: Array, guess: Array, descriptor: OpticalFlowDescriptor) -> bool:
    """Moves `guess`, and tells whether the level was seen through. `old` has its two gradients as further channels."""
    reach, (iterations, epsilon) = descriptor.window_dimension // 2, _limits(descriptor)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)

    def fits(at: Array) -> bool:
        return bool(reach <= at[0] < old.shape[1] - 1 - reach and reach <= at[1] < old.shape[0] - 1 - reach)

    if not fits(point):
        return False
    values, *gradients = bilinear(old, point[0] + dx, point[1] + dy).T
    structure = np.inner(gradients, gradients)
    if np.linalg.eigvalsh(structure)[0] < 0.1024 * len(dx):
        return False
    last = np.full(2, np.inf)
    for turn in range(1, iterations + 1):
        if not fits(guess):
            return False
        step = np.linalg.solve(structure, gradients @ (values - bilinear(new, guess[0] + dx, guess[1] + dy)[:, 0]))
        guess += step
        if turn == iterations or step @ step <= epsilon:
            break
        if abs(step + last).max() < 0.01:
            guess -= step / 2
            break
        last = step
    return True
