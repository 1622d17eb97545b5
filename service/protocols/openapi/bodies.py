"""The bodies of /v1. These models only describe, since the routes read and write their bodies themselves."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from schemas import DataType, Graph, TensorInfo
from schemas.base import Schema
from schemas.options import BackendName, Encoding, Precision
from schemas.tensor_info import Shape

Element = float | bool | Literal["NaN", "Infinity", "-Infinity"]
Bytes = Annotated[int, Field(ge=0)]


class Tensor(TensorInfo):
    """Metadata, and one of `data`, `base64`, `binary_data_size` and `ref`. With `ref`, nothing else is needed."""

    data_type: DataType | None = None  # type: ignore[assignment]
    shape: Shape | None = Field(  # type: ignore[assignment]
        None, description="Outermost dimension first, row-major. [] is a scalar. Optional with nested `data`."
    )
    data: list[Element | list[Any]] | Element | None = Field(None, description="Numbers, flat or nested.")
    base64: str | None = Field(None, description="Little-endian bytes.")
    binary_data_size: Bytes | None = Field(
        None,
        description="A count of raw bytes after the JSON, whose length is in the header "
        "Inference-Header-Content-Length.",
    )
    binary_data_offset: Bytes | None = Field(
        None, description="Where those bytes start, from the JSON's end. Required when several tensors are binary."
    )
    ref: str | None = Field(None, description="A kept tensor.")
    keep: bool = Field(False, description="Keep this tensor; the reply's `refs` names it.")


class KeptTensor(TensorInfo):
    ref: str


class Options(Schema):
    backend: BackendName | None = None
    precision: Precision | None = None
    encoding: Encoding | None = Field(None, description="The outputs' form; by default that of the first input.")
    keep: bool = Field(False, description="Keep every input.")


class ModelRequest(Options):
    inputs: dict[str, Tensor | list[dict[str, Any]]]
    outputs: list[str] | None = None
    """Any of the model's tensors; by default its outputs."""


class GraphRequest(Options, Graph):
    inputs: dict[str, Tensor | list[dict[str, Any]]]
    constants: dict[str, Tensor] | None = None


class Foretold(TensorInfo):
    shape: list[int | None] = Field(description="A size that depends on the data is null.")  # type: ignore[assignment]


class Validation(BaseModel):
    outputs: dict[str, Foretold | None]
    backend: BackendName
    device: str
    precision: Precision


class Result(BaseModel):
    outputs: dict[str, Tensor | list[dict[str, float]] | str]
    """Each is a tensor, a list of records or a text."""
    backend: BackendName
    device: str
    precision: Precision
    fallback: str | None = None
    refs: dict[str, str] | None = None
