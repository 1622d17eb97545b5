"""Admission's estimate of a request's memory, against what the process then takes. The shapes are the worst known."""

import gc
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from engine import Engine
from engine.backends.memory import give_back
from engine.backends.reference import ReferenceBackend
from engine.program.operator import CANDIDATE_BYTES
from opserve_client import Client, TooLargeError
from schemas import Tensor, TensorInfo
from tests.service.running import assert_refused

pytestmark = pytest.mark.slow

# What the interpreter and huge pages add to any run.
SLACK = 8 << 20
ENGINE = Engine("cpu", threads=4)


def u8(*shape, **fields):
    return {"data_type": "U8", "shape": shape} | fields


def f32(*shape, **fields):
    return {"data_type": "F32", "shape": shape} | fields


def q8(*shape):
    return {"data_type": "QASYMM8", "shape": shape, "quantization": {"scale": 1, "offset": 3}}


def hog(bins=1, stride=1, **fields):
    sizes = {name: {"width": 1, "height": 1} for name in ("cell_size", "block_size", "detection_window_size")}
    return {"hog_info": sizes | {"block_stride": {"width": stride, "height": stride}, "num_bins": bins}} | fields


def noise(info):
    values = np.random.default_rng(0).integers(0, 256, info.shape, np.uint8)
    return Tensor.wrap(info, values.astype(info.data_type.dtype) * (info.data_type != "S32"))


def peak_bytes(run):
    """How far the resident memory rises."""

    def status(name):
        return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    gc.collect()
    give_back()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    run()
    return status("VmHWM") - before


WIDE = {"width": 4000, "height": 2}
SPARSE = {"pad_stride_info": {"pad_top": 2000, "stride_x": 4000}}
ON_CPU = [
    ("scale", {"input": u8(1, 2, 3, 300, layout="NHWC")}, WIDE),
    (
        "scale",
        {"input": u8(1, 8, 2000, 1000, layout="NHWC")},
        {"width": 1, "height": 4, "interpolation_policy": "AREA"},
    ),
    ("gemm", {"a": f32(1, 1000), "b": f32(1000, 1000, 1)}, {}),
    ("gemm", {"a": q8(1, 1), "b": q8(200_000, 1, 1)}, {}),
    ("fully_connected", {"input": f32(1, 1000), "weights": f32(8000, 1000)}, {}),
    ("convolution", {"input": f32(1, 1000, 3, 3), "weights": f32(300, 1000, 3, 3)}, {"method": "WINOGRAD"}),
    ("convolution", {"input": q8(1, 2000, 1, 1), "weights": q8(4000, 2000, 1, 1)}, {"method": "DIRECT"}),
    ("hog_descriptor", {"input": u8(4, 4000)}, hog(bins=360, stride=4000)),
    ("filter", {"input": u8(40, 300_000)}, {"kernel": "GAUSSIAN", "size": 9}),
    ("non_linear_filter", {"input": u8(2, 1_000_000)}, {"function": "MAX", "mask_size": 15, "border_mode": "CONSTANT"}),
    ("color_convert", {"input": u8(6, 2_000_000, format="NV12")}, {"format": "YUYV422"}),
    ("color_convert", {"input": u8(4, 2_000_000, 3, format="RGB888")}, {"format": "NV12"}),
]
ON_REFERENCE = [
    ("hog_detect", {"input": u8(2, 2), "weights": f32(2)}, hog(scales=[0.003], threshold=1e30)),
    ("hog_descriptor", {"input": u8(4, 4000)}, hog(bins=360, stride=4000)),
    ("convolution", {"input": f32(1, 1, 1, 2000), "weights": f32(1, 1, 1, 1)}, SPARSE),
    ("non_linear_filter", {"input": u8(1, 30_000)}, {"function": "MAX", "mask_size": 31, "border_mode": "CONSTANT"}),
]


@pytest.mark.parametrize(
    ("backend", "operator", "inputs", "descriptor"),
    [*(("cpu", *case) for case in ON_CPU), *(("reference", *case) for case in ON_REFERENCE)],
)
def test_a_run_takes_no_more_than_its_estimate_says(backend, operator, inputs, descriptor):
    tensors = {name: noise(TensorInfo(**fields)) for name, fields in inputs.items()}
    estimate = ENGINE.estimate(operator, tensors, descriptor, backend)
    estimate = estimate.nbytes + (backend == "reference") * ReferenceBackend.scratch_per_element * estimate.elements
    assert peak_bytes(lambda: ENGINE.run(operator, tensors, descriptor, backend=backend)) < estimate + SLACK


def test_an_estimate_makes_no_tables():
    inputs = {"input": TensorInfo(**u8(2, 2)), "weights": TensorInfo(**f32(2))}
    assert peak_bytes(lambda: ENGINE.estimate("hog_detect", inputs, hog(scales=64 * [0.0001]))) < SLACK


@pytest.mark.parametrize(
    ("operator", "inputs", "descriptor"),
    [
        ("hog_detect", {"input": u8(300, 300), "weights": f32(2)}, hog(threshold=-1, min_distance=0.5)),
        ("harris_corners", {"input": u8(600, 600)}, {"threshold": 0, "min_distance": 0.5}),
        ("fast_corners", {"input": u8(600, 600)}, {"threshold": 1, "nonmax_suppression": False}),
    ],
)
def test_listing_records_takes_no_more_than_the_guard_is_told(operator, inputs, descriptor):
    tensors, told = {name: noise(TensorInfo(**fields)) for name, fields in inputs.items()}, []

    def guard(estimate):
        told.append(estimate.candidates)
        tracemalloc.start()

    try:
        ENGINE.run(operator, tensors, descriptor, guard=guard)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    chains = 16  # Of native thinning, which tracemalloc does not see.
    assert 0 < peak < (CANDIDATE_BYTES - chains) * told[0]


def test_too_many_windows_are_refused_before_they_are_listed(http):
    inputs = {
        "input": {"data_type": "U8", "data": [[0, 9], [9, 0]]},
        "weights": {"data_type": "F32", "data": [0, 1]},
    }
    node = {"name": "find", "operator": "hog_detect", "inputs": {name: name for name in inputs}}
    descriptor = hog(scales=[0.001], min_distance=5000)
    graph = {"nodes": [node | {"descriptor": descriptor}], "outputs": {"windows": "find.windows"}}
    for path, body in ("/v1/ops/hog_detect", {"descriptor": descriptor}), ("/v1/graph", graph):
        reply = http.post(path, json={"inputs": inputs} | body)
        assert_refused(reply, 413)
        assert "4000000 records" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("operator", "inputs", "descriptor"),
    [
        ("convolution", {"input": f32(1, 1, 1, 450_000), "weights": f32(1, 1, 1, 450_000)}, {}),
        ("pooling", {"input": f32(1, 1, 1, 10**6)}, {"is_global_pooling": True}),
        ("scale", {"input": u8(1, 10**6, 1, 1)}, {"width": 1, "height": 1}),
        ("non_linear_filter", {"input": u8(10**6, 1)}, {"function": "MAX", "mask_size": 1}),
    ],
)
def test_the_loops_of_the_reference_count_as_work(server, operator, inputs, descriptor):
    tensors = {name: noise(TensorInfo(**fields)).array for name, fields in inputs.items()}
    with Client(server.url) as client:
        client.run(operator, tensors, descriptor, backend="cpu")
        with pytest.raises(TooLargeError, match="operations"):
            client.run(operator, tensors, descriptor, backend="reference")
