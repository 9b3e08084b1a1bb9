import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax

from jaxlogreg import core, model
from tests.helpers import problem


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("label", [0, 1])
def test_loss_and_two_derivatives_are_right_at_extreme_logits(dtype, label):
    z = np.array([0, 17, -17, 100, -100, 1e4, -1e4])
    sign = 1 - 2 * label

    def loss(intercept):
        return model.loss(model.Params(jnp.zeros(1, dtype), intercept), jnp.ones((1, 1), dtype), jnp.array([label]))

    expected = np.logaddexp(0, sign * z), sign * expit(sign * z), expit(z) * expit(-z)
    with jax.enable_x64(dtype == "float64"), jax.numpy_rank_promotion("raise"):
        for function, values in zip((loss, jax.grad(loss), jax.hessian(loss)), expected, strict=True):
            np.testing.assert_allclose(jax.vmap(function)(z.astype(dtype)), values, rtol=1e-5, atol=1e-37)


@given(seed=st.integers(0, 1000))
def test_softmax_objective_matches_numpy(seed):
    X, y = problem(20, classes=3, seed=seed)
    random = np.random.default_rng(seed)
    coef, intercept, weights = random.normal(0, 5, (3, 3)), random.normal(size=3), random.random(20)
    logs = log_softmax(X @ coef.T + intercept, 1)
    expected = -np.average(logs[range(20), y], weights=weights) + 0.1 * np.abs(coef).sum() + 0.15 * np.sum(coef**2)
    params = model.Params(coef, intercept)
    np.testing.assert_allclose(model.loss(params, X, y, weights, 0.1, 0.3), expected, rtol=1e-5)
    np.testing.assert_allclose(model.probabilities(params, X), np.exp(logs), atol=1e-5)
    np.testing.assert_array_equal(model.predict(params, X), logs.argmax(1))


def test_a_probability_at_the_threshold_is_class_one():
    assert model.predict(model.zeros(2), np.ones((1, 2))) == 1
    assert model.predict(model.zeros(2), np.ones((1, 2)), threshold=0.6) == 0


def test_labels_that_would_only_broadcast_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        model.loss(model.zeros(2), jnp.zeros((4, 2)), jnp.zeros((4, 1)))


def test_one_hot_soft_and_numbered_labels_are_one_softmax_loss():
    X, y = problem(40, classes=10)
    params = model.Params(np.random.default_rng(0).normal(size=(10, 3)), np.zeros(10))
    soft, logs = 0.9 * np.eye(10)[y] + 0.01, log_softmax(X @ params.coef.T, 1)
    assert model.loss(model.zeros(3, 10), X, np.eye(10)[y]) == pytest.approx(np.log(10))
    assert model.loss(params, X, np.eye(10, dtype=bool)[y]) == pytest.approx(model.loss(params, X, y))
    assert model.loss(params, X, soft) == pytest.approx(-np.sum(soft * logs) / 40, rel=1e-5)
    assert np.isnan(model.loss(params, X, y + 1))


def test_boolean_labels_an_offset_and_a_penalty_for_each_column():
    X, y = problem(40)
    params, offset, l2 = model.Params(np.array([1.0, -2, 3]), 0.5), np.linspace(-1, 1, 40), np.array([0, 0.1, 0.2])
    z = X @ params.coef + 0.5 + offset
    expected = np.logaddexp(0, (1 - 2 * y) * z).mean() + l2 @ params.coef**2 / 2
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert model.loss(params, X, y > 0, l2=l2, offset=offset) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(model.logits(params, X.reshape(5, 8, 3), offset.reshape(5, 8)).ravel(), z, atol=1e-5)


def test_labels_that_are_no_class_and_parameters_that_are_nan_give_no_plausible_answer():
    assert np.isnan(model.loss(model.zeros(1), np.ones((2, 1)), np.array([-1, 1])))
    assert model.predict(model.Params(np.array([np.nan]), 0.0), np.ones((2, 1))).tolist() == [-1, -1]


def test_products_ask_for_true_float32():
    assert "HIGHEST" in model.logits.lower(model.zeros(2), np.ones((3, 2))).as_text()


def test_the_library_changes_no_global_setting():
    program = """
import os, jax
before = dict(jax.config.values), dict(os.environ)
import jaxlogreg
jaxlogreg.sweep("two_clusters", epochs=1, dtype="float64").gaps
assert before == (dict(jax.config.values), dict(os.environ))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_keeps_class_numbers_apart(dtype):
    X, y = jnp.ones((3000, 2), dtype), jnp.arange(3000)
    assert model.loss(model.zeros(2, 3000, dtype), X, y) == pytest.approx(np.log(3000), rel=1e-5)


@pytest.mark.slow
def test_rows_of_labels_that_do_not_sum_to_one_are_no_labels_unless_they_have_no_weight():
    X = np.random.default_rng(0).standard_normal((30, 2)).astype("float32")
    labels, keys = np.eye(3)[np.arange(30) % 3], {"classes": 3, "l2": 0.1}
    assert core.solve(X, 0.33 + 0 * labels, **keys).converged
    for wrong in (0, 1):
        labels[0] = wrong
        assert not core.solve(X, labels, **keys).converged and np.isnan(model.loss(model.zeros(2, 3), X, labels))
        assert np.isnan(core.train(X, labels, optax.sgd(0.1), **keys).params.coef).all()
        assert core.solve(X, labels, weights=np.arange(30) > 0, **keys).converged
