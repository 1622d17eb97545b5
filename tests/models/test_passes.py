"""Each pass is held to the program before it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from engine import Engine
from engine.graph import passes
from engine.graph.passes.rewriting import Pass, rewritten
from engine.graph.tracing import Traced
from engine.program.target import F32_KERNELS
from schemas import OpserveError, Tensor
from tests.kernels.harness import engine_for
from tests.models.making import Onnx, noise, planned, run_onnx
from tests.models.programs import RandomProgram
from tests.models.test_graphs import graph, node


def results(engine, program, x):
    runnable = passes.with_own_outputs(replace(program, nodes=list(program.nodes), outputs=dict(program.outputs)))
    return [y.array for y in engine.planner.compile(Traced.of(runnable), engine.backend).run({"x": x}).values()]


def assert_same(got, want, what):
    """Integers must be equal. Floats may differ by a few roundings, but not in what is NaN or infinite."""
    if want.dtype.kind == "f":
        greatest = abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-6 * greatest + 1e-37, err_msg=what, strict=True)
    else:
        np.testing.assert_array_equal(got, want, what, strict=True)


@pytest.mark.slow
def test_each_pass_keeps_the_results_of_random_programs(cpu):
    changed = Counter()
    for seed in range(600):
        drawn = RandomProgram(seed)
        program, before = drawn.program, results(cpu, drawn.program, drawn.input)
        for index, rule in enumerate(passes.passes()):
            earlier, program = program, rewritten(program, rule, F32_KERNELS)
            if program.nodes != earlier.nodes:
                changed[index] += 1
                after = results(cpu, program, drawn.input)
                for got, want in zip(after, before, strict=True):
                    assert_same(got, want, f"seed {seed}, pass {index}")
                before = after
    tested_apart = passes.find_attention, passes.find_layer_normalization
    assert min(changed[index] for index, each in enumerate(passes.passes()) if each.rule not in tested_apart) >= 3, (
        changed
    )


def chain(*operations, first="x"):
    """A graph of these operators in a row. Each is a name, its further inputs and its descriptor."""
    nodes = []
    for index, (operator, inputs, descriptor) in enumerate(operations):
        port = "a" if operator in ("elementwise", "gemm") else "input"
        nodes.append(
            node(f"n{index}", operator, {port: f"n{index - 1}.output" if index else first} | inputs, **descriptor)
        )
    return graph(*nodes, y=f"n{len(nodes) - 1}.output")


def arithmetic(operation, other):
    return "elementwise", {"b": other}, {"operation": operation}


def quantize(scale, **fields):
    return "quantize", {}, {"data_type": "QASYMM8_SIGNED", "quantization": {"scale": scale}} | fields


TO_INTEGERS, DEQUANTIZE = ("cast", {}, {"data_type": "S32"}), ("dequantize", {}, {})
PRODUCT = "fully_connected", {"weights": "w"}, {}


def test_an_exact_quotient_stays_whole(engine, tmp_path):
    m = Onnx(x=[4])
    path = m.save(tmp_path / "m.onnx", m("Cast", m("Div", "x", 41.0), to=6))
    (y,) = engine.load(path).run({"x": np.float32([41, 82, 123, 164])}).values()
    assert y.array.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("operations", "constants", "x", "y"),
    [
        ([PRODUCT, arithmetic("DIV", "k"), PRODUCT, TO_INTEGERS], {"w": [[1]], "k": 41}, [[41], [82]], [[1], [2]]),
        ([PRODUCT, arithmetic("MUL", "k"), TO_INTEGERS], {"w": [[7, -6]], "k": 0.1}, [[10, 10]], [[1]]),
        ([PRODUCT, arithmetic("MUL", "k")], {"w": [[2.0**127]], "k": 4}, [[2.0**-127 * 8]], [[32]]),
        ([arithmetic("MUL", "k")] * 2, {"k": 2.0**100}, [2.0**-120], [2.0**80]),
        ([arithmetic("MUL", "k"), arithmetic("DIV", "k")], {"k": 2.0**100}, [2.0**100], [np.inf]),
        ([arithmetic("MUL", "k")], {"k": 1 + 2.0**-23}, [1], [1 + 2.0**-23]),
        ([arithmetic("DIV", "k")], {"k": 2.0**-130}, [2.0**-120], [1024]),
        (
            [arithmetic("ADD", "k"), ("activation", {}, {"function": "LINEAR", "a": -1, "b": -0.0})],
            {"k": 0},
            [-0.0],
            [-0.0],
        ),
    ],
)
def test_arithmetic_is_not_reordered_where_that_shows(cpu, operations, constants, x, y):
    model = cpu.graph(chain(*operations), ["x"], {name: np.float32(k) for name, k in constants.items()})
    got = model.run({"x": np.float32(x)})["y"].array
    assert (got.tolist(), np.signbit(got).tolist()) == (y, np.signbit(y).tolist())


def bytes_of(values, **quantization):
    return Tensor(np.int8(values), data_type="QASYMM8_SIGNED", quantization={"scale": 1} | quantization)


def integer_product(operator, inputs, **descriptor):
    dequantized = node("rx", "dequantize", "x"), node("rw", "dequantize", "w")
    return graph(*dequantized, node("p", operator, inputs, **descriptor), y="p.output")


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_float_bias_keeps_its_fraction(engine, is_constant):
    stated = integer_product("fully_connected", {"input": "rx.output", "weights": "rw.output", "bias": "b"})
    inputs, constants = {"x": bytes_of([[1, 2]])}, {"w": bytes_of([[1, 1], [2, 0]])}
    (constants if is_constant else inputs)["b"] = np.float32([0.25, -0.375])
    model = engine.graph(stated, inputs, constants)
    assert model.run(inputs)["y"].array.tolist() == [[3.25, 1.625]]
    assert "dequantize" not in planned(model, inputs)


def test_sums_that_would_overflow_s32_stay_in_floats(cpu):
    full = bytes_of(np.full((1, 1 << 17), -128))
    stated = integer_product("fully_connected", {"input": "rx.output", "weights": "rw.output"})
    assert cpu.graph(stated, ["x"], {"w": full}).run({"x": full})["y"].array.tolist() == [[2**31]]


def test_huge_scales_saturate_the_output(cpu):
    stated = integer_product("fully_connected", {"input": "rx.output", "weights": "rw.output", "bias": "b"})
    stated["nodes"].append(node("q", "quantize", "p.output", data_type="QASYMM8_SIGNED", quantization={"scale": 1}))
    constants = {"w": bytes_of([[1, 1], [-1, -1]], scale=1e36), "b": np.float32([0, 0])}
    model = cpu.graph(stated | {"outputs": {"y": "q.output"}}, ["x"], constants)
    assert model.run({"x": bytes_of([[1, 2]])})["y"].array.tolist() == [[127, -128]]


def test_weights_may_have_their_scales_along_the_depth(cpu):
    stated = integer_product("gemm", {"a": "rx.output", "b": "rw.output", "c": "c"})
    constants = {"w": bytes_of(np.ones((3, 2)), scale=[1, 2, 4], axis=0), "c": np.float32([1, 2])}
    assert cpu.graph(stated, ["x"], constants).run({"x": bytes_of([[1, 1, 1]])})["y"].array.tolist() == [[8, 9]]


def test_arithmetic_between_bytes_is_one_exact_table(engine):
    x = bytes_of(np.arange(-128, 128))
    stated = chain(DEQUANTIZE, arithmetic("DIV", "k"), quantize(1, rounding_policy="TO_ZERO"))
    model = engine.graph(stated, ["x"], {"k": np.float32(41)})
    assert planned(model, {"x": x}) == ["lookup"]
    np.testing.assert_array_equal(model.run({"x": x})["y"].array, np.trunc(np.arange(-128, 128) / 41))


def test_the_reference_runs_the_nodes_as_they_are_stated():
    reference, x, w, k = engine_for("reference"), noise(5, 9), noise(4, 9), np.float32(0.1)
    sums = reference.run("fully_connected", {"input": x, "weights": w})["output"].array
    model = reference.graph(chain(PRODUCT, arithmetic("MUL", "k")), ["x"], {"w": w, "k": k})
    np.testing.assert_array_equal(model.run({"x": x})["y"].array, sums * k)


@pytest.mark.parametrize(
    "typo",
    [
        lambda b, node: b.redo(node, fucntion="RELU"),
        lambda b, node: b.redo(node, {"inptu": node.inputs["input"]}),
        lambda b, node: b("activatoin", node.inputs["input"]),
        lambda b, node: b.activate(node.inputs["input"], "RELUU"),
        lambda b, node: node.inputs["inptu"],
    ],
)
def test_a_typo_in_a_pass_is_our_fault(monkeypatch, typo):
    monkeypatch.setattr(passes, "passes", lambda: [Pass(typo)])
    with pytest.raises((RuntimeError, KeyError)) as failure:
        Engine("cpu", 1).graph(chain(*2 * [("activation", {}, {"function": "ABS"})]), ["x"]).run({"x": noise(2)})
    assert not isinstance(failure.value, OpserveError)


def blocks(dtype):
    """Four of convolution, batch normalization and ReLU, as a graph and its constants."""
    operations, constants = [], {}
    for n in range(4):
        constants |= {f"w{n}": noise(8, 8, 3, 3, seed=n) / 8, f"m{n}": noise(8, seed=n), f"v{n}": 1 + noise(8) ** 2}
        operations += [
            ("convolution", {"weights": f"w{n}"}, {"pad_stride_info": {"pad_x": 1, "pad_y": 1}}),
            ("batch_normalization", {"mean": f"m{n}", "variance": f"v{n}"}, {}),
            ("activation", {}, {"function": "RELU"}),
        ]
    return chain(*operations), ["x"], {name: values.astype(dtype) for name, values in constants.items()}


def test_layers_fuse_however_their_floats_are_stored(engine):
    inputs = {"x": noise(1, 8, 9, 9).astype(np.float16)}
    model = engine.graph(*blocks(np.float16))
    in_f32 = planned(engine.graph(*blocks(np.float32)), {"x": noise(1, 8, 9, 9)})
    assert planned(model, inputs) == in_f32 == ["permute", *4 * ["convolution"], "permute"]
    got, want = (model.run(inputs, backend=backend)["y"].array for backend in (None, "reference"))
    np.testing.assert_allclose(got, want, rtol=0, atol=4e-3 * abs(want).max(), strict=True)


def test_arithmetic_in_f16_is_one_chain_unless_its_rounding_decides(engine):
    x, constants = np.float16([2048, 3]), {"k": np.float16([1, 1])}
    sums = [arithmetic("ADD", "k"), arithmetic("ADD", "k")]
    fused, decisive = (engine.graph(chain(*sums, *last), ["x"], constants) for last in ([], [TO_INTEGERS]))
    assert (planned(fused, {"x": x}), fused.run({"x": x})["y"].array.tolist()) == (["chain"], [2050, 5])
    assert decisive.run({"x": x})["y"].array.tolist() == [2048, 5]


def test_a_quantized_silu_is_one_table_even_where_it_is_joined(engine, tmp_path):
    m = Onnx(x=[1, 4, 8, 8])

    def rounded(y, scale, offset):
        return m("DequantizeLinear", m("QuantizeLinear", y, scale, np.uint8(offset)), scale, np.uint8(offset))

    x = rounded("x", 0.03, 128)
    silu = rounded(m("Mul", x, rounded(m("Sigmoid", x), 1 / 255, 0)), 0.02, 14)
    path = m.save(tmp_path / "m.onnx", rounded(m("Concat", silu, x, axis=1), 0.03, 128))
    model, inputs = engine.load(path), {"x": noise(1, 4, 8, 8)}
    assert planned(model, inputs) == ["quantize", "lookup", "concatenate", "dequantize"]
    (want,) = run_onnx(path, inputs, plain=True).values()
    np.testing.assert_array_equal(model.run(inputs)[model.outputs[0]].array, want)


def test_an_input_with_a_scale_for_each_row_stays_in_floats(cpu):
    stated = integer_product("gemm", {"a": "rx.output", "b": "rw.output"})
    x, w = bytes_of([[1], [1]], scale=[1, 2], axis=0), bytes_of([[1, 1, 1]], scale=[1, 2, 4], axis=1)
    assert cpu.graph(stated, ["x"], {"w": w}).run({"x": x})["y"].array.tolist() == [[1, 2, 4], [2, 4, 8]]
