"""Which nodes and tensors go to F16. On any CPU the narrowed program runs, with F16 tensors and F32 arithmetic."""

import numpy as np
import pytest

from engine.graph.passes import optimized
from engine.graph.passes.narrowing import narrowed
from engine.program.target import F16_KERNELS, F32_KERNELS
from tests.models.making import Onnx, noise
from tests.models.programs import RandomProgram
from tests.models.test_passes import results


def layers_in_f16(cpu, path, shape):
    """Each layer's operator, in capitals if it may compute in F16, and the type of its result."""
    model, inputs = cpu.load(path), {"x": noise(*shape)}
    # A run that follows another takes that run's precision, whatever this CPU has. No layer has this shape.
    layers = model.layers(inputs, precision="F16", following=[np.empty(0)])
    want = model.run(inputs)[model.outputs[0]].array
    np.testing.assert_allclose(layers[-1].output.array.ravel(), want.ravel(), atol=0.02 * abs(want).max())
    shown = [layer for layer in layers if layer.operator != "permute"]
    return [f"{x.operator.upper() if x.node.precision == 'F16' else x.operator} {x.output.data_type}" for x in shown]


def convolve(m, x, channels=16, scale=0.1, **attributes):
    return m("Conv", x, noise(channels, 16, 3, 3) * np.float32(scale), pads=[1] * 4, **attributes)


SHAPE = 1, 16, 8, 8


def test_what_lies_between_products_is_narrowed(cpu, tmp_path):
    m = Onnx(x=SHAPE)
    first = m("Relu", convolve(m, "x"))
    gate = m("Sigmoid", m("Conv", m("GlobalAveragePool", first), noise(16, 16, 1, 1)))
    y = m("MaxPool", m("Add", m("Mul", first, gate), convolve(m, first)), kernel_shape=[2, 2])
    m.save(tmp_path / "m.onnx", m("Mul", m("Conv", y, noise(4, 16, 1, 1)), noise(7)))
    assert sorted(layers_in_f16(cpu, tmp_path / "m.onnx", SHAPE)) == sorted(
        ["CONVOLUTION F16"] * 3 + ["reduce F32", "CHAIN F16", "POOLING F16", "convolution F32", "elementwise F32"]
    )


def test_a_variance_is_taken_in_f32(cpu, tmp_path):
    m = Onnx(x=SHAPE)
    y = convolve(m, "x", scale=100)
    deviation = m("Sqrt", m("ReduceMean", m("Mul", y, y), axes=[1]))
    m.save(tmp_path / "m.onnx", convolve(m, m("Div", y, deviation)))
    first, *between, last = layers_in_f16(cpu, tmp_path / "m.onnx", SHAPE)
    assert (first, last) == ("CONVOLUTION F32", "CONVOLUTION F32")
    assert all(layer.endswith("F32") and layer[0].islower() for layer in between)


def test_logits_and_their_expectation_keep_f32(cpu, tmp_path):
    m = Onnx(x=SHAPE)
    shares = m("Softmax", convolve(m, m("Relu", convolve(m, "x"))), axis=1)
    m.save(tmp_path / "m.onnx", m("Conv", shares, np.arange(16.0).reshape(1, 16, 1, 1)))
    expected = ["CONVOLUTION F16", "convolution F32", "softmax F32", "convolution F32"]
    assert layers_in_f16(cpu, tmp_path / "m.onnx", SHAPE) == expected


@pytest.mark.parametrize("scale", [1e5, 1e-7])
def test_weights_that_f16_cannot_hold_keep_f32(cpu, tmp_path, scale):
    m = Onnx(x=SHAPE)
    m.save(tmp_path / "m.onnx", convolve(m, m("Relu", convolve(m, "x", scale=scale)), scale=0.1 / scale))
    assert layers_in_f16(cpu, tmp_path / "m.onnx", SHAPE) == ["convolution F32"] * 2


def test_a_mask_past_f16s_range_is_added_in_f32(cpu, tmp_path):
    m = Onnx(x=SHAPE)
    masked = m("Add", convolve(m, "x"), np.where(noise(8, 8) > 0, 0, -1e9))
    m.save(tmp_path / "m.onnx", convolve(m, m("Relu", masked)))
    assert layers_in_f16(cpu, tmp_path / "m.onnx", SHAPE)[-2] == "chain F32"


def test_matrices_that_mix_coordinates_keep_f32(cpu, tmp_path):
    m = Onnx(x=[90, 4])
    m.save(tmp_path / "m.onnx", m("MatMul", m("MatMul", "x", noise(4, 4)), noise(4, 2)))
    assert layers_in_f16(cpu, tmp_path / "m.onnx", (90, 4)) == ["fully_connected F32"] * 2


@pytest.mark.slow
def test_random_programs_keep_their_metadata_and_their_values(cpu):
    count = 0
    for seed in range(400):
        drawn = RandomProgram(seed)
        b, y = drawn.b, drawn.grow_convolution(drawn.tensors[0])
        for _ in range(3):
            grow = drawn.pick([drawn.grow_move, drawn.grow_activation, drawn.grow_reduction, drawn.grow_per_channel])
            drawn.tensors.append(y := grow(y))
            if drawn.rng.random() < 0.3:
                drawn.tensors.append(y := drawn.grow_branches(y))
        last = b("convolution", y, drawn.constant(drawn.rng.integers(1, 4, (3, y.info.shape[1], 1, 1))))
        program = optimized(b.program.leading_to({"y": last, "side": drawn.pick(drawn.tensors)}), F32_KERNELS)
        narrow = narrowed(program, F16_KERNELS)
        assert [x.info for x in narrow.outputs.values()] == [x.info for x in program.outputs.values()]
        want, got = (results(cpu, each.in_f32(), drawn.input)[0] for each in (program, narrow))
        if narrow.precision == "F16" and np.isfinite(got).all():
            count += 1
            np.testing.assert_allclose(got, want, rtol=0, atol=0.02 * abs(want).max() + 0.5, err_msg=f"seed {seed}")
    assert count > 200
