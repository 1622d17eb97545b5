"""`precision` F16: each kernel against the reference. A set without F16 arithmetic must run F32, and say so."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from engine.operators.common.results import exact_values
from engine.operators.registry import ALL_OPERATORS
from schemas import Tensor
from schemas.data_type import FLOATS
from tests.kernels import f16_rounding
from tests.kernels.f16_rounding import LEAST, UNIT
from tests.kernels.harness import TARGETS, assert_agrees, engine_for, misaligned
from tests.kernels.rounding import PASS, REFERENCE, on_magnitudes
from tests.kernels.strategies import REQUESTS
from tests.kernels.strategies.tensors import generators
from tests.kernels.test_large import noise
from tests.kernels.test_products import convolution

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
F16_MAX = float(np.finfo(np.float16).max)


def has_f16(target):
    if target == "opencl":
        return "F16" in engine_for(target).planner.backends[target].precisions
    return target.startswith(("neon-dotprod", "neon-i8mm"))


def check_f16(operator, inputs, descriptor, error, offset=0):
    """`error` is that of F16 arithmetic. Returns each such result, after the reference's."""
    inputs = {name: misaligned(x if isinstance(x, Tensor) else Tensor(x), offset) for name, x in inputs.items()}
    declared = ALL_OPERATORS[operator]
    results = [REFERENCE.run(declared, inputs, descriptor)["output"].array]
    for target in TARGETS:
        outputs = engine_for(target).run(declared, inputs, descriptor, precision="F16")
        assert outputs.precision == ("F16" if has_f16(target) else "F32")
        if has_f16(target):
            results.append(outputs["output"].array)
            assert_agrees(results[-1], results[0], error, f"{operator} on {target}")
        else:
            in_f32 = engine_for(target).run(declared, inputs, descriptor)["output"].array
            assert_agrees(outputs["output"].array, in_f32, None, f"{operator} on {target}")
    return results


def without_storage(descriptor):
    return {name: field for name, field in descriptor.items() if not name.startswith("output_")}


def is_the_same_in_any_type(request):
    """The blocks of a reshaped `b` follow the size of its elements."""
    return not request[1].get("gemm_info", {}).get("is_b_reshaped")


@st.composite
def product_in_floats(draw, operator, whole_numbers=False):
    """The geometry of any request, with floats of either width."""
    inputs, descriptor = draw(REQUESTS[operator].filter(is_the_same_in_any_type))
    rng, floats = draw(generators), {}
    for name, x in inputs.items():
        values = (
            rng.integers(-2, 3, x.shape) if whole_numbers else rng.normal(draw(st.sampled_from([0, 1])), 1, x.shape)
        )
        floats[name] = Tensor(values.astype(draw(st.sampled_from(FLOATS)).dtype), layout=x.layout)
    return floats, without_storage(descriptor) | {"output_data_type": draw(st.sampled_from(FLOATS))}


PRODUCTS = pytest.mark.parametrize("operator", ["convolution", "deconvolution", "fully_connected", "gemm"])


@PRODUCTS
@given(data=st.data(), offset=st.sampled_from([0, 1, 2, 7]))
def test_products(operator, data, offset):
    inputs, descriptor = data.draw(product_in_floats(operator))
    error, greatest = f16_rounding.product(operator, inputs, descriptor)
    assume(greatest < F16_MAX)
    check_f16(operator, inputs, descriptor, error, offset)


@PRODUCTS
@given(data=st.data())
def test_products_of_small_whole_numbers_are_exact(operator, data):
    """F16 holds every partial sum, so a term that is lost or misplaced cannot hide among roundings."""
    inputs, descriptor = data.draw(product_in_floats(operator, whole_numbers=True))
    descriptor = {name: field for name, field in descriptor.items() if name not in ("activation", "winograd_info")}
    if operator == "convolution" and descriptor.get("method") not in ("GEMM", "DIRECT"):
        descriptor["method"] = "AUTO" if descriptor.get("groups", 1) > 1 else "GEMM"
    check_f16(operator, inputs, descriptor, 0)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("tile", "channels"), [(2, 21), (4, 21), (4, 270)])
