"""Every parser of ours gives a result or a refusal, whatever comes. These run in process, and so under sanitizers."""

import asyncio
import contextlib
import io
import json
import warnings
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from engine.operators.registry import OPERATORS
from schemas import DataType, OpserveError
from schemas.values import stored_as
from service.core.errors import MalformedRequestError, Problem, UnreadableBodyError
from service.core.jobs import Account, Jobs
from service.core.settings import Settings
from service.http.bodies import _inflated
from service.http.head import Head, head_length
from service.protocols.v1.calls import Calls
from service.wire import _json_numbers
from service.wire.body import Body
from service.wire.form import body_of_form
from service.wire.replies import FileType

SETTINGS = Settings(backend="cpu", threads=1, max_image_pixels=100_000, max_output_bytes=1 << 20)
CALLS = Calls(Jobs(SETTINGS))
DTYPES = sorted({data_type.dtype for data_type in DataType}, key=str)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-3, 5),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(st.characters(), max_size=4),
    st.sampled_from(["NaN", "NHWC", "RGB888", "NV12", "CHANNEL", *DataType]),
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=8,
)


def serve(operator, data, file_type=None, **about):
    try:
        body = Body(exact(data), **about)
        job = CALLS.run_operator(operator, file_type, body).finish()
        if job.memory < 1 << 24:
            assert job.run(body, Account()).nbytes
    except OpserveError as error:
        problem = Problem.of(error)
        assert 400 <= problem.status < 499
        assert len(problem.model_dump_json().encode()) < 2000


def exact(data):
    """Memory that ends with the data, where a sanitizer sees any overrun."""
    return np.frombuffer(data, np.uint8).copy().data


@st.composite
def damaged(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 3))] = draw(
            st.binary(max_size=3) | st.sampled_from([b"[", b"]", b",", b"-", b"9"])
        )
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


def holders(value):
    if isinstance(value, dict):
        yield value
        for inner in value.values():
            yield from holders(inner)


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
@given(data=st.data())
def test_a_request_with_any_field_changed(operator, data):
    request = {"descriptor": {}} | json.loads(json.dumps(operator.example))
    fields = [*operator.descriptor.model_fields, "shape", "layout", "format", "row_stride", "ref", "binary_data_size"]
    for _ in range(data.draw(st.integers(1, 2))):
        holder = data.draw(st.sampled_from(list(holders(request))))
        holder[data.draw(st.sampled_from([*holder, *fields]) | st.text(st.characters(), max_size=2))] = data.draw(
            anything
        )
    serve(operator, json.dumps(request).encode(), data.draw(st.sampled_from([None, *FileType])))


def samples():
    text = b'{"inputs":{"input":{"data_type":"U8","shape":[2,2],"binary_data_size":4,"binary_data_offset":0}}}'
    yield "binary", text + b"abcd", len(text)
    yield "base64", b'{"inputs":{"input":{"data_type":"U16","shape":[2],"base64":"AAAAAA=="}}}', None
    yield "numbers", b'{"inputs":{"input":{"data_type":"F16","data":[[1.5e1,"NaN"],[-2,0.25]]}}}', None
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, save in {
        "npy": lambda file: np.save(file, np.ones((2, 3), "f4")),
        "png": lambda file: Image.new("P", (5, 3)).save(file, "PNG", exif=exif, transparency=0),
        "jpeg": lambda file: Image.new("L", (5, 3)).save(file, "JPEG", exif=exif, optimize=True),
        "progressive": lambda file: Image.new("RGB", (5, 3)).save(file, "JPEG", progressive=True),
        "webp": lambda file: Image.new("RGBA", (5, 3)).save(file, "WebP", exif=exif),
        "bmp": lambda file: Image.new("1", (5, 3)).save(file, "BMP"),
    }.items():
        save(file := io.BytesIO())
        yield name, file.getvalue(), None


@pytest.mark.parametrize(("sample", "json_length"), [pytest.param(*rest, id=name) for name, *rest in samples()])
@given(data=st.data())
def test_a_damaged_body(sample, json_length, data):
    with warnings.catch_warnings(action="ignore"):  # Pillow and NumPy warn of damage that they can read past.
        serve(OPERATORS["mean_stddev"], data.draw(damaged(sample)), json_length=json_length)


