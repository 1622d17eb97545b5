"""Each ONNX operator by itself, against ONNX Runtime."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from engine.importers.onnx import converts, reader  # noqa: F401 (the reader declares them)
from schemas import InvalidRequestError, OpserveError
from tests.models.making import Onnx, noise, run_onnx
from tests.models.onnx_nodes import NODES
from tests.models.onnx_nodes.node import F16, F32, LARGE, S8, S16, S32, S64, TWELVES, U8, U32, X, node, stored

RUNTIME_REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
OTHER_TYPES = F16, np.float64, S8, U8, S16, U32, S32, S64, bool


def arrays(engine, path, inputs):
    return {name: y.array for name, y in engine.load(path).run(inputs).items()}


def assert_same(got, want, what):
    """Integers are equal. Floats are within the rounding of a few F32 steps, and then of one to their own type."""
    assert got.keys() == want.keys()
    for name, y in want.items():
        if y.dtype.kind != "f":
            np.testing.assert_array_equal(got[name], y, f"{name} of {what}", strict=True)
            continue
        typical = np.median(abs(y[np.isfinite(y)].astype(float))) if np.isfinite(y).any() else 0
        share, least = 1e-5 + np.finfo(y.dtype).eps.item(), np.finfo(y.dtype).smallest_subnormal.item()
        np.testing.assert_allclose(
            got[name], y, share, 2e-6 * typical + least, err_msg=f"{name} of {what}", strict=True
        )


def test_every_operator_has_a_node():
    """The one that is left out does not round as the runtime does. It is tested with the quantizers' models."""
    assert {case.op for case in NODES} == converts.keys() - {"com.microsoft.DynamicQuantizeLSTM"}


@pytest.mark.parametrize("case", NODES, ids=lambda case: case.op)
def test_operator(engine, tmp_path, case):
    for dtype, opset in product(case.types, case.opsets):
        typed = case.typed(dtype)
        path = typed.save(tmp_path / "m.onnx", opset)
        assert_same(arrays(engine, path, typed.feed), run_onnx(path, typed.feed), f"{dtype} in opset {opset}")


@pytest.mark.parametrize(
    "case",
    [
        node("Mish", np.linspace(-18, 5, 200)),
        *(node(op, LARGE, [1]) for op in converts if op.startswith("Reduce")),
    ],
    ids=lambda case: case.op,
)
def test_f16_is_rounded_only_at_the_end(engine, tmp_path, case):
    """The runtime's own F16 steps lose more in places, so its F32 ones are the measure."""
    narrow = case.typed(F16)
    wide = replace(narrow, inputs=(narrow.inputs[0].astype(F32), *narrow.inputs[1:]))
    with np.errstate(over="ignore"):
        want = {"y0": run_onnx(wide.save(tmp_path / "wide.onnx", 18), wide.feed)["y0"].astype(F16)}
    assert_same(arrays(engine, narrow.save(tmp_path / "narrow.onnx", 18), narrow.feed), want, case.op)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_other_types_agree_or_are_refused(cpu, tmp_path, dtype):
    compared = 0
    for case in NODES:
        if dtype in case.types or not any(x is not None and x.dtype == float for x in case.inputs):
            continue
        typed = case.typed(dtype)
        path = typed.save(tmp_path / "m.onnx", case.opsets[-1])
        try:
            got, want = arrays(cpu, path, typed.feed), run_onnx(path, typed.feed)
        except (OpserveError, *RUNTIME_REFUSALS):
            continue
        assert_same(got, want, f"{case.op} {case.attributes}")
        compared += 1
    assert compared


