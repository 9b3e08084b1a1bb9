"""Derivatives through core.solve against finite differences of whole fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxlogreg import core, model
from tests.helpers import problem


def inputs(classes, lasso):
    X, y = problem(60, 4, classes)
    random, by_class = np.random.default_rng(1), () if classes == 2 else (classes,)
    soft = 0.1 + 0.8 * y if classes == 2 else 0.7 * np.eye(classes)[y] + 0.1
    given = {"X": X, "y": soft, "weights": random.uniform(0.5, 2, 60), "offset": random.normal(size=(60, *by_class))}
    return given | {"l2": random.uniform(0.01, 0.1, 4)} | ({"l1": np.array([0.002, 0.5, 0.01, 0.03])} if lasso else {})


def nudges(given):
    """For each input, a random direction that changes it alone."""
    random = np.random.default_rng(2)
    for name in given:
        yield name, {key: random.normal(size=values.shape) * (key == name) for key, values in given.items()}


def difference(function, given, direction, step=1e-6):
    ahead, behind = ({key: given[key] + sign * step * direction[key] for key in given} for sign in (1, -1))
    return jax.tree.map(lambda a, b: (a - b) / (2 * step), function(ahead), function(behind))


def score(classes):
    def function(given):
        params = core.solve(**given, classes=classes).params
        return jnp.sum(jnp.sin(params.coef + 1)) + jnp.sum(jnp.cos(params.intercept + 1))

    return function


@pytest.mark.slow
@pytest.mark.parametrize("lasso", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_forward_and_reverse_derivatives_of_every_input(classes, lasso):
    given, function = inputs(classes, lasso), score(classes)
    gradient, along = jax.jit(jax.grad(function))(given), jax.jit(lambda *pair: jax.jvp(function, *pair)[1])
    for name, direction in nudges(given):
        expected = difference(function, given, direction)
        assert abs(expected) > 1e-3, name
        assert_allclose(np.vdot(gradient[name], direction[name]), expected, rtol=1e-6, err_msg=name)
        assert_allclose(along((given,), (direction,)), expected, rtol=1e-6, err_msg=name)
    assert not lasso or gradient["l1"][1] == 0  # the lasso holds that column at zero


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_second_derivatives_of_every_input(classes):
    given, gradient = inputs(classes, lasso=False), jax.jit(jax.grad(score(classes)))
    along = jax.jit(lambda *pair: jax.jvp(gradient, *pair)[1])
    for name, direction in nudges(given):
        found, expected = along((given,), (direction,)), difference(gradient, given, direction)
        for key in given:
            assert_allclose(found[key], expected[key], rtol=1e-5, atol=1e-7, err_msg=f"{name}, {key}")


@pytest.mark.slow
def test_reverse_over_reverse_under_vmap_in_float32():
    X, y = problem(60, 4)

    def loss(log_l2, X):
        return model.loss(core.solve(X[:40], y[:40], l2=jnp.exp(log_l2)).params, X[40:], y[40:])

    places = np.array([-4.0, -2.0])
    found = jax.vmap(jax.grad(jax.grad(loss)), (0, None))(places.astype("float32"), X.astype("float32"))
    expected = [(loss(at + 1e-3, X) - 2 * loss(at, X) + loss(at - 1e-3, X)) / 1e-6 for at in places]
    assert found.dtype == "float32"
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("l1", [0.0, 0.003])
@pytest.mark.slow
def test_shifts_that_softmax_ignores_do_not_reach_the_derivative(l1):
    X, y = problem(200, 3, 4)  # with four classes, even a lasso leaves such a shift free

    def function(given):
        return jnp.sum(jnp.sin(core.solve(X, y, l1=l1, classes=4, **given).params.coef + 1))

    given = {"weights": np.ones(200)}
    ((_, direction),) = nudges(given)
    found = np.vdot(jax.grad(function)(given)["weights"], direction["weights"])
    assert_allclose(found, difference(function, given, direction), rtol=1e-6)


@pytest.mark.slow
def test_the_first_touch_of_a_lasso_on_three_classes():
    X, y = problem(200, 3, 3)

    def loss(l1):
        return model.loss(core.solve(X, y, l1=jnp.asarray(l1), classes=3).params, X[:50], y[:50])

    assert jax.grad(loss)(0.0) == pytest.approx(float(loss(1e-7) - loss(0.0)) / 1e-7, rel=1e-4)


@pytest.mark.slow
def test_second_derivatives_through_a_loop_of_fits():
    X, y = problem(60, 4)

    def total(l2):
        weightings = np.random.default_rng(0).random((2, 60))
        return jax.lax.map(lambda weights: core.solve(X, y, l2=l2, weights=weights).params.coef[0], weightings).sum()

    values = jax.jit(total)
    expected = float(values(0.1001) - 2 * values(0.1) + values(0.0999)) / 1e-8
    assert jax.grad(jax.grad(total))(0.1) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_a_failed_fit_has_nan_derivatives_unless_it_is_masked_out():
    X, y = problem(60, 4)
    tables, labels = np.array([X, X, np.where(X > 2, np.nan, X)]), np.array([y, np.ones(60), y])

    def total(l2, chosen, masked):
        solutions = jax.vmap(lambda X, y: core.solve(X, y, l2=l2))(tables[chosen], labels[chosen])
        return jnp.sum(jnp.where(solutions.converged[:, None] | ~masked, solutions.params.coef, 0) ** 2)

    tables, labels = jnp.asarray(tables), jnp.asarray(labels)
    derivatives = jax.jit(lambda *given: jnp.array(jax.value_and_grad(jax.grad(total))(0.1, *given)))
    assert_allclose(derivatives(jnp.arange(3), True), derivatives(jnp.zeros(3, int), True) / 3)
    assert np.isnan(derivatives(jnp.arange(3), False)[0])


@pytest.mark.parametrize(("rows", "columns", "classes"), [(15, 70, 3), (150, 40, 25)], ids=["in the span", "by L-BFGS"])
@pytest.mark.slow
def test_derivatives_of_many_coefficients(rows, columns, classes):
    y = np.arange(rows) % classes
    given = {"X": problem(rows, columns)[0], "weights": np.linspace(1, 2, rows), "l2": np.array(0.05)}

    def function(given):
        return jnp.sum(
            jnp.sin(core.solve(y=y, classes=classes, **given).params.coef + 1) * np.cos(np.arange(columns))[None]
        )

    gradient = jax.jit(jax.grad(function))(given)
    for name, direction in nudges(given):
        expected = difference(function, given, direction, step=1e-5)
        assert_allclose(np.vdot(gradient[name], direction[name]), expected, rtol=1e-5, err_msg=name)
