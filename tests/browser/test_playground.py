"""The playground in a headless browser, by real clicks and drags. Races are made by holding answers back."""

import csv
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import jaxlogreg
from jaxlogreg.data.builtin import two_clusters
from tests.helpers import COMMAND

pytestmark = pytest.mark.slow

POINTS, CLASS_ZERO, EPOCHS, RATE = 60, 25, 40, 0.3  # most tests share these, since each new shape is compiled
SMALL = f"points={POINTS}&class_zero={CLASS_ZERO}&epochs={EPOCHS}&learning_rate={RATE}"
SLOW_RATE = 0.01
RACE = f"points={POINTS}&class_zero={CLASS_ZERO}&epochs={EPOCHS}&learning_rate={SLOW_RATE},0.1,{RATE}"
PROBE = (300, 260)
CLASS_COLOURS = ("#0072b2", "#b86e00")

in_both_browsers = pytest.mark.parametrize("playground", ["page", "firefox_page"], indirect=True)


class Playground:
    """The page as its user meets it."""

    def __init__(self, page, address):
        self.page, self.address = page, address

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, query=SMALL):
        self.page.goto(f"{self.address}?{query}")
        expect(self["#train"]).to_be_enabled()

    def fill(self, **fields):
        """By keys, since in Firefox Playwright's own `fill` appends to a number field."""
        for name, value in fields.items():
            field = self[f"[name={name}]"]
            field.press("ControlOrMeta+a")
            field.press_sequentially(str(value))

    def train(self):
        self["#train"].click()
        self.wait_for_model()

    def wait_for_model(self):
        expect(self["#progress"]).to_have_js_property("value", 1)

    def choose(self, text, name="mine.csv"):
        Path(name).write_text(text)
        self["#file"].set_input_files(name)

    def load(self, text, name="mine.csv"):
        self.choose(text, name)
        expect(self["#origin"]).to_contain_text(name)

    def hold_answers(self):
        self.page.evaluate("spy.isHolding = true")

    def release(self, index):
        self.page.wait_for_function("(index) => index < spy.held.length", arg=index)
        self.page.evaluate("(index) => spy.release(index)", index)

    def ticks(self, canvas):
        """The numbers along the x axis and along the y axis, as they were drawn."""
        texts = self.page.evaluate("(id) => spy.texts[id]", canvas)
        numbers = [each for each in texts if re.fullmatch(r"[\d.e-]+", each["text"])]
        return [[each for each in numbers if each["textAlign"] == side] for side in ("center", "right")]

    def pixel(self, x, y):
        """Where a user would point for these coordinates, going by the axes' labels."""
        box = self["#plane"].bounding_box()

        def along(ticks, side, value):
            line = np.polyfit([float(tick["text"]) for tick in ticks], [tick[side] for tick in ticks], 1)
            return box[side] + float(np.polyval(line, value))

        x_ticks, y_ticks = self.ticks("plane")
        return along(x_ticks, "x", x), along(y_ticks, "y", y)

    def add_point(self, x, y, label):
        self["#tool"].select_option(str(label))
        self.page.mouse.click(*self.pixel(x, y))

    def probe(self):
        return [float(self[f"[name=probe_{axis}]"].input_value()) for axis in "xy"]

    def probability(self):
        return float(self["#prediction"].text_content().rpartition("= ")[2])

    def export(self):
        """Saves the files, and returns the config that the page names. Playwright does not report Firefox's."""
        downloads = []
        self.page.on("download", lambda download: downloads.append(download))
        with self.page.expect_download(lambda download: download.suggested_filename.endswith(".toml")):
            self["#export"].click()
        for download in downloads:
            path = Path(download.suggested_filename)
            download.save_as(path.with_stem(f"{path.stem} (1)") if path.exists() else path)  # as a browser does
        return Path(re.search(r"jaxlogreg run (\S+\.toml)", self["#message"].text_content())[1])

    def expect_stale(self, cause):
        expect(self["#stale"]).to_be_visible()
        expect(self["#stale"]).to_contain_text(cause)
        for words in ("#prediction", "#equation"):
            expect(self[words]).to_contain_text("Stale:")

    def expect_model_of(self, points, rate=RATE):
        self.wait_for_model()
        expect(self["#stale"]).to_be_hidden()
        assert self.probability() == pytest.approx(descended(points, rate), abs=1e-3)


