"""Operators and models, joined by the names of their inputs and outputs."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictStr, model_validator

from schemas.base import Count, Schema, as_list
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError, OpserveError, one_of, quote
from schemas.frame import FrameInfo
from schemas.image import Format, image_shape
from schemas.layout import DataLayout
from schemas.quantization import QuantizationInfo
from schemas.tensor_info import MAX_RANK, TensorInfo

GRAPH_VERSION = 1
"""The version of graph files."""
MAX_NODES = 4096


def check_name(name: str) -> str:
    if not 0 < len(name) <= 256:
        raise InvalidRequestError(f"expected a name of 1 to 256 characters, got {quote(name)}")
    return name


def _check_node_name(name: str) -> str:
    if "." in name:
        raise InvalidRequestError(f"expected a name with no dot, got {quote(name)}")
    return check_name(name)


class GraphNode(Schema):
    name: Annotated[StrictStr, AfterValidator(_check_node_name)]
    operator: StrictStr | None = None
    model: StrictStr | None = Field(None, description="A name in the model folder, in place of `operator`.")
    inputs: dict[str, StrictStr] = Field(
        description="A source for each: the name of an input or a constant, or `node.output`."
    )
    descriptor: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.operator is None) == (self.model is None):
            raise InvalidRequestError("expected either operator or model", "operator")
        if self.model is not None and self.descriptor:
            raise InvalidRequestError("a model takes none", "descriptor")
        return self


class Graph(Schema):
    nodes: Annotated[tuple[GraphNode, ...], Field(max_length=MAX_NODES)] = Field(description="In any order.")
    outputs: Annotated[dict[str, StrictStr], Field(min_length=1, max_length=MAX_NODES)] = Field(
        description="A source for each."
    )

    @model_validator(mode="before")
    @classmethod
    def _name_faulty_nodes(cls, given: Any) -> Any:
        nodes = given.get("nodes") if isinstance(given, dict) else None
        for index, node in enumerate(nodes[:MAX_NODES] if isinstance(nodes, list) else ()):
            name = node.get("name") if isinstance(node, dict) else None
            GraphNode.parse(node, f"nodes.{name[:60] if isinstance(name, str) and name else index}")
        return given


class InputSpec(Schema):
    """What a model accepts. A field that is left out may be anything."""

    data_type: DataType | None = None
    shape: Annotated[tuple[Count | None, ...], Field(max_length=MAX_RANK)] | None = Field(
        None, description="null for a free dimension."
    )
    format: Annotated[tuple[Format, ...], Field(min_length=1), as_list(Format)] | None = Field(
        None, description="One, or a choice. A tensor that names none has the first that fits its shape."
    )
    layout: DataLayout | None = None
    quantization: QuantizationInfo | None = None

    def with_one_item(self) -> "InputSpec":
        """A free first axis is the batch, except in a picture."""
        if self.shape and len(self.shape) > 1 and self.shape[0] is None and not self.format:
            return self.model_copy(update={"shape": (1, *self.shape[1:])})
        return self

    def sample(self, side: int) -> TensorInfo:
        """The metadata of one input that it admits, with `side` for every free size."""
        format = self.format[0] if self.format else None
        stated: tuple[int | None, ...] = (None,)
        if self.shape is not None:
            stated = self.shape
        elif format:
            stated = image_shape(format, side, side, "")
        data_type = self.data_type or (DataType.U8 if format else DataType.F32)
        shape = [side if size is None else size for size in stated]
        return TensorInfo.parse({"data_type": DataType.of(data_type.dtype), "shape": shape, "format": format})

    def admit(self, x: TensorInfo) -> TensorInfo:
        """`x`, with what it leaves unsaid filled in. Plain integers stand for the stored values of a quantized type."""
        if isinstance(x, FrameInfo) and x.full_size:  # It was admitted at its full size, before it was reduced.
            return x
        shape = x.shape if self.shape is None else self.shape
        if len(shape) != x.rank or any(size not in (None, given) for size, given in zip(shape, x.shape, strict=True)):
            expected = ", ".join("any" if size is None else str(size) for size in shape)
            hint = "; a graph can put preprocess before this model" if x.format and len(shape) == 4 else ""
            raise InvalidRequestError(f"expected [{expected}], got {list(x.shape)}{hint}", "shape")
        if self.data_type and x.data_type is not self.data_type:
            if not self.quantization or x.data_type is not DataType.of(self.data_type.dtype):
                raise InvalidRequestError(f"expected {self.data_type}, got {x.data_type}", "data_type")
            x = x.replace(data_type=self.data_type, quantization=self.quantization, format=None)
        if self.quantization and not _alike(self.quantization, x.quantization):
            raise InvalidRequestError(f"expected {self.quantization.key}, or plain integers", "quantization")
        if self.layout and x.layout not in (self.layout, DataLayout.UNKNOWN):
            raise InvalidRequestError(f"expected {self.layout}, got {x.layout}", "layout")
        x = x.replace(layout=self.layout) if self.layout else x
        return x if self.format is None or x.format in self.format else _with_format(x, self.format)


def _alike(a: QuantizationInfo, b: QuantizationInfo | None) -> bool:
    """To the precision of F32, in which files hold scales."""
    if b is None or a.offset != b.offset or len(a.scale) != len(b.scale):
        return False
    return all(abs(first - second) <= 1e-6 * first for first, second in zip(a.scale, b.scale, strict=True))


def _with_format(x: TensorInfo, choices: tuple[Format, ...]) -> TensorInfo:
    fitting = {}
    for format in () if x.format else choices:
        try:
            fitting[format] = x.replace(format=format)
        except OpserveError:
            continue
    if fitting:  # With no format, [H, W] means grey wherever it can.
        return fitting.get(Format.U8) or next(iter(fitting.values()))
    got = x.format or f"none for {x.data_type} {list(x.shape)}"
    raise InvalidRequestError(f"expected {one_of(choices)}, got {got}", "format")
