"""The objective as gradient descent meets it: a gradient summed over rows, and a proximal step for L1."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxlogreg import losses
from jaxlogreg.model import Params, logits


def loss_gradient(params: Params, X: Any, y: Array, weights: Array, loss: str | losses.RowLoss) -> Params:
    """The gradient of Σ weight·loss. The caller scales the weights to make it a mean."""
    row_loss = losses.for_training(loss)
    return jax.grad(lambda at: jnp.sum(weights * row_loss(logits(at, X), y)))(params)


def add_ridge(gradient: Params, params: Params, l2: Array) -> Params:
    return gradient._replace(coef=gradient.coef + l2 * params.coef)


def soft_threshold(params: Params, amount: Array) -> Params:
    """The proximal step of amount·‖w‖₁. It leaves exact zeros."""
    return params._replace(coef=params.coef - jnp.clip(params.coef, -amount, amount))
