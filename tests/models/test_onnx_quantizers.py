"""What ONNX Runtime's quantizers write, from one network that has each kind of layer that they treat."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from tests.models.making import Onnx, noise, run_onnx
from tests.models.test_onnx_operators import arrays

pytestmark = pytest.mark.slow
INPUTS = {"x": noise(1, 3, 12, 12)}


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    m = Onnx(21, x=[1, 3, 12, 12])
    x = m("Relu", m("Conv", "x", noise(8, 3, 3, 3) / 5, noise(8) / 4, pads=[1] * 4))
    x = m("Add", x, m("Mul", x, m("Sigmoid", m("Conv", x, noise(8, 1, 3, 3) / 3, group=8, pads=[1] * 4))))
    pooled = (m(op, x, kernel_shape=[2, 2], strides=[2, 2]) for op in ("MaxPool", "AveragePool"))
    x = m("Pad", m("LeakyRelu", m("Concat", *pooled, axis=1)), [0, 0, 1, 1] * 2)
    x = m("ConvTranspose", m("Resize", x, "", [1, 1, 0.5, 0.5]), noise(16, 8, 2, 2) / 8, strides=[2, 2])
    x = m("Where", noise(8, 8) > 0, x, m("GlobalAveragePool", x))
    rows = m("Transpose", m("Reshape", x, [1, 8, 64]), perm=[2, 0, 1])
    rows = m("Add", m("MatMul", rows, noise(8, 8) / 3), m("Gather", noise(70, 1, 8) / 2, np.arange(64)))
    last = m("LSTM", rows, noise(1, 24, 8) / 4, noise(1, 24, 6) / 4, hidden_size=6, count=2)[1]
    y = m("Gemm", m("Flatten", last), noise(5, 6), noise(5), transB=1)
    return m.save(tmp_path_factory.mktemp("floats") / "m.onnx", rows, m("Softmax", y))


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([INPUTS, {"x": noise(1, 3, 12, 12, seed=1)}])

    def get_next(self):
        return next(self.batches, None)


def assert_as_close_as_quantizing_allows(engine, floats, path):
    """Ties round either way and spread, so the measure is how far the runtime's own answer is from that of floats."""
    got, want, exact = arrays(engine, path, INPUTS), run_onnx(path, INPUTS, plain=True), run_onnx(floats, INPUTS)
    for name, y in want.items():
        assert abs(got[name] - y).mean() <= abs(exact[name] - y).mean(), name


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt16),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt4),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8),
    ],
    ids=str,
)
def test_static(engine, floats, tmp_path, form, activations, weights, per_channel):
    how = {"quant_format": form, "activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    quantization.quantize_static(floats, path := tmp_path / "q.onnx", Samples(), **how)
    assert_as_close_as_quantizing_allows(engine, floats, path)


@pytest.mark.parametrize(("weights", "per_channel"), [(QuantType.QInt8, True), (QuantType.QUInt8, False)], ids=str)
def test_dynamic(engine, floats, tmp_path, weights, per_channel):
    quantization.quantize_dynamic(floats, path := tmp_path / "q.onnx", weight_type=weights, per_channel=per_channel)
    assert {"ConvInteger", "MatMulInteger", "DynamicQuantizeLSTM"} <= {x.op_type for x in onnx.load(path).graph.node}
    assert_as_close_as_quantizing_allows(engine, floats, path)
