"""JSON, base64 and binary bodies."""

import base64
import codecs
import gzip
import json
import zlib

import numpy as np
import pytest

from schemas import DataType
from schemas.data_type import AFFINE, FIXED_POINT
from tests.conformance import stored_values
from tests.service.running import assert_refused, framed, head, raw_request, read_reply

IDENTITY = "/v1/ops/batch_to_space_nd"
STATISTICS = "/v1/ops/mean_stddev"
SMALL = b'{"inputs": {"input": {"data_type": "U8", "data": [[1, 2], [3, 6]]}}}'


def mean_of(response):
    assert response.status_code == 200, response.text
    return response.json()["outputs"]["mean"]["data"]


def one_input(**tensor):
    return {"inputs": {"input": tensor}}


def binary_identity(values):
    return framed(one_input(data_type="U8", shape=[1, 1, len(values)], binary_data_size=len(values)), values)


def values_of(response):
    return response.content[int(response.headers["inference-header-content-length"]) :]


def test_the_contracts_example(http):
    tensor = {"data_type": "QASYMM8", "shape": [2, 2], "quantization": {"scale": 0.5, "offset": 10}}
    response = http.post("/v1/ops/dequantize", json=one_input(**tensor, data=[10, 12, 8, 255]) | {"backend": "Auto"})
    cpu = http.get("/v1/backends").json()["backends"][0]
    output = {"data_type": "F32", "shape": [2, 2], "data": [0, 1, -1, 122.5]}
    assert response.json() == {
        "outputs": {"output": output},
        "backend": "cpu",
        "device": cpu["device"],
        "precision": "F32",
    }
    phases = [timing.partition(";dur=")[0] for timing in response.headers["server-timing"].split(", ")]
    assert phases == ["receive", "decode", "wait", "run", "encode"]


@pytest.mark.parametrize("data_type", DataType)
def test_every_value_survives_every_encoding(http, data_type):
    dtype = data_type.dtype
    bits = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 256, 70_000 * dtype.itemsize, np.uint8)
    values = bits.view(dtype)
    if dtype.kind == "f":
        values[np.isnan(values)] = np.nan
        values[:4] = np.inf, -np.inf, np.nan, -0.0
    elif dtype.kind != "b":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    info = {"data_type": data_type, "shape": [1, 1, len(values)]}
    info |= {"quantization": {"scale": 0.25}} if data_type in AFFINE else {}
    info |= {"fixed_point_position": 3} if data_type in FIXED_POINT else {}

    request = one_input(**info, binary_data_size=values.nbytes) | {"encoding": "json"}
    as_json = http.post(IDENTITY, **framed(request, values.tobytes())).json()["outputs"]["output"]
    assert stored_values(as_json).tobytes() == values.tobytes()
    as_base64 = http.post(IDENTITY, json=one_input(**as_json) | {"encoding": "base64"}).json()["outputs"]["output"]
    as_binary = http.post(IDENTITY, json=one_input(**as_base64), params={"encoding": "binary"})
    assert values_of(as_binary) == values.tobytes()


def test_binary_tensors_go_by_their_offsets_and_mix_with_json(http):
    x, gamma = np.array([1, 3, 2, 6], "f4"), np.array([2, 3], "f4")
    inputs = {
        "gamma": {"data_type": "F32", "shape": [2], "binary_data_size": 8, "binary_data_offset": 17},
        "beta": {"data_type": "F32", "data": [10, 20]},
        "input": {"data_type": "F32", "shape": [1, 2, 2], "binary_data_size": 16, "binary_data_offset": 1},
    }
    response = http.post("/v1/ops/instance_normalization", **framed({"inputs": inputs}, b"?", x, gamma))
    assert np.frombuffer(values_of(response), "f4").tolist() == [8, 12, 17, 23]
    del inputs["gamma"]["binary_data_offset"]
    response = http.post("/v1/ops/instance_normalization", **framed({"inputs": inputs}, b"?", x, gamma))
    assert_refused(response, 422, field="inputs.gamma.binary_data_offset")


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (SMALL, {}),
        (SMALL, {"Content-Type": "application/x-www-form-urlencoded"}),
        (SMALL, {"Content-Type": "text/plain;charset=UTF-8"}),
        (
            codecs.BOM_UTF8 + SMALL.replace(b" ", b"\r\n\t") + b"\r\n",
            {"Content-Type": "Application/JSON; charset=utf-8"},
        ),
        (SMALL.replace(b"6", b"0.6e1").replace(b"U8", b"u8"), {}),
        (SMALL.replace(b'"data"', b'"base64": null, "layout": null, "data"')[:-1] + b', "descriptor": null}', {}),
        (gzip.compress(SMALL), {"Content-Encoding": "gzip"}),
        (zlib.compress(SMALL), {"Content-Encoding": "deflate"}),
        ([SMALL[:9], SMALL[9:]], {}),
        ([SMALL[:9], b" " * 300_000 + SMALL[9:]], {}),
    ],
    ids=range(10),
)
def test_bodies_as_clients_really_send_them(http, body, headers):
    content = iter(body) if isinstance(body, list) else body
    assert mean_of(http.post(STATISTICS, content=content, headers=headers)) == [3]


