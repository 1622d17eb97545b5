"""What an operator says of itself, so that no pass needs a list of names."""

from enum import Enum, auto


class Trait(Enum):
    POINTWISE = auto()
    """Each result follows from the elements at its own position, after broadcasting. The layout is all one to it."""
    MOVES_ONLY = auto()
    """Its result holds elements of its first input, or zeros, so it can move stored integers as they are."""
    FOLLOWS_LAYOUT = auto()
    """It finds the channels of `input` by its layout, and its other inputs are the same in any layout."""
    PREFERS_CHANNELS_LAST = auto()
    """It is fastest when `input` and `weights` are NHWC."""
    PRODUCT = auto()
    """It sums products of its first two inputs, in no fixed order, and may add a third."""
    TAKES_EPILOGUE = auto()
    """It has `weights` with an output channel on each row, a `bias`, and an `activation` in its descriptor."""
    SCALES_CHANNELS = auto()
    """It may amount to a scale and a shift for each channel, and an activation."""
    ANY_STORAGE = auto()
    """It reads quantized inputs as real values, and stores its result in the form that its descriptor names."""
    COMPUTES_IN_FLOATS = auto()
    """So a quantized result may fall on either side of a step."""
    FIXED_POINT = auto()
    """Kernels compute its pixels in fixed point, all alike, and the reference does not."""
    KEEPS_RANGE = auto()
    """Its results are its inputs' values, or blends or plain arithmetic of a few, so F16 may hold them."""
