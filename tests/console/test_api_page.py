"""Swagger UI, at /docs."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import KEY, PHONE
from tests.photos import photo

pytestmark = pytest.mark.slow


def test_it_asks_for_the_key_at_once_finds_canny_and_sends_json_or_a_picture(page):
    page.set_viewport_size(PHONE)
    page.goto("/docs")
    expect(page.get_by_text("This server needs an API key.")).to_be_in_viewport()
    page.get_by_role("button", name="Authorize").click()
    page.get_by_label("auth-bearer-value").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.reload()

    expect(page.locator(".opblock").first).to_be_visible()
    page.get_by_label("Find a route").fill("Canny")
    expect(page.locator(".opblock")).to_have_count(2)
    page.locator(".opblock-summary-control").first.click()
    page.get_by_role("button", name="Execute").click()
    expect(reply := page.locator(".live-responses-table")).to_contain_text('"outputs"')
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.get_by_label("Request content type").select_option("image/png")
    page.set_input_files("input[type=file]", photo("page.png"))
    for name, value in ("lower_threshold", "80"), ("upper_threshold", "200"):
        page.get_by_placeholder(name).fill(value)
    page.locator('[data-param-name="encoding"] select').select_option("base64")
    page.get_by_role("button", name="Execute").click()
    expect(reply).to_contain_text('"base64"')
