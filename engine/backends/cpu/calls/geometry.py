from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Arguments, Recording, dtype_of, writing
from engine.numerics.images import Plane
from engine.primitives import Preprocess, Resize, Sampling, Value, Warp


@record.register
def record_resize(step: Resize, recording: Recording) -> None:
    arguments = _resizing("source", step.source, step.sampling, step.constant)
    recording.call("resize", step.values, target=step.into, planes=step.count, **arguments)


@record.register
def record_preprocess(step: Preprocess, recording: Recording) -> None:
    arguments = writing(step.stored_as)
    for index, sampling in enumerate(step.samplings):
        arguments |= _resizing(f"source{index}", step.source, sampling)
    recording.call(
        "preprocess",
        step.values,
        sources=len(step.samplings),
        matrix=step.matrix.ravel().tolist(),
        means=step.means.tolist(),
        factors=step.factors.tolist(),
        pad=float(step.pad),
        height=step.size[0],
        width=step.size[1],
        top=step.corner[0],
        left=step.corner[1],
        rows=len(step.samplings[0].rows),
        columns=len(step.samplings[0].columns),
        channels_last=step.channels_last,
        output_itemsize=step.target.info.itemsize,
        **arguments,
    )


@record.register
def record_warp(step: Warp, recording: Recording) -> None:
    recording.call(
        "warp",
        step.values,
        source=Plane.of(step.source.info),
        target=Plane.of(step.target.info),
        bilinear=step.bilinear,
        outside=step.outside or 0,
        replicate=step.outside is None,
        nowhere=step.nowhere,
        **({"matrix": step.matrix} if step.matrix else {}),
    )


def _resizing(name: str, source: Value, sampling: Sampling, constant: float = 0.0) -> Arguments:
    arguments: Arguments = {name: sampling.plane, f"{name}_method": sampling.method(source).value}
    for axis, taps in ("rows", sampling.rows), ("columns", sampling.columns):
        arguments[f"{name}_{axis}_each"] = taps.each
        arguments[f"{name}_{axis}_indices"] = taps.indices.ravel().tolist()
        arguments[f"{name}_{axis}_weights"] = taps.weights.ravel().tolist()
    return arguments | {"itemsize": source.info.itemsize, "dtype": dtype_of(source), "constant": constant}
