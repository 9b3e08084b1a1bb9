import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from jaxlogreg import InputError, check_gradients
from tests.helpers import problem


def right(theta, X, y):
    return X.T @ (expit(X @ theta) - y) / len(y)


def ridged(theta, X, y):
    return np.logaddexp(0, (1 - 2 * y) * (X @ theta)).mean() + 0.05 * theta[1:] @ theta[1:]


def stray(theta, X, y):
    h = expit(X @ theta)
    return X.T @ ((h - y) * h * (1 - h)) / len(y)


def test_a_right_gradient_stands_beside_three_other_ways_of_finding_it():
    X, y = problem()
    report = check_gradients(gradient=right, X=X, y=y)
    table = report.summary().to_pandas()
    assert report.passed and len(table) == 4 and "is right" in repr(report)
    for name in ("(h − y)·x", "autodiff", "finite differences"):
        np.testing.assert_allclose(table[name], table.yours, atol=1e-8)


def test_gradients_in_jax_and_of_an_objective_of_ones_own():
    def in_jax(theta, X, y):
        return X.T @ (jax.nn.sigmoid(X @ theta) - y) / len(y) + 0.1 * theta.at[0].set(0)

    def objective(theta, X, y):
        return jnp.logaddexp(0, (1 - 2 * y) * (X @ theta)).mean() + 0.05 * theta[1:] @ theta[1:]

    assert check_gradients(gradient=in_jax, objective=ridged).passed
    assert check_gradients(gradient=jax.grad(objective), objective=objective).summary()["autodiff"].null_count == 0


@pytest.mark.parametrize(
    ("gradient", "objective", "named"),
    [
        (lambda *given: -right(*given), None, ["sign"]),
        (lambda theta, X, y: len(y) * right(theta, X, y), None, ["sum where"]),
        (lambda theta, X, y: -len(y) * right(theta, X, y), None, ["sign", "sum where"]),
        (lambda *given: right(*given)[1:], None, ["intercept is missing"]),
        (lambda *given: np.r_[0, right(*given)[1:]], None, ["intercept is missing"]),
        (lambda theta, X, y: right(theta, X, y) + 0.1 * theta, ridged, ["intercept is penalised"]),
        (lambda theta, X, y: right(theta, X, y) + 0.1 * theta, None, ["intercept is penalised", "a ridge of 0.1"]),
        (right, ridged, ["ridge differs"]),
        (lambda theta, X, y: X.T @ (X @ theta - y) / len(y), None, ["sigmoid is missing"]),
        (stray, None, ["stray factor h·(1 − h)"]),
        (lambda *given: right(*given)[:, None], None, ["wrong shape"]),
        (lambda *given: 1.001 * right(*given), None, ["1.001 times"]),
        (lambda *given: right(*given)[::-1], None, ["none of the usual"]),
    ],
)
def test_the_usual_mistakes_are_named_and_no_others(gradient, objective, named):
    report = check_gradients(gradient=gradient, objective=objective)
    assert not report.passed
    assert all(words in mistake for words, mistake in zip(named, report.mistakes, strict=True))


def test_a_function_that_fails_is_told_how_it_is_called():
    with pytest.raises(InputError, match="first column of X is ones"):
        check_gradients(gradient=lambda theta, X, y: X @ theta[1:])
