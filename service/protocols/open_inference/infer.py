"""An inference request, and its reply."""

import math
from functools import partial
from typing import Annotated, Any

import msgspec
import orjson
from msgspec import Raw

from engine import Model, Outputs
from schemas import InputSpec, InvalidRequestError, OpserveError, Records, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote, shorten
from schemas.options import Encoding
from service.core.errors import UnreadableBodyError
from service.core.jobs import Job
from service.core.models import Models
from service.protocols.open_inference.metadata import DATATYPES, datatype_of
from service.protocols.open_inference.regions import Regions
from service.wire import envelope
from service.wire.body import PICTURES, Body
from service.wire.envelope import ABSENT, TensorJson
from service.wire.inline import from_bytes
from service.wire.reader import RequestReader, decoding_for
from service.wire.replies import JSON_LENGTH, Part, Reply, bytes_of, with_numbers
from service.wire.request import Input, Request

Bytes = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _Parameters(msgspec.Struct, frozen=True):
    """Of a request or of one of its tensors. Others, such as `priority`, are passed over."""

    binary_data_size: Bytes | None = None
    binary_data: bool | None = None
    binary_data_output: bool | None = None
    shared_memory_region: str | None = None
    shared_memory_byte_size: Bytes | None = None
    shared_memory_offset: Bytes | None = None
    classification: int | None = None
    backend: str | None = None
    format: str | None = None
    row_stride: int | tuple[int, ...] | None = None

    @property
    def offset(self) -> int:
        return self.shared_memory_offset or 0


class _Parameterized(msgspec.Struct, kw_only=True):
    stated_parameters: _Parameters | None = msgspec.field(default=None, name="parameters")
    """Generated clients write null for all that they leave out."""

    @property
    def parameters(self) -> _Parameters:
        return self.stated_parameters or _Parameters()


class _Output(_Parameterized):
    name: str


class _Input(_Parameterized):
    name: str
    shape: Raw
    datatype: str
    data: Raw = ABSENT


class _Inference(_Parameterized):
    inputs: list[_Input]
    outputs: list[_Output] | None = None
    id: str | None = None


def infer(models: Models, regions: Regions, name: str, body: Body) -> Job:
    model, reader = models.get(name), models.jobs.reader
    if _is_lone_file(model, body):
        input_name, spec = _only_input(model)
        # Triton answers a request with no JSON in binary. One that does not know its header is better served in JSON.
        stated = _Inference([], stated_parameters=_Parameters(binary_data_output=body.binary is not None))
        inputs = {input_name: reader.file(body, decoding_for(spec) if body.is_picture else None, {})}
        reader.check_rank(inputs[input_name], f"inputs.{shorten(input_name)}.shape")
    else:
        stated = _stated(model, body)
        inputs = _inputs(stated, model, reader, regions, body)

    wanted = {output.name: output.parameters for output in stated.outputs or map(_Output, model.outputs)}
    if any(parameters.classification for parameters in wanted.values()):
        raise UnsupportedError("the classification extension is not served; end a graph with top_k", "outputs")
    in_binary = {
        name
        for name, how in wanted.items()
        if how.binary_data or (how.binary_data is None and stated.parameters.binary_data_output)
    }
    as_text = [name for name, how in wanted.items() if name not in in_binary and not how.shared_memory_region]
    head = {"model_name": name, "model_version": "1"} | ({} if stated.id is None else {"id": stated.id})
    request, write = (
        Request.of(inputs, stated.parameters.backend, None),
        partial(_reply, head, wanted, in_binary, regions),
    )
    job = models.job(model, request, list(wanted), Encoding.JSON if as_text else Encoding.BINARY, write)
    # A picture's size and values are in this body alone.
    job.is_repeatable = all(given.datatype != "BYTES" for given in stated.inputs)
    return job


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


