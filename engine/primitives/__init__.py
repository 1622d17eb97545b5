"""The few kinds of work that operators are made of. A back end has a kernel for each, and knows no operator."""

from engine.primitives.axes import Along, Slide
from engine.primitives.base import Primitive, Value
from engine.primitives.color import Extract, Interleave, Recolor
from engine.primitives.constant import UNREAD, Constant
from engine.primitives.conversion import Cast, Convert, FindRanges
from engine.primitives.features import Fast, Harris, HogBlocks, HogCells, HogScores, Tiling, Track
from engine.primitives.filters import Area, Canny, Correlate, Magnitude, Phase, Rank, Threshold
from engine.primitives.geometry import Preprocess, Resize, Sampling, Warp
from engine.primitives.normalization import Normalize
from engine.primitives.pointwise import STANDARDIZE, Broadcast, IntegerPointwise, Lookup, Pointwise, Stage
from engine.primitives.pooling import Pool, PoolRegions
from engine.primitives.products import Convolve, Scaling, Strides
from engine.primitives.reductions import Reduce, Softmax
from engine.primitives.selection import Gather, Suppress, TopK
from engine.primitives.shapes import Copy
from engine.primitives.statistics import ByteStatistics, Statistics, Window
from engine.primitives.tallies import CountValues, Equalize, Extremes, Integrate, Rebin

__all__ = [
    "STANDARDIZE",
    "UNREAD",
    "Along",
    "Area",
    "Broadcast",
    "ByteStatistics",
    "Canny",
    "Cast",
    "Constant",
    "Convert",
    "Convolve",
    "Copy",
    "Correlate",
    "CountValues",
    "Equalize",
    "Extract",
    "Extremes",
    "Fast",
    "FindRanges",
    "Gather",
    "Harris",
    "HogBlocks",
    "HogCells",
    "HogScores",
    "IntegerPointwise",
    "Integrate",
    "Interleave",
    "Lookup",
    "Magnitude",
    "Normalize",
    "Phase",
    "Pointwise",
    "Pool",
    "PoolRegions",
    "Preprocess",
    "Primitive",
    "Rank",
    "Rebin",
    "Recolor",
    "Reduce",
    "Resize",
    "Sampling",
    "Scaling",
    "Slide",
    "Softmax",
    "Stage",
    "Statistics",
    "Strides",
    "Suppress",
    "Threshold",
    "Tiling",
    "TopK",
    "Track",
    "Value",
    "Warp",
    "Window",
]
