"""What TFLite files may look like: their old conventions, their names, and damage."""

import numpy as np
import pytest

from engine.importers.files import ModelFile
from engine.importers.tflite import schema as file_schema
from engine.importers.tflite.reader import read_tflite
from schemas import InvalidRequestError, OpserveError
from tests.models import zoo
from tests.models.making import TfLite, noise, run_tflite, schema
from tests.models.test_tflite import EVERY_TYPE, FLOATS, compare, several
from tests.models.tflite_layers import save_with_signatures

ROUNDS = 12
TANH = schema.ActivationFunctionType.TANH
WEIGHTS = np.int8([[-100, 1], [3, -2]])


def read(path):
    return read_tflite(ModelFile(path))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("operator", "options", "shape", "offset"),
    [("FULLY_CONNECTED", "FullyConnected", (2, 2), 0), *(("CONV_2D", "Conv2D", (2, 1, 1, 2), n) for n in (0, 20))],
)
def test_the_weights_of_a_float_operator_are_signed(engine, operator, options, shape, offset, dtype, tmp_path):
    m, fields = TfLite(), {"strideH": 1, "strideW": 1} if operator == "CONV_2D" else {}
    x, w = m.input(np.ones((1, 1, 1, 2), np.float32)), m.tensor(shape, dtype, WEIGHTS, [0.01], offset)
    y = m(operator, x, w, np.zeros(2, np.float32), options=options, **fields)
    _, expected = compare(engine, m.save(tmp_path / "m.tflite", y), m.inputs)
    np.testing.assert_allclose(expected[f"t{y}"].ravel(), [-0.99, 0.01], 1e-5)


@pytest.mark.parametrize("change", [{"builtinCode": 0}, {"deprecatedBuiltinCode": 0}, {"customCode": "left over"}])
def test_either_field_may_number_an_operator(cpu, change, tmp_path):
    m = TfLite()
    y = m("MUL", m.input(noise(4)), noise(4, seed=1), options="Mul")
    vars(m.model.operatorCodes[0]).update(change)
    compare(cpu, m.save(tmp_path / "m.tflite", y), m.inputs)


def without_multiplier(m):
    y = EVERY_TYPE["DEPTHWISE_CONV_2D"](m, m.input(noise(1, 6, 7, 8)))
    m.graph.operators[0].builtinOptions.depthMultiplier = 0
    return y


def with_only_a_range(m):
    x = m.input(np.uint8([1, 2, 250]))
    m.graph.tensors[x].quantization = schema.QuantizationParametersT(min=[0], max=[1])
    return m("CAST", x)


def with_a_longer_buffer(m):
    return m("ADD", m.input(noise(3)), m.tensor([3], values=noise(4)), options="Add")


OLD_WAYS = {
    "a shape as an option": lambda m: m("RESHAPE", m.input(noise(2, 3)), options="Reshape", newShape=[3, -1]),
    "[0] for a scalar": lambda m: m("RESHAPE", m.input(noise(1, 1)), options="Reshape", newShape=[0]),
    "a second input that is no shape": lambda m: m(
        "RESHAPE", m.input(noise(2, 3)), np.int32(0), options="Reshape", newShape=[6]
    ),
    "no options": lambda m: m("LEAKY_RELU", m("SOFTMAX", m.input(noise(2, 5)))),
    "no depth multiplier": without_multiplier,
    "a range and no scale": with_only_a_range,
    "a longer buffer": with_a_longer_buffer,
    "a fused TANH, which ADD passes over": lambda m: m(
        "ADD", m.input(noise(5)), noise(5), options="Add", fusedActivationFunction=TANH
    ),
    "a fused TANH, which FULLY_CONNECTED heeds": lambda m: m(
        "FULLY_CONNECTED",
        m.input(np.ones((1, 2), np.float32)),
        m.tensor((2, 2), np.int8, WEIGHTS, [0.01]),
        options="FullyConnected",
        fusedActivationFunction=TANH,
    ),
    "a type that an option overrules": lambda m: m(
        "ARG_MAX", m.input(noise(2, 5)), [1], options="ArgMax", outputType=2
    ),
    "blocks of a sequence": lambda m: m(
        "BATCH_TO_SPACE_ND", m("SPACE_TO_BATCH_ND", m.input(noise(1, 5, 3)), [2], [[1, 2]]), [2], [[0, 1]]
    ),
    "an axis from the end": lambda m: m("TRANSPOSE", m.input(noise(2, 3, 4)), [-1, 0, 1]),
}


@pytest.mark.parametrize("name", OLD_WAYS)
def test_what_converters_no_longer_write(cpu, name, tmp_path):
    m = TfLite()
    compare(cpu, m.save(tmp_path / "m.tflite", OLD_WAYS[name](m)), m.inputs, plain=False)


def named(folder, names, outputs=(2, 3)):
    """Two inputs, their sum and their difference, and its negative."""
    m = TfLite()
    x, y = m.input(noise(2)), m.input(noise(2))
    m("ADD", x, y, options="Add")
    m("NEG", m("SUB", x, y, options="Sub"))
    for tensor, name in zip(m.graph.tensors, names, strict=True):
        tensor.name = name
    return m.save(folder / "m.tflite", outputs)


