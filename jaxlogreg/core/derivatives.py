"""The summed loss of a batch of rows, and its gradient, Hessian and Hessian product.

Each is a per-row quantity from `losses`, carried through the matrix. docs/method.md derives them.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxlogreg import model
from jaxlogreg.core import losses
from jaxlogreg.core.losses import CROSS_ENTROPY, Loss
from jaxlogreg.core.rows import Rows
from jaxlogreg.model import Logits, Params


def loss_and_slopes(z: Logits, y: Array, weights: Array, loss: Loss = CROSS_ENTROPY) -> tuple[Array, Logits]:
    """Σ weight·loss, and its derivative with respect to each logit."""
    return jnp.sum(weights * losses.values(loss, z, y)), weights[None, :] * losses.slopes(loss, z, y)


def slope_changes(z: Logits, y: Array, weights: Array, change: Logits) -> Logits:
    """How those slopes change with the logits: weight·h·(1 − h)·change, or weight·(diag(h) − h·hᵀ)·change."""
    return jax.jvp(lambda z: loss_and_slopes(z, y, weights)[1], (z,), (change,))[1]


def excess_and_slopes(z: Logits, y: Array, weights: Array, change: Logits) -> tuple[Array, Logits]:
    """How far the loss at z + change lies above its tangent at z, and how much its slopes have changed.

    No row's excess is negative, so a sample of rows estimates the sum to a good relative accuracy.
    """
    bent = slope_changes(z, y, weights, change)
    before, after = (losses.values(CROSS_ENTROPY, at, y) for at in (z, z + change))
    slope, slope_after = (loss_and_slopes(at, y, weights)[1] for at in (z, z + change))
    # For a tiny change the differences would be all rounding, while the second-order term is all there is.
    is_tiny = jnp.abs(change).max(0) < float(jnp.finfo(z.dtype).eps) ** (1 / 3)
    excess = jnp.where(is_tiny, jnp.sum(change * bent, 0) / 2, weights * (after - before) - jnp.sum(slope * change, 0))
    return jnp.maximum(excess, 0).sum(), jnp.where(is_tiny[None, :], bent, slope_after - slope)


def pull_back(slopes: Any, X: Any) -> Params:
    """Σ slope·x and Σ slope over the rows: the transpose of `model.linear_logits`, and open to the same matrices."""
    with jax.default_matmul_precision("highest"):
        gradient = Params(slopes @ X, slopes.sum(1))
    return Params(gradient.coef[0], gradient.intercept[0]) if model.is_binary(slopes) else gradient


def loss_and_gradient(params: Params, rows: Rows, loss: Loss = CROSS_ENTROPY) -> tuple[Array, Params]:
    """Σ weight·loss and its gradient, which for cross-entropy is Σ weight·(h − y)·x."""
    value, slopes = loss_and_slopes(rows.logits(params), rows.observed.y, rows.weights, loss)
    return value, pull_back(slopes, rows.X)


def hessian_product(params: Params, rows: Rows, vector: Params) -> Params:
    """H·vector, without forming H."""
    change = model.linear_logits(vector, rows.X)
    return pull_back(slope_changes(rows.logits(params), rows.observed.y, rows.weights, change), rows.X)


def hessian(params: Params, rows: Rows) -> Float[Array, "size size"]:
    """H = Σ weight·(diag(h) − h·hᵀ) ⊗ x·xᵀ, over the flattened θ."""
    curvatures = losses.pair_curvatures(rows.logits(params), rows.observed.y, rows.weights)
    return join_pairs(grams(rows.X, curvatures))


def pair_grams(X: Array, by_pair: Float[Array, "fits pairs rows"]) -> Float[Array, "fits pairs terms terms"]:
    """What `join_pairs` needs for each of several fits, from their rows' pair weights. They share one product."""
    fits, pairs, rows = by_pair.shape
    sums = grams(X, by_pair.reshape(fits * pairs, rows))
    return sums.reshape(fits, pairs, *sums.shape[1:])


def grams(X: Float[Array, "rows columns"], weights: Float[Array, "count rows"]) -> Float[Array, "count terms terms"]:
    """Σ weight·x·xᵀ for each row of weights, where x begins with the intercept's 1."""
    terms = 1 + X.shape[1]
    if 2 * len(weights) <= terms:
        # With X as it lies for the second factor, only the first is transposed. Symmetry gives the intercept's column.
        scaled = jnp.concatenate([weights[:, None, :], weights[:, None, :] * X.T[None]], 1)
        sums = jnp.einsum("kin,nj->kij", scaled, X, precision="highest")
        of_intercept = jnp.concatenate([weights.sum(1, keepdims=True), sums[:, 0]], 1)
        return jnp.concatenate([of_intercept[..., None], sums], 2)
    # With many weightings, it is cheaper to multiply each pair of columns once, and share the products.
    columns = jnp.concatenate([jnp.ones_like(X, shape=(1, len(X))), X.T])
    first, second = np.triu_indices(terms)
    sums = jnp.einsum("kn,pn->kp", weights, columns[first] * columns[second], precision="highest")
    return sums[:, _pair_numbers(terms, first, second)]


def join_pairs(pair_grams: Any) -> Any:
    """The matrix over the flattened θ, from one Gram matrix for each pair of classes. NumPy arrays stay NumPy.

    The block of classes a and b is minus their Gram matrix, and each row of blocks sums to zero. So the diagonal
    is a sum of positive parts, and no digits cancel where a probability is near 1.
    """
    pairs, terms, _ = pair_grams.shape
    if pairs == 1:
        return pair_grams[0]
    classes = math.isqrt(2 * pairs) + 1
    numbers, is_same = _pair_numbers(classes, *np.triu_indices(classes, 1)), np.eye(classes, dtype=bool)
    on_diagonal = pair_grams[numbers[~is_same].reshape(classes, -1)].sum(1)
    blocks = pair_grams.__array_namespace__().concat([-pair_grams, on_diagonal])
    numbers[is_same] = pairs + np.arange(classes)
    return blocks[numbers[:, None, :], np.arange(terms, dtype=np.int32)[None, :, None]].reshape(classes * terms, -1)


def _pair_numbers(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A symmetric table of each pair's place in the list of pairs."""
    numbers = np.zeros((size, size), np.int32)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers
