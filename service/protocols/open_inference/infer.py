"""Decodes an inference request."""

import math
from dataclasses import dataclass
from functools import partial

from engine import Model
from schemas import (
    DataType,
    InputSpec,
    InvalidRequestError,
    OpserveError,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.errors import one_of, quote, shorten
from schemas.options import Encoding
from service.core.errors import UnreadableBodyError
from service.core.invocation import Input, Invocation, Placement
from service.core.jobs import Draft
from service.core.models import Models
from service.core.settings import Settings
from service.core.targets import ModelTarget
from service.protocols.open_inference.messages import (
    GivenInput,
    Inference,
    Parameters,
    WantedOutput,
)
from service.protocols.open_inference.metadata import DATATYPES
from service.protocols.open_inference.regions import Regions
from service.protocols.open_inference.replies import write_reply
from service.wire import envelope
from service.wire.body import PICTURES, Body
from service.wire.files import decoding_for, read_file
from service.wire.inline import InlineReader, binary_input, check_all_read, from_bytes, is_stated, without_values
from service.wire.replies import Reply, encoder_for


def infer(models: Models, inline: InlineReader, regions: Regions, name: str, body: Body) -> Draft[Reply]:
    model, settings = models.get(name), models.jobs.settings
    if _is_lone_file(model, body):
        input_name, spec = _only_input(model)
        # Triton answers a request with no JSON in binary. One that does not know its header is better served in JSON.
        stated = Inference([], stated_parameters=Parameters(binary_data_output=body.binary is not None))
        inputs = {input_name: read_file(body, settings, decoding_for(spec) if body.is_picture else None)}
    elif body.binary is not None and not body.json:
        stated, inputs = Inference([], stated_parameters=Parameters(binary_data_output=True)), _raw_input(model, body)
    else:
        envelope.bounded(body.skeleton())
        stated = envelope.decode_skeleton(body, Inference)
        inputs = _inputs(stated, model, _InputReader(settings, inline, regions, body))
    for input_name, given in inputs.items():
        settings.check_rank(given.info.rank, f"{given.field(input_name)}.shape")

    wanted = {output.name: output.parameters for output in stated.outputs or map(WantedOutput, model.outputs)}
    if any(parameters.classification for parameters in wanted.values()):
        raise UnsupportedError("the classification extension is not served; end a graph with top_k", "outputs")
    in_binary = {
        name
        for name, how in wanted.items()
        if how.binary_data or (how.binary_data is None and stated.parameters.binary_data_output)
    }
    as_text = [name for name, how in wanted.items() if name not in in_binary and not how.shared_memory_region]
    head = {"model_name": name, "model_version": "1"} | ({} if stated.id is None else {"id": stated.id})
    write = partial(write_reply, head, wanted, in_binary, regions)
    placement = Placement.parse(stated.parameters.backend, stated.parameters.precision)
    invocation = Invocation(ModelTarget(model), inputs, placement, list(wanted))
    # A picture's size and values are in this body alone.
    is_repeatable = all(given.datatype != "BYTES" for given in stated.inputs)
    return models.jobs.draft(
        invocation, encoder_for(Encoding.JSON if as_text else Encoding.BINARY, write), is_repeatable
    )


def _is_lone_file(model: Model, body: Body) -> bool:
    """The values of a raw tensor may begin as a file does, so those win wherever they fit."""
    if not body.file_kind or body.binary is None:
        return bool(body.file_kind)
    if body.json:
        return False
    return body.media_type.startswith("image/") or _raw_shape(_only_input(model)[1], len(body.binary)) is None


def _only_input(model: Model) -> tuple[str, InputSpec]:
    if len(model.inputs) != 1:
        raise InvalidRequestError(f"a body with no JSON needs a model with one input, and this has {len(model.inputs)}")
    return next(iter(model.inputs.items()))


def _raw_shape(spec: InputSpec, nbytes: int) -> list[int] | None:
    """The one shape that so many bytes can have as this input."""
    if not spec.data_type or spec.shape is None or spec.shape.count(None) > 1:
        return None
    free = nbytes // spec.data_type.dtype.itemsize // math.prod(filter(None, spec.shape))
    shape = [free if size is None else size for size in spec.shape]
    return shape if math.prod(shape) * spec.data_type.dtype.itemsize == nbytes else None


def _raw_input(model: Model, body: Body) -> dict[str, Input]:
    """With no JSON, the body is the values of the one input."""
    (name, spec), nbytes = _only_input(model), len(body.data)
    if (shape := _raw_shape(spec, nbytes)) is None or not spec.data_type:
        raise InvalidRequestError(
            f"a body with no JSON must fill the input, which needs a type and one free dimension at most; "
            f"got {nbytes} bytes for {spec.data_type} {spec.shape and list(spec.shape)}",
            f"inputs.{shorten(name)}",
        )
    info = TensorInfo.parse({"data_type": DataType.of(spec.data_type.dtype), "shape": shape})
    return {name: binary_input(info, body, 0, nbytes)}


@dataclass(frozen=True)
class _InputReader:
    settings: Settings
    inline: InlineReader
    regions: Regions
    body: Body

    def read(self, given: GivenInput, spec: InputSpec, offset: int) -> Input:
        """Its bytes, if it has any, start at `offset` after the JSON."""
        how, has_numbers = given.parameters, is_stated(given.data)
        if given.datatype == "BYTES":
            return read_file(_picture(self.body, offset, how.binary_data_size), self.settings, decoding_for(spec))
        if has_numbers and how.binary_data_size is not None:
            raise InvalidRequestError(
                "expected one source of values, got data and binary_data_size", "binary_data_size"
            )
        if how.shared_memory_region:
            return _in_region(self._info(given), how, self.regions)
        if has_numbers:
            return self.inline.numbers(given.data, self.body, partial(self._info, given))
        if how.binary_data_size is not None:
            return binary_input(self._info(given), self.body, offset, how.binary_data_size)
        return without_values(self._info(given))

    def _info(self, given: GivenInput, nesting: tuple[int, ...] | None = None) -> TensorInfo:
        if given.datatype not in DATATYPES:
            raise UnsupportedError(f"expected {one_of([*DATATYPES, 'BYTES'])}, got {quote(given.datatype)}", "datatype")
        self.settings.enforce("max_metadata_bytes", len(given.shape), "the metadata has {} bytes")
        shape = envelope.decode(given.shape, object) if is_stated(given.shape) else nesting
        fields = {"format": given.parameters.format, "row_stride": given.parameters.row_stride}
        stated = {name: value for name, value in fields.items() if value is not None}
        return TensorInfo.parse({"data_type": DATATYPES[given.datatype], "shape": shape} | stated)


def _inputs(stated: Inference, model: Model, reader: _InputReader) -> dict[str, Input]:
    inputs, offset = dict[str, Input](), 0
    for given in stated.inputs:
        try:
            name = model.network.input_aliases.get(given.name, given.name)
            if name not in model.inputs or name in inputs:
                raise InvalidRequestError(f"the model takes each of {', '.join(model.inputs)} once")
            inputs[name] = reader.read(given, model.inputs[name], offset)
        except OpserveError as error:
            raise error.within(f"inputs.{shorten(given.name)}") from None
        offset += given.parameters.binary_data_size or 0
    check_all_read(reader.body, offset)
    return inputs


def _picture(body: Body, offset: int, size: int | None) -> Body:
    """One element of BYTES, which follows its length."""
    element = (body.binary or memoryview(b""))[offset : offset + (size or 0)]
    picture = Body(element[4:])
    if not picture.is_picture or int.from_bytes(element[:4], "little") != len(element) - 4:
        raise UnreadableBodyError(f"BYTES must be {PICTURES}, sent as binary data")
    return picture


def _in_region(info: TensorInfo, how: Parameters, regions: Regions) -> Input:
    def load(body: Body) -> Tensor:
        if how.shared_memory_byte_size != info.nbytes:
            raise InvalidRequestError(
                f"expected {info.nbytes}, got {quote(how.shared_memory_byte_size)}", "shared_memory_byte_size"
            )
        return from_bytes(regions.find(how.shared_memory_region or "").read(how.offset, info.nbytes).data, info)

    return Input(info, load, info.nbytes)
