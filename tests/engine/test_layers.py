"""What the network operators refuse, and when their weights are packed again."""

import numpy as np
import pytest

from engine import Engine
from schemas import OpserveError, TensorInfo

WINDOW = {"width": 9, "height": 9}
BYTES = {"data_type": "QASYMM8", "quantization": {"scale": 1}}


def f32(*shape):
    return {"data_type": "F32", "shape": shape}


MAPS, KERNELS = f32(1, 4, 8, 8), f32(6, 4, 3, 3)
CONVOLVED = {"input": MAPS, "weights": KERNELS}


@pytest.mark.parametrize(
    ("operator", "inputs", "descriptor", "field"),
    [
        ("convolution", CONVOLVED | {"weights": f32(6, 3, 3, 3)}, {}, "inputs.weights.shape"),
        ("convolution", CONVOLVED | {"weights": f32(6, 4, 9, 9)}, {}, "inputs.weights.shape"),
        ("convolution", CONVOLVED | {"bias": f32(5)}, {}, "inputs.bias.shape"),
        ("convolution", CONVOLVED | {"input": MAPS | BYTES}, {}, "inputs.weights.data_type"),
        ("convolution", CONVOLVED, {"groups": 4}, "descriptor.groups"),
        ("convolution", CONVOLVED, {"method": "WINOGRAD", "pad_stride_info": {"stride_x": 2}}, "descriptor.method"),
        ("deconvolution", CONVOLVED, {"pad_stride_info": {"stride_x": 33}}, "descriptor.pad_stride_info"),
        ("fully_connected", {"input": MAPS, "weights": f32(3, 255)}, {}, "inputs.weights.shape"),
        ("gemm", {"a": f32(2, 3), "b": f32(4, 2)}, {}, "inputs.b.shape"),
        ("elementwise", {"a": f32(2, 3), "b": f32(2)}, {"operation": "ADD"}, "inputs.b.shape"),
        ("pooling", {"input": MAPS}, {"pool_size": WINDOW}, "descriptor.pool_size"),
        ("softmax", {"input": MAPS}, {"axis": 4}, "descriptor.axis"),
        ("permute", {"input": MAPS}, {"permutation": [0, 1, 1, 2]}, "descriptor.permutation"),
        ("reshape", {"input": MAPS}, {"shape": [7, -1]}, "descriptor.shape"),
        ("top_k", {"input": MAPS}, {"k": 9}, "descriptor.k"),
    ],
)
def test_a_refusal_names_the_field(operator, inputs, descriptor, field):
    with pytest.raises(OpserveError) as raised:
        Engine("cpu").validate(operator, {name: TensorInfo.parse(x) for name, x in inputs.items()}, descriptor)
    assert raised.value.field == field


def test_a_steady_operand_is_packed_again_only_when_it_changes():
    engine, a, b = Engine("cpu"), np.eye(2, dtype=np.float32), np.ones((2, 3), np.float32)

    def run():
        outputs = engine.run("gemm", {"a": a, "b": b}, {"gemm_info": {"reshape_b_only_on_first_run": True}})
        np.testing.assert_array_equal(outputs["output"].array, b)

    run()
    run()
    assert engine.planner.store.misses == 1
    b[1, 2] = 7
    run()
    assert engine.planner.store.misses == 2
