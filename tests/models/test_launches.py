"""Products read and write their operands where they lie, and finish what follows them."""

import numpy as np
import pytest

from engine.primitives import bands
from engine.program.target import F32_KERNELS
from schemas import Tensor
from tests.models.layers import CLAMP, Network
from tests.opencl.devices import whole_numbers


def are_products(launches, count):
    return [name.startswith("convolve") for name in launches] == [True] * count


@pytest.mark.slow
@pytest.mark.parametrize("seeds", range(0, 240, 60))
def test_random_networks_keep_their_results(engine, seeds):
    for seed in range(seeds, seeds + 60):
        net = Network(engine, seed)
        maps = [net.x]
        for _ in range(net.rng.integers(3, 10)):
            maps.append(net.b.in_layout(net.grow(net.pick(maps[-2:]), maps), "NHWC"))
        assert net.check(maps[-1], net.pick(maps), target=net.pick([None, F32_KERNELS])), seed


def test_a_block_that_splits_adds_and_joins_is_only_its_convolutions(engine):
    net = Network(engine)
    both = net.convolve(net.x, 16)
    first, second = (net.b.slice(both, {3: part}) for part in (slice(8), slice(8, None)))
    third = net.b.activate(net.b.apply("ADD", second, net.convolve(second, 8, 3)), "RELU")
    y = net.convolve(net.b.concatenate([first, second, third], 3), 8)
    assert are_products(net.check(y, target=F32_KERNELS), 3)


def test_a_matrix_product_takes_its_bias_and_activation_or_residual(engine):
    net = Network(engine)
    b = net.b
    y = b.activate(b.apply("ADD", b("gemm", net.x, net.constant(8, 16)), net.constant(16)), "ABS")
    y = b.apply("ADD", b.apply("ADD", b("gemm", y, net.constant(16, 8)), net.constant(8)), net.x)
    assert are_products(net.check(y, target=F32_KERNELS), 2)


@pytest.mark.parametrize(("channels", "taps"), [(8, 1), (70, 1), (24, 3)])
def test_a_residual_is_added_by_its_product(engine, channels, taps):
    net = Network(engine, channels=channels)
    weights, same = net.constant(channels, taps, taps, channels), {"pad_x": taps // 2, "pad_y": taps // 2}
    how = {"winograd_info": {"output_tile_size": {"width": 2, "height": 2}}} if taps == 3 else {}
    y = net.b("convolution", net.x, weights, pad_stride_info=same, **how)
    launches = net.check(net.b.activate(net.b.apply("ADD", y, net.x), "RELU"), target=F32_KERNELS)
    assert not any("pointwise" in name for name in launches), launches


@pytest.mark.parametrize("filters", [2, 3])
def test_a_few_filters_for_each_channel(engine, filters):
    net = Network(engine)
    assert net.check(net.convolve(net.x, 8 * filters, 3, groups=8))


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("depth", [128, 203, 16500])
@pytest.mark.parametrize(
    ("data_type", "quantization"),
    [("QASYMM8", {"scale": 0.5, "offset": 2}), ("QSYMM8", {"scale": 2.0 ** (np.arange(37) % 3), "axis": 0})],
)
def test_a_few_rows_read_byte_weights_as_they_are_stored(cpu, rows, depth, data_type, quantization):
    net = Network(cpu, channels=depth)
    stored = (whole_numbers(net.rng, 37, depth) + 2).astype(np.uint8 if data_type == "QASYMM8" else np.int8)
    weights = net.b("dequantize", net.b.constant(Tensor(stored, data_type=data_type, quantization=quantization)))
    x = net.b.slice(net.b.reshape(net.x, [-1, depth]), {0: slice(1, 1 + rows)})
    y = net.b.activate(net.b("fully_connected", x, weights, net.constant(37)), "RELU")
    y = net.b.apply("ADD", y, net.b.slice(x, {1: slice(37)}))
    assert "convolve_byte_weights(f32)" in net.check(y, target=F32_KERNELS)


@pytest.mark.parametrize("seed", range(40))
def test_layers_that_take_turns_at_bands_keep_their_results(cpu, monkeypatch, seed):
    monkeypatch.setattr(bands, "_CACHED_BYTES", 0)
    monkeypatch.setattr(bands, "_BAND_BYTES", 300)
    net = Network(cpu, seed, shape=(1, 161, 9))
    y = net.x
    for _ in range(count := net.rng.integers(2, 4)):
        taps, groups = net.pick([1, 3, 5]), net.pick([1, 8])
        top, bottom = net.rng.integers(0, taps, 2).tolist()
        sliding = {"stride_y": net.pick([1, 1, 2]), "pad_top": top, "pad_bottom": bottom, "pad_left": taps - 1}
        how = {"pad_stride_info": sliding, "dilation": {"height": net.pick([1, 1, 2]), "width": 1}, "groups": groups}
        y = net.b("convolution", y, net.constant(8, taps, taps, 8 // groups), activation=CLAMP, **how)
    y = net.b.apply("ADD", y, net.constant(*y.info.shape))
    assert len(net.check(y, target=F32_KERNELS)) > count + 1
