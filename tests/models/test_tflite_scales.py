"""Each TFLite operator against LiteRT, on odd types and scales. Whatever LiteRT runs must run, to within a step."""

import numpy as np
import pytest

from engine.importers.tflite.quantization import COMPARISONS
from schemas import InvalidRequestError
from tests.models import tflite_scales as scales
from tests.models.making import TfLite, noise, planned, run_tflite
from tests.models.test_tflite import EVERY_TYPE, FLOATS, compare, several
from tests.models.tflite_scales import Plain, Quantized, restate

CASES = EVERY_TYPE | FLOATS
NARROW = np.int8, np.uint8, np.int16

ODD = scales.as_built, scales.fixed_ranges, scales.other_scales, scales.other_zero_points, scales.scales_on_all_wide
# These leave no real values to compute with. LiteRT divides by the missing scale, or aborts.
MISSING = scales.unscaled_inputs, scales.unscaled_outputs, scales.scales_of_zero, scales.negative_scales

PRODUCTS = [name for name in CASES if "CONV" in name or name == "FULLY_CONNECTED"]
ON_REAL_VALUES = (
    "ADD",
    "SUB",
    "MUL",
    "RELU",
    "HARD_SWISH",
    "LEAKY_RELU",
    "MEAN",
    "CONCATENATION",
    *PRODUCTS,
    *COMPARISONS,
)
ON_STORED_VALUES = [name for name in EVERY_TYPE if not name.startswith(ON_REAL_VALUES)] + ["CAST", "NEG", "TOPK_V2"]
ONLY_FLOATS = ("SQUARE", "POW", "ADD_N", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION", "NON_MAX_SUPPRESSION_V4")
ONLY_FLOATS += ("PADV2 infinite", "QUANTIZE DEQUANTIZE", "SHAPE REDUCE_PROD FILL")
ONLY_FLOATS += ("FLOOR", "CEIL", "ROUND", "SIN", "COS", "SIGN", "ZEROS_LIKE", "CUMSUM", "EMBEDDING_LOOKUP of bytes")
ONLY_FLOATS += tuple(name for name in CASES if any(word in name for word in ("RFFT2D", "RNN", "LSTM", "DENSIFY")))
ONLY_FLOATS += ("REDUCE_PROD",)  # LiteRT rounds each partial product of integers.
ON_INT32 = ["ADD", "SUB", "MUL", "DIV", "ADD_N", "SQUARED_DIFFERENCE", "ABS", "SUM", "MEAN", "CONCATENATION"]
# In 16 bits LiteRT interpolates in a coarse table for these, and reads the slopes of PRELU as bytes.
INEXACT_IN_16_BITS = ("TANH", "EXP", "RSQRT", "LOG", "GELU", "GELU approximate", "PRELU")


def built(folder, name, m, change=scales.as_built):
    outputs = CASES[name](m, m.input(noise(1, 6, 7, 8)))
    change(m, np.ravel(outputs).tolist())
    return m.save(folder / f"{change.__name__}.tflite", outputs), m.inputs


def held_to_litert(engine, path, inputs, steps=1):
    """False if LiteRT refuses the file."""
    try:
        expected = run_tflite(path, inputs)
    except (RuntimeError, ValueError):
        return False
    outputs = engine.load(path).run(inputs)
    for name, want in expected.items():
        got = outputs[name].array
        assert got.dtype == want.dtype
        allowed = {"rtol": 1e-5, "atol": 1e-5} if want.dtype.kind == "f" else {"rtol": 0, "atol": steps}
        np.testing.assert_allclose(got.astype(float), want.astype(float), strict=True, err_msg=path.name, **allowed)
    return True


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name not in ONLY_FLOATS])
def test_odd_scales(cpu, name, tmp_path):
    dtypes = NARROW[:2] if name in INEXACT_IN_16_BITS else NARROW
    ran = [held_to_litert(cpu, *built(tmp_path, name, Quantized(dtype), change)) for dtype in dtypes for change in ODD]
    ran.append(held_to_litert(cpu, *built(tmp_path, name, TfLite(), scales.scales_on_all_wide)))
    assert ran[-1]
    assert any(ran[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ON_STORED_VALUES if name != "SPACE_TO_BATCH_ND"])
def test_missing_scales(cpu, name, tmp_path):
    steps = int(name.startswith(("AVERAGE", "RESIZE_BILINEAR")))
    files = (built(tmp_path, name, Quantized(dtype), change) for dtype in NARROW for change in MISSING)
    assert any([held_to_litert(cpu, *file, steps) for file in files])  # noqa: C419 (each must be tried)


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_STORED_VALUES + ON_INT32)
def test_plain_integers_are_exact(engine, name, tmp_path):
    dtypes = [np.int32] if name in ON_INT32 else [*NARROW, np.int32, np.bool_]
    steps = int(name.startswith(("AVERAGE", "RESIZE_BILINEAR")))
    changes = scales.as_built, scales.scales_on_all_wide
    files = (built(tmp_path, name, Plain(dtype), change) for dtype in dtypes for change in changes)
    assert any([held_to_litert(engine, *file, steps) for file in files])  # noqa: C419 (each must be tried)


