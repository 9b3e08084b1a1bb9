"""The report in a headless browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
from playwright.sync_api import expect

import jaxlogreg
from tests.helpers import problem

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 800}
BOTH = pytest.mark.parametrize("browser", ["page", "firefox_page"])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A run of 2,000 trials, and its report apart from its folder."""
    folder, rates = tmp_path_factory.mktemp("large"), {"log": [1e-3, 1e3], "count": 250}
    config = Path(__file__).parents[2] / "configs/batch_cross_entropy.toml"
    grid = {"learning_rate": rates, "l2": [0, 0.01, 0.1, 1], "seed": [0, 1]}
    run = jaxlogreg.run(config, folder / "run", batch_size=32, epochs=20, **grid)
    return run, Path(shutil.copy(run.folder / "report.html", folder / "alone.html"))


def column(page, name):
    at = page.locator("#explorer thead button").all_text_contents().index(name)
    return page.locator(f"#explorer td:nth-child({at + 1})").all_text_contents()


def test_a_report_of_2000_trials_opens_offline_and_leads_with_the_zones(page, large):
    run, path = large
    page.set_viewport_size(PHONE)
    page.goto(path.as_uri())
    best = run.results["best"]
    (rates,) = [each for each in run.results["rates"] if each["l2"] == best["l2"]]
    expect(page.locator("h1")).to_have_text(
        re.compile(f"^Use [^:]* Rates from {rates['low']:.4g} to {rates['high']:.4g} are safe, though none converged.$")
    )
    expect(page.locator("#details")).to_contain_text(run.answer.partition("safe. ")[2])
    assert page.evaluate("[...document.images].map((image) => image.parentNode.id)") == run.figures
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert run.figures[:2] == ["zones", "gap"]
    assert {"Too small.", "Safe.", "Unstable.", "Diverged."} <= set(page.locator("#zones dt").all_text_contents())
    expect(page.locator("#zones figcaption")).to_contain_text("The target is to end within 1% of")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    expect(page.locator("#explorer td").first).to_contain_text(run.summary()["status"][0].as_py())
    assert path.stat().st_size < 3e6


@BOTH
def test_all_the_settings_can_be_sorted_and_filtered(request, browser, large):
    page, (run, path) = request.getfixturevalue(browser), large
    summary = run.summary().to_pandas()
    page.goto(path.as_uri())
    expect(page.locator("#count")).to_have_text("Showing 100 of 1,000.")
    page.get_by_label("Filter l2").select_option("0.1")
    page.get_by_label("Filter status").select_option("slow")
    page.get_by_label("learning_rate from").fill("0.01")
    for _ in ("ascending", "descending"):
        page.get_by_role("button", name="learning_rate").click()
    expected = summary.query("l2 == 0.1 and status == 'slow' and learning_rate >= 0.01").learning_rate
    assert 10 < len(expected) <= 100
    assert list(map(float, column(page, "learning_rate"))) == pytest.approx(sorted(expected, reverse=True), rel=1e-4)


@BOTH
def test_picked_trials_are_drawn_and_labelled_by_what_differs(request, browser, large):
    page, (run, path) = request.getfixturevalue(browser), large
    page.goto(path.as_uri())
    page.get_by_label("A row for each seed").check()
    page.get_by_role("button", name="Pick none").click()
    page.get_by_label("Filter seed").select_option("1")
    page.get_by_label("learning_rate to").fill("0.001")
    page.get_by_role("button", name="l2").click()
    for row in (1, 3):
        page.locator("#explorer tbody input").nth(row).check()
    expect(page.locator("#key li")).to_have_text(["l2 = 0.01", "l2 = 1"])
    expect(page.locator("#chart-scope")).to_contain_text("learning_rate = 0.001, seed = 1")

    page.locator("#measure").select_option("objective, by step")
    drawn = [line.get_attribute("points").split() for line in page.locator("#chart polyline").all()]
    heights = [float(line[at].split(",")[1]) for line in drawn for at in (0, -1)]
    trials = run.trials.to_pandas().query("seed == 1 and learning_rate <= 0.001 and l2 in (0.01, 1)").trial
    curves = run.curves.to_pandas().groupby("trial").objective
    objectives = [curves.get_group(trial).iloc[at] for trial in trials for at in (0, -1)]
    assert np.corrcoef(heights, objectives)[0, 1] == pytest.approx(-1, abs=1e-5)


