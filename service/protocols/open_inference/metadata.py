"""Models as the protocol describes them, with −1 for a free dimension."""

from contextlib import suppress
from typing import Any

from engine import Model
from engine.runtime.tasks.ultralytics import metadata_of
from schemas import DataType, InputSpec, OpserveError

DATATYPES = {
    "BOOL": DataType.BOOL,
    **{f"UINT{bits}": DataType(f"U{bits}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": DataType(f"S{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": DataType(f"F{bits}") for bits in (16, 32, 64)},
}
_NAMES = {data_type: name for name, data_type in DATATYPES.items()}


def datatype_of(data_type: DataType) -> str:
    """A quantized tensor travels as its stored integers."""
    return _NAMES[DataType.of(data_type.dtype)]


def describe(name: str, model: Model) -> dict[str, Any]:
    """What a file does not say shows in how the model takes two sizes of input."""
    outputs = {name: model.network.output_specs.get(name, InputSpec()) for name in model.outputs}
    trials: list[dict[tuple[str, str], Any]] = []
    for side in 64, 96:
        with suppress(OpserveError):
            infos = {name: spec.sample(side) for name, spec in model.inputs.items()}
            trials.append({("in", name): x.to_json() for name, x in infos.items()})
            if any(spec.shape is None or not spec.data_type for spec in outputs.values()):
                trials[-1] |= {("out", name): y for name, y in model.estimate(infos).described.items()}

    def entries(side: str, specs: dict[str, InputSpec]) -> list[dict[str, Any]]:
        return [_entry(name, spec, [trial.get((side, name)) for trial in trials]) for name, spec in specs.items()]

    return {
        "name": name,
        "versions": ["1"],
        "platform": "opserve",
        "inputs": entries("in", model.inputs),
        "outputs": entries("out", outputs),
    }


def configuration(name: str, model: Model) -> dict[str, Any]:
    """Triton's own form. With no batching, `dims` is the whole shape."""
    described, notes = describe(name, model), model.network.notes
    config: dict[str, Any] = {"name": name, "platform": described["platform"], "max_batch_size": 0, "parameters": {}}
    for side in "input", "output":
        config[side] = [
            {"name": x["name"], "data_type": f"TYPE_{x['datatype'].replace('BYTES', 'STRING')}", "dims": x["shape"]}
            for x in described[f"{side}s"]
        ]
    with suppress(OpserveError):
        if metadata := notes and metadata_of(notes):  # Ultralytics' client reads it as a Python literal.
            config["parameters"]["metadata"] = {"string_value": repr(metadata)}
    return config


def _entry(name: str, spec: InputSpec, seen: list[Any]) -> dict[str, Any]:
    if spec.data_type and spec.shape is not None:
        data_type, shape = spec.data_type, list(spec.shape)
    elif seen and all(seen):
        data_type = DataType(seen[0]["data_type"])
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(x["shape"] for x in seen), strict=False)]
    elif spec.data_type:
        data_type, shape = spec.data_type, [None]
    else:
        return {"name": name, "datatype": "BYTES", "shape": [-1]}
    return {"name": name, "datatype": datatype_of(data_type), "shape": [-1 if size is None else size for size in shape]}
