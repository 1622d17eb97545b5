"""The console loses no work, and keeps what matters on the screen."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import KEY, LAPTOP, PHONE, captions, choose, control, drop, enter, settled
from tests.photos import photo

pytestmark = pytest.mark.slow

SCALED = ["output · RGB888 [240, 100, 3]", "input · RGB888 [400, 600, 3]"]


@pytest.fixture
def edited(console):
    return enter(choose(drop(console, photo("coffee.png")), "scale"), "descriptor.width", "100")


def by_reloading(page):
    page.reload()


def by_going_back(page):
    choose(page, "threshold").go_back()


def by_choosing_it_again(page):
    choose(choose(page, "threshold"), "scale")


def by_way_of_the_api_page(page):
    page.get_by_role("link", name="API").click()
    page.get_by_role("link", name="Console").click()


def by_entering_the_key(page):
    page.get_by_label("API key").fill("wrong")
    expect(page.get_by_role("alert")).to_have_text("The API key is wrong.")
    expect(page.locator("#load")).to_contain_text("The API key is wrong.")
    page.get_by_label("API key").fill(KEY)


@pytest.mark.parametrize(
    "come_back", [by_reloading, by_going_back, by_choosing_it_again, by_way_of_the_api_page, by_entering_the_key]
)
def test_work_is_kept(edited, come_back):
    come_back(edited)
    expect(control(edited, "descriptor.width")).to_have_value("100")
    assert captions(settled(edited)) == SCALED


def test_an_address_can_be_shared_and_holds_no_key(edited):
    assert "same" not in edited.url
    (other := edited.context.new_page()).goto(edited.url)
    other.get_by_label("API key").fill(KEY)
    expect(other.get_by_role("alert")).to_contain_text("Choose a picture")
    other.get_by_title("chessboard").click()
    assert captions(settled(other))[0] == SCALED[0]
    other.get_by_text("Start again").click()
    expect(control(other, "descriptor.width")).to_have_value("320")
    other.goto("/#task=model:gone")
    expect(other.get_by_role("alert")).to_contain_text("model:gone, which this server does not have")


@pytest.mark.parametrize("size", [PHONE, LAPTOP])
def test_results_errors_and_help_are_on_the_screen(console, size):
    console.set_viewport_size(size)
    expect(choose(console, "preprocess").locator("#load")).to_contain_text("MiB")
    (last := control(console, "descriptor.pad_value")).scroll_into_view_if_needed()
    expect(enter(console, "descriptor.pad_value", "9").locator("figure canvas").first).to_be_in_viewport(ratio=0.9)
    expect(console.locator(f'[id="{last.get_attribute("aria-describedby")}"]')).to_be_visible()
    console.locator("#python").scroll_into_view_if_needed()
    expect(enter(console, "descriptor.pad_value", "grey").get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(last).to_be_in_viewport()
    for pane in "html", "#request", "#result":
        assert console.locator(pane).evaluate("pane => pane.scrollWidth <= pane.clientWidth"), pane
