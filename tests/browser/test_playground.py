"""The playground and the report in headless Chromium, by real clicks and drags."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

import jaxlogreg
from tests.helpers import COMMAND


@pytest.fixture(scope="module")
def address():
    with subprocess.Popen([*COMMAND, "playground", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        yield next(filter(None, (re.search(r"http://127.0.0.1:\d+/", line) for line in server.stderr))).group()
        server.kill()


def train(page, epochs):
    page.click("#train")
    expect(page.locator("#epoch-number")).to_have_text(f"{epochs} / {epochs}")
    expect(page.locator("#progress")).to_have_js_property("value", 1)


def test_generate_train_drag_predict_and_export(page, address):
    page.goto(address)
    page.fill("[name=points]", "120")
    page.fill("[name=class_zero]", "50")
    page.click("#generate")
    expect(page.locator("#key")).to_contain_text("120 points")
    page.click("#online")
    train(page, 500)
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as("exported.toml")
    model = jaxlogreg.run("exported.toml").best

    box = page.locator("#plane").bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 0.45 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.35 * box["width"], box["y"] + 0.6 * box["height"], steps=5)
    page.mouse.up()
    probe = [float(page.input_value(f"[name=probe_{axis}]")) for axis in "xy"]
    assert probe[0] < 200 and probe[1] < 200
    expect(page.locator("#prediction")).to_have_text(f"class 0 · P(class 1) = {model.predict_proba([probe])[0, 1]:.3f}")
    page.fill("[name=probe_x]", "480")
    page.click("#predict")
    expect(page.locator("#prediction")).to_contain_text("class 1 ·")

    page.goto(page.url)
    expect(page.locator("#key")).to_contain_text("120 points")
    expect(page.locator("[name=loss]")).to_have_value("squared_error")


def test_race_scrub_add_points_load_a_file_and_see_errors(page, address, clean_csv):
    page.goto(address)
    expect(page.locator("#key")).to_contain_text("300 points")
    train(page, 300)
    expect(page.locator("#race tbody tr")).to_have_count(3)
    equation = page.text_content("#equation")
    page.click("#epoch", position={"x": 20, "y": 5})
    expect(page.locator("#equation")).not_to_have_text(equation)
    page.select_option("#tool", "0")
    page.click("#plane", position={"x": 120, "y": 80})
    page.click("#outlier")
    expect(page.locator("#key")).to_contain_text("302 points, 1 off the chart")

    clean_csv.write_text(clean_csv.read_text().replace("age", "<b>age</b>", 1))
    page.set_input_files("#file", clean_csv)
    expect(page.locator("#message")).to_contain_text("18 rows with a gap")
    train(page, 300)
    expect(page.locator("#equation")).to_contain_text("<b>age</b>")
    page.fill("[name=learning_rate]", "-1")
    page.click("#train")
    expect(page.locator("#message")).to_contain_text("greater than 0")
