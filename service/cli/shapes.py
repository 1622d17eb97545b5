"""The metadata of a model's inputs, for the commands that take no data."""

import re
from collections.abc import Mapping, Sequence

from schemas import InputSpec, InvalidRequestError, TensorInfo
from schemas.errors import one_of, quote, shorten

_FREE_SIZE = 224
"""For a size that neither the file nor the command states, unless it is the batch."""


def input_infos(specs: Mapping[str, InputSpec], shapes: Sequence[str]) -> dict[str, TensorInfo]:
    """Each of `shapes` is like NAME=1x3x224x224."""
    infos = {name: spec.with_one_item().sample(_FREE_SIZE) for name, spec in specs.items()}
    for stated in shapes:
        name, _, sizes = stated.rpartition("=")
        if not re.fullmatch(r"(\d{1,10}([x×,]\d{1,10})*)?", sizes) or name not in infos:
            raise InvalidRequestError(f"expected NAME=1x3x224x224 for {one_of(infos)}, got {quote(stated)}")
        fields = dict(infos[name]) | {"shape": [int(size) for size in re.findall(r"\d+", sizes)], "format": None}
        infos[name] = TensorInfo.parse(fields, f"inputs.{shorten(name)}")
    return infos
