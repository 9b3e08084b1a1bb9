"""The sweep's answer: its rule, its labels and its curves."""

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import datasets
from sklearn.metrics import log_loss

import jaxlogreg
from tests.helpers import ALL_ROWS, problem

GRID = {"optimizer": ["sgd", "momentum", "adam"], "learning_rate": {"log": [1e-4, 100], "count": 31}, "seed": [0, 1, 2]}
X, y = problem(300)


@pytest.fixture(scope="module")
def tumours():
    return [jaxlogreg.sweep("breast_cancer", l2=1e-3, split_seed=seed, **GRID) for seed in range(6)]


@pytest.mark.slow
def test_the_best_rate_hardly_moves_with_the_split(tumours):
    rates = [[advice["learning_rate"] for advice in result.optimizers.values()] for result in tumours]
    assert np.ptp(np.log10(rates), axis=0).max() < 0.6


@pytest.mark.slow
def test_labels_and_advice_are_true_to_the_gap(tumours):
    result = tumours[0]
    trials = result.gaps.to_pandas().assign(excess=lambda table: table.gap / table.optimum)
    assert (trials[trials.status == "converged"].excess <= 0.01).all()
    assert (trials[trials.status == "slow"].excess > 0.01).all() and result.best.details["status"] == "converged"
    for name, advice in result.optimizers.items():
        own = trials[trials.optimizer == name]
        assert advice["learning_rate"] == own.groupby("learning_rate").late_gap.mean().idxmin()
        assert advice["low"] <= advice["learning_rate"] <= advice["high"] < advice["unstable_from"]
        assert "slow" not in set(own[own.learning_rate > advice["learning_rate"]].status)
        assert (
            advice["steps_to_target"]
            == own[own.learning_rate == advice["learning_rate"]].steps_to_target.fillna(np.inf).median()
        )
    assert "The exact fit scores" in result.answer and 0 < result.ranking.tied.sum() < 10


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
@pytest.mark.slow
def test_with_no_minimum_folds_choose_a_stable_setting_that_predicts_well(load):
    for seed in range(6):
        result = jaxlogreg.sweep(*load(return_X_y=True), split_seed=seed, **GRID)
        assert result.best.details["test"]["log_loss"] < 0.4 and result.chosen.is_stable
    assert "4-fold" in result.answer and len(result.trials) == len(result.coef) == 279


def test_a_minimum_that_overfits_is_passed_over_but_still_sets_the_best_rate():
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 80))
    y = 0.6 * X[:, :5].sum(1) + random.logistic(size=600) > 0
    result = jaxlogreg.sweep(X, y, learning_rate=GRID["learning_rate"])
    assert "overfits, so add or raise l2" in result.answer
    assert result.best.details["settings"]["learning_rate"] < result.optimizers["sgd"]["learning_rate"] / 3
    assert result.best.details["test"]["log_loss"] < result.exact_test["log_loss"]
    nearest = jaxlogreg.sweep(X, y, learning_rate=GRID["learning_rate"], select="objective")
    assert nearest.best.details["settings"]["learning_rate"] == result.optimizers["sgd"]["learning_rate"]


def test_gross_overfitting_is_seen_though_a_few_rows_hold_all_of_it():
    result = jaxlogreg.sweep("breast_cancer", l2=1e-6, split_seed=1, **GRID)
    assert result.best.details["test"]["log_loss"] < 0.4 and "overfits" in result.answer


def test_a_noisy_largest_rate_is_no_reason_to_go_larger_and_no_untried_rate_is_advised():
    result = jaxlogreg.sweep(X, y, learning_rate=[1e-3, 3], epochs=10)
    assert result.optimizers["sgd"]["learning_rate"] == 3 and result.edge is None and "between" not in str(result)


def test_the_score_is_the_mean_gap_over_the_last_quarter(tumours):
    curves = tumours[0].curves.to_pandas()
    late = curves[curves.step > 0.75 * curves.groupby("trial").step.transform("max")].groupby("trial").gap.mean()
    is_finite = np.array(tumours[0].statuses) != "diverged"
    assert_allclose(np.array(tumours[0].gaps["late_gap"])[is_finite], late[is_finite], rtol=1e-4)