@pytest.mark.parametrize(
    ("case", "want"),
    [
        (node("ReduceL2", TWELVES[0].astype(F16)), F16([271.5])),
        (node("ReduceMean", S32([7, 8, 1, 3])), S32([4])),
        (node("ReduceMean", S32([-7, -8, -1, -3])), S32([-4])),
        (node("Div", S32([7, -7, 7]), S32([2, 2, 0]), fed=2), S32([3, -3, 0])),
        (node("MaxPool", F32([[[[1, 5], [2, 3]]]]), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1), F32([[[[5]]]])),
    ],
)
def test_known_values(engine, tmp_path, case, want):
    got = arrays(engine, case.save(tmp_path / "m.onnx", 13), case.feed)
    np.testing.assert_array_equal(got["y0"], want, strict=True)


def some_window(rng):
    """A pooling or a convolution, with any geometry that fits."""
    op, axes = rng.choice(["MaxPool", "AveragePool", "Conv", "ConvTranspose"]), rng.integers(1, 3)
    taps, strides = rng.integers(1, 5, axes), rng.integers(1, 4, axes)
    how = {"strides": strides, "auto_pad": rng.choice(["NOTSET"] * 3 + ["VALID", "SAME_UPPER", "SAME_LOWER"])}
    pads, least = rng.integers(0, taps, (2, axes)) * (how["auto_pad"] == "NOTSET"), taps
    if how["auto_pad"] == "NOTSET":
        how["pads"] = pads.ravel()
    elif op != "Conv":  # With gaps between the windows, the runtime's automatic padding departs from the standard.
        how["strides"] = strides = np.minimum(strides, taps)
    if "Pool" in op:
        how |= {"kernel_shape": taps, "ceil_mode": rng.integers(2)}
        least = taps - pads.sum(0) - how["ceil_mode"] * (strides - 1)
    if op == "AveragePool":
        how["count_include_pad"] = rng.integers(2)
    if op == "ConvTranspose":
        how["output_padding"] = rng.integers(0, strides)
    x = noise(2, 2, *np.maximum(least, 1) + rng.integers(0, 5, axes))
    weights = () if "Pool" in op else (noise(2, 2, *taps), noise(2))
    return node(str(op), x, *weights, **{name: value.tolist() for name, value in how.items()})


@pytest.mark.parametrize("opset", [11, 19, 22])
def test_windows_of_any_geometry(cpu, tmp_path, opset):
    rng = np.random.default_rng(opset)
    for _ in range(60):
        case = some_window(rng)
        path, what = case.save(tmp_path / "m.onnx", opset), f"{case.op} {case.attributes} of {case.inputs[0].shape}"
        assert_same(arrays(cpu, path, case.feed), run_onnx(path, case.feed), what)


SCALES = [(1 / 3, 0.3), (0.6, 1.2), (0.7, 1.7), (0.5, 2), (1.003, 0.9), (1.003, 1.02), (1, 2.5), (0.005, 1 / 7)]
SIZES = [(74, 9), (67, 100), (1, 45), (224, 20), (448, 30), (160, 1), (96, 7)]
COORDINATES = [mode for mode in converts["Resize"].only["coordinate_transformation_mode"] if "crop" not in mode]
ROUNDINGS = converts["Resize"].only["nearest_mode"]


@pytest.mark.parametrize(
    ("opset", "how"),
    [
        *((opset, {"mode": mode}) for opset in (7, 9, 10, 11, 13, 18) for mode in ("nearest", "linear")),
        *((19, {"coordinate_transformation_mode": mode, "mode": "linear"}) for mode in COORDINATES),
        *(
            (19, {"coordinate_transformation_mode": mode, "nearest_mode": to})
            for mode in COORDINATES
            for to in ROUNDINGS
        ),
    ],
    ids=str,
)
def test_resizing_reads_the_positions_that_the_runtime_reads(cpu, tmp_path, opset, how):
    m, outputs, nothing = Onnx(opset, x=[1, 1, 224, 30]), [], F32([])
    for scales in ([1.0, 1.0, *map(float, pair)] for pair in SCALES):
        if opset >= 10:
            outputs.append(m("Resize", "x", *[nothing] * (opset > 10), scales, **how))
        elif min(scales) >= 1:
            outputs.append(
                m("Upsample", "x", scales, **how) if opset == 9 else m("Upsample", "x", scales=scales, **how)
            )
    if opset > 10:
        outputs += [m("Resize", "x", nothing, nothing, [1, 1, *sizes], **how) for sizes in SIZES]
    path, inputs = m.save(tmp_path / "m.onnx", *outputs), {"x": noise(1, 1, 224, 30)}
    got = arrays(cpu, path, inputs)
    for name, want in run_onnx(path, inputs).items():
        np.testing.assert_allclose(got[name], want, 0, 1e-6 * (how.get("mode") == "linear"), err_msg=name, strict=True)