def test_on_a_phone_the_tests_are_in_view_the_term_is_pinned_and_figures_are_readable(page):
    X, y = problem()
    names = ["Number of earlier admissions to any hospital", "age", "dose"]
    folder = jaxlogreg.fit(pd.DataFrame(X, columns=names), y).save("fit")
    page.set_viewport_size(PHONE)
    page.goto((folder / "report.html").absolute().as_uri())
    box = page.locator(".scroll").first
    box.scroll_into_view_if_needed()
    for name in ("term", "coefficient", "p", "lower", "upper"):
        place = box.locator(f"th:text-is('{name}')").bounding_box()
        assert place["x"] + place["width"] <= PHONE["width"]
    expect(page.locator(".cue").first).to_be_visible()
    box.evaluate("(box) => box.scrollTo(1000, 0)")
    assert box.get_by_text(names[0]).bounding_box()["x"] >= 0

    svg = (folder / "figures/coefficients.svg").read_text()
    enlarged = page.locator("img").first.bounding_box()["width"] / float(re.search(r'width="([\d.]+)pt', svg)[1])
    assert min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) * enlarged >= 11


def test_a_users_name_for_an_optimizer_stays_text_in_the_table_and_the_key(page):
    name = "</script><img src=x onerror=alert(1)>"
    result = jaxlogreg.sweep(*problem(), optimizer={name: optax.sgd, "adam": optax.adam}, learning_rate=0.1, epochs=2)
    page.goto((result.save("sweep") / "report.html").absolute().as_uri())
    assert name in column(page, "optimizer")
    expect(page.locator("#key")).to_contain_text(name)
    assert page.locator("img").count() == len(result.figures)


def test_the_headlines_rate_finds_its_row_and_the_picks_stay_when_seeds_are_shown(page, large):
    run, path = large
    page.goto(path.as_uri())
    picked = page.locator("#key li").all_text_contents()
    page.get_by_role("button", name="Pick none").click()
    rate = re.search(r"learning_rate = ([\d.]+)", page.locator("h1").text_content())[1]
    for end in ("from", "to"):
        page.get_by_label(f"learning_rate {end}").fill(rate)
    expect(page.locator("#count")).to_have_text("Showing 4 of 4 that match, among 1,000.")
    page.locator("#explorer tbody input").first.check()
    first = int(column(page, "first_trial")[0])
    assert picked and first == run.results["best_trial"] // 2 * 2

    page.get_by_label("A row for each seed").check()
    expect(page.locator("#key li")).to_have_text(["seed = 0", "seed = 1"])
    assert list(map(int, column(page, "trial")[:2])) == [first, first + 1]
    assert [box.is_checked() for box in page.locator("#explorer tbody input").all()[:3]] == [True, True, False]


def test_a_blow_up_is_cut_off_and_named(page):
    result = jaxlogreg.sweep(*problem(), learning_rate=[0.1, 0.3, 30], l2=0.1, epochs=10)
    page.goto((result.save("sweep") / "report.html").absolute().as_uri())
    assert np.nanmax(result.curves["gap"]) > 1e6
    for measure in page.locator("#measure option").all_text_contents():
        page.locator("#measure").select_option(measure)
        expect(page.locator("#key li").last).to_contain_text("learning_rate = 30 (diverged: cut off at")
        assert max(map(float, page.locator("#chart text[text-anchor=end]").all_text_contents())) < 3
        *_, last = page.locator("#chart polyline").last.get_attribute("points").split()
        assert float(last.split(",")[1]) < 0  # above the chart, and not level along its top


@BOTH
def test_a_word_that_fits_is_not_broken_and_one_that_does_not_leaves_room(request, browser):
    page, (X, y) = request.getfixturevalue(browser), problem()
    names = ["famhist[Present]", "x" * 200, "age"]
    page.set_viewport_size(PHONE)
    page.goto((jaxlogreg.fit(pd.DataFrame(X, columns=names), y).save("fit") / "report.html").absolute().as_uri())
    lines = "(cell) => { const all = new Range(); all.selectNodeContents(cell); return all.getClientRects().length; }"
    short, long = (page.get_by_role("cell", name=name).first for name in names[:2])
    assert short.evaluate(lines) == 1 and long.bounding_box()["width"] < 0.55 * PHONE["width"]


