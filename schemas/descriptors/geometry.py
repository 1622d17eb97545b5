"""Resizing, warping and framing images."""

from enum import auto
from typing import Annotated, ClassVar, Self

from pydantic import Field, StrictBool, model_validator

from schemas.base import Byte, Choice, Count, PositiveReal, Real, Schema, as_list
from schemas.data_type import AFFINE, FLOATS, DataType
from schemas.descriptors.color import ColorDescriptor
from schemas.descriptors.shared import BorderDescriptor, BorderMode, check_matrix
from schemas.errors import InvalidRequestError, require_one_of
from schemas.image import Format, Rectangle, Side
from schemas.layout import DataLayout
from schemas.quantization import QuantizationInfo, check_parameters


class InterpolationPolicy(Choice):
    BILINEAR = auto()
    NEAREST_NEIGHBOR = auto()
    AREA = auto()
    BICUBIC = auto()


_Antialias = Annotated[
    StrictBool,
    Field(description="BILINEAR and BICUBIC widen their filter by the factor that they shrink by, as Pillow does."),
]


class SamplingPolicy(Choice):
    CENTER = auto()
    TOP_LEFT = auto()


class ScaleDescriptor(Schema):
    width: Side
    height: Side
    interpolation_policy: InterpolationPolicy = InterpolationPolicy.BILINEAR
    sampling_policy: SamplingPolicy = Field(
        SamplingPolicy.CENTER, description="With r = in / out, output i reads the position (i + ½)·r − ½, or i·r."
    )
    align_corners: StrictBool = Field(False, description="Output i reads the position i·(in − 1) / (out − 1) instead.")
    border_mode: BorderMode = Field(BorderMode.REPLICATE, description="UNDEFINED reads as REPLICATE.")
    constant_border_value: Real = Field(0, description="A stored value.")
    antialias: _Antialias = False


class Fit(Choice):
    STRETCH = auto()
    LETTERBOX = auto()
    CROP = auto()
    BOUNDED = auto()


class PreprocessDescriptor(ColorDescriptor):
    width: Side
    height: Side
    region: Rectangle | None = Field(None, description="The pixels to take; all by default.")
    fit: Fit = Field(
        Fit.STRETCH,
        description="LETTERBOX keeps the proportions and pads, and CROP keeps them and cuts. Both centre the "
        "picture. BOUNDED keeps them and gives the largest picture that fits `width` × `height`, upright or turned.",
    )
    crop_fraction: Annotated[Real, Field(ge=0.1, le=1)] | None = Field(
        None,
        description="With CROP or STRETCH, resize to the output's size over this, and keep the middle. The longer "
        "side then drops its fraction, and the offset of the crop is rounded to even, as in torchvision.",
    )
    truncates_offset: StrictBool = Field(False, description="That offset drops its fraction, as in Transformers.")
    padding_multiple: Side | None = Field(
        None, description="With LETTERBOX, leave out as many multiples of this as the padding holds."
    )
    gives_size: StrictBool = Field(False, description="Also give `size`, the frame's width and height in F32.")
    pad_value: Byte = Field(0, description="The pixels around a letterbox, before `mean` and `stddev` apply.")
    interpolation_policy: InterpolationPolicy = InterpolationPolicy.BILINEAR
    antialias: _Antialias = False
    round_pixels: StrictBool = Field(
        False,
        description="Round the resized picture to whole pixel values, as the libraries do that resize bytes. With "
        "`antialias`, an RGB or grey frame with no `boxes` is also rounded between the two passes, as in Pillow.",
    )
    format: Format = Field(Format.RGB888, description="The output's channels: RGB888, BGR888, or U8 for grey.")
    mean: Annotated[tuple[Real, ...], as_list(Real)] = Field(
        (0.0,), description="In pixel values, 0 to 255. One number, or one per output channel."
    )
    stddev: Annotated[tuple[PositiveReal, ...], as_list(PositiveReal)] = Field((1.0,), description="Likewise.")
    layout: DataLayout = DataLayout.NCHW
    data_type: DataType = Field(DataType.F32, description="F32, F16, U8, S8, or an affine type.")
    quantization: QuantizationInfo | None = Field(None, description="For an affine type.")

    @property
    def channels(self) -> int:
        return 1 if self.format is Format.U8 else 3

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of((Format.RGB888, Format.BGR888, Format.U8), self.format, "format")
        require_one_of((*FLOATS, DataType.U8, DataType.S8, *AFFINE), self.data_type, "data_type")
        check_parameters(self.data_type, self.quantization, None)
        if self.crop_fraction and self.fit not in (Fit.CROP, Fit.STRETCH):
            raise InvalidRequestError(f"it goes with the fit CROP or STRETCH, got {self.fit}", "crop_fraction")
        if self.padding_multiple and self.fit is not Fit.LETTERBOX:
            raise InvalidRequestError(f"it goes with the fit LETTERBOX, got {self.fit}", "padding_multiple")
        for name, values in ("mean", self.mean), ("stddev", self.stddev):
            if len(values) not in (1, self.channels):
                raise InvalidRequestError(
                    f"expected one number, or one per channel of {self.format}, got {len(values)}", name
                )
        return self


class RemapDescriptor(BorderDescriptor):
    interpolation_policy: InterpolationPolicy = Field(
        InterpolationPolicy.BILINEAR, description="BILINEAR or NEAREST_NEIGHBOR."
    )

    @model_validator(mode="after")
    def _check_policy(self) -> Self:
        policies = InterpolationPolicy.BILINEAR, InterpolationPolicy.NEAREST_NEIGHBOR
        require_one_of(policies, self.interpolation_policy, "interpolation_policy")
        return self


class WarpDescriptor(RemapDescriptor):
    rows: ClassVar[int]

    matrix: Annotated[tuple[tuple[Real, ...], ...], Field(max_length=3)] = Field(
        description="A list of rows. It maps the output's (x, y, 1) to the input."
    )
    width: Side | None = Field(None, description="By default the input's.")
    height: Side | None = Field(None, description="Likewise.")

    @model_validator(mode="after")
    def _check_matrix(self) -> Self:
        check_matrix(self.matrix, [self.rows], [3], "matrix")
        return self


class WarpAffineDescriptor(WarpDescriptor):
    rows = 2


class WarpPerspectiveDescriptor(WarpDescriptor):
    rows = 3


class BorderSize(Schema):
    top: Count = 0
    right: Count = 0
    bottom: Count = 0
    left: Count = 0


class FillBorderDescriptor(Schema):
    border_size: BorderSize
    border_mode: BorderMode = BorderMode.UNDEFINED
    constant_border_value: Real = Field(0, description="A stored value.")


class GridPadding(Choice):
    ZEROS = auto()
    BORDER = auto()
    REFLECTION = auto()


class GridSampleDescriptor(Schema):
    interpolation_policy: InterpolationPolicy = Field(InterpolationPolicy.BILINEAR, description="AREA is refused.")
    padding_mode: GridPadding = Field(GridPadding.ZEROS, description="What lies outside the maps.")
    align_corners: StrictBool = Field(
        False, description="−1 and 1 are the centres of the outermost pixels, and not their outer edges."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        policies = [policy for policy in InterpolationPolicy if policy is not InterpolationPolicy.AREA]
        require_one_of(policies, self.interpolation_policy, "interpolation_policy")
        return self
