"""What a user does on the console."""

from playwright.sync_api import expect

KEY = "sésame"
ODD_NAME = "<img src=x> it's"
PHONE = {"width": 360, "height": 740}
LAPTOP = {"width": 1280, "height": 720}


def settled(page):
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    return page


def choose(page, task):
    page.select_option("#task", task)
    return settled(page)


def control(page, name):
    return page.locator(f'[name="{name}"]')


def enter(page, name, text):
    """The control keeps the focus."""
    control(page, name).fill(text)
    return settled(page)


def type_input(page, name, text):
    control(page, f"sources.{name}").select_option("typed")
    return enter(page, f"inputs.{name}", text)


def drop(page, file):
    page.set_input_files("#file", file)
    expect(page.get_by_title(file.name)).to_be_visible()
    return settled(page)


def captions(page):
    return page.locator("figcaption").all_inner_texts()


def figure(page, name):
    return page.locator("figure", has=page.locator("figcaption", has_text=f"{name} ·"))


def save(page, button, folder):
    with page.expect_download() as saving:
        button.click()
    saving.value.save_as(path := folder / saving.value.suggested_filename)
    return path
