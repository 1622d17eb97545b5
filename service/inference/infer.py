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
from service.errors import UnreadableBodyError
from service.inference.metadata import DATATYPES, datatype_of
from service.inference.regions import Regions
from service.jobs import Job
from service.models import Models
from service.wire import envelope
from service.wire.body import Body
from service.wire.envelope import ABSENT, TensorJson
from service.wire.inline import from_bytes
from service.wire.reader import decoding_for
from service.wire.replies import JSON_LENGTH, Part, Reply, bytes_of, with_numbers
from service.wire.request import Input, Request

Bytes = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _Parameters(msgspec.Struct, frozen=True):
    """Of a request or of one of its tensors. Others, such as `priority`, are passed over."""

    binary_data_size: Bytes | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    shared_memory_region: str | None = None
    shared_memory_byte_size: Bytes | None = None
    shared_memory_offset: Bytes = 0
    classification: int = 0
    backend: str | None = None
    format: str | None = None
    row_stride: int | tuple[int, ...] | None = None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters = _Parameters()


class _Input(msgspec.Struct):
    name: str
    shape: Raw
    datatype: str
    data: Raw = ABSENT
    parameters: _Parameters = _Parameters()


class _Inference(msgspec.Struct):
    inputs: list[_Input]
    outputs: list[_Output] | None = None
    id: str | None = None
    parameters: _Parameters = _Parameters()


def infer(models: Models, regions: Regions, name: str, body: Body) -> Job:
    model, reader = models.engine.model(name), models.jobs.reader
    if body.binary is not None and not body.json:
        stated = _of_raw_tensor(model, len(body.binary))
    else:
        envelope.bounded(body.outline())
        stated = envelope.decode_outline(body, _Inference)
    tensors, inputs, offset = dict[str, TensorJson](), dict[str, Input](), 0
    is_repeatable = True
    for given in stated.inputs:
        field, size = f"inputs.{shorten(given.name)}", given.parameters.binary_data_size
        if given.name not in model.inputs or given.name in inputs or field in tensors:
            raise InvalidRequestError(f"the model takes each of {', '.join(model.inputs)} once", field)
        if given.datatype == "BYTES":
            picture = _picture(body, offset, size, field)
            inputs[given.name] = reader.file(picture, decoding_for(model.inputs[given.name]), {})
            is_repeatable = False  # The picture's size and values are in this body alone.
        else:
            tensors[field] = _as_ours(given, offset, field)
        offset += size or 0
    read = reader.inline.inputs(tensors, body, used=offset)
    for given in (given for given in stated.inputs if given.name not in inputs):
        own = read[field := f"inputs.{shorten(given.name)}"]
        reader.check_rank(own, f"{field}.shape")
        inputs[given.name] = (
            _in_region(own.info, given.parameters, regions) if given.parameters.shared_memory_region else own
        )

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
    job.is_repeatable = is_repeatable
    return job


def _of_raw_tensor(model: Model, nbytes: int) -> _Inference:
    """With no JSON, the body is the values of the one input."""
    name, spec = next(iter(model.inputs.items())) if len(model.inputs) == 1 else ("", InputSpec())
    if not spec.data_type or spec.shape is None or spec.shape.count(None) > 1:
        raise InvalidRequestError("a body with no JSON needs a model with one input, and one free dimension at most")
    free = nbytes // spec.data_type.dtype.itemsize // math.prod(filter(None, spec.shape))
    shape = Raw(orjson.dumps([free if size is None else size for size in spec.shape]))
    given = _Input(name, shape, datatype_of(spec.data_type), parameters=_Parameters(binary_data_size=nbytes))
    return _Inference([given], parameters=_Parameters(binary_data_output=True))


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
    if picture.file_kind not in ("JPEG", "PNG") or int.from_bytes(element[:4], "little") != len(element) - 4:
        raise UnreadableBodyError("BYTES must be one JPEG or PNG, sent as binary data", field)
    return picture


def _in_region(info: TensorInfo, how: _Parameters, regions: Regions) -> Input:
    def load(body: Body) -> Tensor:
        if how.shared_memory_byte_size != info.nbytes:
            raise InvalidRequestError(
                f"expected {info.nbytes}, got {quote(how.shared_memory_byte_size)}", "shared_memory_byte_size"
            )
        return from_bytes(
            regions.find(how.shared_memory_region or "").read(how.shared_memory_offset, info.nbytes).data, info
        )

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
            place = {"region": how.shared_memory_region, "byte_size": len(values), "offset": how.shared_memory_offset}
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
        regions.find(how.shared_memory_region or "").write(how.shared_memory_offset, values)
    except OpserveError as error:
        raise error.within(f"outputs.{shorten(name)}") from None