@pytest.mark.parametrize("name", [name for name in PRODUCTS if name != "FULLY_CONNECTED"])
@pytest.mark.parametrize("stated", [None, 0.0, 5.0, float("nan")])
def test_a_bias_is_added_as_it_is_stored(engine, name, stated, tmp_path):
    def change(m, outputs):
        for bias in (tensor for tensor in scales.tensors_of(m, ["int32"]) if tensor.quantization):
            bias.quantization.scale = [] if stated is None else [stated * unit for unit in bias.quantization.scale]

    path, inputs = built(tmp_path, name, Quantized(np.int8), change)
    model, _ = compare(engine, path, inputs, steps=1)
    assert "dequantize" not in planned(model, inputs)


def test_a_bias_may_be_an_input(cpu, tmp_path):
    m = TfLite(0.04)
    x, bias = m.input(noise(1, 3, 3, 8)), m.input(np.int32([900, -400, 3, 2000]))
    y = m("CONV_2D", x, m.weights(noise(4, 2, 2, 8) / 8)[0], bias, options="Conv2D", strideH=1, strideW=1)
    compare(cpu, m.save(tmp_path / "m.tflite", y), m.inputs, steps=1)


def test_a_cast_takes_the_stored_values(engine, tmp_path):
    m = TfLite()
    restate(m.graph.tensors[x := m.input(np.uint8([0, 7, 255]))], 1 / 255)
    _, expected = compare(engine, m.save(tmp_path / "m.tflite", y := m("CAST", x)), m.inputs)
    assert expected[f"t{y}"].tolist() == [0, 7, 255]


@pytest.mark.parametrize("source", [*NARROW, np.int32, np.float32])
def test_requantizing(cpu, source, tmp_path):
    ran = []
    for target in *NARROW, np.int32:
        m = TfLite()
        restate(m.graph.tensors[x := m.input((abs(noise(50)) * 30).astype(source))], 0.3, 5 * (source in NARROW))
        y = m("QUANTIZE", x, results=[m.tensor(dtype=target, scales=[0.2], offset=7 * (target in NARROW))])
        ran.append(held_to_litert(cpu, m.save(tmp_path / "m.tflite", y), m.inputs))
    assert any(ran)


def test_a_matrix_product_may_give_its_sums(engine, tmp_path):
    m = TfLite(0.04)
    y = m(
        "BATCH_MATMUL", m.input(noise(2, 3, 40)), noise(40, 5), options="BatchMatMul", results=several(m, 1, np.int32)
    )
    assert held_to_litert(engine, m.save(tmp_path / "m.tflite", y), m.inputs, steps=0)


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "DIV"])
def test_int32_wraps_and_truncates(engine, operator, tmp_path):
    m, rng = TfLite(), np.random.default_rng(0)
    x, y = (rng.integers(-(2**31), 2**31, 500) >> rng.integers(0, 31, 500) for _ in range(2))
    operands = m.input(np.int32([7, -7, 2**31 - 1, *x])), m.input(np.int32([2, 2, 3, *(y | 1)]))
    result = m(operator, *operands, options=operator.title(), results=several(m, 1, np.int32))
    assert held_to_litert(engine, m.save(tmp_path / "m.tflite", result), m.inputs, steps=0)


def test_integer_powers_and_means(engine, tmp_path):
    m = TfLite()
    x = m.input(np.int32([[7, 8, 1, 3], [-7, -8, -1, -3]]))
    powers = m("POW", x, [9, 0, 3, 19], results=several(m, 1, np.int32))
    means = m("MEAN", x, [1], options="Reducer", results=several(m, 1, np.int32))
    _, expected = compare(engine, m.save(tmp_path / "m.tflite", [powers, means]), m.inputs)
    assert expected[f"t{means}"].tolist() == [4, -4]


def test_sizes_in_int64(cpu, tmp_path):
    m = TfLite()
    x = m.input(noise(2, 3))
    sizes = m("SHAPE", x, options="Shape", outType=4, results=several(m, 1, np.int64))
    y = m("MUL", sizes, np.int64([2**40, -1]), options="Mul", results=several(m, 1, np.int64))
    compare(cpu, m.save(tmp_path / "m.tflite", y), m.inputs)


def test_an_integer_division_by_zero_is_refused(cpu, tmp_path):
    m = TfLite()
    y = m("DIV", m.input(np.int32([1, 2])), [3, 0], options="Div", results=several(m, 1, np.int32))
    with pytest.raises(InvalidRequestError, match="divided by zero"):
        cpu.load(m.save(tmp_path / "m.tflite", y)).run(m.inputs)
