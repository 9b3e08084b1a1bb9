import numpy as np
import pytest
from scipy.special import expit

import jaxlogreg
from jaxlogreg.exact import engine
from jaxlogreg.studies.sweeps import optimum
from tests.helpers import ALL_ROWS, problem, watch

X, y = problem(300)
FULL = {"batch_size": "full", "dtype": "float64", "epochs": 200, **ALL_ROWS}


@pytest.fixture(scope="module")
def result():
    return jaxlogreg.sweep(X, y, learning_rate=[1e-4, 0.1, 0.2, 300], seed=[0, 1], l2=1e-3, epochs=30)


def row_losses(result, rows):
    return np.logaddexp(0, (1 - 2 * y[rows]) * (result.coef @ X[rows].T + result.intercept[:, None]))


def test_curves_end_at_the_trials_own_scores(result):
    last = result.history.to_pandas().groupby("trial").last()
    assert len(result.history) == 8 * 30
    np.testing.assert_allclose(last.train_loss, row_losses(result, result.data.split.train).mean(1), rtol=1e-4)
    correct = (result.coef @ X.T + result.intercept[:, None] >= 0) == y
    np.testing.assert_allclose(last.validation_accuracy, correct[:, result.data.split.validation].mean(1), rtol=1e-5)


def test_final_scores_cover_all_rows_though_curves_follow_a_sample():
    sampled = jaxlogreg.sweep(X, y, curve_rows=50, learning_rate=[0.1] * 4, **FULL)
    np.testing.assert_allclose(sampled.trials["train_loss"], row_losses(sampled, slice(None)).mean(1))
    assert "50 random training rows" in repr(sampled)


def test_held_out_rows_do_not_reach_the_model(result):
    changed = X.copy()
    changed[np.concatenate(result.data.split[1:])] *= 1000
    again = jaxlogreg.sweep(changed, y, learning_rate=[1e-4, 0.1, 0.2, 300], seed=[0, 1], l2=1e-3, epochs=30)
    np.testing.assert_array_equal(again.coef, result.coef)


def test_statuses_gaps_and_the_critical_rate():
    exact = jaxlogreg.fit(X, y, l2=0.01)
    scaled, h = np.c_[np.ones(300), (X - X.mean(0)) / X.std(0)], expit(X @ exact.coef + exact.intercept)
    critical = 2 / np.linalg.eigvalsh(scaled.T * h * (1 - h) @ scaled / 300 + np.diag([0, 0.01, 0.01, 0.01]))[-1]
    result = jaxlogreg.sweep(X, y, l2=0.01, learning_rate=critical * np.array([1e-8, 0.5, 1.25, 9]), **FULL)
    gaps = result.gaps.to_pydict()
    assert gaps["status"] == ["slow", "converged", "unstable", "diverged"]
    assert np.isfinite(gaps["objective"]).all()
    np.testing.assert_allclose(gaps["critical_rate"], critical, rtol=1e-7)
    np.testing.assert_allclose(gaps["gap"], np.array(gaps["objective"]) - exact.details["objective"], atol=1e-12)
    curve = result.trained.objective[1]
    assert gaps["epochs_to_near"][:2] == [None, np.argmax(curve <= 1.01 * exact.details["objective"]) + 1]


def test_a_flat_curve_far_from_the_optimum_is_slow():
    valley = np.c_[X[:, 0], X[:, 0] + 0.01 * (X[:, 1] + 2 * y), X[:, 2]]
    assert jaxlogreg.sweep(valley, y, learning_rate=[0.3, 0.5, 1, 2], **FULL).statuses == ["slow"] * 4
    assert jaxlogreg.sweep(X, y, learning_rate=[1e-20] * 4, patience=2, **FULL).statuses == ["slow"] * 4


def test_the_edge_and_the_lack_of_an_optimum_are_said():
    result = jaxlogreg.sweep(X, X[:, 0] > 0, learning_rate=[1e-4, 1e-3, 0.01, 0.1], **FULL)
    assert "largest tried, at the edge" in repr(result)
    assert "separation" in result.optimum.notes[0] and result.gaps["gap"].null_count == 4


def test_no_usable_trial_gives_no_best():
    result = jaxlogreg.sweep(X, y, learning_rate=[1e3, 1e4, 1e5, 1e6], **FULL)
    with pytest.raises(jaxlogreg.ConvergenceError, match="No trial is usable"):
        result.best.predict(X)


@pytest.mark.parametrize(("classes", "keys"), [(2, {}), (10, {"l2": 1e-3}), (10, {"l1": 1e-3})])
@pytest.mark.slow
def test_a_large_tables_optimum_is_as_exact_as_its_gaps_need(classes, keys):
    X, y = problem(8000, 100, classes)
    result = jaxlogreg.sweep(X, y, learning_rate=[0.03, 0.3], batch_size=256, epochs=5, **keys, **ALL_ROWS)
    true_gaps = np.array(result.trials["objective"]) - jaxlogreg.fit(X, y, **keys).details["objective"]
    np.testing.assert_allclose(result.final_gaps, true_gaps, rtol=0.03)


@pytest.mark.slow
def test_past_the_bound_on_its_work_a_sweep_says_so_and_chooses_by_held_out_rows(monkeypatch):
    monkeypatch.setattr(optimum, "LEAST_COST", 0)
    result = jaxlogreg.sweep(*problem(8000, 100, 10), learning_rate=[0.01, 0.1], batch_size=256, epochs=1, l2=1e-6)
    assert "was not found" in str(result) and "least validation log-loss" in result.answer
    assert result.gaps["gap"].null_count == 2 and "converged" not in result.statuses


def test_no_solver_runs_for_a_choice_by_validation_or_while_a_result_is_read(monkeypatch):
    result, solves = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1]), watch(monkeypatch, engine, "solve")
    assert str(result) and result.gaps and result.curves and result.best
    assert str(jaxlogreg.sweep(X, y, learning_rate=[0.1, 1], select="validation")) and not solves


def test_a_given_scaling_is_that_of_columns_scaled_by_hand():
    X, y = problem()
    mean, scale = np.array([1.0, -2, 0]), np.array([2.0, 0.5, 3])
    given, by_hand = (
        jaxlogreg.sweep(rows, y, scale=how, l2=0.1, epochs=3)
        for rows, how in ((X, (mean, scale)), ((X - mean) / scale, "none"))
    )
    np.testing.assert_allclose(given.coef * scale, by_hand.coef, rtol=1e-4)
    np.testing.assert_allclose(given.gaps["gap"], by_hand.gaps["gap"], rtol=1e-3)
    np.testing.assert_allclose(given.scaling, [mean, scale], atol=1e-12)
    with pytest.raises(jaxlogreg.InputError, match="each of the 3 terms"):
        jaxlogreg.sweep(X, y, scale=(mean[:2], scale[:2]))