def test_winograd(tile, channels, layout):
    inputs = convolution("F32", layout, 1, channels, 40, 9, 3)
    inputs["bias"] = Tensor(inputs["bias"])
    descriptor = {"winograd_info": {"output_tile_size": {"width": tile, "height": tile}}}
    want, *results = check_f16(
        "convolution", inputs, descriptor, f16_rounding.product("convolution", inputs, descriptor)[0]
    )
    # On noise, the n partial sums grow as a random walk, and each rounds by UNIT / √3 of itself at most, as an RMS.
    expected = f16_rounding.winograd_growth(tile) * UNIT * np.sqrt((min(channels, PASS) / 2 + 12) / 3)
    for got in results:
        assert np.linalg.norm(got - want) < expected * np.linalg.norm(want)


@pytest.mark.parametrize("method", ["GEMM", "DIRECT"])
def test_a_long_sum_does_not_stall(method):
    """One sum in F16 would stop at 2048, where adding 1 changes nothing."""
    inputs = {"input": np.ones((1, 5120, 1, 3), np.float32), "weights": np.ones((2, 5120, 1, 1), np.float32)}
    assert check_f16("convolution", inputs, {"method": method}, 0)[-1].tolist() == [[[[5120] * 3]] * 2]


@pytest.mark.parametrize(
    "descriptor",
    [
        *(
            {"function": name}
            for name in ("RELU", "ABS", "HARD_SWISH", "LOGISTIC", "SWISH", "GELU", "TANH", "SOFT_RELU")
        ),
        {"function": "LU_BOUNDED_RELU", "a": 6.1, "b": -1},
        {"function": "LEAKY_RELU", "a": 0.1},
        {"function": "LEAKY_RELU", "a": 1e-6},
        {"function": "LINEAR", "a": 0.3, "b": -2.2},
        {"function": "HARD_SIGMOID", "a": 0.2, "b": 0.5},
        {"function": "SWISH", "a": 1.702},
    ],
    ids=str,
)
def test_activations_on_every_value(descriptor):
    x = EVERY_HALF[-np.inf != EVERY_HALF]  # A gate's 0 times that is NaN or 0, as the method has it.
    want = exact_values(REFERENCE.run("activation", {"input": x}, descriptor)["output"])
    with np.errstate(invalid="ignore"):
        check_f16("activation", {"input": x}, descriptor, f16_rounding.activation(x.astype(float), descriptor, want))


@pytest.mark.parametrize("operation", ["ADD", "SUB", "MUL", "MIN", "MAX", "ABS_DIFF", "PRELU"])
@given(data=st.data(), offset=st.sampled_from([0, 1, 2]))
def test_arithmetic_rounds_once(operation, data, offset):
    """The other operations stay in F32."""
    inputs, _ = data.draw(REQUESTS["elementwise"])
    halves = {name: data.draw(generators).choice(EVERY_HALF, x.shape) for name, x in inputs.items()}
    check_f16("elementwise", halves, {"operation": operation}, 0, offset)


def test_each_stage_of_a_chain_rounds():
    x, scale, shift = noise((3, 333, 24), np.float16), noise(24, np.float16), noise((3, 1, 1), np.float16)
    descriptor = {"stages": ["MUL", "ADD", {"function": "RELU"}], "output_data_type": "F16"}
    check_f16("chain", {"x0": x, "x1": scale, "x2": shift}, descriptor, UNIT * abs(x.astype(float) * scale) + LEAST)


