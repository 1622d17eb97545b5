"""What the `config.json` and `preprocessor_config.json` of a Hugging Face folder tell."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from engine.graph.network import FileNotes
from engine.importers.documents import labels_by_number, read_json
from engine.runtime.tasks.pixels import PictureInput
from schemas import UnsupportedError
from schemas.base import PositiveCount, PositiveReal, Real, Schema, as_list
from schemas.errors import quote, shorten
from schemas.task import Head, TaskKind

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"

_POLICIES = {0: "NEAREST_NEIGHBOR", 2: "BILINEAR", 3: "BICUBIC"}
_BICUBIC = ("beit", "bit", "clip", "deit", "levit", "poolformer")
"""The processors whose filter is this, unless their file names one."""
_BY_SHORTER_SIDE = ("bit", "clip", "convnext", "detr", "mobilenet", "mobilevit", "yolos")
"""The processors that take a single number for the shorter side. The others take it for both."""
_KNOWN_STEPS = {"do_pad", "do_convert_rgb", "do_convert_annotations", "do_reduce_labels"}
_LEAST_UNCROPPED = 384
"""ConvNeXt's processor stretches a picture to this size or more."""

_Numbers = Annotated[tuple[Real, ...], as_list(Real)]


class _Open(Schema):
    model_config = ConfigDict(extra="allow")


class _Timm(_Open):
    input_size: tuple[PositiveCount, PositiveCount, PositiveCount]
    interpolation: str = "bicubic"
    crop_pct: PositiveReal = 0.875
    crop_mode: str = "center"
    mean: _Numbers
    std: _Numbers


class _Config(_Open):
    id2label: dict[str, Any] = Field({})
    label_names: list[Any] = Field([])
    problem_type: str | None = None
    pretrained_cfg: _Timm | None = None


class _Processor(_Open):
    image_processor_type: str = ""
    feature_extractor_type: str = ""
    size: PositiveCount | dict[str, PositiveCount | None]
    max_size: PositiveCount | None = None
    crop_size: PositiveCount | dict[str, PositiveCount | None] | None = None
    crop_pct: PositiveReal | None = None
    resample: int | None = None
    rescale_factor: PositiveReal = 1 / 255
    image_mean: _Numbers | None = None
    image_std: _Numbers | None = None
    do_resize: bool = True
    do_rescale: bool = True
    do_normalize: bool | None = None
    do_center_crop: bool = False
    do_flip_channel_order: bool = False

    @field_validator("do_center_crop", mode="before")
    @classmethod
    def _none_is_false(cls, stated: Any) -> Any:
        return stated or False

    def is_one_of(self, families: Collection[str]) -> bool:
        name = (self.image_processor_type or self.feature_extractor_type).lower()
        return any(family in name for family in families)


def settings_of(notes: FileNotes, picture: PictureInput, outputs: Collection[str]) -> dict[str, Any] | None:
    if CONFIG not in notes.attachments:
        return None
    config = _Config.parse(read_json(notes.attachments[CONFIG]), CONFIG)
    if config.pretrained_cfg:
        preprocess = _of_timm(config.pretrained_cfg)
    elif PREPROCESSOR in notes.attachments:
        preprocess = _of_processor(_Processor.parse(read_json(notes.attachments[PREPROCESSOR]), PREPROCESSOR))
    else:
        raise UnsupportedError(f"its folder lacks {PREPROCESSOR}")
    if not picture.is_free:  # The export takes only its own size.
        preprocess = {field: value for field, value in preprocess.items() if field not in ("width", "height")}
        preprocess |= {"fit": "STRETCH"} if preprocess.get("fit") == "BOUNDED" else {}
    names: dict[Any, Any] = dict(enumerate(config.label_names))
    settings = {"labels": labels_by_number(config.id2label or names), "preprocess": preprocess}
    if {"logits", "pred_boxes"} <= set(outputs):
        return settings | {"task": TaskKind.DETECTION, "head": Head.DETR}
    if "logits" in outputs or (len(outputs) == 1 and config.pretrained_cfg):
        return settings | {
            "task": TaskKind.CLASSIFICATION,
            "multi_label": config.problem_type == "multi_label_classification",
        }
    raise UnsupportedError("it gives no logits, so it is neither a classifier nor a detector")


def _of_timm(stated: _Timm) -> dict[str, Any]:
    if stated.crop_mode not in ("center", "squash"):
        raise UnsupportedError(f"expected center or squash, got {quote(stated.crop_mode)}", f"{CONFIG}.crop_mode")
    return {
        **dict(zip(("height", "width"), stated.input_size[1:], strict=True)),
        "fit": "CROP" if stated.crop_mode == "center" else "STRETCH",
        "crop_fraction": stated.crop_pct,
        "interpolation_policy": stated.interpolation,
        "antialias": True,
        "mean": [255 * mean for mean in stated.mean],
        "stddev": [255 * deviation for deviation in stated.std],
    }


def _of_processor(stated: _Processor) -> dict[str, Any]:
    for name, is_on in (stated.model_extra or {}).items():
        if is_on is True and name not in _KNOWN_STEPS and name.startswith(("do_", "include_", "rescale_")):
            raise UnsupportedError("opserve does not know this step", f"{PREPROCESSOR}.{shorten(name)}")
    filter_number = stated.resample if stated.resample is not None else 3 if stated.is_one_of(_BICUBIC) else 2
    if filter_number not in _POLICIES or not stated.do_resize:
        raise UnsupportedError("expected resizing with a nearest, bilinear or bicubic filter", PREPROCESSOR)
    unit = 1 / stated.rescale_factor if stated.do_rescale else 1
    mean, deviation = stated.image_mean, stated.image_std
    if stated.do_normalize is False or not (stated.do_normalize or mean):
        mean, deviation = (0,), (1,)
    if not mean or not deviation:
        raise UnsupportedError("expected image_mean and image_std, since it normalizes", PREPROCESSOR)
    return _fitting(stated) | {
        "truncates_offset": True,
        "interpolation_policy": _POLICIES[filter_number],
        "antialias": True,
        "mean": [unit * term for term in mean],
        "stddev": [unit * term for term in deviation],
        **({"format": "BGR888"} if stated.do_flip_channel_order else {}),
    }


def _fitting(stated: _Processor) -> dict[str, Any]:
    size, crop = (
        {"height": given, "width": given}
        if isinstance(given, int)
        else {key: n for key, n in (given or {}).items() if n}
        for given in (stated.size, stated.crop_size if stated.do_center_crop else None)
    )
    if isinstance(stated.size, int) and stated.is_one_of(_BY_SHORTER_SIDE):
        size = {"shortest_edge": stated.size} | ({"longest_edge": stated.max_size} if stated.max_size else {})
    shorter, is_cropped = size.get("shortest_edge", 0), crop.keys() == {"height", "width"}
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return {"fit": "BOUNDED", "height": shorter, "width": size["longest_edge"]}
    if size.keys() == {"shortest_edge"} and is_cropped:
        return crop | {"fit": "CROP", "crop_fraction": min(crop.values()) / shorter}
    if size.keys() == {"shortest_edge"} and stated.is_one_of(["convnext"]):
        cropping = {"fit": "CROP", "crop_fraction": stated.crop_pct or 224 / 256}
        return {"height": shorter, "width": shorter} | (cropping if shorter < _LEAST_UNCROPPED else {})
    if size.keys() == {"height", "width"}:
        return crop | {"crop_fraction": crop["height"] / size["height"]} if is_cropped else size
    raise UnsupportedError(f"opserve does not know this way to size a picture: {quote(size)}", f"{PREPROCESSOR}.size")
