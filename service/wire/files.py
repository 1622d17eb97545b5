"""A picture or a .npy file as an input."""

from typing import Any

from schemas import Format, InputSpec, InvalidRequestError, Tensor
from schemas.errors import quote
from schemas.tensor import storage_for
from schemas.values import stored_as
from service.core.invocation import Input
from service.core.settings import Settings
from service.wire.body import Body
from service.wire.npy import read_npy


def read_file(body: Body, settings: Settings, decode: Any = None, metadata: Any = None) -> Input:
    """`decode` is the format that a picture is to have, and `metadata` what the file itself cannot say."""
    if metadata is not None and not isinstance(metadata, dict):
        raise InvalidRequestError(f"expected fields, such as input.layout=NHWC, got {quote(metadata)}")
    if (kind := body.file_kind) and kind != "NPY":
        from service.wire.pictures import read_picture

        given = read_picture(body.data, kind, None if decode is None else str(decode), settings)
    elif decode is None:
        given = read_npy(body.data)
    else:
        raise InvalidRequestError("decode is for pictures; use input.data_type to convert an array", "decode")
    return _described_as(given, metadata) if metadata else given


def decoding_for(spec: InputSpec) -> Format | None:
    """What a picture becomes for a model that names its formats: any photo then suits it."""
    return next(
        (format for format in (Format.RGB888, Format.RGBA8888, Format.U8) if format in (spec.format or ())), None
    )


def _described_as(file: Input, metadata: dict[str, Any]) -> Input:
    """The same elements, with a layout, a scale, or another shape or type."""
    plain = {"format": None} if metadata.keys() & {"shape", "data_type"} else {}
    info = file.info.replace(**plain | metadata)
    if file.info.size not in (info.size, info.nbytes // info.itemsize):
        raise InvalidRequestError(f"expected as many elements as the file's {list(file.info.shape)}", "shape")

    def load(body: Body) -> Tensor:
        return Tensor.wrap(info, storage_for(stored_as(file.load(body).array, info.data_type), info))

    as_it_is = (info.data_type.dtype, info.nbytes) == (file.info.data_type.dtype, file.info.nbytes)
    return Input(info, load, file.memory + (0 if as_it_is else 2 * info.nbytes + 3 * info.size))
