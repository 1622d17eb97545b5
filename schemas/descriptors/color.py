"""Formats and channels of images."""

from enum import auto
from typing import Self

from pydantic import Field, model_validator

from schemas.base import Choice, Schema
from schemas.errors import require_one_of
from schemas.image import CHANNEL_NAMES, Format

CONVERTIBLE = (Format.U8, *(format for format in CHANNEL_NAMES if format is not Format.UV88))


class ColorSpace(Choice):
    BT709 = auto()
    BT601 = auto()


class ColorRange(Choice):
    FULL = auto()
    LIMITED = auto()


class ColorDescriptor(Schema):
    color_space: ColorSpace = Field(ColorSpace.BT709, description="The weights of R, G and B in Y and in grey.")
    color_range: ColorRange = Field(
        ColorRange.FULL, description="LIMITED has Y from 16 to 235, and U and V from 16 to 240. Grey is always FULL."
    )


class ColorConvertDescriptor(ColorDescriptor):
    format: Format = Field(description="U8 is grey. UV88 and the wider one-channel formats are refused.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of(CONVERTIBLE, self.format, "format")
        return self


class Channel(Choice):
    C0 = auto()
    C1 = auto()
    C2 = auto()
    C3 = auto()
    R = auto()
    G = auto()
    B = auto()
    A = auto()
    Y = auto()
    U = auto()
    V = auto()


class ChannelExtractDescriptor(Schema):
    channel: Channel = Field(
        description="C0, C1 and C2 are Y, U and V in a YUV format, and otherwise follow the order of the bytes."
    )


class ChannelCombineDescriptor(Schema):
    format: Format = Field(description="One with several channels.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of(CHANNEL_NAMES, self.format, "format")
        return self