def test_requests_with_the_same_metadata_each_get_their_own_answer(http):
    for value in 1, 2:
        assert mean_of(http.post(STATISTICS, json=one_input(data_type="U8", data=[value]))) == [value]
        assert mean_of(http.post(STATISTICS, json=one_input(data_type="U8", data=[value, value + 2]))) == [value + 1]
        assert mean_of(http.post(STATISTICS, json=one_input(data_type="U8", data=value))) == [value]
        assert values_of(http.post(IDENTITY, **binary_identity(bytes([value])))) == bytes([value])


def test_base64_may_be_wrapped_and_escaped(http):
    text = json.dumps(one_input(data_type="U8", shape=[100], base64=base64.encodebytes(b"\xff" * 100).decode()))
    assert mean_of(http.post(STATISTICS, content=text.replace("/", "\\/"), params={"encoding": "json"})) == [255]


@pytest.mark.parametrize("data", [[1, 2, 99, 3, 6, 99], [1, 2, 3, 6], [[1, 2, 99], [3, 6, 99]]])
def test_padded_rows_come_with_or_without_their_padding(http, data):
    assert mean_of(http.post(STATISTICS, json=one_input(data_type="U8", shape=[2, 2], row_stride=3, data=data))) == [3]


@pytest.mark.parametrize(
    ("tensor", "field", "saying"),
    [
        ({"data_type": "U8", "data": [1, 300]}, "data", "element 1 does not fit U8"),
        ({"data_type": "U8", "data": [-1]}, "data", "0 to 255"),
        ({"data_type": "S32", "data": [1.5]}, "data", "whole numbers"),
        ({"data_type": "U64", "data": [2**64]}, "data", "element 0"),
        ({"data_type": "F16", "data": [70000]}, "data", "65504"),
        ({"data_type": "F32", "data": [1e39]}, "data", "element 0"),
        ({"data_type": "F32", "data": [0, None]}, "data", "element 1"),
        ({"data_type": "F32", "data": [True]}, "data", "element 0"),
        ({"data_type": "F32", "data": ["1"]}, "data", "element 0"),
        ({"data_type": "S8", "data": ["NaN"]}, "data", "element 0"),
        ({"data_type": "U8", "data": [[1, 2], [3]]}, "data", "equal lengths"),
        ({"data_type": "U8", "data": [1, [2]]}, "data", "equal lengths"),
        ({"data_type": "U8", "data": [[[[[[[[[1]]]]]]]]]}, "data", "8 deep"),
        ({"data_type": "U8", "shape": [3], "data": [1, 2]}, "data", "expected 3 elements"),
        ({"data_type": "U8", "shape": [2, 3], "data": [[1, 2]] * 3}, "data", "nested as [2, 3]"),
        ({"data_type": "U8", "shape": [-1], "data": [1]}, "shape", "-1"),
        ({"data_type": "U8", "shape": [1]}, "data", "got none"),
        ({"data_type": "U8", "data": [1], "base64": "AQ=="}, "base64", "one source"),
        ({"data_type": "U8", "shape": [1], "base64": "A!=="}, "base64", "alphabet"),
        ({"data_type": "U8", "shape": [2], "base64": "AQ=="}, "base64", "expected 2 bytes"),
        ({"data_type": "U8", "shape": [1], "base64": 5}, "base64", "a string"),
        ({"data_type": "U8", "base64": "AQ=="}, "shape", "missing"),
        ({"data_type": "U8", "shape": [2], "binary_data_size": 3}, "binary_data_size", "expected 2 bytes"),
        ({"data_type": "U8", "shape": [2], "binary_data_size": "2"}, "binary_data_size", "expected `int`"),
        ({"data_type": "U9", "data": [1]}, "data_type", "U9"),
        ({"data_type": "QASYMM8", "data": [1]}, "quantization", "needs"),
        ({"data_type": "U8", "data": [1], "dtype": "U8"}, "dtype", "unknown field"),
    ],
)
def test_a_faulty_tensor_is_refused_by_its_field(http, tensor, field, saying):
    assert_refused(http.post(STATISTICS, json=one_input(**tensor)), 422, "invalid", f"inputs.input.{field}", saying)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"descriptor": {"stdev": True}}, "descriptor.stdev"),
        ({"descriptor": {"region": {"width": 9, "height": 1}}}, "descriptor.region"),
        ({"descriptor": []}, "descriptor"),
        ({"backend": "cuda"}, "backend"),
        ({"encoding": 1}, "encoding"),
        ({"inputs": {}}, "inputs.input"),
        ({"inputs": {"image": {}}}, "inputs.image"),
        ({"inputs": []}, "inputs"),
        ({"input": {}}, "input"),
    ],
)
def test_a_faulty_request_is_refused_by_its_field(http, change, field):
    assert_refused(http.post(STATISTICS, json=json.loads(SMALL) | change), 422, "invalid", field)


