"""Sizes at which kernels split their work among threads, and sums pass what a lane can hold."""

import numpy as np
import pytest

from schemas import Tensor
from tests.kernels.harness import TARGETS, check, engine_for

pytestmark = pytest.mark.slow


def noise(shape, dtype=np.float32, mean=0):
    rng = np.random.default_rng(1)
    if np.dtype(dtype).kind == "f":
        return (rng.standard_normal(shape, np.float32) + mean).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("items", "channels", "pixels"), [(1, 2, 150_001), (3, 20, 4099), (1, 301, 1025), (40, 7, 49)])
@pytest.mark.parametrize("mean", [0.9, 7.5, 500])  # F32 and F16 skip the centring up to 1 and 8 deviations.
def test_instance_normalization(items, channels, pixels, layout, dtype, mean):
    shape = (items, pixels, channels) if layout == "NHWC" else (items, channels, pixels)
    inputs = {"input": Tensor(noise(shape, dtype, mean=mean), layout=layout), "gamma": noise(channels)}
    check("instance_normalization", inputs, offset=1)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("trend", ["outlier first", "step", "ramp"])
@pytest.mark.parametrize("start", [0, 1e5])
def test_variance_survives_a_mean_that_moves(start, trend, layout):
    position = np.arange(40_000)
    drift = {"outlier first": 1e4 * (position == 0), "step": 1e4 * (position > 300), "ramp": position}[trend]
    x = (noise((1, 3, len(position)), mean=start) + drift).astype(np.float32)
    check("instance_normalization", {"input": Tensor(x.swapaxes(1, 2) if layout == "NHWC" else x, layout=layout)})
    check("mean_stddev", {"input": x})


@pytest.mark.parametrize(
    ("shape", "format", "region"),
    [
        ((4200, 4200), None, None),
        ((500, 701, 3), "RGB888", None),
        ((90_000, 2), None, {"width": 1, "height": 90_000}),
    ],
)
def test_byte_sums_are_exact_past_32_bits(shape, format, region):
    white = Tensor(np.full(shape, 255, np.uint8), format=format)
    count = shape[0] * (1 if region else shape[1])
    for target in TARGETS:
        outputs = engine_for(target).run("mean_stddev", {"input": white}, {"region": region})
        assert set(outputs["sum"].array.flat) == {255 * count}
        assert set(outputs["sum_squared"].array.flat) == {255 * 255 * count}
        assert set(outputs["stddev"].array.flat) == {0}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32, np.int64, np.float16, np.float64])
def test_mean_stddev_of_a_region(dtype):
    region = {"x": 3, "y": 2, "width": 690, "height": 490}
    check("mean_stddev", {"input": noise((500, 701), dtype)}, {"region": region}, offset=1)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
@pytest.mark.parametrize("shape", [(3, 41, 1001), (2, 20_001, 3)])
def test_quantization_along_each_axis(shape, axis):
    channels = 1 if axis is None else shape[axis]
    quantization = {"scale": np.linspace(0.01, 0.05, channels), "offset": noise(channels, np.uint8), "axis": axis}
    stored = check("quantize", {"input": noise(shape)}, {"quantization": quantization})["output"]
    check("dequantize", {"input": stored})
    check("mean_stddev", {"input": stored})
    ranged = check("quantize", {"input": stored}, {"data_type": "U8"})
    check("dequantize", {"input": ranged["output"], "min_max": ranged["min_max"]}, {"data_type": "F16"})


