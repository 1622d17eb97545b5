"""What a small device cannot do is cut up or refused."""

import re
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from engine.backends.opencl import programs
from engine.backends.opencl.profiles import profile_for
from schemas import UnsupportedError
from tests.kernels import harness
from tests.kernels.test_large import noise
from tests.kernels.test_products import convolution, operands
from tests.opencl.devices import opened


@pytest.fixture
def device(monkeypatch):
    """Its engine is the one that `harness.check` uses."""
    engine, device = opened()
    monkeypatch.setattr(harness, "engine_for", lambda target: engine)
    return device


def check(*request):
    harness.check(*request, targets=["opencl"])


@pytest.mark.parametrize(
    ("description", "family"),
    [
        ("GPU Arm Mali-G610 MC4 (Panfrost)", "mali"),
        ("GPU ARM Mali-G52 r1p0", "mali"),
        ("GPU Broadcom V3D 7.1.7.0", "v3d"),
        ("GPU NVIDIA Corporation Orin", "nvidia"),
        ("CPU Mesa llvmpipe", "cpu"),
        ("GPU QUALCOMM Adreno(TM) 643", "other"),
    ],
)
def test_each_family_has_its_profile(description, family):
    assert profile_for(description).family == family


@pytest.mark.parametrize(
    "work",
    [
        ("convolution", convolution("F32", "NHWC", 1, 8, 16, 40, 3)),
        ("activation", {"input": noise(50_000)}, {"function": "TANH"}),
        ("softmax", {"input": noise((300, 100))}),
        ("histogram", {"input": noise((200, 300), np.uint8)}),
    ],
    ids=lambda work: work[0],
)
def test_a_launch_that_could_outlast_the_watchdog_is_cut_into_pieces(device, monkeypatch, work):
    device.profile, device.compute_units = replace(device.profile, operations_per_second=1e6, group=64), 1
    device.has_local_memory = False
    enqueue, offsets = cl.enqueue_nd_range_kernel, []
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *how: offsets.append(how[4]) or enqueue(*how))
    check(*work)
    assert any(offsets)


def test_a_group_that_could_outlast_the_watchdog_is_refused(device):
    device.profile = replace(device.profile, operations_per_second=1e6)
    with pytest.raises(UnsupportedError, match="one group of reduce_floats might outlast the watchdog"):
        check("reduce", {"input": noise(100_000)}, {"operation": "SUM", "axes": [0]})


@pytest.mark.parametrize(
    ("local_bytes", "tiles"), [(49152, ["HIGH=2 -DWIDE=2"]), (32768, ["HIGH=2 -DWIDE=1"]), (16384, [])]
)
def test_tiles_fit_the_local_memory(device, local_bytes, tiles):
    """An Adreno has 32 KiB, and the largest tile takes 512 bytes more."""
    device.has_local_memory, device.local_bytes, device.compute_units = True, local_bytes, 1
    check("gemm", dict(zip("abc", operands("F32", (261, 550), (550, 140), 1), strict=True)))
    built = [options for file, options in device.programs._programs if file == "convolve_tiled"]
    assert [re.search(r"HIGH=. -DWIDE=.", options)[0] for options in built] == tiles


def test_what_the_compiler_refuses_is_unsupported_and_is_not_tried_again(device, monkeypatch, caplog):
    source = programs._source
    monkeypatch.setattr(programs, "_source", lambda name, seen: "?" if name == "cast.cl" else source(name, seen))
    for size in 3, 4:
        with pytest.raises(UnsupportedError, match=r"cannot run the kernels of cast\.cl, since its compiler refused"):
            check("cast", {"input": noise(size)}, {"data_type": "S32"})
    assert (device.programs.compilations, len(caplog.records)) == (1, 1)
    check("softmax", {"input": noise((3, 4))})