@pytest.fixture(scope="module")
def address():
    with subprocess.Popen([*COMMAND, "playground", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        yield next(filter(None, (re.search(r"http://127.0.0.1:\d+/", line) for line in server.stderr))).group()
        server.kill()


@pytest.fixture
def playground(request, address):
    """Chromium skips the replay of the epochs, to save time. Firefox plays it."""
    fixture = getattr(request, "param", "page")
    page = request.getfixturevalue(fixture)
    if fixture == "page":
        page.emulate_media(reduced_motion="reduce")
    page.add_init_script(path=Path(__file__).with_name("playground_spy.js"))
    return Playground(page, address)


def generated(*added, seed=0):
    table = two_clusters(POINTS, CLASS_ZERO, seed)
    return np.vstack([np.column_stack(table.columns), *added])


def descended(points, rate, probe=PROBE, epochs=EPOCHS):
    """The probe's probability after plain gradient descent on the points, divided by 100."""
    X, y, weights = np.c_[np.ones(len(points)), points[:, :2] / 100], points[:, 2], np.zeros(3)
    for _ in range(epochs):
        weights -= rate * X.T @ (expit(X @ weights) - y) / len(y)
    return expit(weights @ [1, probe[0] / 100, probe[1] / 100])


def repeated(config):
    """The probe's probability under the model that an exported config trains."""
    return jaxlogreg.run(config).best.predict_proba([PROBE])[0, 1]


def years(rows=POINTS, header="year,dose,cured"):
    """A file that is sorted by class, whose first column is far from zero."""
    random = np.random.default_rng(0)
    cured = np.arange(rows) >= 0.9 * rows if rows > POINTS else np.arange(rows) >= rows / 2
    year, dose = random.normal(2020 + cured, 1), 1e6 + random.normal(cured, 1)
    lines = [f"{a:.2f},{b:.3f},{'yes' if c else 'no'}" for a, b, c in zip(year, dose, cured, strict=True)]
    return "\n".join([header, *lines])


@in_both_browsers
def test_generate_train_drag_predict_and_share(playground):
    playground.open("")
    playground.fill(points=POINTS, class_zero=CLASS_ZERO, epochs=EPOCHS, learning_rate=RATE)
    playground["#generate"].click()
    expect(playground["#key"]).to_contain_text("class 0 (25)▲ class 1 (35)")
    playground.train()
    expect(playground["#epoch-number"]).to_have_text("40 / 40")

    mouse = playground.page.mouse
    mouse.move(*playground.pixel(*PROBE))
    mouse.down()
    mouse.move(*playground.pixel(120, 150), steps=5)
    mouse.up()
    assert playground.probe() == pytest.approx([120, 150], abs=2)
    h = descended(generated(seed=1), RATE, playground.probe())
    expect(playground["#prediction"]).to_have_text(f"class 0 · P(class 1) = {h:.3f}")
    playground.fill(probe_x=900)
    playground["#predict"].click()
    expect(playground["#message"]).to_contain_text("an X from 0 to 500")
    playground.fill(probe_x=480)
    expect(playground["#prediction"]).to_contain_text("class 1 ·")

    answer = playground["#prediction"].text_content()
    playground.page.wait_for_function("() => location.search.includes('probe_x=480')")
    playground.open(playground.page.evaluate("location.search.slice(1)"))
    playground.train()
    expect(playground["#prediction"]).to_have_text(answer)


def test_the_export_of_a_recipe_gives_the_probes_answer(playground):
    playground.open()
    playground["#online"].click()
    playground.train()
    expect(playground["#epoch-number"]).to_have_text("500 / 500")
    assert playground.probability() == round(repeated(playground.export()), 3)


def test_a_second_export_reads_its_own_points(playground):
    playground.open()
    playground.train()
    added, configs = [[450, 400, 0], [420, 450, 0]], []
    for count in (1, 2):
        playground.add_point(*added[count - 1])
        playground.expect_model_of(generated(*added[:count]))
        points = np.array(playground.page.evaluate("JSON.parse(spy.lastSent).points"))
        configs.append((playground.export(), descended(points, RATE)))
    for config, expected in configs:
        assert repeated(config) == pytest.approx(expected, abs=1e-9)


def test_the_export_repeats_the_followed_rate_at_the_epoch_shown(playground):
    playground.open(RACE)
    playground.train()
    playground["#race tbody tr"].first.click()
    assert repeated(playground.export()) == pytest.approx(descended(generated(), SLOW_RATE), abs=1e-9)
    playground["#epoch"].press("Home")
    expect(playground["#epoch-number"]).to_have_text("1 / 40")
    first_step = repeated(playground.export())
    assert first_step == pytest.approx(descended(generated(), SLOW_RATE, epochs=1), abs=1e-9)
    assert playground.probability() == round(first_step, 3)


@in_both_browsers
def test_the_url_carries_the_followed_rate(playground):
    playground.open(f"{RACE}&followed_rate=7")  # which is not in the race
    playground.train()
    playground.expect_model_of(generated())
    playground["#race tbody tr"].first.click()
    playground.page.wait_for_function(f"() => location.search.includes('followed_rate={SLOW_RATE}')")
    for _ in range(2):  # it also outlasts a visit without training
        playground.open(playground.page.evaluate("location.search.slice(1)"))
        playground.fill(probe_x=f"{PROBE[0]}.0")
        playground.page.wait_for_function(f"() => location.search.includes('probe_x={PROBE[0]}.0')")
    playground.train()
    playground.expect_model_of(generated(), SLOW_RATE)


def test_a_url_with_every_field_gives_its_points_and_settings(playground):
    rest = "optimizer=sgd&loss=cross_entropy&batch_size=full&init=zeros&probe_x=300&probe_y=260&least_squares=on"
    playground.open(f"{SMALL}&source_seed=7&{rest}")
    expect(playground["#key"]).to_contain_text("least squares")
    playground.train()
    playground.expect_model_of(generated(seed=7))


def test_a_damaged_url_can_be_recovered_from(playground):
    playground.page.goto(f"{playground.address}?{SMALL}&source_seed=x")
    expect(playground["#message"]).to_contain_text("Press Generate")
    expect(playground["#train"]).to_be_disabled()
    playground["#generate"].click()
    expect(playground["#key"]).to_contain_text("60 points")


@in_both_browsers
def test_the_slider_does_not_keep_an_old_model_after_a_point_is_added(playground):
    playground.open()
    playground.train()
    playground.hold_answers()
    playground.add_point(450, 400, 0)
    playground["#epoch"].press("Home")
    expect(playground["#epoch-number"]).to_have_text("1 / 40")
    playground.expect_stale("points changed. Training again")
    playground.release(0)
    playground.expect_model_of(generated([450, 400, 0]))


@in_both_browsers
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_point_added_during_training_is_trained_on(playground, order):
    playground.open()
    playground.hold_answers()
    playground["#train"].click()
    playground.add_point(450, 400, 0)
    playground.release(order[0])
    expect(playground["#race tbody tr"]).to_have_count(order[0])
    playground.release(order[1])
    playground.expect_model_of(generated([450, 400, 0]))


def test_a_refused_retrain_leaves_the_model_stale_until_the_changes_are_undone(playground):
    playground.open()
    playground.train()
    playground.fill(epochs=5000)
    playground.expect_stale("settings changed")
    playground.add_point(450, 400, 0)
    expect(playground["#message"]).to_contain_text("“Epochs” must be a whole number from 1 to 2,000.")
    playground.expect_stale("points changed. Press Train")
    playground.fill(epochs=EPOCHS)
    playground.hold_answers()
    playground["#undo"].click()
    playground.expect_model_of(generated())
    expect(playground["#undo"]).to_be_disabled()


def test_settings_changed_during_training_make_its_result_stale_and_export_keeps_the_results(playground):
    playground.open()
    playground.hold_answers()
    playground["#train"].click()
    playground.fill(learning_rate=2, epochs=7)
    playground.release(0)
    playground.expect_stale("settings changed")
    playground.page.evaluate("spy.isHolding = false")
    config = tomllib.loads(playground.export().read_text())
    assert (config["sweep"]["learning_rate"], config["train"]["epochs"]) == ([RATE], EPOCHS)
    expect(playground["#message"]).to_contain_text("without your later changes")


def test_late_answers_and_late_refusals_are_dropped(playground):
    playground.open()
    playground.hold_answers()
    playground["#train"].click()
    for total in (9000, 100, 80):
        playground.fill(points=total)
        playground["#generate"].click()
    for index in (3, 2, 1, 0):
        playground.release(index)
    expect(playground["#key"]).to_contain_text("80 points")
    expect(playground["#message"]).to_be_hidden()
    expect(playground["#prediction"]).to_contain_text("no model yet")

    playground.choose(years())
    playground.page.wait_for_function("() => spy.held.length === 5")
    playground["#generate"].click()
    for index in (5, 4):
        playground.release(index)
    expect(playground["#origin"]).to_have_text("On the chart: generated points.")


def test_the_url_holds_the_points_on_the_chart_and_not_the_totals_typed(playground):
    playground.open()
    playground.fill(points=20)
    expect(playground["#not-generated"]).to_be_visible()
    playground["#generate"].click()
    expect(playground["#message"]).to_contain_text("“In class 0” must be a whole number from 1 to 19")
    playground.fill(learning_rate=0.2)
    expect(playground.page).to_have_url(re.compile("learning_rate=0.2"))
    playground.page.reload()
    playground.train()
    playground.expect_model_of(generated(), rate=0.2)

    playground["#outlier"].click()
    expect(playground["#key"]).to_contain_text("61 points, 1 off the chart")
    expect(playground["#notes"]).to_contain_text("The URL does not carry added points.")
    playground.load(years())
    expect(playground["#notes"]).to_contain_text("The URL carries the settings, but not this file.")
    expect(playground.page).not_to_have_url(re.compile("points="))


@in_both_browsers
def test_a_refused_file_leaves_the_earlier_one_named_and_can_be_chosen_again(playground):
    playground.open()
    playground.load(years(), "first.csv")
    playground.choose(years(header="a,b,c").replace("yes", "yse", 1), "second.csv")
    expect(playground["#message"]).to_contain_text("second.csv was not loaded. Column 'c', row 32: 'yse' is neither")
    expect(playground["#origin"]).to_have_text("On the chart: first.csv.")
    expect(playground["#file"]).to_have_value("")  # or the browser would report no change below
    playground.load(years(header="a,b,c"), "second.csv")
    expect(playground["#key"]).to_contain_text("c = no (30)▲ c = yes (30)")
    expect(playground["#tool option"]).to_have_text(
        ["moves the probe", re.compile("adds to . no"), re.compile("adds to . yes")]
    )


def test_a_word_among_numbers_is_named_and_nothing_is_plotted_in_its_place(playground):
    playground.open()
    playground.choose(re.sub(r"\n[\d.]+", "\nunsure", years(), count=1))
    expect(playground["#message"]).to_contain_text("Column 'year', row 2: 'unsure' is not a finite number")
    expect(playground["#origin"]).to_have_text("On the chart: generated points.")


def test_no_header_gaps_columns_and_a_large_file(playground, clean_csv):
    playground.open()
    playground.choose(years().partition("\n")[2])
    expect(playground["#message"]).to_contain_text("tick “No header”")
    playground["#no-header"].check()
    expect(playground["#origin"]).to_contain_text("mine.csv, read with no header")
    playground["#no-header"].uncheck()

    playground.load(clean_csv.read_text(), "passengers.csv")
    expect(playground["#notes"]).to_contain_text("18 rows with a gap")
    playground["#x-column"].select_option("fare")
    expect(playground["#y-column"]).to_have_value("age")

    playground.load("a,b,c\n1,2,0\n2,4,1\n3,5,0\n", "tiny.csv")
    playground["#x-column"].select_option("c")
    expect(playground["#message"]).to_contain_text("cannot be both the class and an axis")
    expect(playground["#x-column"]).to_have_value("a")

    playground.choose("1,2,0\n" * 400_000, "large.csv")
    expect(playground["#message"]).to_contain_text("over the limit of 2 MB")


@in_both_browsers
def test_only_a_plain_click_inside_the_axes_adds_a_point_and_it_lands_under_the_pointer(playground):
    playground.open()
    playground["#tool"].select_option("1")
    mouse, target = playground.page.mouse, playground.pixel(100, 400)
    mouse.click(*playground.pixel(-12, 400))
    mouse.click(*playground.pixel(100, -12))
    playground["#predict"].click()
    expect(playground["#message"]).to_be_visible()
    assert playground.pixel(100, 400) == target
    mouse.click(*target)
    playground.add_point(50, 50, 0)
    playground["#undo"].click()
    playground.train()
    *_, added = playground.page.evaluate("JSON.parse(spy.lastSent).points")
    assert added[:2] == pytest.approx([100, 400], abs=2) and added[2] == 1
    mouse.click(*target, button="right")
    expect(playground["#key"]).to_contain_text("61 points")


def test_no_point_is_added_past_the_limit(playground):
    playground.open("points=5000")
    playground.add_point(100, 400, 1)
    expect(playground["#message"]).to_contain_text("at most 5,000 points")
    expect(playground["#key"]).to_contain_text("5,000 points")


def test_with_years_the_equation_gives_the_probes_answer_and_the_ticks_differ(playground):
    playground.open()
    playground.load(years(header="<b>year</b>,=dose,cured"))
    playground.train()
    equation = playground["#equation"].text_content().replace("−", "-").replace(" ", "")
    terms = re.fullmatch(r"h=σ\((.+?)([+-][^·]+)·<b>year</b>(.+)·=dose\)", equation).groups()
    h = expit(np.dot([float(term) for term in terms], [1, *playground.probe()]))
    assert 0.1 < h < 0.9 and round(h, 3) == playground.probability()
    for ticks in playground.ticks("plane"):
        steps = np.diff([float(tick["text"]) for tick in ticks])
        assert steps.min() > 0 and steps == pytest.approx(steps[0])

    playground.export()
    with next(Path().glob("points-*.csv")).open() as file:
        assert next(csv.reader(file)) == ["<b>year</b>", "'=dose", "cured"]


def test_the_logistic_panel_draws_every_row_of_a_sorted_file(playground):
    playground.open()
    playground.load(years(rows=1000))
    playground.train()
    fills = playground.page.evaluate("spy.fills['logistic-chart']")
    assert [fills[colour] for colour in CLASS_COLOURS] == [900, 100]


def test_a_rate_that_is_far_too_large_is_drawn_when_followed_and_named_when_not(playground):
    playground.open()
    playground.fill(learning_rate="0.01,0.1,1000")
    playground.train()
    expect(playground["#race tbody button"]).to_have_text(["0.01", "0.1", "1000"])
    expect(playground["#loss-caption"]).to_contain_text("Rate 1000 goes off the chart")
    playground["#race tbody tr"].last.click()
    expect(playground["#loss-caption"]).to_be_empty()
    loss = float(playground["#race .followed td"].nth(2).text_content())
    labels = [float(tick["text"]) for tick in playground.ticks("loss-chart")[1]]
    assert 10 < loss < 2 * labels[-1] - labels[-2]

    playground.fill(learning_rate="0.01 0.1 1e308")
    playground.train()
    playground["#race tbody tr"].last.click()
    expect(playground["#loss-caption"]).to_contain_text("Rate 1e+308 overflows in epoch")
    expect(playground["#prediction"]).to_contain_text("overflowed")


def test_decimal_commas_are_not_taken_for_lists_of_rates(playground):
    playground.open()
    for rates in ("0,5", "1,5; 2,5", "1,05"):
        playground.fill(learning_rate=rates)
        playground["#train"].click()
        expect(playground["#message"]).to_contain_text("as in 0.01, 0.1, 1.")


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (390, 844)])
def test_the_chart_and_the_probes_answer_are_in_view_together(playground, width, height):
    playground.page.set_viewport_size({"width": width, "height": height})
    playground.open()
    playground.load(years())
    playground.train()
    for part in ("#plane", "#prediction"):
        expect(playground[part]).to_be_in_viewport(ratio=0.99)
    playground.page.evaluate("scrollTo(0, 0)")
    expect(playground["#prediction"]).to_be_in_viewport(ratio=1)
    assert playground.page.evaluate("document.documentElement.scrollWidth") <= width


