"""What the figures and tables of exact fits show."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

import jaxlogreg
from jaxlogreg.plan.weights import resample
from jaxlogreg.report.coefficients import Coefficients
from jaxlogreg.results import calibration
from tests.helpers import problem
from tests.report.reading import axes_of, clipped, legend, overprinted, scope, ticks, words

COUNTS = pd.DataFrame({"sex": ["f", "f", "m", "m"], "survived": [0, 1, 0, 1], "n": [81, 233, 468, 109]})
SHARES = [109 / 577, 233 / 314]


def test_tied_predictions_are_calibrated_in_any_order_and_as_counts():
    rows = COUNTS.loc[COUNTS.index.repeat(COUNTS.n), ["sex", "survived"]]
    models = [
        jaxlogreg.fit(each, "survived") for each in (rows.sort_values("survived"), rows.sample(frac=1, random_state=0))
    ]
    for model in [*models, jaxlogreg.fit(COUNTS, "survived", weights="n")]:
        np.testing.assert_allclose(axes_of(model, "calibration").lines[1].get_data(), [SHARES, SHARES], rtol=1e-6)


@given(st.integers(0, 1000), st.integers(2, 60))
def test_calibration_ignores_the_order_of_the_rows_and_loses_none(seed, distinct):
    random = np.random.default_rng(seed)
    claimed, weights = random.choice(random.random(distinct) ** 3, 300), random.integers(1, 4, 300)
    happened = random.random(300) < claimed
    order = np.argsort(happened)
    points = calibration.points(claimed, happened, weights)
    unfolded = calibration.points(
        *(each[order].repeat(weights[order]) for each in (claimed, happened)), np.ones(weights.sum())
    )
    np.testing.assert_allclose(points[:2], unfolded[:2])
    assert np.all(np.diff(points.claimed) > 0)


def test_the_calibration_of_a_rare_outcome_spreads_over_its_axes():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    axes = axes_of(jaxlogreg.fit(X, random.random(20_000) < expit(X[:, 0] - 5.5)), "calibration")
    claimed = axes.lines[1].get_xdata()
    assert len(claimed) == 10 and np.ptp(claimed) > 0.6 * np.ptp(axes.get_xlim())
    assert "range of the points" in scope(axes)


def test_a_lasso_lists_the_survivors_of_both_choices_largest_first():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 250))
    y = random.random(300) < expit(3 * X[:, 249] - 1.5 * X[:, 220])
    result = jaxlogreg.cross_validate(X, y, l1=[0.2, 0.06, 0.045, 0.03], folds=3)
    sizes = np.maximum(abs(result.best.coef), abs(result.simplest.coef)) * X.std(0)
    survivors = [f"x{at + 1}" for at in np.argsort(-sizes) if sizes[at]]
    assert result.simplest_index != result.best_index and survivors[:2] == ["x250", "x221"]

    page = (result.save("saved") / "report.html").read_text()
    table = page[page.index("<h2>Coefficients") : page.index("<h2>Predictions")]
    assert re.findall(r">(x\d+)<", table) == survivors and "one_standard_error" in table
    assert f"{len(survivors)} of 250 coefficients" in table
    assert ticks(axes_of(result, "coefficients").yaxis) == survivors[:25]
    assert "x250" in repr(result.best) and "are zero are not listed" in repr(result.best)


def test_each_choice_of_strength_stands_beside_its_own_test_score():
    X, y = problem(400)
    split = np.where(np.arange(400) < 300, "train", "test")
    result = jaxlogreg.cross_validate(X, y, l2=list(np.geomspace(1e-3, 1, 12)), split=split)
    for model, sentence in zip((result.best, result.simplest), result.answer.split("The strongest"), strict=True):
        assert f"l2 = {model.details['settings']['l2']:.4g}" in sentence
        assert f"{log_loss(y[300:], model.predict_proba(X[300:])):.4g}" in sentence


def test_a_slice_of_an_elastic_net_is_named_and_has_its_own_line():
    X, y = problem(150)
    result = jaxlogreg.cross_validate(X, y, l1=[1e-3, 0.01, 0.03], l2=list(np.geomspace(1e-3, 0.3, 8)))
    held = result.l1[result.best_index]
    assert result.l1[result.simplest_index] != held
    table = result.summary().to_pandas()
    least = table.loc[result.best_index]
    own = table[(table.l1 == held) & (table.log_loss <= least.log_loss + least.std_error)].l2.max()
    axes = axes_of(result)
    assert f"l1 = {held:g}" in scope(axes) and legend(axes)[1] == "one standard error, in this slice"
    assert axes.lines[-1].get_xdata()[0] == own


@pytest.mark.parametrize("classes", [15, 24])
def test_many_classes_each_have_a_colour_or_the_choice_is_stated(classes):
    X = np.random.default_rng(0).normal(size=(480, 2))
    model = jaxlogreg.fit(X, np.arange(480) % classes, l2=0.1)
    for name in ("roc", "boundary"):
        axes = axes_of(model, name)
        colours = {handle.get_color() for handle in axes.get_legend().legend_handles}
        assert len(colours) == len(legend(axes)) == min(classes, 20)
        assert (f"of {classes} classes" in scope(axes)) == (classes > 20)


def test_a_bootstrap_whose_replicates_all_fail_promises_no_bars():
    X = np.repeat(np.eye(30)[:, 1:], 2, axis=0)
    result = jaxlogreg.bootstrap(X, np.arange(60) % 2, replicates=5)
    figure = result.plot()
    assert result.failed.all() and "no intervals" in result.answer
    assert "no intervals" in words(figure) and "Bars" not in words(figure) and not figure.axes[0].collections


def test_a_bootstrap_says_when_its_bars_leave_replicates_out():
    rows = np.arange(60)
    result = jaxlogreg.bootstrap(np.c_[rows % 7, rows < 2], rows % 2, replicates=50)
    lacking = ~resample(np.ones(60), 0, range(50))[:, :2].any(1)
    assert f"{lacking.sum()} of the 50 replicates have no estimate" in scope(axes_of(result))


def test_rows_that_coincide_are_drawn_by_their_number_in_each_class():
    rows = COUNTS.loc[COUNTS.index.repeat(COUNTS.n), ["sex", "survived"]]
    successes = pd.DataFrame({"sex": ["f", "m"], "survived": [233, 109], "n": [314, 577]})
    for model in (jaxlogreg.fit(rows, "survived"), jaxlogreg.fit(successes, "survived", out_of="n")):
        axes = axes_of(model, "boundary")
        areas = np.concatenate([marks.get_sizes() for marks in axes.collections])
        assert areas / areas.max() == pytest.approx(np.array([81, 468, 233, 109]) / 468) and "area" in scope(axes)


def test_a_rare_class_is_among_the_rows_that_are_drawn():
    X = np.random.default_rng(0).normal(size=(30_000, 1))
    axes = axes_of(jaxlogreg.fit(X, np.arange(30_000) < 12), "boundary")
    assert sorted(axes.lines[-1].get_xdata()) == sorted(X[:12, 0]) and axes.get_ylim()[1] >= 1


def test_a_japanese_name_wraps_by_its_drawn_width_and_others_between_words():
    X, y = problem()
    names = ["入院前三か月間における救急外来の受診回数", "Pneumonoultramicroscopicsilicosis of the left lung", "age"]
    axes = axes_of(jaxlogreg.fit(pd.DataFrame(X, columns=names), y))
    assert axes.get_position().width > 0.4
    assert {f"{names[0][:11]}\n{names[0][11:]}", "Pneumonoultramicrosco\npicsilicosis of the\nleft lung"} < set(
        ticks(axes.yaxis)
    )


@pytest.mark.slow
def test_a_lasso_names_only_its_survivors_and_a_crowded_confusion_matrix_has_a_scale():
    X, y = problem(columns=2)
    result = jaxlogreg.cross_validate(np.c_[X, np.random.default_rng(1).standard_normal((200, 12))], y, l1="auto")
    named = [name for name in legend(axes_of(result, "path")) if name.startswith("x")]
    assert named and all(result.best.coef[int(name[1:]) - 1] for name in named)
    (scale,) = axes_of(jaxlogreg.fit(*problem(600, classes=20), l2=0.1), "confusion").child_axes
    assert scale.get_xlim() == (0, 1) and "share" in scale.get_xlabel()


@pytest.mark.slow
def test_many_long_class_names_are_whole_beside_the_confusion_matrix_and_numbered_under_it():
    X, y = problem(600, classes=20)
    names = np.array([f"talk.politics.{letter * 5}" for letter in "abcdefghijklnopqrstu"])
    axes = axes_of(jaxlogreg.fit(X, names[y], l2=0.1), "confusion")
    assert ticks(axes.yaxis) == [f"{name} ({at + 1})" for at, name in enumerate(names)]
    assert ticks(axes.xaxis) == [str(at + 1) for at in axes.get_xticks()]
    assert not overprinted(axes.xaxis) and not overprinted(axes.yaxis) and clipped(axes.figure) == []
    assert axes.child_axes[0].get_window_extent().y1 < axes.xaxis.label.get_window_extent().y0


def test_two_long_class_names_lie_level_under_the_confusion_matrix():
    X, y = problem()
    axes = axes_of(jaxlogreg.fit(X, np.where(y, "cancelled the subscription", "stayed")), "confusion")
    assert ticks(axes.xaxis) == ["cancelled the\nsubscription", "stayed"]
    assert not axes.get_xticklabels()[0].get_rotation() and not overprinted(axes.xaxis)


def test_a_count_of_thousands_of_coefficients_has_its_comma():
    X, y = problem(columns=1200)
    model = jaxlogreg.fit(X * (np.arange(1200) > 0), y, l2=1.0)
    assert Coefficients(model).listing(model.summary(), "").scope.startswith("1,199 of 1,200 coefficients")


def test_a_table_says_when_it_is_reordered_or_leaves_out_the_intercepts():
    def listing(X, y):
        model = jaxlogreg.fit(X, y, l2=1.0)
        return Coefficients(model).listing(model.summary(), "coefficients.csv")

    assert listing(*problem(columns=200)).scope.startswith("The largest comes first. coefficients.csv")
    table, said = listing(problem()[0], np.arange(200) % 60)
    assert "intercept" not in table["term"].to_pylist() and "The 60 intercepts are left out." in said


def test_a_path_that_validation_rows_chose_from_speaks_of_no_folds():
    result = jaxlogreg.cross_validate(*problem(), l2=[1.0, 0.1], validation=0.2)
    assert "folds" not in words(result.plot("path"))
