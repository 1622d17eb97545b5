"""The console shows, sends and saves values exactly."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.pages import choose, control, enter, figure, save, settled, type_input

pytestmark = pytest.mark.slow


def echo(page, data_type, data, shape="[-1]"):
    """The output's figure, for a request that gives its input back."""
    enter(choose(page, "reshape"), "descriptor.shape", shape)
    return figure(type_input(page, "input", f'{{"data_type": "{data_type}", "data": {data}}}'), "output")


@pytest.mark.parametrize(
    ("data_type", "typed", "shown"),
    [
        (
            "F32",
            "12344.5, 10001.5, .1, -.001, 16777216, +2., -0.0, NaN, -Infinity",
            "12344.5 10001.5 0.1 -0.001 16777216 2 -0.0 NaN -Infinity",
        ),
        ("F16", "12344, 0.5, 0.1", "12344 0.5 0.099975586"),
        ("F64", "0.30000000000000004, 1e300", "0.30000000000000004 1e+300"),
        ("S64", "9007199254740993, -9223372036854775808", "9007199254740993 -9223372036854775808"),
        ("U64", "18446744073709551615, 007", "18446744073709551615 7"),
    ],
)
def test_values_keep_every_digit(console, data_type, typed, shown):
    assert echo(console, data_type, f"[{typed}]").locator("pre").inner_text().split() == shown.split()
    if "64" in data_type:
        assert all(shown.split()[0] in console.inner_text(call) for call in ("#curl", "#python"))


@pytest.mark.parametrize("typed", ["[1.2.3]", "[1 2]", "[1,]"])
def test_text_that_is_not_json_is_refused_with_its_place(console, typed):
    echo(console, "F32", typed)
    expect(console.get_by_role("alert")).to_contain_text("inputs.input: this is not JSON")
    expect(console.locator("#curl")).to_be_hidden()


def test_a_field_takes_a_number_with_no_leading_zero(console):
    control(choose(console, "activation"), "descriptor.function").select_option("LINEAR")
    enter(enter(console, "descriptor.a", ".5"), "descriptor.b", ".001")
    output = figure(type_input(console, "input", '{"data_type": "F32", "data": [0, 1000]}'), "output")
    assert output.locator("pre").inner_text().split() == ["0.001", "500.001"]
    expect(enter(choose(console, "harris_corners"), "descriptor.threshold", ".001").get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize(("data_type", "dtype", "first"), [("S64", "i8", 2**62 + 1), ("F16", "f2", 0.5)])
def test_a_large_result_can_be_read_and_saved(console, tmp_path, data_type, dtype, first):
    values = (first + np.arange(600)).astype(dtype).reshape(2, 3, 100)
    output = echo(console, data_type, values.tolist(), "[2, 3, 100]")
    output.get_by_text("Read the 600 values").click()
    output.get_by_text("Next").click()
    expect(output.locator("pre")).to_contain_text(f"[0, 0, 64]  {values[0, 0, 64].item()}")
    output.get_by_label("Go to").fill("1, 2, 99")
    expect(output.locator("pre")).to_have_text(f"[1, 2, 99]  {values[1, 2, 99].item()}")
    np.testing.assert_array_equal(
        np.load(save(console, output.get_by_text("Save .npy"), tmp_path)), values, strict=True
    )
    saved = json.loads(save(console, output.get_by_text("Save JSON"), tmp_path).read_text())
    assert (saved["data_type"], saved["shape"], saved["data"]) == (data_type, [2, 3, 100], values.ravel().tolist())


def test_every_record_can_be_read_and_saved(console, tmp_path):
    corners = settled(choose(console, "fast_corners")).locator("figure", has_text="records")
    saved = json.loads(save(console, corners.get_by_text("Save JSON"), tmp_path).read_text())
    assert len(saved) > 10
    corners.get_by_label("Go to").fill(str(len(saved) - 1))
    assert list(map(float, corners.locator("td").all_inner_texts())) == list(saved[-1].values())
