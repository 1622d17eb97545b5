import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import engine
from engine import Engine
from engine.backends.cpu import backend as cpu_backend
from engine.backends.cpu.backend import instruction_sets
from engine.backends.cpu.cores import usable_cores
from engine.graph.tracing import Traced
from engine.operators.registry import OPERATORS
from engine.program.program import Program
from engine.runtime.cache import Cache
from engine.runtime.samples import random_inputs
from schemas import (
    InstanceNormalizationDescriptor,
    InvalidRequestError,
    Tensor,
    TensorInfo,
    UnknownOperatorError,
    UnsupportedError,
)

ENGINE = Engine("cpu", threads=2)
X = np.random.default_rng(0).standard_normal((2, 8, 96, 96)).astype(np.float32)


def test_the_public_names():
    assert engine.__all__ == ["Engine", "Model", "Outputs", "Plan"]


def test_a_changed_copy_of_a_descriptor_gets_a_plan_of_its_own():
    plain = InstanceNormalizationDescriptor()
    for beta in 0, 5:
        descriptor = plain.model_copy(update={"beta": beta}) if beta else plain
        assert ENGINE.run("instance_normalization", {"input": X}, descriptor)["output"].array.mean().round(3) == beta


def test_a_plan_holds_its_own_copy_of_constants():
    gamma = np.full(8, 2, np.float32)
    plan = ENGINE.configure("instance_normalization", {"input": X}, constants={"gamma": gamma})
    gamma[:] = 0
    np.testing.assert_allclose(plan.run({"input": X})["output"].array.std((2, 3)), 2, 1e-5)


def test_a_bare_array_takes_the_metadata_that_the_plan_was_given():
    plan = ENGINE.configure("mean_stddev", {"input": TensorInfo(data_type="U8", shape=[2, 2], row_stride=5)})
    assert plan.run({"input": np.full((2, 2), 3, np.uint8)})["sum"].array == 12


@pytest.mark.parametrize(("inputs", "field"), [({"input": X[:1]}, "inputs.input.shape"), ({"x": X}, "inputs.input")])
def test_a_plan_refuses_other_inputs(inputs, field):
    with pytest.raises(InvalidRequestError) as raised:
        ENGINE.configure("instance_normalization", {"input": X}).run(inputs)
    assert raised.value.field == field


def test_outputs_stay_valid_while_threads_share_a_plan():
    plan = ENGINE.configure("space_to_batch_nd", {"input": X})
    with ThreadPoolExecutor(4) as threads:
        held = list(threads.map(lambda i: plan.run({"input": X + i})["output"], range(24)))
    assert all(np.array_equal(output.array, X + i) for i, output in enumerate(held))


def test_results_do_not_depend_on_the_number_of_threads():
    inputs = {"input": Tensor(X.reshape(1, 96, 96, 16), layout="NHWC")}
    one, five = (Engine("cpu", n).run("instance_normalization", inputs)["output"].array for n in (1, 5))
    assert one.tobytes() == five.tobytes()


def chain():
    program = Program()
    value = program.add_input("x", Tensor(X).info)
    for name, descriptor in [
        ("space_to_batch_nd", {"block_shape": [2, 2]}),
        ("quantize", {"quantization": {"scale": 0.05, "offset": 128}}),
        ("batch_to_space_nd", {"block_shape": [2, 2]}),
        ("dequantize", {}),
    ] * 2:
        value = program.add_node(OPERATORS[name], {"input": value}, descriptor).output
    program.outputs["y"] = value
    return program


def test_a_chain_of_operators_is_one_plan_that_reuses_memory():
    program = chain()
    got, want = (
        ENGINE.planner.compile(Traced.of(program), backend).run({"x": X})["y"].array for backend in ("cpu", "reference")
    )
    np.testing.assert_array_equal(got, want)
    np.testing.assert_allclose(got, X, atol=0.0251)
    assert len(program.schedule.share_temporaries()[1]) == 2


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
def test_an_operator_declares_the_outputs_that_the_host_makes(operator):
    inputs, weights = random_inputs(operator, operator.workloads[0])
    described = ENGINE.estimate(operator.name, inputs | weights, operator.workloads[0][1]).described
    assert operator.hosted == tuple(name for name, y in described.items() if y is None or None in y["shape"])


