"""The protocol, with no I/O: a call yields each request that it wants sent, and is given the response."""

from __future__ import annotations

import json
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, Union
from urllib.parse import quote

import httpx
import numpy as np
from numpy.typing import ArrayLike

from opserve_client._errors import error_of
from opserve_client._tensor import Kept, Outputs, Tensor

T = TypeVar("T")

_JSON_LENGTH = "Inference-Header-Content-Length"
_ALIGNMENT = 64


class Request(NamedTuple):
    method: str
    path: str
    parts: Sequence[bytes | memoryview] = ()
    headers: Mapping[str, str] = {}


Call = Generator[Request, httpx.Response, T]
Input = Union[Tensor, Kept, ArrayLike, Mapping[str, Any], Sequence[Mapping[str, Any]]]
Groups = Mapping[str, Mapping[str, Input]]
Descriptor = Union[Mapping[str, Any], None]


def run(
    operator: str, inputs: Mapping[str, Input], descriptor: Descriptor, backend: str | None, precision: str | None
) -> Call[Outputs]:
    return _run(
        f"/v1/ops/{quote(operator, safe='')}",
        {"inputs": inputs},
        {"descriptor": descriptor, "backend": backend, "precision": precision},
    )


def run_model(
    name: str, inputs: Mapping[str, Input], outputs: Sequence[str] | None, backend: str | None, precision: str | None
) -> Call[Outputs]:
    return _run(
        f"/v1/models/{quote(name, safe='')}",
        {"inputs": inputs},
        {"outputs": outputs, "backend": backend, "precision": precision},
    )


def run_graph(
    graph: Mapping[str, Any],
    inputs: Mapping[str, Input],
    constants: Mapping[str, Input] | None,
    backend: str | None,
    precision: str | None,
) -> Call[Outputs]:
    options = {**graph, "backend": backend or graph.get("backend"), "precision": precision or graph.get("precision")}
    constants = {**options.pop("constants", {}), **(constants or {})}
    return _run("/v1/graph", {"inputs": inputs, "constants": constants}, options)


def _run(path: str, inputs: Groups, options: dict[str, Any]) -> Call[Outputs]:
    response = yield _with_inputs(path, inputs, options, resend=False)
    if response.status_code == 404 and error_of(response).code == "unknown_ref":
        response = yield _with_inputs(path, inputs, options, resend=True)
    reply, binary = _unframed(response)
    outputs = Outputs({name: _tensor(y, binary) if isinstance(y, dict) else y for name, y in reply["outputs"].items()})
    outputs.backend, outputs.device, outputs.fallback = reply["backend"], reply["device"], reply.get("fallback")
    outputs.precision = reply.get("precision", "F32")
    return outputs


def validate(
    operator: str, inputs: Mapping[str, Input], descriptor: Descriptor, backend: str | None, precision: str | None
) -> Call[dict[str, Any]]:
    described = {name: x if _is_json(x) else _as_tensor(x).metadata for name, x in inputs.items()}
    body = _json(_stated({"inputs": described, "descriptor": descriptor, "backend": backend, "precision": precision}))
    response = yield Request("POST", f"/v1/ops/{quote(operator, safe='')}/validate", [body])
    return dict(_checked(response).json())


def keep(given: Tensor | ArrayLike) -> Call[Kept]:
    given = _as_tensor(given)
    tensor = Tensor(given.array.copy(), **given.metadata)  # What is sent again must be what the ref names.
    parts: list[bytes | memoryview] = []
    response = yield _framed("/v1/tensors", _place(tensor, parts), parts)
    return Kept(tensor, _checked(response).json()["ref"])


def drop(kept: Kept) -> Call[None]:
    response = yield Request("DELETE", f"/v1/tensors/{kept.ref}")
    if response.status_code != 404:
        _checked(response)


def listing(path: str, key: str) -> Call[list[dict[str, Any]]]:
    response = yield Request("GET", path)
    return list(_checked(response).json()[key])


def _with_inputs(path: str, groups: Groups, options: dict[str, Any], resend: bool) -> Request:
    parts: list[bytes | memoryview] = []

    def describe(given: Input) -> Any:
        if _is_json(given):
            return given
        if not isinstance(given, Kept):
            return _place(_as_tensor(given), parts)
        return {**_place(given.tensor, parts), "keep": True} if resend else {"ref": given.ref}

    described = {group: {name: describe(x) for name, x in inputs.items()} for group, inputs in groups.items()}
    return _framed(path, {**described, **_stated(options), "encoding": "binary"}, parts)


def _stated(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: field for name, field in fields.items() if field is not None}


def _is_json(given: object) -> bool:
    """Whether an input is sent as it is: a dict of tensor fields, or a list of records."""
    if isinstance(given, (list, tuple)):
        return all(isinstance(x, Mapping) or hasattr(x, "model_dump") for x in given)
    return isinstance(given, Mapping)


def _as_tensor(given: Any) -> Tensor:
    if isinstance(given, Kept):
        return given.tensor
    return given if isinstance(given, Tensor) else Tensor(given)


def _place(tensor: Tensor, parts: list[bytes | memoryview]) -> dict[str, Any]:
    """Appends the tensor's bytes to `parts`, and describes where they are."""
    parts.append(bytes(-sum(map(len, parts)) % _ALIGNMENT))
    offset = sum(map(len, parts))
    parts.append(tensor.array.reshape(-1).view(np.uint8).data)
    return {**tensor.metadata, "binary_data_size": tensor.array.nbytes, "binary_data_offset": offset}


def _framed(path: str, description: dict[str, Any], parts: list[bytes | memoryview]) -> Request:
    text = _json(description)
    headers = {_JSON_LENGTH: str(len(text)), "Content-Type": "application/octet-stream"}
    return Request("POST", path, [text, *parts], headers)


def _json(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        """NumPy's values, and the server's own Pydantic descriptors."""
        return other.model_dump(mode="json", exclude_unset=True) if hasattr(other, "model_dump") else other.tolist()

    return json.dumps(value, default=plain, separators=(",", ":")).encode()


def _checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise error_of(response)
    return response


def _unframed(response: httpx.Response) -> tuple[dict[str, Any], memoryview]:
    length = int(_checked(response).headers[_JSON_LENGTH])
    body = memoryview(bytearray(response.content))  # So that the outputs are writable.
    return json.loads(bytes(body[:length])), body[length:]


def _tensor(described: dict[str, Any], binary: memoryview) -> Tensor:
    offset, size = described.pop("binary_data_offset"), described.pop("binary_data_size")
    return Tensor.from_bytes(binary[offset : offset + size], described)
