"""The few kinds of work that operators are made of. A back end has a kernel for each, and knows no operator."""

from engine.primitives.attention import Attend
from engine.primitives.axes import Along, Slide
from engine.primitives.base import Primitive, Value
from engine.primitives.color import Extract, Interleave, Recolor
from engine.primitives.constant import UNREAD, Constant
from engine.primitives.conversion import Cast, Convert, FindRanges
from engine.primitives.features import Fast, Harris, HogBlocks, HogCells, HogScores, Tiling, Track
from engine.primitives.filters import Area, Canny, Correlate, Magnitude, Phase, Rank, Threshold
from engine.primitives.geometry import AlignRegions, Preprocess, Resize, SampleGrid, Sampling, Warp
from engine.primitives.normalization import Normalize, NormalizeRows
from engine.primitives.pointwise import (
    STANDARDIZE,
    Broadcast,
    Compare,
    IntegerPointwise,
    Lookup,
    Pointwise,
    Select,
    Stage,
)
from engine.primitives.pooling import Pool, PoolRegions
from engine.primitives.products import Convolve, Scaling, Strides
from engine.primitives.recurrent import Recur
from engine.primitives.reductions import Accumulate, Butterflies, Reduce, Softmax
from engine.primitives.selection import Gather, ListNonZero, Locate, Scatter, Suppress, TopK
from engine.primitives.shapes import Copy
from engine.primitives.statistics import ByteStatistics, Statistics, Window
from engine.primitives.tallies import CountValues, Equalize, Extremes, Integrate, Rebin

__all__ = [
    "STANDARDIZE",
    "UNREAD",
    "Accumulate",
    "AlignRegions",
    "Along",
    "Area",
    "Attend",
    "Broadcast",
    "Butterflies",
    "ByteStatistics",
    "Canny",
    "Cast",
    "Compare",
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
    "ListNonZero",
    "Locate",
    "Lookup",
    "Magnitude",
    "Normalize",
    "NormalizeRows",
    "Phase",
    "Pointwise",
    "Pool",
    "PoolRegions",
    "Preprocess",
    "Primitive",
    "Rank",
    "Rebin",
    "Recolor",
    "Recur",
    "Reduce",
    "Resize",
    "SampleGrid",
    "Sampling",
    "Scaling",
    "Scatter",
    "Select",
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
