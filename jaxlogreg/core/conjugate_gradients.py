"""Solving with a Hessian that is too large to form, for the one fit of `core.solve`."""

import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg

from jaxlogreg.core import existence, passes, shifts
from jaxlogreg.core.objective import ByTerm, Objective
from jaxlogreg.core.preconditioner import Preconditioner

MOST_PRODUCTS = 10_000


def solve(objective: Objective, approximate: Preconditioner, theta: ByTerm, accuracy: float, vector: ByTerm) -> ByTerm:
    """H⁻¹·vector on the terms that move, to a relative residual of about `accuracy`. It is NaN if that fails."""
    penalty = objective.terms.penalty
    moving = existence.moving_terms(penalty, theta)

    def multiply(vectors: ByTerm) -> ByTerm:
        product = objective.matrix.reduce(passes.HESSIAN_PRODUCT, theta, vectors)
        return jnp.where(moving, penalty.add_ridge(product, vectors), 0)

    def precondition(vectors: ByTerm) -> ByTerm:
        centred = shifts.without_shift(vectors, penalty)
        return shifts.without_shift(approximate.apply(centred[None], moving)[0], penalty)

    size = jnp.where(vector.any(), jnp.abs(vector).max(), 1)  # the sums of squares would underflow for a small vector
    right = shifts.without_shift(jnp.where(moving, vector / size, 0), penalty)
    solved, _ = cg(multiply, right, tol=accuracy, maxiter=MOST_PRODUCTS, M=precondition)
    has_failed = jnp.linalg.norm(multiply(solved) - right) > accuracy**0.5 * jnp.linalg.norm(right)
    return jnp.where(has_failed, jnp.nan, size * solved)
