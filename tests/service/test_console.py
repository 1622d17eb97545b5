"""The console and the API's page, in Chromium."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from engine.operators.registry import OPERATORS
from tests.conformance import stored_values
from tests.models import zoo
from tests.models.making import Onnx
from tests.photos import photo
from tests.service.running import running

pytestmark = pytest.mark.slow

KEY = "sésame"
ODD_NAME = "<img src=x> it's"
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    zoo.copy_face_example(folder := tmp_path_factory.mktemp("models"))
    m = Onnx(x=[1, 3, 32, 32])
    m.save(folder / f"{ODD_NAME}.onnx", m("Relu", "x"))
    # With no OpenCL device, since compiling every program would take minutes.
    flags = "--models", folder, "--opencl-device", "none such"
    with running(tmp_path_factory.mktemp("log"), *flags, env={"OPSERVE_API_KEY": KEY}) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if "TEST_TARGETS" in os.environ else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, server):
    """Fails on a script's error, and on any request to elsewhere."""
    with browser.new_context(base_url=server.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        yield page
    assert not faults


def enter(control, text):
    control.fill(text)
    control.blur()


@pytest.fixture
def console(page):
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("API key")
    expect(page.locator("#request")).to_be_hidden()
    enter(page.get_by_label("API key"), KEY)
    return settled(page)


def settled(page):
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    return page


def choose(page, task):
    page.select_option("#task", task)
    return settled(page)


def drop(page, file):
    before = page.locator("#picture").get_attribute("href")
    page.set_input_files("#file", file)
    expect(page.locator("#picture")).not_to_have_attribute("href", before)
    settled(page)


def captions(page):
    return page.locator("figcaption").all_inner_texts()


def test_every_operator_starts_with_a_request_that_runs(console, tmp_path):
    Image.open(photo("coffee.png")).resize((160, 120)).save(tmp_path / "small.webp")
    drop(console, tmp_path / "small.webp")
    for name in OPERATORS:
        assert not choose(console, name).get_by_role("alert").all_inner_texts(), name
        cpu, _, reference = (row.split("\t") for row in console.locator("#backends tr").all_inner_texts())
        assert cpu[2].endswith(" ms"), name
        assert reference[2].endswith(" ms"), name
        assert cpu[3].startswith(("identical", "at most")), name
        assert len(captions(console)) > 1, name


def test_the_form_changes_the_result_and_marks_a_wrong_field(console):
    width = choose(console, "scale").get_by_label("width")
    enter(width, "100")
    assert captions(settled(console)) == ["input · RGB888 [480, 640, 3]", "output · RGB888 [240, 100, 3]"]
    enter(width, "<b>wide</b>")
    expect(console.get_by_role("alert")).to_contain_text("width")
    expect(width).to_have_attribute("aria-invalid", "true")


def test_a_built_in_picture_takes_the_place_of_the_chosen_file(console):
    drop(console, photo("coffee.png"))
    console.get_by_title("chessboard").click()
    expect(console.locator("#file")).to_have_value("")


def test_a_face_gets_its_box_and_a_bare_network_takes_a_picture(console, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # As a phone saves it: on its side, with a note to turn it.
    Image.fromarray(np.rot90(np.asarray(Image.open(photo("astronaut.png")))[:400])).save(
        tmp_path / "phone.jpg", exif=exif
    )
    drop(console, tmp_path / "phone.jpg")
    assert captions(choose(console, "model:faces"))[:2] == ["frame · RGB888 [400, 512, 3]", "1 found"]
    assert captions(choose(console, f"model:{ODD_NAME}"))[1].endswith("F32 [1, 3, 32, 32]")
    assert console.locator("img").count() == 0

    console.set_input_files("#file", {"name": "notes.png", "mimeType": "image/png", "buffer": b"notes"})
    expect(console.get_by_role("alert")).to_contain_text("notes.png is not a picture")


@pytest.mark.parametrize("task", ["histogram", "pooling", "optical_flow", "dequantize", f"model:{ODD_NAME}"])
def test_the_curl_and_python_calls_give_the_same(console, tmp_path, task):
    for link in choose(console, task).locator("#result a:visible").all():
        with console.expect_download() as saving:
            link.click()
        saving.value.save_as(tmp_path / saving.value.suggested_filename)
    printing = "\n(y,) = outputs.values()\nprint(y.array.sum(dtype=float) if hasattr(y, 'array') else len(y))"
    commands = (
        ["sh", "-c", console.inner_text("#curl")],
        [sys.executable, "-c", console.inner_text("#python") + printing],
    )
    env = os.environ | {"OPSERVE_API_KEY": KEY, "no_proxy": "*"}
    reply, printed = (json.loads(subprocess.check_output(command, cwd=tmp_path, env=env)) for command in commands)
    (y,) = reply["outputs"].values()
    assert printed
    if isinstance(y, list):
        assert len(y) == printed
    else:
        assert stored_values(y).sum(dtype=float) == printed


def test_the_load_is_shown_and_a_phone_needs_no_sideways_scrolling(console):
    console.set_viewport_size(PHONE)
    expect(choose(console, "optical_flow").locator("#load")).to_contain_text("MiB")
    assert console.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_api_page_describes_a_route_and_tries_it(page):
    page.set_viewport_size(PHONE)
    page.goto("/docs")
    page.get_by_label("Find a route").fill("ops/dequantize")
    page.get_by_text("/v1/ops/dequantize", exact=True).click()
    page.get_by_text("descriptor", exact=True).click()
    expect(page.get_by_text('by default "F32"')).to_be_visible()
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("status")).to_contain_text("401")
    enter(page.get_by_label("API key"), KEY)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("status")).to_contain_text('"outputs"')
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
