"""`tune` picks among the ways to run a layer."""

import pytest

from engine.backends.opencl.launches.products import methods
from engine.backends.opencl.plan import recording_of
from engine.backends.opencl.tuning import Choice
from engine.runtime import tuner
from tests.models.making import Onnx, noise
from tests.opencl.devices import opened
from tests.service.test_cli import opserve

pytestmark = pytest.mark.slow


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
        return 1 / plan.pieces[-1].group[0]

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
