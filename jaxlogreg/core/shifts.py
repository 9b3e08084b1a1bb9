"""Softmax ignores a shift of one term in every class. This file is the one convention for that freedom.

While a fit runs, each term that has no lasso sums to zero over the classes, which is also where a ridge is least.
A lasso has a slope along the shift, and settles it for itself. Two classes have one output, and nothing to shift.
NumPy arrays stay NumPy, except in `definite`.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlogreg.core import linear
from jaxlogreg.core.penalties import Penalty


def without_shift(values: Any, penalty: Penalty) -> Any:
    """A θ or a step (..., outputs, terms), with each term that has no lasso centred over the classes."""
    if values.shape[-2] == 1:
        return values
    mean = values.mean(-2, keepdims=True)
    return values - (mean if penalty.l1 is None else values.__array_namespace__().where(penalty.l1 > 0, 0, mean))


def definite(of_loss: Float[Array, "size size"], penalty: Penalty, shape: tuple[int, ...]) -> Float[Array, "size size"]:
    """One trial's Hessian with its ridge, made definite along the shifts. `without_shift` makes its step true.

    The curvature that is added to a shift is shared among the classes in proportion to their own. So neither a rare
    class nor a ridge that is tiny beside a timestamp's curvature leaves the matrix ill-conditioned.
    """
    outputs, terms = shape
    with_ridge = linear.add_diagonal(of_loss, jnp.broadcast_to(penalty.l2, shape).ravel())
    if outputs == 1:
        return with_ridge
    diagonal = jnp.diagonal(with_ridge).reshape(shape)
    total = diagonal.sum(0, keepdims=True)
    shares = (diagonal * jnp.where(total > 0, total, 1) ** -0.5).ravel()
    ridge_of_shift = jnp.broadcast_to(penalty.l2 / outputs, shape).ravel()
    is_free = jnp.ones((1, terms), bool) if penalty.l1 is None else penalty.l1 == 0
    is_same_free_term = jnp.tile(jnp.diag(is_free[0]), (outputs, outputs))
    return with_ridge + jnp.where(is_same_free_term, jnp.outer(shares, shares) - ridge_of_shift[None, :], 0)


def as_answer(theta: Any, penalty: Penalty) -> Any:
    """Of the optima θ (..., outputs, terms) that predict as this one does, the one that a fit returns.

    With no penalty, the first class is the baseline. With one, it is the optimum of least norm. A lasso confines a
    shift to the span between the two middle values, and with a ridge beside it, leaves none.
    """
    arrays, classes = theta.__array_namespace__(), theta.shape[-2]
    if classes == 1:
        return theta
    shift, is_penalised = theta.mean(-2, keepdims=True), penalty.l2 > 0
    if penalty.l1 is not None:
        ordered = arrays.sort(theta, axis=-2)
        lower = ordered[..., (classes - 1) // 2, None, :]
        upper = ordered[..., classes // 2, None, :]
        under_lasso = arrays.where(penalty.l2 > 0, 0, arrays.clip(shift, lower, upper))
        shift = arrays.where(penalty.l1 > 0, under_lasso, shift)
        is_penalised = is_penalised | (penalty.l1 > 0)
    return theta - arrays.where(is_penalised.any(-1, keepdims=True), shift, theta[..., :1, :])
