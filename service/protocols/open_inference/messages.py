"""The protocol's JSON. Values stay as unparsed text."""

from typing import Annotated

import msgspec
from msgspec import Raw

from service.wire.envelope import ABSENT

Bytes = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Parameters(msgspec.Struct, frozen=True):
    """The parameters of a request or of one of its tensors. Others, such as `priority`, are passed over."""

    binary_data_size: Bytes | None = None
    binary_data: bool | None = None
    binary_data_output: bool | None = None
    shared_memory_region: str | None = None
    shared_memory_byte_size: Bytes | None = None
    shared_memory_offset: Bytes | None = None
    classification: int | None = None
    backend: str | None = None
    precision: str | None = None
    format: str | None = None
    row_stride: int | tuple[int, ...] | None = None

    @property
    def offset(self) -> int:
        return self.shared_memory_offset or 0


class _Parameterized(msgspec.Struct, kw_only=True):
    stated_parameters: Parameters | None = msgspec.field(default=None, name="parameters")
    """Generated clients write null for all that they leave out."""

    @property
    def parameters(self) -> Parameters:
        return self.stated_parameters or Parameters()


class WantedOutput(_Parameterized):
    name: str


class GivenInput(_Parameterized):
    name: str
    shape: Raw
    datatype: str
    data: Raw = ABSENT


class Inference(_Parameterized):
    inputs: list[GivenInput]
    outputs: list[WantedOutput] | None = None
    id: str | None = None
