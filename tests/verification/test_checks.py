import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from jaxlogreg import check_gradients
from jaxlogreg.core import losses
from tests.helpers import problem


def right(z, y):
    return jax.nn.softplus((1 - 2 * y) * z)


def of_probability(h, y):
    return -y * jnp.log(h) - (1 - y) * jnp.log(1 - h)


def failures(report):
    assert not report.passed
    return " | ".join(f"{check.dtype} {check.check}" for check in report.checks if not check.passed)


@pytest.mark.parametrize(
    ("loss", "where"),
    [
        (lambda z, y: jnp.maximum(z, 0) - z * y + jnp.log1p(jnp.exp(-jnp.abs(z))), "at logit 0"),
        (lambda z, y: of_probability(jax.nn.sigmoid(z), y), "float32 autodiff, jit and vmap at ±17"),
        (lambda z, y: of_probability(jnp.clip(jax.nn.sigmoid(z), 1e-7, 1 - 1e-7), y), "at ±17"),
        (lambda z, y: 1.001 * right(z, y), "float32 autodiff, alone"),
    ],
)
def test_planted_faults_are_caught(loss, where):
    assert where in failures(check_gradients(loss))


def test_a_fault_in_trainings_own_rule_is_caught(monkeypatch):
    residual = losses.residual
    monkeypatch.setattr(losses, "residual", lambda z, y: 1.001 * residual(z, y))
    jax.clear_caches()
    found = failures(check_gradients(derivative=lambda z, y: expit(z) - y))
    jax.clear_caches()
    assert "training gradient" in found and "autodiff" not in found


def test_a_right_loss_passes_on_the_users_rows_and_a_wrong_derivative_fails():
    X, y = problem()
    assert check_gradients(right, X=X * [1e-6, 1, 1e9], y=y).passed
    assert not check_gradients(right, lambda z, y: 1.001 * (1 / (1 + np.exp(-z)) - y)).passed


def test_a_different_loss_is_judged_by_differences():
    assert check_gradients(lambda z, y: (1 + 2 * y) * right(z, y)).passed


def test_verify_covers_both_losses_softmax_and_both_precisions(invoke):
    printed = invoke("verify").out
    assert "FAILED" not in printed and "checks passed on" in printed
    assert all(word in printed for word in ("squared_error, softmax", "float32", "Hessian", "finite differences"))