def test_a_first_step_that_overshoots_does_not_rule_out_the_best_rate():
    result = jaxlogreg.sweep(
        "two_clusters", scale=0.01, batch_size="full", epochs=100, learning_rate=[0.01, 0.1, 1, 10]
    )
    assert result.statuses == ["slow", "slow", "slow", "unstable"] and result.chosen.rate == 1


@pytest.mark.slow
def test_one_more_row_hardly_moves_the_advice():
    keys = {"optimizer": ["sgd", "adam"], "learning_rate": "auto", "seed": [0, 1, 2], "l2": 1e-3, **ALL_ROWS}
    tables = [jaxlogreg.sweep(X[:rows], y[:rows], **keys).rates.to_pandas() for rows in (256, 257, 270)]
    assert np.ptp(np.log10([table[["learning_rate", "low", "high"]] for table in tables]), 0).max() < 0.21


@pytest.mark.parametrize("keys", [{}, {"select": "validation"}, {"loss": "squared_error"}])
def test_nothing_converges_on_separated_classes(keys):
    result = jaxlogreg.sweep(X, X[:, 0] > 0, learning_rate=[0.3, 3, 30], schedule="cosine", epochs=300, **keys)
    assert "converged" not in result.statuses and "separation" in str(result)


def test_with_no_known_minimum_a_trial_converges_where_its_gradient_vanishes():
    result = jaxlogreg.sweep(X, y, loss="squared_error", learning_rate=[0.01, 10], batch_size="full", epochs=300)
    assert result.statuses == ["slow", "converged"]


@pytest.mark.parametrize(
    ("labels", "keys", "words"),
    [
        (y, {"learning_rate": [1e-12, 1e-11, 1e-10]}, "Try larger rates, above 1e-10"),
        (y, {"learning_rate": [1e-4, 1e-3, 3e-3]}, "Try larger rates, above 0.003"),
        (y, {"learning_rate": [0.6, 0.7], "batch_size": 4}, "Try smaller rates, below 0.6"),
        (y, {}, "Only one setting was tried"),
        (np.arange(300) % 2, {"learning_rate": [0.01, 0.1, 1]}, "No setting's log-loss is clearly under"),
    ],
)
def test_a_sweep_that_cannot_advise_gives_no_safe_range(labels, keys, words):
    result = jaxlogreg.sweep(X, labels, l2=1e-3, **keys)
    assert words in result.answer and "Use " not in result.answer
    assert result.optimizers["sgd"]["low"] is None is result.optimizers["sgd"]["high"]
    assert all(each.zone.value != "safe" for each in result.findings.settings)


def test_the_answer_states_what_the_rate_depends_on():
    result = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1], batch_size=16, epochs=7, **ALL_ROWS)
    assert "standardised columns" in result.answer and "batch size of 16 and 7 epochs" in result.answer
    assert_allclose(result.scaling, [X.mean(0), X.std(0)])


def test_selecting_by_validation_uses_that_split_alone_and_its_ties_are_monotonic():
    result = jaxlogreg.sweep(X, y, learning_rate=[1e-4, 0.1, 0.2, 300], seed=[0, 1], l2=1e-3, select="validation")
    _, validation, test = result.data.split
    losses = np.logaddexp(0, (1 - 2 * y[validation]) * (result.coef @ X[validation].T + result.intercept[:, None]))
    by_rate = losses.reshape(4, 2, -1).mean(1)
    order = by_rate.mean(1).argsort()
    differences = (by_rate - by_rate[order[0]])[order[:3]]
    tied = differences.mean(1) <= 2 * differences.std(1, ddof=1) / np.sqrt(len(validation))
    assert_allclose(result.summary()["validation_loss"], by_rate.mean(1)[order], rtol=1e-4)
    assert list(result.ranking.tied) == [*tied, False] == [True, True, False, False]
    assert result.best.details["test"]["log_loss"] == pytest.approx(
        log_loss(y[test], result.best.predict_proba(X[test]))
    )