@given(data=st.data(), size=st.sampled_from([1, 15_000]))
def test_pooling(data, size):
    """The larger values would overflow a sum of five."""
    inputs, descriptor = data.draw(REQUESTS["pooling"].filter(lambda drawn: drawn[1]["pool_type"] != "L2"))
    values = size * data.draw(generators).uniform(-1, 4, inputs["input"].shape)
    inputs, descriptor = (
        {"input": Tensor(values.astype(np.float16), layout=inputs["input"].layout)},
        without_storage(descriptor),
    )
    # Each tap of each axis is added, and the two factors and their products round.
    roundings = 4 + sum(descriptor.get("pool_size", {}).values())
    error = roundings * (UNIT * on_magnitudes("pooling", inputs, descriptor) + LEAST)
    check_f16("pooling", inputs, descriptor, 0 if descriptor["pool_type"] == "MAX" else error)


@pytest.mark.parametrize("channels", [3, 8, 21])
@pytest.mark.parametrize("policy", ["BILINEAR", "NEAREST_NEIGHBOR", "AREA"])
@pytest.mark.parametrize(("height", "width"), [(14, 18), (5, 4), (7, 20)])
def test_resizing(channels, policy, height, width):
    inputs = {"input": Tensor(noise((2, 7, 9, channels), np.float16), layout="NHWC")}
    descriptor = {"height": height, "width": width, "interpolation_policy": policy}
    # A weight rounds once, and a term at each of four additions.
    check_f16("scale", inputs, descriptor, 5 * (UNIT * on_magnitudes("scale", inputs, descriptor) + LEAST))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("operator", "descriptor"),
    [
        ("softmax", {}),
        ("instance_normalization", {}),
        ("reduce", {"operation": "SUM_SQUARE", "axes": [2], "output_data_type": "F32"}),
    ],
)
def test_statistics_keep_f32(target, operator, descriptor):
    inputs = {"input": 900 * noise((2, 3, 500), np.float16)}
    in_f16, in_f32 = (engine_for(target).run(operator, inputs, descriptor, precision=p) for p in ("F16", "F32"))
    assert in_f16.precision == "F32"
    assert np.isfinite(in_f16["output"].array).all()
    np.testing.assert_array_equal(in_f16["output"].array, in_f32["output"].array)


@pytest.mark.parametrize("target", TARGETS)
def test_a_detectors_boxes_stay_within_a_tenth_of_a_pixel(target):
    """Near 4000, F16 itself has only every second pixel."""

    def node(name, operator, inputs, **descriptor):
        return {"name": name, "operator": operator, "inputs": inputs, "descriptor": descriptor}

    same, swish = {"pad_x": 1, "pad_y": 1}, {"function": "SWISH"}
    nodes = [
        node("stem", "convolution", {"input": "x", "weights": "w0"}, pad_stride_info=same, activation=swish),
        node("body", "convolution", {"input": "stem.output", "weights": "w1"}, pad_stride_info=same, activation=swish),
        node("sum", "elementwise", {"a": "stem.output", "b": "body.output"}, operation="ADD"),
        node("pool", "pooling", {"input": "sum.output"}, pool_size={"width": 2, "height": 2}),
        node("head", "convolution", {"input": "pool.output", "weights": "w2"}),
        node("boxes", "elementwise", {"a": "head.output", "b": "centres"}, operation="ADD"),
    ]
    constants = {"w0": noise((24, 3, 3, 3)) / 5, "w1": noise((24, 24, 3, 3)) / 15, "w2": noise((4, 24, 1, 1)) / 5}
    constants["centres"] = np.linspace(3900, 4000, 15, dtype=np.float32)
    model = engine_for(target).graph({"nodes": nodes, "outputs": {"boxes": "boxes.output"}}, ["x"], constants)
    in_f16, in_f32 = (model.run({"x": noise((1, 3, 16, 16))}, precision=precision) for precision in ("F16", "F32"))
    assert (in_f16.precision, in_f32.precision) == ("F16" if has_f16(target) else "F32", "F32")
    assert in_f16["boxes"].info == in_f32["boxes"].info
    assert (0 < abs(in_f16["boxes"].array - in_f32["boxes"].array).max() < 0.1) == has_f16(target)
