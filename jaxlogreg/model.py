"""The model as jitted pure functions over `Params`: pass them to `jax.grad` and `jax.vmap`.

h = sigmoid(x·w + b), or softmax with more than two classes.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Num

from jaxlogreg.losses import RowLoss, cross_entropy


class Params(NamedTuple):
    """`coef` (columns,) and a scalar `intercept` for two classes; else (classes, columns) and (classes,)."""

    coef: Any
    intercept: Any


def zeros(columns: int, classes: int = 2, dtype: Any = float) -> Params:
    """Parameters that give every class the same probability."""
    outputs = () if classes == 2 else (classes,)
    return Params(jnp.zeros((*outputs, columns), dtype), jnp.zeros(outputs, dtype))


@jax.jit
def logits(params: Params, X: Float[Array, "*rows columns"]) -> Float[Array, "..."]:
    """x·w + b for each row, and for each class if there are more than two."""
    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round float32 to TF32
        product = X @ params.coef.T
    return product + jnp.broadcast_to(params.intercept, product.shape)


@jax.jit
def probabilities(params: Params, X: Float[Array, "*rows columns"]) -> Float[Array, "*rows classes"]:
    """The probability of each class."""
    z = logits(params, X)
    return jax.nn.sigmoid(jnp.stack([-z, z], -1)) if params.coef.ndim == 1 else jax.nn.softmax(z)


@jax.jit
def predict(params: Params, X: Float[Array, "*rows columns"], threshold: float = 0.5) -> Int[Array, "*rows"]:
    """Class 1 where h >= threshold; with more than two classes, the likeliest."""
    h = probabilities(params, X)
    return (h[..., 1] >= threshold).astype(int) if params.coef.ndim == 1 else h.argmax(-1)


@partial(jax.jit, static_argnames="row_loss")
def loss(
    params: Params,
    X: Float[Array, "*rows columns"],
    y: Num[Array, "*rows"],
    weights: Float[Array, "*rows"] | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    row_loss: RowLoss = cross_entropy,
) -> Float[Array, ""]:
    """The objective: weighted mean loss + l1·‖w‖₁ + (l2/2)·‖w‖²."""
    return jnp.average(row_loss(logits(params, X), y), weights=weights) + penalty(params, l1, l2)


def penalty(params: Params, l1: Any, l2: Any) -> Float[Array, ""]:
    """l1·‖w‖₁ + (l2/2)·‖w‖². The intercept is never penalised."""
    # sign(w)·w has the subgradient 0 at w = 0, where `abs` has 1.
    return jnp.sum(l1 * jnp.sign(params.coef) * params.coef + l2 / 2 * params.coef**2)