def _stated(model: Model, body: Body) -> _Inference:
    if body.binary is None or body.json:
        envelope.bounded(body.skeleton())
        return envelope.decode_skeleton(body, _Inference)
    # With no JSON, the body is the values of the one input.
    (name, spec), nbytes = _only_input(model), len(body.binary)
    if (shape := _raw_shape(spec, nbytes)) is None or not spec.data_type:
        raise InvalidRequestError(
            f"a body with no JSON must fill the input, which needs a type and one free dimension at most; "
            f"got {nbytes} bytes for {spec.data_type} {spec.shape and list(spec.shape)}",
            f"inputs.{shorten(name)}",
        )
    how = _Parameters(binary_data_size=nbytes)
    given = _Input(name, Raw(orjson.dumps(shape)), datatype_of(spec.data_type), stated_parameters=how)
    return _Inference([given], stated_parameters=_Parameters(binary_data_output=True))


def _inputs(stated: _Inference, model: Model, reader: RequestReader, regions: Regions, body: Body) -> dict[str, Input]:
    tensors, inputs, offset = dict[str, TensorJson](), dict[str, Input](), 0
    for given in stated.inputs:
        field, size = f"inputs.{given.name}", given.parameters.binary_data_size
        if given.name not in model.inputs or given.name in inputs or field in tensors:
            raise InvalidRequestError(
                f"the model takes each of {', '.join(model.inputs)} once", f"inputs.{shorten(given.name)}"
            )
        if given.datatype == "BYTES":
            picture = _picture(body, offset, size, field)
            inputs[given.name] = reader.file(picture, decoding_for(model.inputs[given.name]), {})
        else:
            tensors[field] = _as_ours(given, offset, field)
        offset += size or 0
    read = reader.inline.inputs(tensors, body, used=offset)
    for given in stated.inputs:
        if own := read.get(field := f"inputs.{given.name}"):
            reader.check_rank(own, f"{field}.shape")
            in_region = given.parameters.shared_memory_region
            inputs[given.name] = _in_region(own.info, given.parameters, regions) if in_region else own
    return inputs


def _as_ours(given: _Input, offset: int, field: str) -> TensorJson:
    if given.datatype not in DATATYPES:
        raise UnsupportedError(
            f"expected {one_of([*DATATYPES, 'BYTES'])}, got {quote(given.datatype)}", f"{field}.datatype"
        )
    how = given.parameters
    return TensorJson(
        data_type=Raw(orjson.dumps(DATATYPES[given.datatype])),
        shape=given.shape,
        format=Raw(orjson.dumps(how.format)),
        row_stride=Raw(msgspec.json.encode(how.row_stride)),
        data=given.data,
        binary_data_size=how.binary_data_size,
        binary_data_offset=None if how.binary_data_size is None else offset,
    )


def _picture(body: Body, offset: int, size: int | None, field: str) -> Body:
    """One element of BYTES, which follows its length."""
    element = (body.binary or memoryview(b""))[offset : offset + (size or 0)]
    picture = Body(element[4:])
    if not picture.is_picture or int.from_bytes(element[:4], "little") != len(element) - 4:
        raise UnreadableBodyError(f"BYTES must be {PICTURES}, sent as binary data", field)
    return picture


def _in_region(info: TensorInfo, how: _Parameters, regions: Regions) -> Input:
    def load(body: Body) -> Tensor:
        if how.shared_memory_byte_size != info.nbytes:
            raise InvalidRequestError(
                f"expected {info.nbytes}, got {quote(how.shared_memory_byte_size)}", "shared_memory_byte_size"
            )
        return from_bytes(regions.find(how.shared_memory_region or "").read(how.offset, info.nbytes).data, info)

    return Input(info, load, info.nbytes)


def _reply(
    head: dict[str, Any],
    wanted: dict[str, _Parameters],
    in_binary: set[str],
    regions: Regions,
    outputs: Outputs,
    about: dict[str, Any],
) -> Reply:
    text: list[Part] = [orjson.dumps(head | {"parameters": about})[:-1], b',"outputs":[']
    binary: list[Part] = []
    for index, (name, how) in enumerate(wanted.items()):
        y, text = outputs[name], [*text, b"," * (index > 0)]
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


def _write_to_region(name: str, values: memoryview, how: _Parameters, regions: Regions) -> None:
    try:
        if len(values) > (how.shared_memory_byte_size or 0):
            raise InvalidRequestError(
                f"expected at least {len(values)}, got {quote(how.shared_memory_byte_size)}", "shared_memory_byte_size"
            )
        regions.find(how.shared_memory_region or "").write(how.offset, values)
    except OpserveError as error:
        raise error.within(f"outputs.{shorten(name)}") from None
