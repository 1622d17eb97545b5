"""A request whose metadata has been read. Its values wait, so that limits can refuse it before they take memory."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from schemas import InvalidRequestError, Tensor, TensorInfo
from schemas.errors import shorten
from schemas.options import BackendName, Encoding
from schemas.tensor import storage_for
from schemas.values import stored_as
from service.wire.body import Body


@dataclass(slots=True)
class Input:
    info: TensorInfo
    load: Callable[[Body], Tensor]
    """Takes the values from this request's body, or from any other with its signature."""
    memory: int = 0
    """The most that `load` allocates."""
    encoding: Encoding | None = None
    """The form that it came in, if a reply can take that form."""
    keep: bool = False
    ref: str | None = None

    @classmethod
    def without_values(cls, info: TensorInfo) -> "Input":
        def refuse(body: Body) -> Tensor:
            raise InvalidRequestError("expected one of data, base64, binary_data_size or ref, got none", "data")

        return cls(info, refuse)

    def described_as(self, metadata: dict[str, Any]) -> "Input":
        """The same elements, with what their file cannot say: a layout, a scale, another shape or type."""
        plain = {"format": None} if metadata.keys() & {"shape", "data_type"} else {}
        info = self.info.replace(**plain | metadata)
        if self.info.size not in (info.size, info.nbytes // info.itemsize):
            raise InvalidRequestError(f"expected as many elements as the file's {list(self.info.shape)}", "shape")

        def load(body: Body) -> Tensor:
            return Tensor.wrap(info, storage_for(stored_as(self.load(body).array, info.data_type), info))

        as_it_is = (info.data_type.dtype, info.nbytes) == (self.info.data_type.dtype, self.info.nbytes)
        return Input(info, load, self.memory + (0 if as_it_is else 2 * info.nbytes + 3 * info.size))


@dataclass(slots=True)
class Request:
    inputs: dict[str, Input]
    backend: BackendName | None = None
    encoding: Encoding | None = None
    constants: Collection[str] = ()
    """Those of the inputs that a graph lists as such."""

    @classmethod
    def of(cls, inputs: dict[str, Input], backend: Any, encoding: Any) -> "Request":
        return cls(
            inputs,
            None if backend is None else BackendName.parse(backend, "backend"),
            None if encoding is None else Encoding.parse(encoding, "encoding"),
        )

    @property
    def infos(self) -> dict[str, TensorInfo]:
        return {name: given.info for name, given in self.inputs.items()}

    @property
    def refs(self) -> dict[str, str]:
        return {name: given.ref for name, given in self.inputs.items() if given.ref}

    @property
    def reply_encoding(self) -> Encoding:
        forms = (given.encoding for given in self.inputs.values() if given.encoding)
        return self.encoding or next(forms, Encoding.JSON)

    def field_of(self, name: str) -> str:
        return f"{'constants' if name in self.constants else 'inputs'}.{shorten(name)}"
