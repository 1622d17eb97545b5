"""Reading maps at positions that come with each run."""

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, UnsupportedError

_POLICIES = {
    "nearest": "NEAREST_NEIGHBOR",
    "linear": "BILINEAR",
    "bilinear": "BILINEAR",
    "cubic": "BICUBIC",
    "bicubic": "BICUBIC",
}


@converts("GridSample", mode=_POLICIES, padding_mode=("zeros", "border", "reflection"))
def grid_sample(
    b: Builder, x: Value, grid: Value, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: bool = False
) -> Value:
    if x.info.rank > 4:
        raise UnsupportedError(f"expected two spatial axes, got {x.info.rank - 2}")
    how = {"interpolation_policy": _POLICIES[mode], "padding_mode": padding_mode, "align_corners": align_corners}
    return b("grid_sample", x, grid, **how)


@converts("RoiAlign", mode=("avg", "max"), coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
def roi_align(
    b: Builder,
    x: Value,
    boxes: Value,
    items: Value,
    *,
    opset: int,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Value:
    rois = b.concatenate([b.cast(part, DataType.F32) for part in (shared.unsqueezed(b, items, [1]), boxes)], 1)
    how = {"pooled_height": output_height, "pooled_width": output_width, "spatial_scale": spatial_scale}
    is_aligned = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    return b("roi_align", x, rois, sampling_ratio=sampling_ratio, aligned=is_aligned, pool_type=mode, **how)