@pytest.mark.parametrize(
    ("body", "headers", "status", "saying"),
    [
        (b"", {}, 400, "empty"),
        (SMALL[:-1], {}, 400, "truncated"),
        (SMALL.replace(b"3, 6", b"3, 6 7"), {}, 400, "malformed"),
        (SMALL.replace(b"3, 6", b"3,"), {}, 400, "malformed"),
        (SMALL.replace(b"6", b"NaN"), {}, 400, "in quotes"),
        (SMALL.replace(b"6", b"-Infinity"), {}, 400, "in quotes"),
        (SMALL.decode().encode("utf-16"), {}, 400, "UTF-16"),
        (SMALL.replace(b"U8", b"\xdc8"), {}, 400, "UTF-8"),
        (SMALL[:-3] + b', "shape": ' + b"[" * 100_000, {}, 422, "nested"),
        (SMALL, {"Inference-Header-Content-Length": "999"}, 400, "the body has"),
        (SMALL, {"Inference-Header-Content-Length": "-1"}, 400, "count of bytes"),
        (SMALL + b"?", {"Inference-Header-Content-Length": str(len(SMALL))}, 400, "expected 0 bytes"),
        (json.dumps(one_input(data_type="U8", shape=[1], binary_data_size=1)), {}, 400, "need the header"),
        (binary_identity(b"ab")["content"][:-1], binary_identity(b"ab")["headers"], 400, "expected 2 bytes"),
        (gzip.compress(SMALL)[:-9], {"Content-Encoding": "gzip"}, 400, "cut short"),
        (SMALL, {"Content-Encoding": "gzip"}, 400, "damaged"),
        (SMALL, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (b"1,2", {"Content-Type": "text/csv"}, 415, "text/csv"),
        (b"hello", {"Content-Type": "text/plain"}, 415, "text/plain"),
        (b"GIF89a", {}, 415, "another kind"),
        (SMALL, {"Content-Type": "image/png"}, 400, "PNG"),
    ],
    ids=range(21),
)
def test_an_unreadable_body_is_refused_with_the_cause(http, body, headers, status, saying):
    assert_refused(http.post(STATISTICS, content=body, headers=headers), status, saying=saying)


def test_a_refusal_does_not_echo_tensor_data(http):
    response = http.post(STATISTICS, json=one_input(data_type="U8", data=[123, 31337]))
    assert response.status_code == 422
    assert "31337" not in response.text


def test_requests_in_a_row_on_one_connection_stay_apart(server):
    payloads = [np.random.default_rng(size).bytes(size) for size in (3_000_000, 5, 400_000, 70_000)]
    with server.connect() as connection, connection.makefile("rb") as stream:
        for first, second in zip(payloads, reversed(payloads), strict=True):
            total = one_input(data_type="U8", shape=[len(first)], binary_data_size=len(first)) | {"encoding": "json"}
            pipelined = raw_request(STATISTICS, **framed(total, first)) + raw_request(
                IDENTITY, **binary_identity(second)
            )
            connection.sendall(pipelined)
            assert read_reply(stream).json()["outputs"]["sum"]["data"] == [sum(first)]
            assert values_of(read_reply(stream)) == second


def test_a_small_reply_is_whole_before_its_connection_closes(server):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(raw_request(STATISTICS, SMALL, {}, Connection="close"))
        assert mean_of(read_reply(stream)) == [3]
        assert stream.read() == b""


def test_a_client_that_waits_to_continue_is_told_to(server):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(head(STATISTICS, len(SMALL), Expect="100-continue"))
        assert read_reply(stream).status_code == 100
        connection.sendall(SMALL)
        assert mean_of(read_reply(stream)) == [3]


def test_a_slow_reader_gets_intact_bytes(server):
    first, second = (np.random.default_rng(seed).bytes(16 << 20) for seed in (1, 2))
    with server.connect(receive_buffer=4096) as connection, connection.makefile("rb") as stream:
        connection.sendall(raw_request(IDENTITY, **binary_identity(first)))
        stream.peek(1)
        for _ in range(3):  # These would take over its buffer, if that had been given back.
            assert values_of(server.http.post(IDENTITY, **binary_identity(second))) == second
        assert values_of(read_reply(stream)) == first
