"""All that is known of a tensor but its values."""

import math
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, WrapValidator, model_validator

from schemas.base import IsNumber, PositiveCount, Schema
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError
from schemas.image import INTERLEAVED, PLANAR, Format, ValidRegion, image_size, plane_sizes, stored_type
from schemas.layout import DataLayout, resolve_axis
from schemas.quantization import FixedPointPosition, QuantizationInfo, check_parameters

MAX_RANK = 8
# Far past any memory, yet no size or stride derived from it can overflow 64 bits.
MAX_ELEMENTS = 2**48

Shape = Annotated[tuple[Annotated[int, Field(ge=0, le=MAX_ELEMENTS), IsNumber], ...], Field(max_length=MAX_RANK)]

_STRIDE: TypeAdapter[int] = TypeAdapter(PositiveCount)


def _read_row_stride(value: Any, union: Any) -> int | tuple[int, ...]:
    """Pydantic's own `union` would complain once for each of its members, and name them as fields."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    try:
        if isinstance(value, list | tuple):
            return tuple(map(_STRIDE.validate_python, value))
        return _STRIDE.validate_python(value)
    except ValidationError as error:
        raise InvalidRequestError.from_pydantic(error) from None


RowStride = Annotated[PositiveCount | tuple[PositiveCount, ...], WrapValidator(_read_row_stride)]


class Rows(NamedTuple):
    """One plane of a tensor's storage. `offset`, `length` and `stride` count bytes."""

    offset: int
    height: int
    length: int
    stride: int

    @property
    def end(self) -> int:
        return self.offset + self.height * self.stride


class TensorInfo(Schema):
    """A tensor's metadata. An instance is always consistent, so kernels can trust it."""

    data_type: DataType
    shape: Shape = Field(description="Outermost dimension first, row-major. [] is a scalar.")
    layout: DataLayout = DataLayout.UNKNOWN
    quantization: QuantizationInfo | None = None
    fixed_point_position: FixedPointPosition | None = Field(
        None, description="For QS8, QS16 and QS32: real = stored / 2^position."
    )
    format: Format | None = None
    row_stride: RowStride | None = Field(
        None,
        description="Bytes per row, for buffers with padded rows, or a list of them for each plane. `shape` stays "
        "the image's.",
    )
    valid_region: ValidRegion | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @cached_property
    def itemsize(self) -> int:
        return self.data_type.dtype.itemsize

    @cached_property
    def rows(self) -> tuple[int, int]:
        """The number of rows, and the elements in each. A row of [H, W, C] pixels has W×C."""
        split = -2 if self.format in INTERLEAVED else -1
        return math.prod(self.shape[:split]), math.prod(self.shape[split:])

    @cached_property
    def planes(self) -> tuple[Rows, ...]:
        """The planes, each right after the last row of the one before. Only the `PLANAR` formats have several."""
        if self.format in PLANAR:
            sizes = plane_sizes(self.format, *self.image_size)
        else:
            sizes = [(self.rows[0], self.rows[1] * self.itemsize)]
        if self.row_stride is None:
            strides = [length for _, length in sizes]
        elif isinstance(self.row_stride, tuple):
            strides = list(self.row_stride)
        elif self.format is Format.IYUV:
            strides = [self.row_stride, self.row_stride // 2, self.row_stride // 2]
        else:
            strides = [self.row_stride] * len(sizes)
        planes: list[Rows] = []
        for (height, length), stride in zip(sizes, strides, strict=True):
            planes.append(Rows(planes[-1].end if planes else 0, height, length, stride))
        return tuple(planes)

    @property
    def row_pitch(self) -> int:
        """The bytes from one row to the next, padded or not. Of several planes, it is the first's."""
        return self.planes[0].stride

    @property
    def is_strided(self) -> bool:
        """Whether one stride for each axis reaches all elements, which the padding of unlike planes rules out."""
        if self.row_stride is None or self.nbytes == self.size * self.itemsize:
            return True
        return len({(plane.length, plane.stride) for plane in self.planes}) == 1

    @cached_property
    def nbytes(self) -> int:
        """The bytes of storage, with any padding of rows."""
        return self.planes[-1].end if self.row_stride else self.size * self.itemsize

    @property
    def image_size(self) -> tuple[int, int]:
        """Height and width in pixels. With no format, a third axis holds channels."""
        return image_size(self.format, self.shape[:2] if self.rank == 3 and not self.format else self.shape)

    @property
    def quantization_axis(self) -> int | None:
        """The axis along which the scale and offset vary, if they do."""
        if self.quantization is None or self.quantization.axis is None:
            return None
        axis = resolve_axis(self.quantization.axis, self.rank, self.layout, "quantization.axis")
        return axis if self.quantization.channels > 1 else None

    def replace(self, /, **changes: Any) -> "TensorInfo":
        """A checked copy with some fields changed."""
        return TensorInfo.parse(dict(self) | changes)

    def to_json(self) -> dict[str, Any]:
        """The fields that say something, as JSON values."""
        return dict(self._json)

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if math.prod(filter(None, self.shape)) > MAX_ELEMENTS:
            raise InvalidRequestError(f"expected at most 2^48 elements, got the shape {list(self.shape)}", "shape")
        self._check_quantization()
        self._check_image()
        self._check_row_stride()
        return self

    def _check_quantization(self) -> None:
        check_parameters(self.data_type, self.quantization, self.fixed_point_position)
        axis = self.quantization_axis
        if self.quantization and axis is not None and self.quantization.channels != self.shape[axis]:
            raise InvalidRequestError(
                f"expected {self.shape[axis]} values, the size of axis {axis}, got {self.quantization.channels}",
                "quantization.scale" if len(self.quantization.scale) > 1 else "quantization.offset",
            )

    def _check_image(self) -> None:
        if self.format and self.data_type is not stored_type(self.format):
            raise InvalidRequestError(f"{self.format} holds {stored_type(self.format)}, got {self.data_type}", "format")
        if self.format or self.valid_region:
            height, width = self.image_size
            if region := self.valid_region:
                (y, x), (rows, columns) = region.anchor, region.shape
                if y + rows > height or x + columns > width:
                    raise InvalidRequestError(
                        f"{columns}×{rows} at x={x}, y={y} reaches outside the {width}×{height} image", "valid_region"
                    )

    def _check_row_stride(self) -> None:
        if self.row_stride is None:
            return
        if self.rank < 2:
            raise InvalidRequestError(f"rows need rank 2 or more, got rank {self.rank}", "row_stride")
        count = len(plane_sizes(self.format, *self.image_size)) if self.format in PLANAR else 1
        if isinstance(self.row_stride, tuple) and len(self.row_stride) != count:
            raise InvalidRequestError(
                f"expected one number, or a list of {count}, one for each plane; got a list of {len(self.row_stride)}",
                "row_stride",
            )
        for index, plane in enumerate(self.planes):
            if plane.stride < plane.length:
                row = f"a row of plane {index}" if index else "a row"
                raise InvalidRequestError(
                    f"expected at least {row}, {plane.length} bytes, got {plane.stride}", "row_stride"
                )
        # IYUV's chroma rows take half of a single stride.
        step = 2 if self.format is Format.IYUV and isinstance(self.row_stride, int) else self.itemsize
        if self.row_pitch % step:
            raise InvalidRequestError(f"expected a multiple of {step}, got {self.row_pitch}", "row_stride")
