"""The mean and the standard deviation of a whole tensor."""

from pydantic import StrictBool

from schemas.base import Schema
from schemas.image import Rectangle


class MeanStdDevDescriptor(Schema):
    stddev: StrictBool = True
    """False drops the outputs `stddev` and `sum_squared`."""
    region: Rectangle | None = None
    """The pixels to measure; all by default."""