def test_ranges_of_large_items():
    check("quantize", {"input": noise((2, 150_001))}, {"data_type": "U8"})


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("block", "margins"), [([1, 1], [[0, 0], [0, 0]]), ([2, 2], [[0, 0], [0, 0]]), ([2, 3], [[1, 3], [2, 1]])]
)
def test_blocks(block, margins, layout, dtype):
    x = Tensor(noise((12, 40, 31, 24), dtype), layout=layout)
    space = check("batch_to_space_nd", {"input": x}, {"block_shape": block, "crops": margins})["output"]
    check("space_to_batch_nd", {"input": space}, {"block_shape": block, "pad_list": margins})


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_results_do_not_depend_on_the_number_of_threads(layout):
    inputs = {"input": Tensor(noise((1, 3, 400, 400) if layout == "NCHW" else (1, 400, 400, 3), mean=9), layout=layout)}
    for target in TARGETS:
        one, three = (engine_for(target, n).run("instance_normalization", inputs)["output"].array for n in (1, 3))
        np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("other", [(2, 3, 9001), (1, 3, 1), (2, 1, 9001), ()])
def test_elementwise_on_long_runs(other):
    a, b = noise((2, 3, 9001)), noise(other, mean=3)
    check("elementwise", {"a": a, "b": b}, {"operation": "SUB"}, offset=1)
    check("elementwise", {"a": b, "b": a}, {"operation": "SUB"})


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("shape", [(2, 5, 61, 300), (2, 90, 41, 3)])
def test_layers_on_large_maps(shape, layout):
    x, terms = Tensor(noise(shape), layout=layout), noise(shape[1 if layout == "NCHW" else 3], mean=5)
    statistics = {"mean": terms, "variance": terms + 1, "beta": -terms}
    check("batch_normalization", {"input": x} | statistics, {"activation": {"function": "RELU"}})
    check("normalization", {"input": x}, {"type": "CROSS_MAP", "beta": 0.75})
    for kind, stride, pad in ("MAX", 2, 1), ("AVG", 1, 1), ("AVG", 1, 0), ("L2", 3, 1):
        sliding = {"stride_x": stride, "stride_y": stride, "pad_x": pad, "pad_y": pad}
        descriptor = {"pool_type": kind, "pool_size": {"width": 3, "height": 3}, "pad_stride_info": sliding}
        check("pooling", {"input": x}, descriptor)


@pytest.mark.parametrize("shape", [(2, 40_001), (1003, 81), (3, 21, 3001)])
def test_work_along_an_axis(shape):
    inputs = {"input": noise(shape)}
    check("softmax", inputs, {"axis": 1})
    check("l2_normalize", inputs, {"axis": 1})
    check("top_k", inputs, {"axis": 1, "k": 5})
    for operation in "MEAN", "MAX", "ARG_MIN":
        check("reduce", inputs, {"operation": operation, "axes": [1]})


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("shape", [(2, 30_001, 3), (2, 3, 30_001), (2, 701, 67)])
def test_permute(shape, dtype):
    check("permute", {"input": noise(shape, dtype)}, {"permutation": [0, 2, 1]}, offset=1)


@pytest.mark.parametrize(("data_type", "dtype"), [("QASYMM8", np.uint8), ("QASYMM8_SIGNED", np.int8)])
def test_a_residual_sum_gives_the_bytes_of_a_broadcast_one(data_type, dtype):
    def quantized(values, scale):
        return Tensor(values, data_type=data_type, quantization={"scale": scale, "offset": 7})

    a, row = quantized(noise((301, 503), dtype), 0.03), noise(503, dtype)[::-1]
    descriptor = {"operation": "ADD", "output_quantization": {"scale": 0.06, "offset": 3}}
    for target in TARGETS:
        whole, broadcast = (
            engine_for(target).run("elementwise", {"a": a, "b": quantized(b, 0.05)}, descriptor)["output"].array
            for b in (np.tile(row, (301, 1)), row)
        )
        np.testing.assert_array_equal(whole, broadcast)


def test_regions_of_more_channels_than_a_task_takes():
    inputs = {"input": Tensor(noise((1, 2, 2, 9000)), layout="NHWC"), "rois": np.float32([[0, 0, 0, 2, 2]])}
    check("roi_align", inputs, {"spatial_scale": 1, "pooled_width": 2, "pooled_height": 1})