@given(
    st.lists(
        st.tuples(
            st.lists(
                st.sampled_from(["input", "shape", "data_type", "region", "width", "decode", "backend", ""]), max_size=3
            ).map(".".join),
            anything.map(json.dumps) | st.text(max_size=5),
        ),
        max_size=3,
    )
)
def test_any_query(parameters):
    for name, sample, _ in samples():
        if name in ("npy", "png"):
            serve(OPERATORS["mean_stddev"], sample, parameters=parameters)


@given(damaged(zlib.compress(b"ab" * 1000)))
def test_a_damaged_compressed_body_is_never_taken_for_another(data):
    async def chunks():
        yield data[:9]
        yield data[9:]

    async def inflate():
        return b"".join([piece async for piece in _inflated(chunks(), SETTINGS)])

    with contextlib.suppress(OpserveError):
        assert asyncio.run(inflate()) == b"ab" * 1000


@given(damaged(b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\nabc\r\n--b--\r\n'))
def test_a_damaged_form(form):
    with contextlib.suppress(UnreadableBodyError):
        assert bytes(body_of_form(exact(form), "multipart/form-data; boundary=b", []).data) in form


@given(damaged(b"POST /v1/a%20b?c=1 HTTP/1.1\r\nContent-Length: 12\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"))
def test_a_damaged_head(data):
    with contextlib.suppress(MalformedRequestError):
        if length := head_length(bytearray(data), 0):
            head = Head(bytearray(data[:length]))
            assert head.length == int(dict(head.headers).get(b"content-length", 0))


@given(st.text('[],0159-+.eE "NaInfitytrue', max_size=60), st.sampled_from(DTYPES), st.integers(0, 6))
def test_the_number_reader_stays_within_any_text(text, dtype, count):
    shape, length = _json_numbers.measure(exact(text.encode()), 3) or ([], 0)
    assert len(shape) <= 4
    assert length <= len(text)
    assert _json_numbers.read(exact(text.encode()), np.empty(count, dtype)) in (None, *range(count))


@given(
    st.recursive(st.just(1), lambda inner: st.lists(inner, max_size=3))
    | arrays.array_shapes(min_side=0).map(lambda shape: np.ones(shape).tolist()),
    st.sampled_from([None, 1]),
)
def test_the_number_reader_finds_the_shape_that_numpy_does(nested, indent):
    try:
        expected = list(np.shape(nested))
    except ValueError:
        expected = None
    measured = _json_numbers.measure(exact(json.dumps(nested, indent=indent).encode()), 64)
    assert (measured and measured[0]) == expected


near_limits = st.sampled_from([0, 7, 8, 15, 16, 31, 32]).flatmap(lambda bits: st.integers(2**bits - 2, 2**bits + 1))
numbers = st.one_of(near_limits, st.floats(0, 2**53, exclude_max=True), st.floats(65500, 65530), st.floats(0, 1e-4))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(numbers, st.sampled_from([1, -1, -1.0]))
def test_the_number_reader_stores_or_refuses_what_numpy_does(dtype, number, sign):
    storage, text = np.empty(1, dtype), json.dumps([number * sign]).encode()
    try:
        expected = stored_as(np.array([number * sign]), DataType.of(dtype))
    except OpserveError:
        assert _json_numbers.read(exact(text), storage) == 0
    else:
        assert _json_numbers.read(exact(text), storage) is None
        assert storage.tobytes() == expected.tobytes()


def test_the_number_reader_rounds_decimals_as_numpy_does_even_next_to_a_tie():
    rng = np.random.default_rng(0)
    floats = (rng.standard_normal(3000) * 10.0 ** rng.integers(-6, 10, 3000)).astype(np.float32)
    ties = (floats.astype(np.float64) + np.nextafter(floats, np.float32(0))) / 2
    words = [f"{x:.{places}f}" for x in (*floats, *ties, 0.0, -0.0) for places in (0, 3, 8, 15, 17, 19, 24, 30)]
    storage = np.empty(len(words), np.float32)
    assert _json_numbers.read(exact(f"[{','.join(words)}]".encode()), storage) is None
    assert storage.tobytes() == np.array(list(map(float, words)), np.float32).tobytes()
