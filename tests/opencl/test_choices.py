"""Every way to run a layer gives the same results."""

import numpy as np
import pytest

from engine.backends.opencl.launches.products import choices
from schemas import Tensor
from tests.kernels.rounding import REFERENCE
from tests.kernels.test_products import quantized
from tests.opencl.devices import opened, whole_numbers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("arithmetic", ["F32", "F16", "bytes"])
@pytest.mark.parametrize(
    ("channels", "groups", "stride"), [(48, 1, 1), (132, 1, 2), (38, 2, 2), (3, 1, 2), (20, 20, 1)]
)
def test_every_candidate_is_exact(channels, groups, stride, arithmetic, monkeypatch):
    rng, (engine, device) = np.random.default_rng(0), opened()
    device.has_local_memory = True
    x, w = (
        whole_numbers(rng, 2, 5, 11, channels),
        whole_numbers(rng, 20 if groups == 20 else 22, 3, 3, channels // groups),
    )
    inputs = {"input": Tensor(x, layout="NHWC"), "weights": Tensor(w), "bias": Tensor(whole_numbers(rng, len(w)))}
    descriptor = {"groups": groups, "pad_stride_info": {"pad_x": 1, "pad_y": 1, "stride_x": stride}}
    if arithmetic == "bytes":
        inputs["input"] = quantized(np.uint8(60 * x + 130), 1, 125, layout="NHWC")
        inputs |= {"weights": quantized(np.int8(60 * w), 1, -7), "bias": Tensor(np.int32(inputs["bias"].array))}
        descriptor["output_data_type"] = "S32"
    want, listed = REFERENCE.run("convolution", inputs, descriptor)["output"].array, []
    constants = {"bias": inputs.pop("bias")}  # With these, the engine keeps no plan.

    def run(choice):
        def choose(layer, device):
            if layer.sets > 1:  # It is one of the products within Winograd's method.
                return choices.by_profile(layer, device)
            listed[:] = choices.candidates(layer, device)
            return choice or listed[0]

        monkeypatch.setattr(choices, "chosen", choose)
        precision = "F16" if arithmetic == "F16" else "F32"
        return (
            engine.configure("convolution", inputs, descriptor, constants=constants, precision=precision)
            .run(inputs)["output"]
            .array
        )

    held = [run(None)]  # A freed result could hide an element that the next run fails to write.
    assert len(listed) >= 12
    for choice in list(listed):
        held.append(run(choice))
        np.testing.assert_allclose(held[-1], want, 0, 1e-3 * (choice.method == "winograd"), err_msg=str(choice))
