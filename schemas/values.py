"""Puts numbers into a tensor's storage type, and refuses those that it cannot hold."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from schemas.data_type import DataType
from schemas.errors import InvalidRequestError

Array: TypeAlias = NDArray[Any]


def stored_as(values: Array, data_type: DataType) -> Array:
    """`values` in the storage of `data_type`: floats are rounded, and nothing is wrapped or cut."""
    dtype = data_type.dtype
    if values.dtype == dtype:
        return values
    if values.dtype.kind not in "biuf":
        raise InvalidRequestError(f"expected numbers, got NumPy's {values.dtype.name}", "data")
    with np.errstate(over="ignore", invalid="ignore"):
        stored = values.astype(dtype)
        if dtype.kind == "f":
            lost = np.isinf(stored) & np.isfinite(values)
        else:
            lost = stored != values
            if values.dtype.kind == "f" and dtype.kind != "b":
                # Arm saturates 2^63 to 2^63 − 1, which compares equal to it as a float.
                lost |= values >= np.float64(np.iinfo(dtype).max + 1)
    if lost.any():
        raise misfit(int(lost.argmax()), data_type)
    return stored


def misfit(index: int, data_type: DataType) -> InvalidRequestError:
    """The refusal of one element. It gives the position and never the value, which is the user's data."""
    dtype = data_type.dtype
    if dtype.kind == "f":
        expected = f'numbers within ±{np.finfo(dtype).max:.5g}, "NaN", "Infinity" and "-Infinity"'
    elif dtype.kind == "b":
        expected = "true, false, 0 and 1"
    else:
        expected = f"whole numbers from {np.iinfo(dtype).min} to {np.iinfo(dtype).max}"
    return InvalidRequestError(f"element {index} does not fit {data_type}, which holds {expected}", "data")
