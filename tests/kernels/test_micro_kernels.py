"""The choice of loops by core, and that no choice changes a result."""

import os

import numpy as np
import pytest

from engine.backends.cpu.cores import CoreTypes, core_types
from engine.backends.cpu.micro_kernels import MicroKernels
from tests.kernels.harness import TARGETS, check, engine_for
from tests.kernels.test_large import noise
from tests.kernels.test_products import convolution, quantized

SETS = sorted({target.partition("/")[0] for target in TARGETS} - {"opencl"})
A53, A55, A72, A76 = "0xd03", "0xd05", "0xd08", "0xd0b"


@pytest.mark.parametrize(
    ("parts", "usable", "isa", "multipliers", "in_order"),
    [
        pytest.param([A53] * 4, {0, 1, 2, 3}, "neon", "f32 int8-widened", (0, 1, 2, 3), id="Pi 3"),
        pytest.param([A72] * 4, {0, 1, 2, 3}, "neon", "f32 int8-pairs", (), id="Pi 4"),
        pytest.param([A76] * 4, {0, 1, 2, 3}, "neon-dotprod", "f32 f16 int8-dot", (), id="Pi 5"),
        pytest.param([A55] * 4 + [A76] * 4, {*range(8)}, "neon-dotprod", "f32 f16 int8-dot", (0, 1, 2, 3), id="RK3588"),
        pytest.param([A53] * 4 + [A72] * 2, {*range(6)}, "neon", "f32 int8-pairs", (0, 1, 2, 3), id="RK3399"),
        pytest.param([A53] * 4 + [A72] * 2, {0, 1}, "neon", "f32 int8-widened", (0, 1, 2, 3), id="RK3399's A53s"),
        pytest.param([], {0}, "avx2", "f32 int8-widened", (), id="a PC"),
    ],
)
def test_a_board_gets_its_loops(tmp_path, monkeypatch, parts, usable, isa, multipliers, in_order):
    (tmp_path / "proc").mkdir()
    entries = [f"processor\t: {n}\nCPU implementer\t: 0x41\nCPU part\t: {part}\n" for n, part in enumerate(parts)]
    (tmp_path / "proc/cpuinfo").write_text("\n".join([*entries, "Model\t\t: A board\n"]))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: usable)
    chosen = MicroKernels.of(isa, core_types(tmp_path))
    assert (" ".join(chosen.multipliers.values()), chosen.in_order_cores) == (multipliers, in_order)


def test_a_system_that_tells_nothing_has_big_cores(tmp_path):
    assert core_types(tmp_path) == CoreTypes()


@pytest.mark.parametrize("isa", SETS)
@pytest.mark.parametrize(("data_type", "precision"), [("int8", "F32"), ("F32", "F32"), ("F32", "F16")])
@pytest.mark.parametrize(("channels", "taps", "groups"), [(75, 1, 1), (21, 3, 1), (72, 3, 72)])
def test_cores_and_threads_change_no_bit(isa, data_type, precision, channels, taps, groups):
    inputs = convolution(data_type, "NHWC", 1, channels, 72, 12, taps, groups)
    engines = engine_for(isa, 1), engine_for(isa), engine_for(f"{isa}/little"), engine_for(f"{isa}/mixed")
    results = [engine.run("convolution", inputs, {"groups": groups}, precision=precision) for engine in engines]
    assert len({y["output"].array.tobytes() for y in results}) == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize(("width", "padding"), [(4, (1, 1)), (15, (0, 1)), (15, (2, 2)), (29, (1, 1)), (29, (3, 4))])
def test_depthwise_bytes_meet_their_padding(dtype, taps, stride, width, padding):
    x = quantized(noise((2, 5, width, 72), dtype), 0.1, 77, layout="NHWC")
    w = quantized(noise((72, taps, taps, 1), np.int8), np.linspace(0.001, 0.002, 72), 0, 0)
    sliding = {"stride_x": stride, "stride_y": stride, "pad_left": padding[0], "pad_right": padding[1], "pad_y": 2}
    descriptor = {"pad_stride_info": sliding, "groups": 72, "output_quantization": {"scale": 0.05, "offset": 9}}
    y = check("convolution", {"input": x, "weights": w, "bias": noise(72, np.int8).astype(np.int32)}, descriptor)
    assert len(np.unique(y["output"].array)) > 50


@pytest.mark.parametrize("offset", [0, 1, 100, 127])
@pytest.mark.parametrize("data_type", ["QASYMM8", "QASYMM8_SIGNED"])
@pytest.mark.parametrize("scale", [2, 1e-6, 1e-36])
@pytest.mark.parametrize("activation", [None, {"function": "LU_BOUNDED_RELU", "a": 41, "b": -7}])
def test_requantization_rounds_ties_and_saturates(offset, data_type, scale, activation):
    """At a scale of 2 every other sum is a tie. The small scales carry sums past any integer, and past F32."""
    x = quantized(np.arange(-128, 128).astype(np.int8).reshape(-1, 1), 1)
    w = quantized(np.int8([1, -1, 3, -128] * 7).reshape(-1, 1), 1)
    bias = np.int32([0] * 24 + [2**22, -(2**23), 2**30, -(2**30)])
    stored = {"output_data_type": data_type, "output_quantization": {"scale": scale, "offset": offset}}
    check("fully_connected", {"input": x, "weights": w, "bias": bias}, stored | {"activation": activation})


def test_the_least_bytes_multiply_exactly():
    """Two of their products together would overflow 16 bits."""
    a, b = (quantized(np.full(shape, -128, np.int8), 1) for shape in ((7, 70), (70, 20)))
    assert set(check("gemm", {"a": a, "b": b}, {"output_data_type": "S32"})["output"].array.flat) == {70 << 14}
