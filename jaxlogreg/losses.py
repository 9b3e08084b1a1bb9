"""Per-row losses of a logit and a label.

With two classes a row has one logit and a label of 0 or 1. With more, it has a vector of logits and the
number of its class. This is the only JAX code that tells the two apart.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

RowLoss = Callable[[Array, Array], Array]


def is_binary(logit: Array, y: Array) -> bool:
    """Whether there is one logit a label. Shapes that would only broadcast are refused."""
    if jnp.shape(logit) == jnp.shape(y):
        return True
    if jnp.shape(logit)[:-1] == jnp.shape(y) and jnp.shape(logit)[-1] > 1:
        return False
    raise ValueError(
        f"Logits of shape {jnp.shape(logit)} do not match labels of shape {jnp.shape(y)}. "
        "Give one label a row, and one logit a row (two classes) or one a class."
    )


def _odds_against_prediction(logit: Array) -> Array:
    # exp(−|z|), written with `where`: `abs` would give the loss a wrong gradient at z = 0.
    return jnp.exp(jnp.where(logit > 0, -logit, logit))


def _own_class(logit: Array, y: Array) -> Array:
    return jax.nn.one_hot(jnp.asarray(y, jnp.int32), logit.shape[-1], dtype=bool)


def residual(logit: Array, y: Array) -> Array:
    """h − y, with full relative precision even where h rounds to 1."""
    if is_binary(logit, y):
        odds = _odds_against_prediction(logit)
        tail = odds / (1 + odds)
        return jnp.where(logit > 0, (1 - y) - tail, tail - y)
    own = _own_class(logit, y)
    others = jnp.where(own, 0, jax.nn.softmax(logit))
    return jnp.where(own, -others.sum(-1, keepdims=True), others)


def cross_entropy(logit: Array, y: Array) -> Array:
    """−log of the probability of the label. Finite, with right derivatives, at any logit."""
    if is_binary(logit, y):
        return jnp.log1p(_odds_against_prediction(logit)) + jnp.where(logit > 0, 1 - y, -y) * logit
    return -jnp.where(_own_class(logit, y), jax.nn.log_softmax(logit), 0).sum(-1)


def squared_error(logit: Array, y: Array) -> Array:
    """(h − y)²/2, summed over the classes if there are more than two."""
    return _per_row(residual(logit, y) ** 2 / 2, y)


def is_correct(logit: Array, y: Array, threshold_logit: Array) -> Array:
    """Whether the predicted class is the label."""
    return (logit >= threshold_logit) == (y > 0) if is_binary(logit, y) else logit.argmax(-1) == y


def _per_row(values: Array, y: Array) -> Array:
    return values if values.ndim == jnp.ndim(y) else values.sum(-1)


@jax.custom_jvp
def _cross_entropy_for_training(logit: Array, y: Array) -> Array:
    return cross_entropy(logit, y)


@_cross_entropy_for_training.defjvp
def _residual_rule(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # Handing autodiff h − y saves work in every step. Labels are constants in training.
    logit, y = primals
    slope = jax.nn.sigmoid(logit) - y if is_binary(logit, y) else residual(logit, y)
    return cross_entropy(logit, y), _per_row(slope * tangents[0], y)


PLAIN: dict[str, RowLoss] = {"cross_entropy": cross_entropy, "squared_error": squared_error}


def for_training(loss: str | RowLoss) -> RowLoss:
    """The loss that training differentiates, over a batch. A user's loss sees one row at a time."""
    if callable(loss):
        return jax.vmap(loss)
    return _cross_entropy_for_training if loss == "cross_entropy" else PLAIN[loss]
