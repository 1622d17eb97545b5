"""The few kinds of work that operators are made of. A back end has a kernel for each, and knows no operator."""

from engine.primitives.axes import Along, Reduce, Softmax, Suppress, TopK
from engine.primitives.base import Primitive, Value
from engine.primitives.core import ByteStatistics, Convert, Copy, FindRanges, Normalize, Statistics, Window
from engine.primitives.pointwise import STANDARDIZE, Broadcast, Cast, IntegerPointwise, Lookup, Pointwise, Stage
from engine.primitives.products import Convolve, Places, Scaling
from engine.primitives.windows import Pool, PoolRegions, Slide

__all__ = [
    "STANDARDIZE",
    "Along",
    "Broadcast",
    "ByteStatistics",
    "Cast",
    "Convert",
    "Convolve",
    "Copy",
    "FindRanges",
    "IntegerPointwise",
    "Lookup",
    "Normalize",
    "Places",
    "Pointwise",
    "Pool",
    "PoolRegions",
    "Primitive",
    "Reduce",
    "Scaling",
    "Slide",
    "Softmax",
    "Stage",
    "Statistics",
    "Suppress",
    "TopK",
    "Value",
    "Window",
]
