"""Convolutions and matrix products: values worked out by hand, and sizes at which the kernels cut up their work."""

import numpy as np
import pytest

from schemas import Tensor
from tests.kernels.harness import TARGETS, check, engine_for
from tests.kernels.test_large import noise

EVERYWHERE = pytest.mark.parametrize("target", ["reference", *TARGETS])


def quantized(values, scale, offset=0, axis=None, **fields):
    data_type = "QASYMM8" if values.dtype == np.uint8 else "QASYMM8_SIGNED"
    return Tensor(values, data_type=data_type, quantization={"scale": scale, "offset": offset, "axis": axis}, **fields)


def operands(data_type, x_shape, w_shape, axis, layout="UNKNOWN"):
    kernels, depth = w_shape[axis], np.prod(w_shape) // w_shape[axis]
    if data_type != "int8":
        dtype = np.float32 if data_type == "F32" else np.float16
        return Tensor(noise(x_shape, dtype), layout=layout), Tensor(noise(w_shape, dtype)), noise(kernels, dtype)
    scales = np.linspace(0.5, 1, kernels) / 100 / np.sqrt(depth)
    x = quantized(noise(x_shape, np.uint8), 0.1, 120, layout=layout)
    return x, quantized(noise(w_shape, np.int8), scales, 0, axis), noise(kernels, np.int16).astype(np.int32)


def convolution(data_type, layout, items, channels, kernels, side, taps, groups=1):
    x_shape, w_shape = (items, side, side + 3, channels), (kernels, taps, taps, channels // groups)
    if layout == "NCHW":
        x_shape, w_shape = ([shape[axis] for axis in (0, 3, 1, 2)] for shape in (x_shape, w_shape))
    return dict(zip(("input", "weights", "bias"), operands(data_type, x_shape, w_shape, 0, layout), strict=True))


@EVERYWHERE
def test_quantized_gemm(target):
    a = quantized(np.array([[12, 14, 6], [10, 255, 0]], np.uint8), 0.5, 10)  # [[1, 2, -2], [0, 122.5, -5]]
    b = quantized(np.array([[4, 1], [8, -1], [2, 3]], np.int8), [0.25, 2], axis=1)  # [[1, 2], [2, -2], [0.5, 6]]
    inputs = {"a": a, "b": b, "c": np.array([8, -1], np.int32)}  # [1, -1]

    def run(**descriptor):
        return engine_for(target).run("gemm", inputs, descriptor)["output"].array.tolist()

    assert run(output_data_type="S32") == [[40, -15], [1948, -276]]
    assert run(output_data_type="F32") == [[5, -15], [243.5, -276]]
    assert run(output_quantization={"scale": 2, "offset": 100}) == [[102, 92], [222, 0]]
    assert run(output_data_type="F32", alpha=2, beta=-1) == [[7, -27], [484, -549]]


@EVERYWHERE
@pytest.mark.parametrize(("data_type", "dtype"), [("QS8", np.int8), ("QS16", np.int16)])
def test_fixed_point_is_a_power_of_two_scale(data_type, dtype, target):
    def fixed(values, position):
        return Tensor(np.array(values, dtype), data_type=data_type, fixed_point_position=position)

    def run(operator, inputs, **descriptor):
        output = engine_for(target).run(operator, inputs, descriptor)["output"]
        assert output.data_type == data_type
        return (output.array.ravel() / 2**output.info.fixed_point_position).tolist()

    x, w = fixed([[[[6, -10], [3, 1]]]], 2), fixed([[[[8, 4]]]], 3)  # [[1.5, -2.5], [0.75, 0.25]] and [1, 0.5]
    assert run("convolution", {"input": x, "weights": w}, output_fixed_point_position=3) == [0.25, 0.875]
    assert run("gemm", {"a": x, "b": x}, output_fixed_point_position=3) == [0.375, -4.375, 1.25, -1.75]
    assert run("activation", {"input": x}, function="RELU") == [1.5, 0, 0.75, 0.25]
    assert run("elementwise", {"a": x, "b": w}, operation="ADD") == [2.5, -2, 1.75, 0.75]
    assert run("pooling", {"input": x}, is_global_pooling=True) == [1.5]


@EVERYWHERE
@pytest.mark.parametrize("weight", [-128, 127])
def test_extreme_bytes_do_not_saturate(weight, target):
    a, b = quantized(np.full((7, 1000), 255, np.uint8), 1), quantized(np.full((1000, 33), weight, np.int8), 1)
    sums = engine_for(target).run("gemm", {"a": a, "b": b}, {"output_data_type": "S32"})["output"].array
    assert set(sums.flat) == {255 * weight * 1000}


@pytest.mark.parametrize("function", ["RELU", "LEAKY_RELU", "HARD_SWISH", "LOGISTIC", "TANH", "SWISH", "GELU"])
def test_integer_convolution_gives_the_same_bytes_everywhere(function):
    inputs = convolution("int8", "NHWC", 1, 9, 70, 40, 3)
    descriptor = {"activation": {"function": function, "a": 0.7}, "output_quantization": {"scale": 0.02, "offset": 99}}
    first, *others = (engine_for(target).run("convolution", inputs, descriptor)["output"].array for target in TARGETS)
    assert len(np.unique(first)) > 30
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("data_type", ["F32", "int8"])
@pytest.mark.parametrize(
    ("items", "channels", "kernels", "side", "taps", "stride", "groups"),
    [
        pytest.param(1, 3, 20, 101, 7, 2, 1, id="stem"),
        pytest.param(2, 40, 135, 19, 1, 1, 1, id="pointwise"),
        pytest.param(1, 270, 70, 5, 3, 1, 1, id="deep"),
        pytest.param(1, 150, 150, 45, 3, 1, 150, id="depthwise"),
        pytest.param(2, 70, 70, 33, 5, 2, 70, id="depthwise with a stride"),
        pytest.param(1, 4, 2, 170, 3, 1, 2, id="narrow"),
    ],
)
def test_large_convolution(items, channels, kernels, side, taps, stride, groups, data_type, layout):
    inputs = convolution(data_type, layout, items, channels, kernels, side, taps, groups)
    sliding = {"stride_x": stride, "stride_y": stride, "pad_x": taps // 2, "pad_y": taps // 2}
    check("convolution", inputs, {"pad_stride_info": sliding, "groups": groups})


@pytest.mark.parametrize("data_type", ["F32", "F16"])
@pytest.mark.parametrize("tile", [2, 4])
def test_large_winograd(tile, data_type):
    descriptor = {"winograd_info": {"output_tile_size": {"width": tile, "height": tile}}}
    check("convolution", convolution(data_type, "NHWC", 2, 21, 80, 27, 3), descriptor)


@pytest.mark.parametrize("data_type", ["F32", "int8"])
@pytest.mark.parametrize(("m", "n", "k"), [(261, 140, 70), (1, 300, 2500), (13, 17, 9000)])
def test_large_gemm(m, n, k, data_type):
    check("gemm", dict(zip("abc", operands(data_type, (m, k), (k, n), 1), strict=True)))