def test_different_objectives_are_compared_on_held_out_rows_and_each_has_its_own_rates():
    result = jaxlogreg.sweep(X, y, learning_rate=[0.003, 0.03, 0.3], l2=[1e-3, 3.0])
    assert result.best.details["settings"]["l2"] == 1e-3 and "for each objective" in result.answer
    weak, strong = result.rates.to_pylist()
    assert (weak["l2"], strong["l2"]) == (1e-3, 3) and weak["learning_rate"] >= strong["learning_rate"]


def test_early_stopping_far_from_the_optimum_is_not_convergence():
    result = jaxlogreg.sweep(*problem(100, 30), learning_rate=0.3, patience=3, epochs=200, l2=1e-4)
    assert result.statuses == ["slow"] and result.final_gaps[0] > result.optimum.objective[0]


def test_a_threshold_is_chosen_by_accuracy_and_ignored_settings_count_once():
    result = jaxlogreg.sweep(X, y, optimizer=["sgd", "momentum"], momentum=[0.5, 0.9], threshold=[0.02, 0.5, 0.98])
    assert result.best.threshold == 0.5 and len(result.trials) == 12
    assert len(result.summary()) == sum(result.status_counts.values()) == 9


def test_each_optimizer_is_warned_of_the_grids_edge():
    notes = jaxlogreg.sweep(X, y, optimizer=["sgd", "momentum"], learning_rate=[0.03, 0.1], **ALL_ROWS, epochs=30).notes
    assert "sgd is the largest tried" in " ".join(notes) and "momentum is the smallest tried" in " ".join(notes)


def test_ones_own_split_as_a_column_or_an_array():
    parts = np.resize(["train", "Train", "validation", "test", "train"], 300)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, part=parts)
    by_name, by_array = jaxlogreg.sweep(frame, "y", split="part"), jaxlogreg.sweep(X, y, split=parts)
    is_train = np.char.lower(parts) == "train"
    assert_allclose(by_name.coef, by_array.coef)
    assert_allclose(by_array.coef, jaxlogreg.sweep(X[is_train], y[is_train], **ALL_ROWS).coef, rtol=1e-5)
    assert by_array.best.details["test"]["log_loss"] == pytest.approx(
        log_loss(y[3::5], by_array.best.predict_proba(X[3::5]))
    )
    assert_allclose(jaxlogreg.fit(X, y, split=parts).coef, jaxlogreg.fit(X[is_train], y[is_train]).coef)


def true_measures(X, y, points, l1, l2):
    rows = np.c_[np.ones(len(y)), X]
    z, coef = points @ rows.T, points * (np.arange(rows.shape[1]) > 0)
    objective = np.logaddexp(0, (1 - 2 * y) * z).mean(1) + np.sum(l1 * np.abs(coef) + l2 / 2 * coef**2, 1)
    slope, bound = (expit(z) - y) @ rows / len(y) + l2 * coef, l1 * (np.arange(rows.shape[1]) > 0)
    return objective, np.linalg.norm(
        np.where(coef == 0, slope - slope.clip(-bound, bound), slope + l1 * np.sign(coef)), axis=1
    )


@pytest.mark.parametrize("l1", [0, 0.02])
def test_curves_start_at_zero_see_inside_the_first_epoch_and_match_numpy(l1):
    keys = {"l1": l1, "l2": 0.01, "scale": "none"}
    result = jaxlogreg.sweep(X, y, batch_size=8, steps=100, dtype="float64", **keys, **ALL_ROWS)
    curve = result.curves.to_pandas()
    assert list(curve.step[:9]) == list(range(9)) and curve.step.iloc[-1] == 100 and (np.diff(curve.step) > 0).all()
    objective, norm = true_measures(X, y, result.trained.checkpoints[0, : len(curve), 0], l1, 0.01)
    assert_allclose(curve.objective, objective, rtol=1e-8)
    assert_allclose(curve.gap, objective - jaxlogreg.fit(X, y, **keys).details["objective"], rtol=1e-6)
    assert_allclose(curve.gradient_norm, norm, rtol=1e-6)
    shorter = jaxlogreg.sweep(X, y, batch_size=8, steps=5, dtype="float64", **keys, **ALL_ROWS)
    assert curve.objective[5] == pytest.approx(shorter.trials["objective"][0].as_py(), rel=1e-8)


