"""The console's requests run, and so do the calls that it shows."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from engine.operators.registry import OPERATORS
from tests.conformance import stored_values
from tests.console.pages import KEY, ODD_NAME, captions, choose, control, drop, enter, figure, save, settled
from tests.photos import photo

pytestmark = pytest.mark.slow


def test_every_operator_starts_with_a_request_that_runs(console, tmp_path):
    Image.open(photo("coffee.png")).resize((160, 120)).save(tmp_path / "small.webp")
    drop(console, tmp_path / "small.webp")
    for name in OPERATORS:
        assert not choose(console, name).get_by_role("alert").all_inner_texts(), name
        cpu, _, reference = (row.split("\t") for row in console.locator("#backends tr").all_inner_texts())
        assert cpu[2].endswith(" ms"), name
        assert reference[2].endswith(" ms"), name
        assert cpu[3].startswith(("identical", "about")), name
        assert captions(console), name


@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_a_model_with_a_free_batch_starts_with_a_request_that_runs(console, name):
    assert captions(choose(console, f"model:{name}"))[0].endswith("F32 [1, 2]")


def test_an_edit_runs_at_once_and_an_error_takes_the_results_place(console):
    assert captions(enter(choose(console, "scale"), "descriptor.width", "100"))[0] == "output · RGB888 [240, 100, 3]"
    enter(console, "descriptor.width", "<b>wide</b>")
    expect(console.get_by_role("alert")).to_contain_text("width")
    expect(control(console, "descriptor.width")).to_have_attribute("aria-invalid", "true")
    assert not captions(console)
    expect(console.locator("#times")).to_be_hidden()
    expect(enter(console, "descriptor.width", "10").get_by_role("alert")).to_be_hidden()


def test_a_face_gets_its_box_and_a_bare_network_takes_a_picture(console, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # As a phone saves it: on its side, with a note to turn it.
    turned = Image.fromarray(np.rot90(np.asarray(Image.open(photo("astronaut.png")))[:400]))
    turned.save(tmp_path / "phone.jpg", exif=exif)
    drop(console, tmp_path / "phone.jpg")
    assert captions(choose(console, "model:faces"))[0] == "1 found"
    assert console.locator("figure canvas").evaluate("canvas => [canvas.width, canvas.height]") == [512, 400]
    assert captions(choose(console, f"model:{ODD_NAME}"))[0].endswith("F32 [1, 3, 32, 32]")
    assert console.locator("img").count() == 0

    console.set_input_files("#file", {"name": "notes.png", "mimeType": "image/png", "buffer": b"notes"})
    expect(console.get_by_role("alert")).to_contain_text("notes.png is not a picture")


def test_tasks_give_labels_and_a_reduced_photo_is_explained(console, tmp_path):
    Image.open(photo("astronaut.png")).resize((2000, 2000)).save(tmp_path / "large.jpg")
    choose(drop(console, tmp_path / "large.jpg"), "task:faces")
    expect(figure(console, "predictions")).to_contain_text("face")
    expect(console.locator("figure").first).to_contain_text("is sent as 800×800")
    expect(console.locator("figure").first).to_contain_text("multiply them by 2.5")
    expect(figure(choose(console, "task:yolo"), "predictions")).to_contain_text("cat")
    assert enter(choose(console, "task:colours"), "descriptor.max_results", "2").locator("meter").count() == 2


@pytest.mark.parametrize("task", ["task:faces", "task:yolo", "task:colours", "model:means", "model:wide"])
def test_where_a_models_time_goes(console, task):
    choose(console, task).get_by_text("Time each layer").click()
    expect(settled(console).locator("#layers")).to_contain_text("on cpu")
    assert console.locator("#layers meter").count()


def test_precision_is_sent_and_the_back_ends_of_a_model_wait_to_be_asked_for(console):
    choose(console, "model:narrow").select_option("#precision", "F16")
    expect(settled(console).get_by_role("status")).to_contain_text("F16")
    assert "precision=F16" in console.inner_text("#curl")
    assert 'precision="F16"' in console.inner_text("#python")
    expect(console.locator("#backends tr")).to_have_count(1)
    console.get_by_text("Run on every back end").click()
    expect(settled(console).locator("#backends tr")).to_have_count(3)


def run_both_calls(page, folder, printing):
    for button in page.locator("h2 button").all():
        save(page, button, folder)
    commands = ["sh", "-c", page.inner_text("#curl")], [sys.executable, "-c", page.inner_text("#python") + printing]
    env = os.environ | {"OPSERVE_API_KEY": KEY, "no_proxy": "*"}
    return [json.loads(subprocess.check_output(command, cwd=folder, env=env)) for command in commands]


@pytest.mark.parametrize(
    "task", ["histogram", "pooling", "optical_flow", "dequantize", f"model:{ODD_NAME}", "model:wide"]
)
def test_the_curl_and_python_calls_give_the_same(console, tmp_path, task):
    printing = "\n(y,) = outputs.values()\nprint(y.array.sum(dtype=float) if hasattr(y, 'array') else len(y))"
    reply, printed = run_both_calls(choose(console, task), tmp_path, printing)
    (y,) = reply["outputs"].values()
    assert printed
    assert printed == (len(y) if isinstance(y, list) else stored_values(y).sum(dtype=float))


def test_the_calls_of_a_task_give_the_same(console, tmp_path):
    reply, printed = run_both_calls(
        choose(console, "task:colours"), tmp_path, "\nimport json; print(json.dumps(outputs))"
    )
    assert len(reply["predictions"]) == 3
    assert reply["predictions"] == printed["predictions"]
