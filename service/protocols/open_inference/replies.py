"""The reply to an inference request."""

from typing import Any

import orjson

from engine import Outputs
from schemas import InvalidRequestError, OpserveError, Records, Tensor
from schemas.errors import quote, shorten
from service.protocols.open_inference.messages import Parameters
from service.protocols.open_inference.metadata import datatype_of
from service.protocols.open_inference.regions import Regions
from service.wire.replies import JSON_LENGTH, Part, Reply, bytes_of, with_numbers


def write_reply(
    head: dict[str, Any],
    wanted: dict[str, Parameters],
    in_binary: set[str],
    regions: Regions,
    outputs: Outputs,
    about: dict[str, Any],
) -> Reply:
    text: list[Part] = [orjson.dumps(head | {"parameters": about})[:-1], b',"outputs":[']
    binary: list[Part] = []
    for index, (name, how) in enumerate(wanted.items()):
        y = outputs[name]
        if index:
            text.append(b",")
        entry: dict[str, Any] = {"name": name, "datatype": "BYTES", "shape": [1]}
        if isinstance(y, Tensor):
            entry |= {"datatype": datatype_of(y.data_type), "shape": y.shape}
            values = bytes_of(y if y.row_stride is None else Tensor(y.array))
        else:  # A list travels as its JSON.
            y = orjson.dumps(y.tolist()).decode() if isinstance(y, Records) else y
            values = memoryview(len(y.encode()).to_bytes(4, "little") + y.encode())
        if how.shared_memory_region:
            _write_to_region(name, values, how, regions)
            place = {"region": how.shared_memory_region, "byte_size": len(values), "offset": how.offset}
            text.append(orjson.dumps(entry | {"parameters": {f"shared_memory_{key}": x for key, x in place.items()}}))
        elif name in in_binary:
            text.append(orjson.dumps(entry | {"parameters": {"binary_data_size": len(values)}}))
            binary.append(values)
        else:
            text += (
                [orjson.dumps(entry | {"data": [y]})]
                if isinstance(y, str)
                else with_numbers(orjson.dumps(entry)[:-1], y.array)
            )
    text.append(b"]}")
    if not binary:
        return Reply(text)
    return Reply(text + binary, "application/octet-stream", {JSON_LENGTH: str(sum(map(len, text)))})


def _write_to_region(name: str, values: memoryview, how: Parameters, regions: Regions) -> None:
    try:
        if len(values) > (how.shared_memory_byte_size or 0):
            raise InvalidRequestError(
                f"expected at least {len(values)}, got {quote(how.shared_memory_byte_size)}", "shared_memory_byte_size"
            )
        regions.find(how.shared_memory_region or "").write(how.offset, values)
    except OpserveError as error:
        raise error.within(f"outputs.{shorten(name)}") from None
