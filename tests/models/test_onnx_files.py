"""ONNX files that are damaged or break the format's rules. The reader itself refuses them."""

import numpy as np
import onnx
import pytest
from onnx import helper

from engine.importers.files import ModelFile
from engine.importers.onnx.reader import read_onnx
from schemas import InvalidRequestError, OpserveError, UnsupportedError
from tests.models.making import Onnx, noise, run_onnx

OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]


def read(path):
    return read_onnx(ModelFile(path))


def function(name, *nodes):
    return helper.make_function("local", name, ["a"], ["b"], nodes, OPSETS)


def call(name, inputs=("a",), outputs=("b",)):
    return helper.make_node(name, inputs, outputs, domain="local")


DOUBLE = function("Double", helper.make_node("Add", ["a", "a"], ["b"]))


def saved(path, nodes, functions=()):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3]) for name in "xy")
    graph = helper.make_graph(nodes, "test", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=OPSETS, functions=functions, ir_version=9), path)
    return path


def test_functions_may_call_each_other(cpu, tmp_path):
    fourfold = function("Fourfold", call("Double", "a", "t"), call("Double", "t", "b"))
    path, inputs = saved(tmp_path / "m.onnx", [call("Fourfold", "x", "y")], [DOUBLE, fourfold]), {"x": noise(3)}
    np.testing.assert_array_equal(cpu.load(path).run(inputs)["y"].array, run_onnx(path, inputs)["y"], strict=True)


@pytest.mark.parametrize(
    ("node", "functions", "saying"),
    [
        (call("Double", "xx", "y"), [DOUBLE], "nodes.y: the call has 2 inputs, and the function 'Double' only 1"),
        (call("Double", "x", "yz"), [DOUBLE], "nodes.y: the call has 2 outputs"),
        (call("Outer", "x", "y"), [DOUBLE, function("Outer", call("Double", "aa"))], "the call has 2 inputs"),
        (call("Double", "", "y"), [DOUBLE], "needs input 1"),
        (call("Endless", "x", "y"), [function("Endless", call("Endless"))], "functions call themselves"),
    ],
)
def test_a_call_that_does_not_fit_its_function(tmp_path, node, functions, saying):
    with pytest.raises(InvalidRequestError, match=saying):
        read(saved(tmp_path / "m.onnx", [node], functions))


def test_calls_that_multiply_are_refused_before_they_are_expanded(tmp_path):
    functions = [DOUBLE]
    for level in range(40):
        inner = functions[-1].name
        functions.append(function(f"Level{level}", call(inner, "a", "t"), call(inner, "t", "b")))
    with pytest.raises(UnsupportedError, match="at most 50,000 nodes"):
        read(saved(tmp_path / "m.onnx", [call(functions[-1].name, "x", "y")], functions))


def negations(*links):
    """Each link is two letters: an input and an output."""
    return [helper.make_node("Neg", [source], [target]) for source, target in links]


def test_nodes_may_come_in_any_order(cpu, tmp_path):
    model = cpu.load(saved(tmp_path / "m.onnx", negations("by", "ab", "xa")))
    np.testing.assert_array_equal(model.run({"x": noise(3)})["y"].array, -noise(3))


@pytest.mark.parametrize(
    ("links", "saying"),
    [
        (["ay"], "nodes.y: nothing gives its input 'a'"),
        (["xa"], "outputs.y: no node gives it"),
        (["ay", "ya"], "depends on its own output"),
        (["xy", "xy"], "another tensor has the name of its output 'y'"),
        (["xx", "xy"], "another tensor has the name of its output 'x'"),
    ],
)
def test_nodes_that_form_no_network(tmp_path, links, saying):
    with pytest.raises(InvalidRequestError, match=saying):
        read(saved(tmp_path / "m.onnx", negations(*links)))


@pytest.fixture
def whole(tmp_path):
    m = Onnx(x=[1, 2, 3, 3])
    y = m("Conv", m("Mul", "x", m("Constant", value_float=0.5)), noise(2, 2, 1, 1), auto_pad="VALID", strides=[1, 2])
    return m.save(tmp_path / "m.onnx", m("Reshape", y, [1, -1]))


@pytest.mark.parametrize("is_zeroed", [False, True])
def test_a_file_that_ends_early_is_refused(whole, is_zeroed):
    contents = whole.read_bytes()
    for end in range(len(contents) - is_zeroed):  # The last byte is the opset, and 0 is only an unsupported one.
        whole.write_bytes(contents[:end].ljust(len(contents) * is_zeroed, b"\0"))
        with pytest.raises(OpserveError, match=r"'m\.onnx'|opset"):
            read(whole)


@pytest.mark.parametrize("value", [0, 255])
def test_no_damaged_byte_raises_anything_but_a_refusal(whole, value):
    contents, refused = whole.read_bytes(), 0
    for at in range(len(contents)):
        whole.write_bytes(contents[:at] + bytes([value]) + contents[at + 1 :])
        try:
            read(whole)
        except OpserveError:
            refused += 1
    assert len(contents) / 2 < refused < len(contents)


def test_weights_of_the_wrong_length(whole):
    model = onnx.load(whole)
    model.graph.initializer[0].raw_data = bytes(12)
    onnx.save(model, whole)
    with pytest.raises(InvalidRequestError, match=r"w0: expected 16 bytes for \[2, 2, 1, 1\], got 12"):
        read(whole)


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("in_a_node", [True, False])
def test_large_weights_stay_in_the_file(cpu, tmp_path, is_raw, in_a_node):
    weights, m = noise(1024, 1024), Onnx(x=[1, 1024])
    proto = onnx.load(m.save(tmp_path / "m.onnx", m("MatMul", "x", weights)))
    (tensor,) = proto.graph.initializer
    if not is_raw:
        tensor.ClearField("raw_data")
        tensor.float_data.extend(weights.ravel())
    if in_a_node:
        proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
        del proto.graph.initializer[:]
    onnx.save(proto, tmp_path / "m.onnx")
    model = cpu.load(tmp_path / "m.onnx")
    assert model.network.port(proto.graph.node[-1].input[1]).node.constant[1].nbytes == 0
    (y,) = model.run({"x": noise(1, 1024)}).values()
    np.testing.assert_allclose(y.array, noise(1, 1024) @ weights, atol=1e-3)

    whole = (tmp_path / "m.onnx").read_bytes()
    (tmp_path / "m.onnx").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InvalidRequestError, match="cut short"):
        cpu.load(tmp_path / "m.onnx")
