"""Layers that exporters spell out become one operator, and keep their results."""

import numpy as np
import pytest

from tests.models.making import Onnx, noise, planned, run_onnx
from tests.models.test_onnx_operators import arrays

HEADS = {name: [2, 3, 9, 8] for name in "qkv"}
IS_HIDDEN = np.triu(np.ones((9, 9), bool), 1)


def check(engine, tmp_path, m, *outputs):
    """Returns the operators of its plan."""
    path = m.save(tmp_path / "m.onnx", *outputs)
    inputs = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(m.shapes.items())}
    got = arrays(engine, path, inputs)
    for name, want in run_onnx(path, inputs, plain=True).items():
        np.testing.assert_allclose(got[name], want, 1e-5, 1e-5, strict=True)
    return planned(engine.load(path), inputs)


def swapped(m, x):
    return m("Transpose", x, perm=[0, 1, 3, 2])


def scores(m):
    return m("MatMul", "q", swapped(m, "k"))


def guarded(m, shares):
    return m("Where", m("IsNaN", shares), 0.0, shares)


SHARES = {
    "divided": lambda m: m("Softmax", m("Div", scores(m), 2.8)),
    "scaled first": lambda m: m("Softmax", m("MatMul", m("Mul", "q", 0.6), m("Mul", swapped(m, "k"), 0.6))),
    "with a mask": lambda m: m("Softmax", m("Add", m("Mul", scores(m), 0.3), noise(2, 1, 1, 9))),
    "filled": lambda m: m("Softmax", m("Where", IS_HIDDEN, -np.inf, scores(m))),
    "with a hidden row": lambda m: guarded(m, m("Softmax", m("Add", scores(m), np.where(IS_HIDDEN.T, 0, -np.inf)))),
}


@pytest.mark.parametrize("form", SHARES)
def test_attention_is_one_operator(engine, tmp_path, form):
    m = Onnx(**HEADS)
    assert set(check(engine, tmp_path, m, m("MatMul", SHARES[form](m), "v"))) - {"permute"} == {"attention"}


def test_attention_with_its_values_first(engine, tmp_path):
    m = Onnx(**HEADS)
    assert "attention" in check(engine, tmp_path, m, m("MatMul", swapped(m, "v"), swapped(m, SHARES["divided"](m))))


@pytest.mark.parametrize("axis", [-1, -2])
def test_shares_that_are_an_output_or_lie_along_the_queries_stay(engine, tmp_path, axis):
    m = Onnx(**HEADS)
    shares = m("Softmax", scores(m), axis=axis)
    assert "softmax" in check(engine, tmp_path, m, m("MatMul", shares, "v"), *[shares] * (axis == -1))


def test_attention_takes_memory_in_proportion_to_its_length(cpu, tmp_path):
    m = Onnx(**{name: [1, 1, "length", 8] for name in "qkv"})
    model = cpu.load(m.save(tmp_path / "m.onnx", m("MatMul", SHARES["divided"](m), "v")))
    short, long = (model.estimate(dict.fromkeys("qkv", noise(1, 1, length, 8))).nbytes for length in (1000, 8000))
    assert long <= 8 * short


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize("square", ["Pow", "Mul"])
def test_layer_normalization_is_one_operator(engine, tmp_path, is_centred, square):
    m = Onnx(x=[2, 5, 24])
    d = m("Sub", "x", m("ReduceMean", "x", axes=[-1])) if is_centred else "x"
    variance = m("ReduceMean", m(square, d, 2.0 if square == "Pow" else d), axes=[-1])
    y = m("Add", m("Mul", m("Div", d, m("Sqrt", m("Add", variance, 1e-5))), noise(24)), noise(24, seed=1))
    assert check(engine, tmp_path, m, y) == ["layer_normalization"]


@pytest.mark.parametrize("shape", [(5, 1), (2, 5, 24), (3, 1, 1, 24)])
def test_a_factor_that_differs_between_rows_stays_apart(engine, tmp_path, shape):
    m = Onnx(x=[2, 5, 24])
    y = m(
        "Mul", m("Div", "x", m("Sqrt", m("Add", m("ReduceMean", m("Mul", "x", "x"), axes=[-1]), 1e-5))), noise(*shape)
    )
    assert check(engine, tmp_path, m, y) == ["layer_normalization", "elementwise"]


def test_a_shuffle_between_convolutions_keeps_their_layout(engine, tmp_path):
    m = Onnx(x=[1, 12, 5, 5])
    y = m("Conv", "x", noise(12, 12, 1, 1) / 4)
    y = m("Reshape", m("Transpose", m("Reshape", y, [1, 3, 4, 5, 5]), perm=[0, 2, 1, 3, 4]), [1, 12, 5, 5])
    operators = check(engine, tmp_path, m, m("Conv", y, noise(12, 12, 1, 1, seed=1) / 4))
    assert operators == ["permute", "convolution", "channel_shuffle", "convolution", "permute"]