# The bytes for each pixel of what these must build on the way: marks, column sums, pyramids, cells and blocks.
IN_BETWEEN = {"canny_edge": 1.2, "integral_image": 0.05, "optical_flow": 0.7, "hog_descriptor": 0.6, "hog_detect": 2.9}
# The same for each byte of the first input: packed keys and values, two sets of planes, places, and sums for each gate.
IN_PROPORTION = {"attention": 2.1, "fft": 4, "gather_elements": 1, "rnn": 2, "gru": 6, "lstm": 8}
IN_PROPORTION["decode_boxes"] = 3  # Each candidate's corners, score and class.


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
def test_typical_work_needs_next_to_no_memory_besides_its_outputs(operator):
    for workload in operator.workloads:
        inputs, weights = random_inputs(operator, workload)
        plan = ENGINE.configure(operator.name, inputs, workload[1], constants=weights)
        allowed = IN_BETWEEN.get(operator.name, 0) * 1920 * 1080
        allowed += IN_PROPORTION.get(operator.name, 0) * inputs[operator.inputs[0]].info.nbytes
        assert plan._execute._sizes[-1] < 4096 + allowed


@pytest.mark.parametrize(
    ("operator", "x", "descriptor", "error", "field"),
    [
        ("instance_norm", {}, {}, UnknownOperatorError, None),
        ("instance_normalization", {"data_type": "F64"}, {}, UnsupportedError, "inputs.input.data_type"),
        ("instance_normalization", {"shape": [4, 4]}, {}, InvalidRequestError, "inputs.input.shape"),
        ("instance_normalization", {"shape": [1, 2, 0]}, {}, InvalidRequestError, "inputs.input.shape"),
        ("instance_normalization", {}, {"gamma": "2"}, InvalidRequestError, "descriptor.gamma"),
        ("mean_stddev", {}, {"region": {"width": 1, "height": 1}}, InvalidRequestError, "descriptor.region"),
        ("dequantize", {"data_type": "U8"}, {}, InvalidRequestError, "inputs.min_max"),
        ("quantize", {}, {"quantization": {"scale": 0}}, InvalidRequestError, "descriptor.quantization.scale"),
        (
            "quantize",
            {},
            {"quantization": {"scale": [1, 2, 3], "axis": 1}},
            InvalidRequestError,
            "descriptor.quantization.scale",
        ),
        ("batch_to_space_nd", {}, {"block_shape": [3, 1]}, InvalidRequestError, "descriptor.block_shape"),
        ("batch_to_space_nd", {}, {"crops": [[2, 2], [0, 0]]}, InvalidRequestError, "descriptor.crops"),
        (
            "space_to_batch_nd",
            {"layout": "NHWC"},
            {"data_layout": "NCHW"},
            InvalidRequestError,
            "descriptor.data_layout",
        ),
    ],
)
def test_refusals_need_only_metadata(operator, x, descriptor, error, field):
    info = TensorInfo.parse({"data_type": "F32", "shape": [4, 2, 4, 4]} | x)
    with pytest.raises(error) as raised:
        ENGINE.validate(operator, {"input": info}, descriptor)
    assert raised.value.field == field


def test_the_plan_cache_stays_bounded_as_shapes_vary():
    own = Engine("cpu", threads=1)
    own.planner.cache.capacity = 1 << 20

    def held_after(sizes):
        for size in sizes:
            own.configure("mean_stddev", {"input": TensorInfo(data_type="U8", shape=[size])})
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full = held_after(range(1, 100))
        assert held_after(range(100, 500)) < 2 * full
    finally:
        tracemalloc.stop()


def test_a_cache_drops_what_was_used_longest_ago():
    cache = Cache(10)
    cache.put("a", 1, 4), cache.put("b", 2, 4), cache.get("a"), cache.put("c", 3, 4), cache.put("huge", 4, 11)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == [1, None, 3, None]
    assert (cache.nbytes, cache.hits, cache.misses) == (8, 3, 2)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ("0::/", {}, 8),
    ],
)
def test_threads_follow_the_cgroups_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)))
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_numpy_takes_a_tensor():
    padded = Tensor(np.uint8([[1, 2], [3, 4]]), row_stride=4)
    assert np.asarray(padded).tolist() == [[1, 2], [3, 4]]
    assert not np.shares_memory(np.array(x := Tensor(np.zeros(3))), x.storage)


def test_an_instruction_set_that_was_not_built_is_a_clear_error(monkeypatch, tmp_path):
    best = instruction_sets()[-1]
    (tmp_path / f"libkernels-{best}.so").symlink_to(cpu_backend._LIBRARIES / f"libkernels-{best}.so")
    monkeypatch.setattr(cpu_backend, "_LIBRARIES", tmp_path)
    assert Engine("cpu", 1, best).backends()[0].details["instruction_sets"] == [best]
    with pytest.raises(InvalidRequestError, match=r"isa: this install lacks the baseline kernels.*OPSERVE_ISAS=all"):
        Engine("cpu", 1, "baseline")