def lines_of(cell):
    """Its text, as the browser has broken it."""
    return cell.evaluate(
        """(cell) => {
          const [lines, letter] = [new Map(), new Range()];
          for (const text of cell.childNodes) {
            for (let at = 0; at < text.length; at++) {
              letter.setStart(text, at);
              letter.setEnd(text, at + 1);
              const { top } = [...letter.getClientRects()].at(-1);
              lines.set(top, (lines.get(top) ?? "") + text.data[at]);
            }
          }
          return [...lines.values()];
        }"""
    )


@BOTH
def test_a_long_name_breaks_between_its_words_and_only_on_a_phone(request, browser):
    page, (X, y) = request.getfixturevalue(browser), problem()
    names = ["days_since_the_last_successful_login", "length of stay", "age"]
    page.goto((jaxlogreg.fit(pd.DataFrame(X, columns=names), y).save("fit") / "report.html").absolute().as_uri())
    joined, spaced = (page.locator(f"td:has-text('{name}')").first for name in names[:2])
    page.set_viewport_size({"width": 800, "height": 800})
    expect(page.locator(".cue").first).to_be_visible()
    assert [lines_of(joined), lines_of(spaced)] == [names[:1], names[1:2]]
    page.set_viewport_size(PHONE)
    *earlier, last = lines_of(joined)
    assert earlier and all(line.endswith("_") for line in earlier) and "".join([*earlier, last]) == names[0]


def test_the_filters_of_settings_and_the_order_of_the_picks_stay_when_seeds_are_shown(page, large):
    page.goto(large[1].as_uri())
    page.get_by_role("button", name="Pick none").click()
    page.get_by_label("learning_rate to").fill("0.001")
    page.get_by_role("button", name="l2").click()
    for row in (3, 0):
        page.locator("#explorer tbody input").nth(row).check()
    page.get_by_label("A row for each seed").check()
    expect(page.locator("#key li")).to_have_text([f"l2 = {l2}, seed = {seed}" for l2 in (1, 0) for seed in (0, 1)])
    expect(page.locator("#count")).to_have_text("Showing 8 of 8 that match, among 2,000.")
    page.get_by_label("Filter seed").select_option("1")
    page.get_by_label("A row for each seed").uncheck()
    expect(page.locator("#count")).to_have_text("Showing 4 of 4 that match, among 1,000.")
    page.get_by_label("learning_rate to").fill("")
    expect(page.locator("#count")).to_have_text("Showing 100 of 1,000.")


def test_the_first_picks_are_in_the_order_of_the_figures_legend(page):
    result = jaxlogreg.sweep(*problem(), learning_rate=[0.001, 0.3], l2=0.1, epochs=10)
    page.goto((result.save("sweep") / "report.html").absolute().as_uri())
    assert column(page, "learning_rate") == ["0.3", "0.001"]
    expect(page.locator("#key li")).to_have_text(["learning_rate = 0.001", "learning_rate = 0.3"])


def test_on_a_phone_a_row_of_panels_says_that_it_scrolls_and_its_caption_stays(page):
    data = "".join(f'[[data]]\nname = "{name}"\nsource = "two_clusters"\n' for name in "ab")
    Path("two.toml").write_text(f"{data}[train]\nlearning_rate = [0.01, 0.1]\nepochs = 2\n")
    page.set_viewport_size(PHONE)
    page.goto((jaxlogreg.run("two.toml", "two").folder / "report.html").absolute().as_uri())
    figure = page.locator("figure.wide").first
    expect(figure.get_by_text("Scroll sideways for more panels")).to_be_visible()
    figure.locator(".scroll").evaluate("(box) => box.scrollTo(1000, 0)")
    assert figure.locator("img").bounding_box()["x"] < 0 <= figure.locator("figcaption").bounding_box()["x"]


def test_large_seeds_keep_their_digits(page):
    seeds = [20240101, 20240102]
    result = jaxlogreg.sweep(*problem(), learning_rate=0.1, seed=seeds, epochs=2)
    page.goto((result.save("sweep") / "report.html").absolute().as_uri())
    page.get_by_label("A row for each seed").check()
    assert column(page, "seed") == list(map(str, seeds))
    expect(page.locator("#key li")).to_have_text([f"seed = {seed}" for seed in seeds])
