"""The summed loss of one model on a batch of rows, and its derivatives, in a form that JAX can differentiate.

Each is a per-row quantity from `losses`, carried through the matrix. docs/method.md derives them.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxlogreg import model
from jaxlogreg.core import losses
from jaxlogreg.core.losses import CROSS_ENTROPY, Loss
from jaxlogreg.core.rows import Rows
from jaxlogreg.model import Logits, Params


def excess_and_slopes(z: Logits, y: Array, weights: Array, change: Logits) -> tuple[Array, Logits]:
    """How far the loss at z + change lies above its tangent at z, and how much its slopes have changed.

    No row's excess is negative, so a sample of rows estimates the sum to a good relative accuracy.
    """
    second_order = losses.slope_changes(z, y, weights, change)
    before, after = (losses.values(CROSS_ENTROPY, at, y) for at in (z, z + change))
    slope, slope_after = (losses.total_and_slopes(at, y, weights)[1] for at in (z, z + change))
    # For a tiny change the differences would be all rounding, while the second-order term is all there is.
    is_tiny = jnp.abs(change).max(0) < float(jnp.finfo(z.dtype).eps) ** (1 / 3)
    by_differences = weights * (after - before) - jnp.sum(slope * change, 0)
    excess = jnp.where(is_tiny, jnp.sum(change * second_order, 0) / 2, by_differences)
    return jnp.maximum(excess, 0).sum(), jnp.where(is_tiny[None, :], second_order, slope_after - slope)


def pull_back(slopes: Any, X: Any) -> Params:
    """Σ slope·x and Σ slope over the rows: the transpose of `model.linear_logits`, and open to the same matrices."""
    with jax.default_matmul_precision("highest"):
        gradient = Params(slopes @ X, slopes.sum(1))
    return Params(gradient.coef[0], gradient.intercept[0]) if model.is_binary(slopes) else gradient


def loss_and_gradient(params: Params, rows: Rows, loss: Loss = CROSS_ENTROPY) -> tuple[Array, Params]:
    """Σ weight·loss and its gradient, which for cross-entropy is Σ weight·(h − y)·x."""
    value, slopes = losses.total_and_slopes(rows.logits(params), rows.observed.y, rows.weights, loss)
    return value, pull_back(slopes, rows.X)


def hessian_product(params: Params, rows: Rows, vector: Params) -> Params:
    """H·vector, without forming H."""
    change = model.linear_logits(vector, rows.X)
    return pull_back(losses.slope_changes(rows.logits(params), rows.observed.y, rows.weights, change), rows.X)
