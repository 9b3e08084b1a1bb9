"""The gradient, Hessian and Hessian product against NumPy, row by row."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from jaxlogreg.core import derivatives, losses
from jaxlogreg.core.rows import Observed, Rows
from jaxlogreg.core.theta import pack, unpack


@jax.jit
def everything(theta, rows, vector):
    params = unpack(theta)
    z, y = rows.logits(params), rows.observed.y
    return (
        pack(derivatives.loss_and_gradient(params, rows)[1]),
        derivatives.hessian(params, rows),
        pack(derivatives.hessian_product(params, rows, unpack(vector))),
        pack(derivatives.pull_back(losses.variances(z, y, rows.weights), rows.X**2)),
        derivatives.join_pairs(derivatives.grams(rows.X, losses.pair_spreads(z, y, rows.weights))),
    )


@pytest.mark.parametrize(("outputs", "columns"), [(1, 3), (3, 7), (5, 2)])  # both ways of forming a Gram matrix
@given(seed=st.integers(0, 10_000))
def test_derivatives_match_sums_over_rows(outputs, columns, seed):
    random = np.random.default_rng(seed)
    X, weights, offset = random.normal(size=(12, columns)), random.random(12), random.normal(size=(12, outputs))
    theta, vector = random.normal(size=(2, outputs, columns + 1))
    y = random.random((12, 1)) if outputs == 1 else random.dirichlet(np.ones(outputs), 12)
    gradient, hessian, spread = 0, 0, 0
    for x, target, weight, known in zip(np.c_[np.ones(12), X], y, weights, offset, strict=True):
        h = expit(theta @ x + known) if outputs == 1 else softmax(theta @ x + known)
        own = np.outer(h - target, x)
        gradient, spread = gradient + weight * own, spread + weight * np.outer(own, own)
        hessian = hessian + weight * np.kron(np.diag(h) - np.outer(h, h), np.outer(x, x))
    expected = gradient, hessian, hessian @ vector.ravel(), hessian.diagonal(), spread

    found = everything(theta, Rows(X, Observed(y.squeeze(), offset.squeeze()), weights), vector)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(np.ravel(ours), np.ravel(theirs), atol=1e-12)


@pytest.mark.parametrize("z", [[[60.0]], [[0.0], [60.0], [0.0]]])
def test_a_confident_row_keeps_its_residual_and_curvature(z):
    z, y, one = np.array(z), np.ones(1), np.ones(1)
    tail = max(1, len(z) - 1) * np.exp(-60)
    own = len(z) // 2
    assert_allclose(losses.slopes(losses.CROSS_ENTROPY, z, y)[own], -tail, rtol=1e-12)
    hessian = derivatives.join_pairs(derivatives.grams(np.zeros((1, 0)), losses.pair_curvatures(z, y, one)))
    assert_allclose(hessian[own, own], tail, rtol=1e-12)
