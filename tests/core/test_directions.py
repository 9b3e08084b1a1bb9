"""The iteration and its directions, each against the plain calculation that it stands for."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from jaxlogreg.core import iteration, lasso, lbfgs, linear, newton, shifts, starts
from jaxlogreg.core.iteration import Criterion, Proposal, Stop
from jaxlogreg.core.matrix import COMPILED
from jaxlogreg.core.objective import Evaluation, Precisions, Terms
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.preconditioner import Preconditioner
from jaxlogreg.exact import active_set
from jaxlogreg.runtime.host_driver import HOST_DRIVER
from tests.helpers import problem

seeds = st.integers(0, 10_000)
ONES = np.ones((1, 1, 1))


class Hyperbola:
    """√(1 + θ²), on which Newton's full step from beyond 1 flies off. It is its own direction."""

    terms = Terms(Penalty(None, 0 * ONES), largest=ONES, spread=ONES, origin=0 * ONES, unit=ONES)
    precisions = Precisions(2e-16, 2e-16)

    def __init__(self, driver):
        self.matrix = SimpleNamespace(driver=driver)

    def evaluate(self, theta, precision):
        height = jnp.sqrt(1 + theta**2)
        return Evaluation(height.ravel(), theta / height)

    def init(self, objective, start):
        return None

    def step(self, objective, state, memory):
        return Proposal(-state.gradient * (1 + state.theta**2) ** 1.5), None


@pytest.mark.parametrize("driver", [COMPILED, HOST_DRIVER], ids=["compiled", "host"])
def test_the_line_search_tames_a_step_that_would_diverge_and_a_bad_start_harms_no_other_trial(driver):
    hyperbola, start = Hyperbola(driver), jnp.array([30, np.nan]).reshape(2, 1, 1)
    state, _ = iteration.minimise(hyperbola, hyperbola, start, Stop(Criterion.RESIDUAL, 1e-12, 0.0, 50))
    assert state.converged.ravel().tolist() == [True, False] and state.passes[1] == 1
    objectives = state.history[0, : state.passes.max()].tolist()
    assert abs(state.theta[0]) < 1e-12
    assert objectives == sorted(objectives, reverse=True) and objectives[0] == objectives[1]  # one was rejected


lasso_step = jax.jit(lasso.newton_step)


@given(seeds, st.sampled_from([4, 30]), st.sampled_from([1e-3, 0.1, 3.0]))
def test_both_active_sets_meet_the_conditions_of_the_quadratic_model(seed, rows, strength):
    random = np.random.default_rng(seed)
    root = random.normal(size=(rows, 9))  # with four rows, the Hessian is singular
    hessian, gradient = root.T @ root, root.T @ random.normal(size=rows)
    theta, l1 = random.normal(size=9) * random.integers(2, size=9), strength * (np.arange(9) > 0)
    compiled, has_finished = lasso_step(hessian, gradient, theta, l1)
    assert has_finished
    for step in (np.asarray(compiled), active_set.newton_step(hessian, gradient, theta, l1)):
        slope, is_zero = gradient + hessian @ step, theta + step == 0
        assert_allclose(slope[~is_zero], -(l1 * np.sign(theta + step))[~is_zero], atol=1e-9)
        assert np.all(np.abs(slope[is_zero]) <= l1[is_zero] + 1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_factor_ignores_units_and_survives_a_singular_matrix(dtype):
    units = np.array([1e-9, 1, 1e9])
    matrix = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]]) * np.outer(units, units)
    solve = jax.jit(lambda matrix, vector: linear.factorise(matrix).solve(vector))
    assert_allclose(solve(matrix.astype(dtype), (matrix @ (1 / units)).astype(dtype)) * units.astype(dtype), 1, 1e-4)
    assert solve(np.ones((3, 3), dtype), np.ones(3, dtype)).sum() == pytest.approx(1, rel=1e-4)


@given(seeds)
def test_the_lengthened_first_step_reaches_the_linear_discriminant(seed):
    X, y = problem(300, 4, seed=seed)
    rows, share = np.c_[np.ones(300), X], y.mean()
    theta, gradient = np.r_[logit(share), np.zeros(4)], rows.T @ (share - y) / len(y)
    step = -np.linalg.solve(share * (1 - share) * rows.T @ rows / len(y), gradient)
    found = theta + newton.lengthened(*(each[None, None] for each in (step, theta, gradient)))[0, 0]
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(found, np.r_[expected.intercept_, expected.coef_[0]], atol=1e-9)


@jax.jit
def lbfgs_step(moves, changes, scales, gradient):
    nothing = jnp.zeros((3, 1, 1, 6))
    pairs = lbfgs.Pairs(nothing, nothing, nothing[..., :1], jnp.int32(0), jnp.ones((1, 1, 1)))
    for move, change in zip(moves, changes, strict=True):
        pairs = lbfgs.remember(pairs, move[None, None], change[None, None])
    diagonal = Preconditioner(nothing[:1], scales.reshape(1, 1, 1, 6), None)
    return lbfgs.two_loops(pairs, diagonal, gradient[None, None])[0][0, 0]


@given(seeds)
def test_the_two_loops_give_the_step_of_the_matrix_that_bfgs_makes_of_the_last_pairs(seed):
    random = np.random.default_rng(seed)
    root, moves, gradient = random.normal(size=(30, 6)), random.normal(size=(5, 6)), random.normal(size=6)
    changes, scales = moves @ root.T @ root, random.uniform(0.1, 10, 6)
    hessian = np.diag(scales**-2) * (changes[-1] ** 2 @ scales**2) / (moves[-1] @ changes[-1])
    for move, change in zip(moves[-3:], changes[-3:], strict=True):
        product = hessian @ move
        corrected = hessian + np.outer(change, change) / (change @ move) - np.outer(product, product) / (product @ move)
        assert_allclose(newton.bfgs_update(hessian[None], move[None], change[None])[0], corrected, atol=1e-8)
        hessian = corrected
    assert_allclose(lbfgs_step(moves, changes, scales, gradient), np.linalg.solve(hessian, gradient), atol=1e-10)


@given(seeds, st.sampled_from([0.0, 1e-3, 10.0]))
def test_the_curvature_given_to_softmaxs_shifts_changes_no_step(seed, l2):
    random = np.random.default_rng(seed)
    h, rows = random.dirichlet([1, 1, 0.2], 20), random.normal(size=(20, 2))
    of_loss = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in zip(h, rows, strict=True))
    penalty, gradient = Penalty(None, np.array([[0, l2]])), random.normal(size=(3, 2))
    gradient -= gradient.mean(0)
    step = np.linalg.solve(shifts.definite(of_loss, penalty, (3, 2)), gradient.ravel()).reshape(3, 2)
    expected = np.linalg.lstsq(of_loss + np.diag(np.tile([0, l2], 3)), gradient.ravel(), rcond=1e-10)[0]
    assert_allclose(shifts.without_shift(step, penalty).ravel(), expected, atol=1e-9)


@pytest.mark.parametrize(("offset", "undone"), [([20, 20, 22, 22], 20), ([-1e9, 0, 0, 0], 0), ([-1e9, 0, 0, 1e9], 0)])
def test_a_start_undoes_an_offset_of_every_row_but_not_one_that_rules_a_class_out(offset, undone):
    targets = np.array([[0.0], [0], [1], [1]])
    assert starts.common_offset(np.ones((1, 4)), targets, np.array(offset, float)[:, None]) == undone
