"""Pictures and .npy files as bodies and replies."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.photos import photo
from tests.service.running import assert_refused

RGB = Image.open(io.BytesIO(photo("chelsea.png").read_bytes())).convert("RGB")


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def decoded(http, file, **parameters):
    """The array that the server makes of a file, and its format."""
    kept = http.post("/v1/tensors", content=file, params=parameters).raise_for_status().json()
    fetched = http.get(f"/v1/tensors/{kept['ref']}", headers={"Accept": "application/x-npy"})
    return np.load(io.BytesIO(fetched.content)), kept.get("format", kept["data_type"])


def test_a_real_photo_is_measured_by_the_vector_kernels(http):
    file = photo("rocket.jpg").read_bytes()
    reply = http.post("/v1/ops/mean_stddev", content=file, headers={"Content-Type": "image/jpeg"}).json()
    pixels = np.asarray(Image.open(io.BytesIO(file))).reshape(-1, 3)
    assert reply["outputs"]["sum"]["data"] == pixels.sum(0).tolist()
    np.testing.assert_allclose(reply["outputs"]["stddev"]["data"], pixels.std(0), 1e-6)
    assert (reply["backend"], reply["device"]) == ("cpu", http.get("/v1/backends").json()["backends"][0]["device"])


@pytest.mark.parametrize(
    ("mode", "kind", "options", "format"),
    [
        ("L", "PNG", {}, "U8"),
        ("1", "PNG", {}, "U8"),
        ("L", "JPEG", {}, "U8"),
        ("P", "PNG", {}, "RGB888"),
        ("RGB", "JPEG", {"progressive": True}, "RGB888"),
        ("CMYK", "JPEG", {"quality": 98}, "RGB888"),
        ("P", "PNG", {"transparency": 5}, "RGBA8888"),
        ("P", "PNG", {"transparency": bytes(range(200))}, "RGBA8888"),
        ("LA", "PNG", {}, "RGBA8888"),
        ("RGBA", "PNG", {}, "RGBA8888"),
    ],
)
def test_each_kind_of_picture_gets_its_format(http, mode, kind, options, format):
    file = saved(RGB.convert(mode), kind, **options)
    modes = {"U8": "L", "RGB888": "RGB", "RGBA8888": "RGBA"}
    assert decoded(http, file)[1] == format
    for asked in modes:
        expected = Image.open(io.BytesIO(file)).convert("RGBA").convert(modes[asked])
        np.testing.assert_array_equal(decoded(http, file, decode=asked.lower())[0], expected, strict=True)
    if mode == "CMYK":  # Adobe's are stored inverted.
        assert np.abs(decoded(http, file)[0] - np.asarray(RGB, float)).mean() < 3


def test_16_bit_grey_keeps_its_depth_or_is_scaled(http):
    values = np.array([[0, 257, 32896, 65535]], np.uint16)
    file = saved(Image.fromarray(values))
    np.testing.assert_array_equal(decoded(http, file)[0], values, strict=True)
    assert decoded(http, file, decode="U8")[0].tolist() == [[0, 1, 128, 255]]
    assert decoded(http, file, decode="RGB888")[0][0, 2].tolist() == [128] * 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_as_its_exif_says(http, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(RGB, kind, exif=exif)
    np.testing.assert_array_equal(decoded(http, file)[0], ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def test_exif_after_a_pngs_pixels_counts_too(http):
    exif = Image.Exif()
    exif[0x0112] = 6
    chunk, file = b"eXIf" + exif.tobytes()[6:], saved(RGB)
    file = file[:-12] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + file[-12:]
    np.testing.assert_array_equal(decoded(http, file)[0], np.rot90(RGB, -1))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_damaged_picture_is_refused(http, kind):
    file = saved(RGB, kind)
    for damaged in file[: len(file) // 2], file.translate(None, b"\0\r\n"):
        assert_refused(http.post("/v1/ops/mean_stddev", content=damaged), 400, saying="--data-binary")


@pytest.mark.parametrize("change", [lambda x: x, np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x[0, 0, 1]])
def test_npy_files_in_any_order(http, change):
    array = change(np.arange(24, dtype="f4").reshape(2, 3, 4))
    np.testing.assert_array_equal(decoded(http, npy(array))[0], np.asarray(array, "f4"), strict=True)


@pytest.mark.parametrize(
    ("file", "status"),
    [
        (npy(np.array([None])), 422),
        (npy(np.array([1j])), 422),
        (npy(np.ones(9))[:-1], 400),
        (npy(np.ones(9))[:20], 400),
    ],
    ids=["object", "complex", "values cut", "header cut"],
)
def test_a_faulty_npy_file_is_refused(http, file, status):
    assert_refused(http.post("/v1/ops/mean_stddev", content=file), status)


def test_query_parameters_give_the_descriptor_and_the_metadata(http):
    query = (
        "quantization.scale=[1,0.5]&quantization.axis=CHANNEL&data_type=qsymm8&input.layout=NHWC&input.data_type=F32"
    )
    reply = http.post(f"/v1/ops/quantize?{query}&backend=reference", content=npy(np.full((1, 1, 2), 3.0))).json()
    assert (reply["outputs"]["output"]["data"], reply["backend"]) == ([3, 6], "reference")


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("stdev=1", "descriptor.stdev"),
        ("region.width=0&region.height=1", "descriptor.region.width"),
        ("region=1&region.x=2", "region.x"),
        ("decode=CMYK", "decode"),
        ("input.shape=[7]", "inputs.input.shape"),
    ],
)
def test_a_faulty_parameter_is_named(http, query, field):
    assert_refused(http.post(f"/v1/ops/mean_stddev?{query}", content=saved(RGB)), 422, field=field)


def test_a_single_output_comes_as_a_file(http):
    route, planes = "/v1/ops/batch_to_space_nd?block_shape=[2,2]", np.arange(4, dtype="u1").reshape(4, 1, 1, 1)
    png = http.post(route, content=npy(planes), headers={"Accept": "application/json;q=0.5, image/png"})
    assert (png.headers["content-type"], png.headers["x-backend"]) == ("image/png", "cpu")
    assert np.asarray(Image.open(io.BytesIO(png.content))).tolist() == [[0, 1], [2, 3]]
    floats = http.post(route, content=npy(planes.astype("f4")), headers={"Accept": "image/png"})
    assert_refused(floats, 422, "unsupported", saying="F32")
    several = http.post("/v1/ops/mean_stddev", content=npy(planes), headers={"Accept": "application/x-npy"})
    assert_refused(several, 422, "unsupported", saying="mean, stddev")
