"""What is settled before a model runs: its branches, its constants, and whatever it lacks."""

import numpy as np
import pytest

from schemas import UnsupportedError
from tests.models.making import Onnx, noise, planned, run_onnx
from tests.models.test_onnx_operators import arrays, assert_same


def choice(m, condition, first, second):
    return m("If", condition, then_branch=m.branch(first), else_branch=m.branch(second))


@pytest.mark.parametrize(("rows", "function"), [(1, "Relu"), (2, "Exp"), (3, "Abs")])
def test_a_plan_holds_only_the_branch_that_its_sizes_take(engine, tmp_path, rows, function):
    m = Onnx(x=["rows", 4])

    def has(count):
        return m("Equal", m("Gather", m("Shape", "x"), 0), count)

    def nested():
        return choice(m, has(2), lambda: m("Exp", "x"), lambda: m("Abs", "x"))

    path = m.save(tmp_path / "m.onnx", choice(m, has(1), lambda: m("Relu", "x"), nested))
    inputs = {"x": noise(rows, 4)}
    assert_same(arrays(engine, path, inputs), run_onnx(path, inputs), function)
    assert planned(engine.load(path), inputs) == ["activation"]


def test_a_condition_on_an_input_is_planned_for_each_value(cpu, tmp_path):
    m = Onnx(rate=[], x=[3])
    y = choice(m, m("Greater", "rate", 0.0), lambda: m("Neg", "x"), lambda: m("Abs", "x"))
    model = cpu.load(m.save(tmp_path / "m.onnx", y))
    for rate, want in (1, [-1, 2, -3]), (-1, [1, 2, 3]), (1, [-1, 2, -3]):
        assert model.run({"rate": np.array(rate, np.float32), "x": np.float32([1, -2, 3])})[y].array.tolist() == want


def test_large_constants_fold(engine, tmp_path):
    m = Onnx(x=[600, 600])
    places = m("Range", 0.0, 600.0, 1.0)
    mask = m("Where", m("Less", places, m("Unsqueeze", places, [1])), m("Floor", m("Sqrt", places)), -1.0)
    path, inputs = m.save(tmp_path / "m.onnx", m("Add", "x", mask)), {"x": noise(600, 600)}
    assert_same(arrays(engine, path, inputs), run_onnx(path, inputs), "Add")


def in_f64(m):
    return m("Sqrt", m("Cast", "x", to=11))


def in_three_dimensions(m):
    return m("Conv", m("Unsqueeze", "x", [2]), noise(2, 3, 1, 1, 1))


def in_a_branch(m):
    return choice(m, np.array(True), lambda: m("Relu", "x"), lambda: m("Acosh", "x"))


@pytest.mark.parametrize("size", [8, "free"])
@pytest.mark.parametrize(
    ("lacking", "saying"), [(in_f64, "F64"), (in_three_dimensions, "spatial axes, got 3"), (in_a_branch, "Acosh")]
)
def test_what_a_model_lacks_is_named_at_loading(cpu, tmp_path, size, lacking, saying):
    m = Onnx(x=[1, 3, size, size])
    with pytest.raises(UnsupportedError, match=saying):
        cpu.load(m.save(tmp_path / "m.onnx", lacking(m)))


def test_a_model_that_suits_only_its_own_sizes_loads(cpu, tmp_path):
    m = Onnx(x=["rows", "columns"])
    y = m("MatMul", "x", np.ones((7, 1)))
    assert cpu.load(m.save(tmp_path / "m.onnx", y)).run({"x": np.ones((1, 7), np.float32)})[y].array.tolist() == [[7]]


def test_suppression_is_one_node_for_all_classes(engine, tmp_path):
    m = Onnx(boxes=[1, 40, 4], scores=[1, 80, 40])
    path = m.save(tmp_path / "m.onnx", m("NonMaxSuppression", "boxes", "scores", [3], [0.3], [0.5]))
    inputs = {"boxes": noise(1, 40, 4), "scores": noise(1, 80, 40)}
    assert_same(arrays(engine, path, inputs), run_onnx(path, inputs), "NonMaxSuppression")
    assert planned(engine.load(path), inputs).count("non_max_suppression") == 1
