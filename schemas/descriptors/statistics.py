"""The mean and the standard deviation of a whole tensor."""

from pydantic import Field, StrictBool

from schemas.base import Schema
from schemas.image import Rectangle


class MeanStdDevDescriptor(Schema):
    stddev: StrictBool = Field(True, description="False drops the outputs `stddev` and `sum_squared`.")
    region: Rectangle | None = Field(None, description="The pixels to measure; all by default.")
