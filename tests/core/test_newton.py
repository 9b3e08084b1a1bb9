"""The pieces of the Newton iteration, on problems whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxlogreg.core import lasso, linear, newton
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.exact import active_set

ONES = np.ones((1, 1))


class Hyperbola:
    """√(1 + θ²), on which Newton's full step from beyond 1 flies off."""

    terms = newton.Terms(Penalty(None, 0 * ONES), reach=ONES, origin=0 * ONES, unit=ONES)
    stop = newton.Stop(enough=1e-12, needed=np.inf, small_step=0.0, noisy_step=0.0)

    def evaluate(self, state):
        height = jnp.sqrt(1 + state.candidate**2)
        return newton.Evaluation(height.sum(), state.candidate / height)

    def direction(self, state):
        step = -state.gradient * (1 + state.theta**2) ** 1.5
        return newton.Direction(step, 0 * step, jnp.abs(step).max(), jnp.array(True))

    def apply(self, update, state, answer):
        return update(state, answer, self.terms, self.stop)


def test_the_line_search_tames_a_step_that_would_diverge():
    step, state, objectives = jax.jit(lambda state: newton.step(state, Hyperbola())), newton.init(30 * ONES), []
    while state.running and len(objectives) < 50:
        state = step(state)
        objectives.append(float(state.objective))
    assert state.converged and abs(state.theta[0, 0]) < 1e-12
    assert objectives == sorted(objectives, reverse=True) and objectives[0] == objectives[1]  # one was rejected


def test_a_start_that_is_not_finite_ends_the_fit_at_once():
    state = newton.step(newton.init(np.nan * ONES), Hyperbola())
    assert not state.running and not state.converged


lasso_step = jax.jit(lasso.newton_step)


@given(st.integers(0, 10_000), st.sampled_from([4, 30]), st.sampled_from([1e-3, 0.1, 3.0]))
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
