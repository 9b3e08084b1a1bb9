"""The shortcuts of the exact solver, each against the plain calculation that it replaces."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxlogreg
from jaxlogreg.core import newton
from jaxlogreg.core.rows import Observed
from jaxlogreg.exact import bfgs, likelihood, matrix_steps
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime.design import Design
from tests.helpers import optimality, problem

seeds = st.integers(0, 2**32 - 1)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@given(seeds)
def test_the_lengthened_first_step_reaches_the_linear_discriminant(seed):
    X, y = problem(300, 4, seed=seed)
    rows, share = with_ones(X), y.mean()
    theta, gradient = np.r_[logit(share), np.zeros(4)], rows.T @ (share - y) / len(y)
    step = -np.linalg.solve(share * (1 - share) * rows.T @ rows / len(y), gradient)
    found = theta + newton.lengthened(step[None], theta[None], gradient[None])[0]
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(found, np.r_[expected.intercept_, expected.coef_[0]], atol=1e-9)


@pytest.mark.parametrize("cheap_operations", [matrix_steps.CHEAP_OPERATIONS, 0])
def test_both_drivers_take_that_step(monkeypatch, cheap_operations):
    monkeypatch.setattr(matrix_steps, "CHEAP_OPERATIONS", cheap_operations)
    X, y = problem(300, 4)
    logits = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).decision_function(X)
    history = jaxlogreg.fit(X, y).origin.fits.found.history[0]
    assert history[1] == pytest.approx(np.logaddexp(0, (1 - 2 * y) * logits).mean(), rel=1e-9)


factor_and_step = jax.jit(bfgs.factor_and_step)


@given(seeds, st.integers(0, 4))
def test_a_factor_and_its_lessons_give_the_step_of_the_corrected_matrix(seed, count):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-6, 6, 6)
    first, true = (rows.T @ rows for rows in random.standard_normal((2, 30, 6)) * units)
    moves, gradient = np.zeros((4, 6)), random.standard_normal(6) * units
    moves[:count] = random.standard_normal((count, 6)) / units
    changes, corrected = moves @ true, first
    for move, change in zip(moves[:count][::-1], changes[:count][::-1], strict=True):
        bent = corrected @ move
        corrected = corrected + np.outer(change, change) / (change @ move) - np.outer(bent, bent) / (bent @ move)
    expected = -np.linalg.solve(corrected / np.outer(units, units), gradient / units)
    with jax.enable_x64(True):
        factor, step = factor_and_step(first, True, moves, changes, gradient)
        _, again = factor_and_step(factor, False, moves, changes, gradient)
    assert_allclose([np.array(step) * units, np.array(again) * units], [expected] * 2, atol=1e-10)


def likelihood_of(X, y, classes, weights):
    task = ExactTask(Design.of(X).centred(np.arange(len(y))), Observed(y), classes, "none", "none")
    return task.likelihood(weights, penalised=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shift", [0, 3, 1.7e12])
@pytest.mark.parametrize("trials", [1, 11])
def test_a_pass_for_points_that_use_few_columns_keeps_every_digit(monkeypatch, classes, shift, trials):
    monkeypatch.setattr(likelihood, "SPARING_WIDTH", 40)
    monkeypatch.setattr(likelihood, "DevicePasses", None)
    (X, y), random = problem(1500, 40, classes), np.random.default_rng(1)
    weights, weighting = random.integers(0, 3, (2, len(y))).astype(float), np.arange(trials) % 2
    own = likelihood_of(X + shift, y, classes, weights)
    points = random.standard_normal((trials, own.outputs, 41)) * (np.arange(41) % 9 == 0)
    found = own.evaluate(points, weighting)

    rows = with_ones(X + shift - own.design.centre)
    for point, shares, loss, gradient in zip(points, own.weights[weighting], *found, strict=True):
        h = softmax(rows @ np.vstack([np.zeros((classes - own.outputs, 41)), point]).T, 1)
        assert loss == pytest.approx(-shares @ np.log(h[np.arange(len(y)), y]), rel=1e-13)
        assert_allclose(gradient, ((h - np.eye(classes)[y]).T * shares @ rows)[-own.outputs :], atol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@settings(max_examples=10)
@given(seed=seeds, trials=st.integers(1, 8))
def test_trials_that_share_a_pass_each_get_the_hessian_of_their_own_columns(form, seed, trials):
    (X, y), random = problem(1100, 12, seed=seed), np.random.default_rng(seed)
    X *= random.random(X.shape) < 0.5
    own = likelihood_of(form(X), y, 2, random.integers(0, 3, (trials, len(y))).astype(float))
    is_used = np.column_stack([np.ones(trials, bool), random.random((trials, 12)) < random.random()])
    points = (random.standard_normal(is_used.shape) * is_used)[:, None]
    found = own.on_host.hessians_among(points, np.arange(trials), [np.flatnonzero(row[1:]) for row in is_used])

    rows = with_ones(X - own.design.centre)
    for hessian, (point,), shares, used in zip(found, points, own.weights, is_used, strict=True):
        h = expit(rows @ point)
        assert_allclose(hessian, rows[:, used].T * (shares * h * (1 - h)) @ rows[:, used], atol=1e-14)


def test_a_wide_unpenalised_fit_is_optimal_and_has_the_textbook_covariance():
    X, y = problem(2000, likelihood.SYMMETRIC_WIDTH)
    is_counted = np.arange(len(y)) % 5 > 0
    model = jaxlogreg.fit(X, y, weights=is_counted.astype(int))
    rows, h = with_ones(X[is_counted]), model.predict_proba(X[is_counted])[:, 1]
    assert optimality(X[is_counted], y[is_counted], model.coef, model.intercept) < 1e-10
    assert_allclose(model.covariance, np.linalg.inv(rows.T * (h * (1 - h)) @ rows), atol=1e-10)
