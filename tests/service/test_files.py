"""Pictures and .npy files as bodies and replies."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageOps

from service.core.errors import UnreadableBodyError
from service.core.settings import Settings
from service.wire.pictures import read_picture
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
    file = saved(RGB)
    file = file[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + file[-12:]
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


@pytest.mark.parametrize(
    ("mode", "kind", "options", "format"),
    [
        ("RGB", "WebP", {}, "RGB888"),
        ("RGBA", "WebP", {"lossless": True}, "RGBA8888"),
        ("RGB", "BMP", {}, "RGB888"),
        ("P", "BMP", {}, "RGB888"),
        ("L", "BMP", {}, "U8"),
    ],
)
def test_webp_and_bmp(http, mode, kind, options, format):
    picture = RGB.convert(mode)
    if mode == "RGBA":
        picture.putalpha(RGB.convert("L"))
    file = saved(picture, kind, **options)
    pixels, found = decoded(http, file)
    assert found == format
    np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(file)).convert("RGB" if mode == "P" else mode))
    assert_refused(http.post("/v1/ops/mean_stddev", content=file[: len(file) // 2]), 400, saying=kind)


JPEG_OPTIONS = [
    {},
    {"progressive": True},
    {"restart_marker_blocks": 2},
    {"progressive": True, "restart_marker_rows": 1},
]


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("ending", [b"", b"\xff", bytes(100)])
def test_a_jpeg_may_lack_its_end_marker(http, options, ending):
    file = saved(RGB, "JPEG", **options)
    np.testing.assert_array_equal(decoded(http, file[:-2] + ending)[0], decoded(http, file)[0])


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_that_is_cut_anywhere_is_refused_unless_no_pixel_is_lost(options):
    file, settings = saved(RGB.resize((48, 32)), "JPEG", **options), Settings()
    accepted = []
    for length in range(3, len(file)):
        with suppress(UnreadableBodyError):
            accepted.append(read_picture(memoryview(file[:length]), "JPEG", None, settings).load(None).array)
    assert 2 <= len(accepted) <= 4
    for pixels in accepted:
        np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(file)))


def test_a_jpeg_whose_scans_repeat_is_refused_from_its_markers(http):
    file = saved(RGB, "JPEG", progressive=True)
    last_scan = file[file.rindex(b"\xff\xc4") : -2]
    response = http.post("/v1/ops/mean_stddev/validate", content=file[:-2] + 200 * last_scan + file[-2:])
    assert_refused(response, 400, saying="adds nothing")


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


@pytest.mark.parametrize("size", [(1, 50_000_000), (50_000_000, 1)])
def test_a_thin_png_counts_its_rows(http, size):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", *size, 8, 0, 0, 0, 0))
    file = b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(bytes(100)))
    assert_refused(http.post("/v1/ops/mean_stddev", content=file), 413, saying="OPSERVE_MAX_BYTES_IN_FLIGHT")


def test_metadata_that_says_nothing_of_the_pixels_is_not_read(http):
    png, jpeg = saved(RGB), saved(RGB, "JPEG")
    swollen_text = png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(8 << 20)))
    np.testing.assert_array_equal(decoded(http, png[:33] + 100 * swollen_text + png[33:])[0], RGB)
    junk = b"\xff\xfe\xff\xff" + bytes(200_000)
    np.testing.assert_array_equal(decoded(http, jpeg[:2] + 20 * junk + jpeg[2:])[0], decoded(http, jpeg)[0])
    for endless in (
        png[:33] + 200_000 * png_chunk(b"tEXt", b"") + png[33:],
        jpeg[:2] + 9999 * b"\xff\xfe\0\2" + jpeg[2:],
    ):
        assert_refused(http.post("/v1/ops/mean_stddev", content=endless), 400, saying="more than")


@pytest.mark.parametrize("field", ["image", "input", "file"])
def test_a_form_stands_for_its_file_and_a_query(http, field):
    file, route = saved(RGB), "/v1/ops/mean_stddev?region.width=9"
    as_form = http.post(route, files={field: ("x.png", file)}, data={"region.height": "7", "decode": "U8"})
    as_body = http.post(f"{route}&region.height=7&decode=U8", content=file)
    assert (as_form.status_code, as_form.json()) == (200, as_body.json())


def test_a_faulty_form_is_refused_with_the_cause(http):
    route, file = "/v1/ops/mean_stddev", saved(RGB)
    assert_refused(http.post(route, files={"a": file, "b": file}), 400, saying="one file")
    assert_refused(http.post(route, files={"image": file, "mask": file}), 400, field="mask")
    whole = http.build_request("POST", route, files={"image": file})
    headers = {"Content-Type": whole.headers["Content-Type"]}
    assert_refused(http.post(route, content=whole.read()[:-50], headers=headers), 400, saying="last boundary")