@pytest.mark.parametrize(
    ("stated", "inputs", "outputs", "other"),
    [
        (["a", "b", "y", "y", "y"], ["a", "b"], ["y", "y_1"], "y_2"),
        (["x", "x", "y", "y", "y_1"], ["x", "x_1"], ["y", "y_2"], "y_1"),
        (["x", "b", "x", "y", "b"], ["x", "b"], ["x", "y"], "b_1"),
        (["", None, "", None, ""], ["0", "1"], ["2", "3"], "4"),
        (["", "0", "3", "", b"\xff"], ["0", "0_1"], ["3", "3_1"], "\ufffd"),
    ],
)
def test_no_tensor_is_lost_to_its_name(cpu, stated, inputs, outputs, other, tmp_path):
    model = cpu.load(named(tmp_path, stated))
    assert (list(model.inputs), list(model.outputs)) == (inputs, outputs)
    given = dict(zip(inputs, np.float32([[5, 7], [1, 2]]), strict=True))
    results = model.run(given, outputs=[*outputs, other])
    assert [y.array.tolist() for y in results.values()] == [[6, 9], [4, 5], [-4, -5]]


def test_an_output_may_be_listed_twice(cpu, tmp_path):
    results = cpu.load(named(tmp_path, "abcde", [2, 2, 0])).run({"a": np.float32([5, 7]), "b": np.float32([1, 2])})
    assert {name: y.array.tolist() for name, y in results.items()} == {"c": [6, 9], "c_1": [6, 9], "a": [5, 7]}


def test_an_output_has_only_the_shape_that_is_stated(tmp_path):
    m = TfLite()
    x, unknown, scalar, sized = m.input(noise(2)), *several(m, 2), m.tensor([2])
    m.graph.tensors[scalar].hasRank = True
    m("NEG", x, results=[unknown])
    m("SUM", x, [0], options="Reducer", results=[scalar])
    m("ABS", x, results=[sized])
    specs = read(m.save(tmp_path / "m.tflite", [unknown, scalar, sized])).output_specs
    assert [spec.shape for spec in specs.values()] == [None, (), (2,)]


@pytest.fixture(params=["generated", "published"])
def whole(request, tmp_path):
    if request.param == "published":
        contents = zoo.model("face_detection_short_range.tflite").read_bytes()
        return contents[: contents.rindex(b"PK\5\6")]  # An empty ZIP archive follows the model.
    m = TfLite(0.04)
    y = EVERY_TYPE["CONV_2D"](m, EVERY_TYPE["ADD"](m, m.input(noise(1, 6, 7, 8))))
    return m.save(tmp_path / "whole.tflite", y).read_bytes()


@pytest.mark.parametrize("zeros", [False, True])
def test_a_file_that_lacks_its_end_is_damaged(whole, zeros, tmp_path):
    for kept in np.linspace(0, len(whole) - 16, 41, dtype=int):
        (path := tmp_path / "m.tflite").write_bytes(whole[:kept].ljust(len(whole) * zeros, b"\0"))
        with pytest.raises(InvalidRequestError, match=r"'m\.tflite' is .*damaged"):
            read(path)


@pytest.mark.parametrize("name", EVERY_TYPE | FLOATS)
def test_a_changed_file_runs_or_is_refused(cpu, name, tmp_path):
    """Changes the numbers that an operator is given, which are mostly whole words."""
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(ROUNDS):
        m = TfLite(0.04) if rng.integers(2) and name in EVERY_TYPE else TfLite()
        path = m.save(tmp_path / "m.tflite", (EVERY_TYPE | FLOATS)[name](m, m.input(noise(1, 6, 7, 8))))
        words = np.frombuffer(path.read_bytes(), np.int32).copy()
        small = np.flatnonzero((words >= -2) & (words <= 16))
        words[rng.choice(small)] = rng.choice([-9, -1, 0, 1, 2, 3, 5, 1 << 24, 2**31 - 1])
        if not rng.integers(3):
            words.view(np.uint8)[rng.integers(words.nbytes)] = rng.integers(20)
        path.write_bytes(words.tobytes())
        try:
            model = cpu.load(path)
            outcome = model.estimate(m.inputs).nbytes > 1 << 24 or model.run(m.inputs).keys() == set(model.outputs)
        except OpserveError as error:
            outcome = error.detail
        assert outcome


def test_a_fault_of_the_reader_is_not_called_damage(monkeypatch, tmp_path):
    path = named(tmp_path, "abcde")
    assert run_tflite(path, {"a": noise(2), "b": noise(2)})
    monkeypatch.setattr(file_schema, "_check_scales", lambda tensor: tensor.misspelt)
    with pytest.raises(AttributeError, match="misspelt"):
        read(path)


def test_each_signature_is_a_model_with_its_own_names(cpu, tmp_path):
    model, x = cpu.load(save_with_signatures(tmp_path / "m.tflite")), np.float32([1, 2, 3])
    assert model.signatures == ("double", "negate")
    assert model.signature("negate").run({"x": x})["y"].array.tolist() == [-1, -2, -3]
    # The main graph keeps its tensors' names, and takes its signature's too.
    assert model.run({"t0": x[:2]})["t1"].array.tolist() == [2, 4]
    assert model.run({"x": x[:2]}, outputs=["y"])["y"].array.tolist() == [2, 4]
