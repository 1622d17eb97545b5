"""Counts and sums over an image."""

from typing import Annotated

from pydantic import Field

from schemas.base import Count, Integer, IsNumber, PositiveCount, Schema


class HistogramDescriptor(Schema):
    num_bins: Annotated[int, Field(ge=1, le=2**16), IsNumber] = 256
    offset: Integer = Field(0, description="The least value that counts.")
    range: PositiveCount = Field(256, description="How many values count.")


class EqualizeHistogramDescriptor(Schema):
    pass


class IntegralImageDescriptor(Schema):
    pass


class MinMaxLocationDescriptor(Schema):
    max_locations: Count = Field(1024, description="The most entries in each list.")
