"""The frame in the body of a vision route: a picture, or the bare pixels of a camera."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import ConfigDict, Field

from engine import Model
from engine.operators.vision.geometry.fitting import resized_size
from schemas import DataType, Format, InputSpec, InvalidRequestError, PreprocessDescriptor, Tensor, TensorInfo
from schemas.base import Schema
from schemas.descriptors.color import ColorRange, ColorSpace
from schemas.frame import FrameInfo
from schemas.image import YUV, image_shape
from service.core.errors import UnreadableBodyError
from service.core.invocation import Input
from service.core.settings import Settings
from service.wire.body import PICTURES, Body
from service.wire.files import decoding_for

_LONGEST_SIDE = 32767


class BareFrame(Schema):
    """The query parameters of a body that is only pixels."""

    model_config = ConfigDict(extra="ignore")

    format: Format = Field(description="Such as NV12 or RGB888.")
    width: int = Field(ge=1, le=_LONGEST_SIDE)
    height: int = Field(ge=1, le=_LONGEST_SIDE)
    row_stride: int | None = None
    color_space: ColorSpace | None = Field(
        None, description="Of a YUV format; by default that of the model's `preprocess`."
    )
    color_range: ColorRange | None = Field(None, description="Likewise, or else LIMITED, as video is.")


def read_frame(body: Body, model: Model, settings: Settings) -> Input:
    ((name, spec),) = model.inputs.items()
    readers, parameters = model.network.frame_readers.get(name, ()), dict(body.parameters)
    if parameters.keys() >= {"format", "width", "height"} or (not body.is_picture and "format" in parameters):
        stated = BareFrame.parse(parameters)
        info = _info_of(stated, readers)
        if len(body.data) == info.nbytes:  # Pixels may begin as a file does.
            return Input(info, lambda body: Tensor.wrap(info, np.frombuffer(body.data, info.data_type.dtype)))
        if not body.is_picture:
            size = f"{stated.width}×{stated.height} in {stated.format}"
            raise UnreadableBodyError(f"expected {info.nbytes:,} bytes for {size}, got {len(body.data):,}", "image")
    if not body.is_picture or not body.file_kind:
        raise UnreadableBodyError(f"expected {PICTURES}, or bare pixels with format, width and height", "image")
    from service.wire.pictures import read_picture

    return read_picture(body.data, body.file_kind, decoding_for(spec) or "RGB888", settings, _least_size(spec, readers))


def _info_of(stated: BareFrame, readers: tuple[PreprocessDescriptor, ...]) -> TensorInfo:
    shape = image_shape(stated.format, stated.height, stated.width, "format")
    fields = {"data_type": DataType.U8, "shape": shape, "format": stated.format, "row_stride": stated.row_stride}
    if stated.format not in YUV:
        return TensorInfo.parse(fields)
    if not readers:
        if unheeded := stated.model_fields_set & {"color_space", "color_range"}:
            raise InvalidRequestError(
                "this graph reads the frame with other operators than preprocess, which set it", min(unheeded)
            )
        return TensorInfo.parse(fields)
    states_range = all("color_range" in reader.model_fields_set for reader in readers)
    color_range = stated.color_range or (None if states_range else ColorRange.LIMITED)
    return FrameInfo.parse(fields | {"color_space": stated.color_space, "color_range": color_range})


def _least_size(spec: InputSpec, readers: tuple[PreprocessDescriptor, ...]) -> Callable[[TensorInfo], list[int]] | None:
    """For a frame that one `preprocess` takes whole, what gives the height and the width that this needs of it."""
    if len(readers) != 1 or readers[0].region:
        return None
    return partial(_needed, spec, readers[0])


def _needed(spec: InputSpec, reader: PreprocessDescriptor, full: TensorInfo) -> list[int]:
    try:
        return resized_size(spec.admit(full).image_size, reader)
    except InvalidRequestError:
        return list(full.image_size)  # The model itself then refuses it, and names its input.