@pytest.mark.parametrize("scales", [(1, 1, 1.7, 3), (1, 1.7, 3, 1)])
@pytest.mark.parametrize("dtype", [U8, S8])
def test_blended_bytes_lose_their_fraction(engine, tmp_path, scales, dtype):
    """In flat areas the blend is an integer but for its rounding."""
    x = stored(dtype, 1, 4, 4, 4).repeat(3, 1).repeat(3, 2).repeat(3, 3)
    path = node("Resize", x, None, F32(scales), mode="linear").save(tmp_path / "m.onnx", 13)
    assert_same(arrays(engine, path, {"x0": x}), run_onnx(path, {"x0": x}), "Resize")


@pytest.mark.parametrize("op", ["Gemm", "Gemm transposed", "Gemm scaled", "MatMul", "Conv", "ConvTranspose"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("outputs", [6, 4])
@pytest.mark.parametrize("bias_type", [F32, S32])
def test_quantized_weights_with_scales_along_either_axis(cpu, tmp_path, op, axis, outputs, bias_type):
    maps = (1, 1) if "Conv" in op else ()
    shape = (outputs, 6, *maps) if op in ("Gemm transposed", "Conv") else (6, outputs, *maps)
    m, inputs = Onnx(x=[3, 6, *maps]), {"x": noise(3, 6, *maps)}
    x = m("DequantizeLinear", m("QuantizeLinear", "x", 0.03, U8(120)), 0.03, U8(120))
    w = m(
        "DequantizeLinear", stored(S8, *shape), np.geomspace(0.002, 0.02, shape[axis]), S8([0] * shape[axis]), axis=axis
    )
    bias = noise(outputs) if bias_type is F32 else m("DequantizeLinear", stored(S16, outputs).astype(S32), 1e-4)
    attributes = {"Gemm transposed": {"transB": 1}, "Gemm scaled": {"alpha": 0.3, "beta": 1.7}}.get(op, {})
    y = m("Add", m(op, x, w), bias) if op == "MatMul" else m(op.split()[0], x, w, bias, **attributes)
    path = m.save(tmp_path / "m.onnx", y)
    np.testing.assert_allclose(
        arrays(cpu, path, inputs)[y], run_onnx(path, inputs, plain=True)[y], 0, 1e-5, strict=True
    )


ODD_NUMBERS = [0, 1, -1, 2, 3, -4, 9, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
ODD_SHAPES = [
    (),
    (0,),
    (1,),
    (3,),
    (2, 3),
    (3, 0),
    (1, 3, 5),
    (0, 4, 5, 7),
    (2, 0, 5, 7),
    (2, 4, 0, 7),
    (1, 4, 1, 1),
    (1,) * 8,
]


def spoilt(case, rng):
    """With one input or attribute that a careless exporter or client might give."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def odd_list(length):
        return [pick(ODD_NUMBERS[: pick([7, None])]) for _ in range(pick([length, length, length + 1, 1]) or 1)]

    inputs, attributes = list(case.inputs), dict(case.attributes)
    converter = converts[case.op]
    at, way = rng.integers(len(inputs)), rng.integers(8)
    x = F32([1]) if inputs[at] is None else inputs[at]
    if way < 2:
        inputs[at] = np.resize(x, pick(ODD_SHAPES))
    elif way == 2:
        odd = odd_list(x.size) if x.dtype.kind != "f" else [pick([0, -1, 0.5, 6e4, np.inf, np.nan])] * x.size
        inputs[at] = np.array(odd).astype(x.dtype).reshape(x.shape if len(odd) == x.size else -1)
    elif way == 3:
        with np.errstate(all="ignore"):
            inputs[at] = x.astype(pick([F32, *OTHER_TYPES]))
    elif way == 4:
        inputs = pick([inputs[:at], [*inputs[:at], None, *inputs[at + 1 :]], [*inputs, x]])
    elif way == 5 and attributes:
        del attributes[pick(list(attributes))]
    else:
        name = pick([*attributes, *attributes, *converter.parameters, *converter.only])
        length = np.size(attributes.get(name, 1))
        attributes[name] = pick([*[pick(ODD_NUMBERS), odd_list(length)] * 3, 0.5, np.inf, np.nan, "text", ["a"]])
    return replace(case, inputs=tuple(inputs), attributes=attributes)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_an_odd_node_runs_or_is_refused(cpu, tmp_path, seed):
    """Any other exception would be the server's own fault."""
    rng, refused = np.random.default_rng(seed), 0
    for case in NODES:
        odd = spoilt(case.typed(case.types[0]), rng)
        try:
            model = cpu.load(odd.save(tmp_path / "m.onnx", case.opsets[-1]))
            assert model.estimate(odd.feed).nbytes > 1 << 24 or model.run(odd.feed).keys() == set(model.outputs)
        except OpserveError:
            refused += 1
    assert 0 < refused < len(NODES)


@pytest.mark.parametrize(
    ("case", "field", "saying"),
    [
        (node("Conv", X), "nodes.y0.w", "needs input 2"),
        (node("Concat", X, X), "nodes.y0.axis", "needs this attribute"),
        (node("Softmax", X, axis="last"), "nodes.y0.axis", "expected numbers, got 'last'"),
        (node("Flatten", X, axis=[1, 2]), "nodes.y0.axis", "expected one number, got 2"),
    ],
)
def test_loading_refuses_a_node_that_breaks_its_signature(cpu, tmp_path, case, field, saying):
    with pytest.raises(InvalidRequestError, match=saying) as refusal:
        cpu.load(case.typed(F32).save(tmp_path / "m.onnx", 13))
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("case", "field", "saying"),
    [
        (node("ArgMax", X, axis=3), "nodes.y0.axis", "rank 3 has no axis 3"),
        (node("Slice", X, [0], [1], [0], [0]), "nodes.y0.steps", "not 0"),
        (node("Expand", X, [4]), "nodes.y0.inputs.shape.shape", "broadcasts with"),
        (node("Squeeze", X, [0]), "nodes.y0.axes", "axes of size 1"),
        (node("Gather", X, [2]), "nodes.y0.indices", "size 2 has no index 2"),
        (node("Div", S32([7]), S32([0])), "nodes.y0", "divided by zero"),
        (node("Resize", X, None, F32([2, 2])), "nodes.y0.scales", "expected 3 entries, got 2"),
        (node("MaxPool", X, kernel_shape=[2], strides=[0]), "nodes.y0.strides", "got 0"),
    ],
)
def test_planning_names_what_does_not_fit(cpu, tmp_path, case, field, saying):
    case = case.typed(F32)
    with pytest.raises(InvalidRequestError, match=saying) as refusal:
        arrays(cpu, case.save(tmp_path / "m.onnx", 13), case.feed)
    assert refusal.value.field == field


def test_a_fault_in_a_converter_is_not_blamed_on_the_request(cpu, tmp_path, monkeypatch):
    monkeypatch.delattr("engine.importers.shared.flattened")
    case = node("Flatten", X).typed(F32)
    with pytest.raises(AttributeError, match="flattened"):
        arrays(cpu, case.save(tmp_path / "m.onnx", 13), case.feed)