def test_skewed_weights_do_not_bias_the_sampled_gap():
    X, y = problem(60_000)
    weights = np.random.default_rng(2).lognormal(0, 3, len(y))
    result = jaxlogreg.sweep(X, y, weights=weights, learning_rate=0.01, batch_size=256, steps=50)
    assert result.curves["gap"][-1].as_py() == pytest.approx(result.final_gaps[0], rel=0.05)


@pytest.mark.slow
def test_the_gap_from_a_sample_is_right_to_a_tenth_despite_a_rare_level_and_heavy_tails():
    random = np.random.default_rng(0)
    X = np.c_[random.standard_normal((60_000, 3)), random.standard_t(2.5, 60_000), np.arange(60_000) < 15]
    y = (X @ [3, -2, 0, 0.5, 2] - 4 + random.logistic(size=60_000) > 0).astype(int)
    X = (X - X.mean(0)) / X.std(0)
    result = jaxlogreg.sweep(X, y, learning_rate=[1, 10], batch_size="full", steps=300, l2=1e-3, **ALL_ROWS)
    curves, minimum = result.curves.to_pandas(), jaxlogreg.fit(X, y, l2=1e-3).details["objective"]
    points = result.trained.checkpoints[np.isfinite(result.trained.checkpoint_steps)][:, 0].astype(float)
    truth = np.concatenate([true_measures(X, y, part, 0, 1e-3)[0] for part in np.array_split(points, 8)]) - minimum
    assert (curves.gap >= 0).all() and truth.min() < 1e-9
    assert_allclose(curves.gap[truth > 1e-12], truth[truth > 1e-12], rtol=0.1)


@pytest.mark.parametrize("rates", [[1e-4, 1e-3, 100], [1e-5, 100]])
def test_a_grid_that_steps_over_the_good_rates_has_missed(rates):
    result = jaxlogreg.sweep(X, y, learning_rate=rates, epochs=10)
    assert "The grid missed" in result.answer and result.optimizers["sgd"]["low"] is None


def test_rates_that_are_all_too_large_for_separated_classes_have_no_safe_range():
    result = jaxlogreg.sweep(*datasets.load_wine(return_X_y=True), learning_rate=[30, 100, 300])
    assert "Try smaller rates" in result.answer and result.optimizers["sgd"]["low"] is None


def test_under_a_weak_signal_a_trial_that_has_not_moved_has_not_converged():
    random = np.random.default_rng(0)
    rows = random.standard_normal((5000, 2))
    result = jaxlogreg.sweep(
        rows, 0.15 * rows[:, 0] > random.logistic(size=5000), learning_rate=[1e-9, 0.01], epochs=10
    )
    assert result.optimum.objective[0] * 1.01 > np.log(2) and result.statuses == ["slow", "converged"]


def test_one_slow_rate_beside_another_swept_setting_is_not_recommended():
    assert "Only one rate was tried" in jaxlogreg.sweep(X, y, learning_rate=1e-3, l2=[1e-3, 1e-2], epochs=10).answer


@pytest.mark.slow
def test_getting_every_row_right_is_no_separation_for_a_smoothed_loss_or_by_an_offset():
    def smoothed(z, label):
        return optax.sigmoid_binary_cross_entropy(z, 0.1 + 0.8 * label)

    keys = {"learning_rate": [1, 3], "batch_size": "full", "epochs": 200}
    assert "separation" not in str(jaxlogreg.sweep(X + 5.0 * y[:, None], y, loss=smoothed, **keys))
    assert "converged" in jaxlogreg.sweep(X, y, offset=3.0 * (2 * y - 1), **keys | {"learning_rate": [10, 20]}).statuses