def test_points_that_coincide_are_owned_up_to_and_long_names_keep_what_differs(playground):
    names = [
        f"Blood pressure in the morning of the {visit} visit to the clinic in the town" * 2
        for visit in ("first", "last")
    ]
    rows = [f"{at % 2},{at % 3},{at // 6 % 2}" for at in range(24)]
    playground.open()
    playground.load("\n".join([",".join([*names, "ill"]), *rows]))
    expect(playground["#key"]).to_contain_text("Equal points coincide, so there are 12 marks.")
    drawn = [each["text"] for texts in playground.page.evaluate("spy.texts").values() for each in texts]
    assert {"…first", "…last"} <= {text.split()[0] for text in drawn}


TWELVE_ROWS = "size,age,diagnosis_of_the_tumour\n" + "".join(
    f"{size},{age},{'malignant' if ill == '1' else 'benign'}\n"
    for size, age, ill in zip(
        range(1, 13), [30, 62, 41, 55, 38, 47, 52, 35, 66, 44, 58, 49], "000010101111", strict=True
    )
)


def test_an_outlier_leaves_a_files_logistic_line_where_it_was_and_the_export_repeats_that(playground):
    playground.open("learning_rate=0.3&epochs=300")
    playground.load(TWELVE_ROWS)
    playground.fill(probe_x=9, probe_y=50)
    playground.train()
    before = playground.probability()
    playground["#outlier"].click()
    expect(playground["#key"]).to_contain_text("13 points")
    playground.wait_for_model()
    expect(playground["#stale"]).to_be_hidden()
    assert 0.7 < before < 0.95 and playground.probability() == pytest.approx(before, abs=0.02)
    model = jaxlogreg.run(playground.export()).best
    assert expit(model.intercept + model.coef @ [9, 50]) == pytest.approx(playground.probability(), abs=1e-3)


