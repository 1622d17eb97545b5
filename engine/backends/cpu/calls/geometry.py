from engine.backends.cpu.recording import Arguments, Recording, dtype_of, record, writing
from engine.numerics.images import Plane
from engine.numerics.taps import OUTSIDE
from engine.primitives import AlignRegions, Preprocess, Resize, SampleGrid, Sampling, Value, Warp
from engine.primitives.geometry import CropBoxes, Standardizing
from schemas.options import Precision

_F16_LANES = 8


@record.register
def record_resize(primitive: Resize, recording: Recording) -> None:
    arguments = _resizing("source", primitive.source, primitive.sampling, primitive.constant)
    kernel = "resize_f16" if _blends_in_f16(primitive) else "resize"
    recording.call(kernel, primitive.values, target=primitive.into, planes=primitive.count, **arguments)


def _blends_in_f16(resize: Resize) -> bool:
    sampling = resize.sampling
    if resize.precision is not Precision.F16 or dtype_of(resize.source) != "float16":
        return False
    is_bilinear = not sampling.is_wide and all(
        taps.each == 2 and taps.indices.min() != OUTSIDE for taps in sampling.taps
    )
    return is_bilinear and sampling.plane.channels >= _F16_LANES


@record.register
def record_preprocess(primitive: Preprocess, recording: Recording) -> None:
    arguments = _standardizing(primitive.stored)
    for index, sampling in enumerate(primitive.samplings):
        arguments |= _resizing(f"source{index}", primitive.source, sampling)
    recording.call(
        "preprocess",
        primitive.values,
        sources=len(primitive.samplings),
        top=primitive.corner[0],
        left=primitive.corner[1],
        rows=len(primitive.samplings[0].rows),
        columns=len(primitive.samplings[0].columns),
        **arguments,
    )


@record.register
def record_crop_boxes(primitive: CropBoxes, recording: Recording) -> None:
    recording.call(
        "crop_boxes",
        primitive.values,
        count=primitive.boxes.info.shape[0],
        frame=primitive.source.info.image_size,
        planes=[number for plane in primitive.planes for number in plane],
        fit=primitive.how.fit.value,
        policy=primitive.how.interpolation_policy.value,
        antialias=primitive.how.antialias,
        **_standardizing(primitive.stored),
    )


def _standardizing(stored: Standardizing) -> Arguments:
    return writing(stored.stored_as) | {
        "matrix": stored.matrix.ravel().tolist(),
        "means": stored.means.tolist(),
        "factors": stored.factors.tolist(),
        "pad": float(stored.pad),
        "rounds": stored.rounds,
        "height": stored.size[0],
        "width": stored.size[1],
        "channels_last": stored.channels_last,
        "output_itemsize": stored.target.itemsize,
    }


@record.register
def record_warp(primitive: Warp, recording: Recording) -> None:
    recording.call(
        "warp",
        primitive.values,
        source=Plane.of(primitive.source.info),
        target=Plane.of(primitive.target.info),
        bilinear=primitive.bilinear,
        outside=primitive.outside or 0,
        replicate=primitive.outside is None,
        nowhere=primitive.nowhere,
        **({"matrix": primitive.matrix} if primitive.matrix else {}),
    )


@record.register
def record_sample_grid(primitive: SampleGrid, recording: Recording) -> None:
    recording.call(
        "sample_grid",
        primitive.values,
        taps=primitive.taps,
        positions=primitive.positions,
        align_corners=primitive.how.align_corners,
        padding=primitive.how.padding_mode.value,
        **_maps(primitive.source),
    )


@record.register
def record_align_regions(primitive: AlignRegions, recording: Recording) -> None:
    how = primitive.how
    recording.call(
        "align_regions",
        primitive.values,
        regions=primitive.regions.info.shape[0],
        rows=how.pooled_height,
        columns=how.pooled_width,
        samples=how.sampling_ratio,
        scale=float(how.spatial_scale),
        aligned=how.aligned,
        pool_type=how.pool_type.value,
        **_maps(primitive.source),
    )


def _maps(source: Value) -> Arguments:
    return dict(zip(("items", "height", "width", "channels"), source.info.shape, strict=True))


def _resizing(name: str, source: Value, sampling: Sampling, constant: float = 0.0) -> Arguments:
    arguments: Arguments = {name: sampling.plane, f"{name}_method": sampling.method(source).value}
    for axis, taps in ("rows", sampling.rows), ("columns", sampling.columns):
        arguments[f"{name}_{axis}_each"] = taps.each
        arguments[f"{name}_{axis}_indices"] = taps.indices.ravel().tolist()
        arguments[f"{name}_{axis}_weights"] = taps.weights.ravel().tolist()
    return arguments | {"itemsize": source.info.itemsize, "dtype": dtype_of(source), "constant": constant}
