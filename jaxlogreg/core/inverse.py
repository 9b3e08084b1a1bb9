"""Solving with the Hessian at a minimum of `core.solve`, which is what its derivatives need."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg
from jax.tree_util import Partial

from jaxlogreg.core import existence, linear, passes, preconditioner, shifts, single
from jaxlogreg.core.arguments import Inputs
from jaxlogreg.core.objective import ByTerm, Objective
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.preconditioner import Preconditioner
from jaxlogreg.core.single import Settings
from jaxlogreg.core.span import Span, Theta

MOST_PRODUCTS = 10_000

Inverse = Callable[[Theta], Theta]


def of_hessian(inputs: Inputs, theta: Theta, settings: Settings) -> Inverse:
    """The function that takes a vector to H⁻¹·vector, on the terms that move. It is a pytree."""
    span = single.span_of(inputs, settings)
    method, objective = single.set_up(span.inputs, settings)
    penalty, point = span.inputs.penalty, span.from_columns(theta)
    moving = existence.moving_terms(penalty, point)
    if method.forms_hessians:
        hessian = shifts.definite(objective.hessians(point[None])[0], penalty, point.shape)
        solve = Partial(_by_factor, linear.factorise(linear.restrict(hessian, moving.ravel())))
    else:
        approximate = preconditioner.at(objective, point[None], method.direction.has_correlations)
        solve = Partial(_by_conjugate_gradients, objective, approximate, point[None], moving[None])
    return Partial(_on_all_columns, solve, span, inputs.penalty)


def _by_factor(factor: linear.Factor, vector: Theta) -> Theta:
    return factor.solve(vector.ravel()).reshape(vector.shape)


def _by_conjugate_gradients(
    objective: Objective, approximate: Preconditioner, theta: ByTerm, moving: ByTerm, vector: Theta
) -> Theta:
    penalty = objective.terms.penalty

    def multiply(vectors: Array) -> Array:
        product = objective.matrix.fold(passes.HESSIAN_PRODUCT, theta, vectors)
        return jnp.where(moving, penalty.add_ridge(product, vectors), 0)

    def precondition(vectors: Array) -> Array:
        centred = shifts.without_shift(vectors, penalty)
        return shifts.without_shift(approximate.apply(centred[None], moving)[0], penalty)

    size = jnp.where(vector.any(), jnp.abs(vector).max(), 1)  # the sums of squares would underflow for a small vector
    right, accuracy = jnp.where(moving, vector[None] / size, 0), objective.precisions.last ** (3 / 4)
    solved, _ = cg(multiply, right, tol=accuracy, maxiter=MOST_PRODUCTS, M=precondition)
    return size * solved[0]


def _on_all_columns(solve: Inverse, span: Span, penalty: Penalty, vector: Theta) -> Theta:
    vector = shifts.without_shift(vector, penalty)
    within = span.from_columns(vector)
    solved = span.to_columns(solve(within))
    if span.basis is not None:  # outside the span, the ridge is all the curvature that there is
        solved += (vector - span.to_columns(within)) / penalty.l2[:, -1:]
    return shifts.without_shift(solved, penalty)