def test_an_outlier_lies_on_its_own_side_when_the_columns_are_correlated(playground):
    """The ill are taller, but at a given weight it is the shorter who are ill."""
    heights = np.repeat([150, 160, 170, 180], 3)
    excess = np.tile([-4, 0, 4], 4)
    ill = excess + (heights - 165) / 10 > 0
    rows = (
        f"{height},{height - 100 + more},{label:d}" for height, more, label in zip(heights, excess, ill, strict=True)
    )
    playground.open("learning_rate=3&epochs=300")
    playground.load("\n".join(["height,weight,ill", *rows]))
    playground.fill(probe_x=155, probe_y=62)
    playground.train()
    before = playground.probability()
    for count in (13, 14):
        playground["#outlier"].click()
        expect(playground["#key"]).to_contain_text(f"{count} points")
        expect(playground["#stale"]).to_be_hidden()
        assert before > 0.9 and playground.probability() == pytest.approx(before, abs=0.02)


def test_added_points_follow_a_swap_of_the_axes_and_can_still_be_undone(playground):
    playground.open()
    playground.load(TWELVE_ROWS)
    playground.add_point(3, 60, 1)
    playground["#x-column"].select_option("age")
    expect(playground["#y-column"]).to_have_value("size")
    playground.train()
    assert playground.page.evaluate("JSON.parse(spy.lastSent).points")[-1] == pytest.approx([60, 3, 1], abs=0.3)
    playground["#undo"].click()
    expect(playground["#key"]).to_contain_text("12 points")


def test_at_1024_pixels_the_race_is_whole_and_the_click_tool_names_each_class(playground):
    playground.page.set_viewport_size({"width": 1024, "height": 768})
    playground.open(RACE)
    playground.load(TWELVE_ROWS)
    playground.fill(learning_rate="0.0000123456, 0.3, 1e300")
    playground.train()
    race, panel = (playground[part].bounding_box() for part in ("#race", "#curves"))
    assert race["x"] + race["width"] < panel["x"] + panel["width"] <= 1024
    expect(playground["#tool option"]).to_have_text(["moves the probe", "adds to ● benign", "adds to ▲ malignant"])
    playground.load(re.sub("(?=benign|malignant)", "found by the biopsy to be ", TWELVE_ROWS), "long.csv")
    expect(playground["#tool option"]).to_have_text(["moves the probe", "adds to ● …benign", "adds to ▲ …malignant"])
