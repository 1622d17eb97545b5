"""A server with a key and some models, and Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.pages import KEY, ODD_NAME, settled
from tests.models import zoo
from tests.models.detectors import as_ultralytics, save_detector
from tests.models.making import Onnx, noise
from tests.service.running import running

expect.set_options(timeout=120_000)


def save_models(folder):
    zoo.copy_face_example(folder)
    save_detector(folder / "yolo.onnx", "yolo", as_ultralytics(names=["ant", "bee", "cat"]))
    m = Onnx(x=[1, 3, 32, 32])
    m.save(folder / f"{ODD_NAME}.onnx", m("Relu", "x"))
    for name, width in ("narrow", 3), ("wide", 300):
        m = Onnx(x=["batch", width])
        m.save(folder / f"{name}.onnx", m("MatMul", "x", noise(width, 2)))
    m = Onnx(x=[1, 3, 8, 8])
    m.save(folder / "means.onnx", m("Flatten", m("GlobalAveragePool", "x")))
    (folder / "colours.json").write_text(
        '{"version": 1, "task": "classification", "model": "means", "labels": ["red", "green", "blue"],'
        ' "preprocess": {"stddev": 25}}'
    )
    return folder


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    # With no OpenCL device, since compiling every program would take minutes.
    flags = "--models", save_models(tmp_path_factory.mktemp("models")), "--opencl-device", "none such"
    with running(tmp_path_factory.mktemp("log"), *flags, env={"OPSERVE_API_KEY": KEY}) as server:
        yield server


@pytest.fixture(scope="package")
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


@pytest.fixture
def console(page):
    page.goto("/#task=dequantize")
    expect(page.get_by_role("alert")).to_contain_text("API key")
    expect(page.locator("#request")).to_be_hidden()
    page.get_by_label("API key").fill(KEY)
    return settled(page)
