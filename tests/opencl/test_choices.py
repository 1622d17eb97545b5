"""Every way to run a layer gives the same results, and `tune` picks among them."""

import numpy as np
import pytest

from engine.backends.opencl.launches.products import choices, methods
from engine.backends.opencl.plan import recording_of
from engine.backends.opencl.tuning import Choice
from engine.runtime import tuner
from schemas import Tensor
from tests.kernels.rounding import REFERENCE
from tests.kernels.test_products import quantized
from tests.models.making import Onnx, noise
from tests.opencl.devices import opened, whole_numbers
from tests.service.test_cli import opserve

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("arithmetic", ["F32", "F16", "bytes"])
@pytest.mark.parametrize(("channels", "groups", "stride"), [(48, 1, 1), (38, 2, 2), (3, 1, 2), (20, 20, 1)])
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


@pytest.fixture
def model(tmp_path):
    m = Onnx(x=[1, 8, 6, 6])
    return m.save(tmp_path / "m.onnx", m("Conv", m("Relu", m("Conv", "x", noise(8, 8, 1, 1))), noise(8, 8, 1, 1)))


def program_of(engine, path):
    model = engine.load(path)
    ((_, prepared),) = model.partitions({"x": model.inputs["x"].sample(1)})
    return prepared.traced.program


def groups_of(engine, device, path):
    (recording := recording_of(device, program_of(engine, path).schedule)).record_all()
    return {launch.kernel.group for launch in recording.schedule.primitives if launch.kernel_name == "convolve"}


def test_tuning_drops_what_is_wrong_and_keeps_the_quickest_of_the_rest(model, tmp_path, monkeypatch):
    """Groups of 256 are made to seem quickest and to skip their last launch, and groups of 128 to come next."""
    engine, device = opened(cache_dir=tmp_path)
    usual, in_registers = groups_of(engine, device, model), methods._METHODS["registers"]

    def faulty(layer, choice, recording):
        in_registers(layer, choice, recording)
        if choice.group == 256:
            recording.schedule.primitives.pop()

    monkeypatch.setitem(methods._METHODS, "registers", faulty)

    def made_up_seconds(plan, inputs, to_beat):
        assert plan.seconds(inputs, 1) > 0
        return 1 / plan.pieces[-1]._group[0]

    monkeypatch.setattr(tuner, "_seconds", made_up_seconds)
    (task,) = engine.tuner().tasks([program_of(engine, model)])
    finding = engine.tuner().tune(
        task._replace(candidates=[Choice("registers", 4, group) for group in (32, 256, 128, 64)])
    )
    assert (finding.best.group, [choice.group for choice in finding.wrong]) == (128, [256])

    device.tuning.save()
    monkeypatch.undo()
    assert groups_of(*opened(cache_dir=tmp_path), model) == {128} != usual
    for damaged in "{", '{"a": 1}', device.tuning.file.read_text().replace("128", "77"):
        device.tuning.file.write_text(damaged)
        assert groups_of(*opened(cache_dir=tmp_path), model) == usual


def test_the_command_shows_and_saves_its_choices(model, tmp_path):
    done = opserve("tune", model, "--cache-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    (layer,) = opened(cache_dir=tmp_path)[1].tuning.choices
    assert layer in done.stdout
    assert "100%" in done.stderr
    refused = opserve("tune", model, "--cache-dir", model)
    assert (refused.returncode, "Not a directory" in refused.stderr) == (1, True)
