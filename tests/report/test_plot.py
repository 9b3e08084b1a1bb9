"""`plot`, notebooks, and what all figures share."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxlogreg
from jaxlogreg import InputError
from jaxlogreg.report import labels
from tests.helpers import problem
from tests.report.reading import axes_of, clipped, legend, ticks

X, y = problem(columns=2)


def gradient(theta, X, y):
    return X.T @ (1 / (1 + np.exp(-X @ theta)) - y) / len(y)


RESULTS = {
    "zones": lambda: jaxlogreg.sweep(X, y, learning_rate=[1e-4, 0.1, 1e3], l2=[0.01, 0.1], epochs=5),
    "coefficients": lambda: jaxlogreg.bootstrap(X, y, replicates=20),
    "path": lambda: jaxlogreg.path(X, y, l1=[0.0, 0.01, 0.1]),
    "cross_validation": lambda: jaxlogreg.cross_validate(X, y, l2=[0.01, 0.1, 1]),
    "step_sizes": lambda: jaxlogreg.check_gradients(gradient=gradient),
}


@pytest.mark.slow
@pytest.mark.parametrize("main", RESULTS)
def test_a_result_draws_the_figures_of_its_report_with_nothing_clipped(main):
    result = RESULTS[main]()
    assert result.figures[0] == main
    for name in result.figures:
        assert clipped(result.plot(name)) == []
    images = re.findall(r'base64,([^"]+)', (result.save("saved") / "report.html").read_text())
    assert len(images) == len(result.figures)
    assert re.findall(r'base64,([^"]+)', result._repr_html_()) == images[:1]
    assert "mathdefault" not in "".join(base64.b64decode(image).decode() for image in images)


def test_a_figure_goes_on_the_users_axes_and_leaves_the_rest_alone():
    figure, (left, right) = plt.subplots(1, 2)
    assert jaxlogreg.fit(X, y).plot("roc", ax=right) is figure
    assert right.get_xlabel() == "false positive rate" and right.lines and not left.lines
    assert len(plt.get_fignums()) == 1 and figure.axes == [left, right]


def test_a_wrong_name_or_wrong_axes_are_explained():
    model = jaxlogreg.fit(X, y)
    with pytest.raises(InputError, match=r"no figure 'gap'.*coefficients.*confusion"):
        model.plot("gap")
    with pytest.raises(InputError, match="one matplotlib Axes"):
        model.plot(ax=plt.subplots(2)[1])


def test_a_loaded_model_plots_its_coefficients_in_their_own_units():
    model = jaxlogreg.load(jaxlogreg.fit(X * [1, 50], y).save("model.json"))
    axes = axes_of(model)
    assert axes.get_xlabel() == "log-odds per unit"
    assert sorted(axes.lines[1].get_xdata()) == pytest.approx(sorted(model.coef))


def test_finite_differences_close_in_on_a_right_gradient_and_stay_off_a_wrong_one():
    axes = axes_of(jaxlogreg.check_gradients(gradient=lambda *rows: 1.01 * gradient(*rows)))
    errors = {
        name: dict(zip(*line.get_data(), strict=True)) for name, line in zip(legend(axes), axes.lines, strict=True)
    }
    assert min(errors["yours"].values()) == pytest.approx(0.01, rel=0.2)
    right = list(errors["(h − y)·x"].values())
    assert min(right) < 1e-9 < 1e-6 < right[0]
    assert right[-1] / right[-2] == pytest.approx(100, rel=0.05)  # the square of a step ten times as long


def test_long_names_are_whole_or_distinct_and_stay_text():
    long = "blood_pressure_of_the_patient_in_the_morning_before_breakfast_{}" + "_and_before_any_medicine" * 3
    names = [long.format("left"), long.format("right"), "Number of earlier admissions to hospital", "$a$ or $b$", "_x"]
    X, y = problem(columns=5)
    for result in (jaxlogreg.fit(pd.DataFrame(X, columns=names), y), jaxlogreg.path(pd.DataFrame(X, columns=names), y)):
        figure = result.plot()
        (axes,) = figure.axes
        texts = axes.get_legend().get_texts() if axes.get_legend() else axes.get_yticklabels()
        shown = [text.get_text() for text in texts]
        assert set(names[2:]) < {name.replace("\n", " ") for name in shown}
        assert [sum(side in name.replace("\n", "") for name in shown) for side in ("left", "right")] == [1, 1]
        assert clipped(figure) == [] and not any(text.get_parse_math() for text in texts)


@given(st.lists(st.text("ab_ ", min_size=1, max_size=60).filter(lambda name: name == name.strip()), unique=True))
def test_labels_fit_their_room_and_different_names_never_look_alike(names):
    wrapped = labels.wrapped(names, width=9, lines=2)
    assert len(set(wrapped)) == len(names)
    assert all(len(label.split("\n")) <= 2 and max(map(len, label.split("\n"))) <= 9 for label in wrapped)


@pytest.mark.parametrize(
    "label",
    [
        "comp.sys.ibm.pc.\nhardware: pc4",
        "home_town\n[東京都千代田区]",
        "momentum, rate \n2.512e-05",
        "the share of \nfollow-up_visits",
    ],
)
def test_a_label_breaks_at_the_best_place_that_it_has(label):
    assert labels.wrapped([label.replace("\n", "")], width=22) == [label.replace(" \n", "\n")]


def test_long_class_names_do_not_run_into_the_axis_labels():
    X, y = problem(classes=3)
    axes = axes_of(
        jaxlogreg.fit(X, np.array(["Strongly disagree", "No opinion at all", "Strongly agree"])[y]), "confusion"
    )
    assert clipped(axes.figure) == [] and "Strongly\ndisagree" in ticks(axes.yaxis)
    for axis in (axes.xaxis, axes.yaxis):
        assert not any(
            tick.get_window_extent().overlaps(axis.label.get_window_extent()) for tick in axis.get_ticklabels()
        )


def test_drawing_in_several_threads_changes_no_setting_of_matplotlib():
    before, model = dict(matplotlib.rcParams.copy()), jaxlogreg.fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        pages = set(pool.map(lambda _: model._repr_html_(), range(8)))
    assert len(pages) == 1 and dict(matplotlib.rcParams.copy()) == before


def test_two_models_on_the_same_axes_keep_the_title_and_can_be_told_apart():
    axes = plt.subplots()[1]
    axes.set_title("Mine")
    for columns in (X, X[:, :1]):
        jaxlogreg.fit(columns, y).plot("roc", ax=axes)
    assert axes.get_title() == "Mine" and len(set(legend(axes))) == 2
    assert len({handle.get_color() for handle in axes.get_legend().legend_handles}) == 2
