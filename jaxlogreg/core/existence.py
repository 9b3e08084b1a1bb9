"""Whether a point at which Newton's method came to rest is a true minimum, or only rounding's doing."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxlogreg.core import derivatives, linear
from jaxlogreg.core.newton import ByTerm
from jaxlogreg.core.resident import Resident
from jaxlogreg.core.theta import pack, unpack

INVERSE_ITERATIONS = 2  # enough to turn any vector toward a direction that only damping holds up
REAL_CURVATURE = 0.5  # the part of a factor's curvature that the rows must confirm
HIDDEN_MOVE = 1 / 200  # separated rows move by 1/(1 + |z|), which is more until their probabilities underflow


def is_determined(fit: Resident, theta: ByTerm, free: Bool[Array, "outputs terms"]) -> Bool[Array, ""]:
    """Whether the data pin down the free terms. It is enough to try the direction in which they do so least.

    Where columns are collinear, the Hessian's factor owes its curvature in that direction to rounding, and a
    product through the rows does not confirm it. Where classes are separated, the curvature is real, but so slight
    that the rounding of the gradient could hide a whole step.
    """
    hessian = fit.hessian(theta)
    factor = linear.factorise(linear.restrict(hessian, free.ravel()))
    arbitrary = jnp.sin(jnp.arange(1, theta.size + 1, dtype=theta.dtype) ** 2)
    weakest = jnp.where(free.ravel(), arbitrary, 0) * factor.scale
    for _ in range(INVERSE_ITERATIONS):
        force = weakest / jnp.linalg.norm(weakest / factor.scale) / factor.scale / factor.scale
        weakest = factor.solve(force)
    direction = weakest.reshape(theta.shape)
    curvature = _curvature(fit, theta, direction, hessian)

    # A gradient's terms are about as large as the roots of the Hessian's diagonal, and so is their rounding.
    slope_rounding = float(jnp.finfo(theta.dtype).eps) * jnp.sum(jnp.abs(weakest) / factor.scale)
    hidden_move = fit.largest_move(theta, direction * (slope_rounding / curvature))
    return (curvature > REAL_CURVATURE * jnp.sum(weakest * force)) & (hidden_move < HIDDEN_MOVE)


def _curvature(fit: Resident, theta: ByTerm, direction: ByTerm, hessian: Array) -> Array:
    """directionᵀ·H·direction, by a pass over the rows."""
    params, vector = unpack(theta), unpack(direction)
    bent = pack(fit.blocks.fold(lambda rows: derivatives.hessian_product(params, rows, vector)))
    curvature = jnp.sum(direction * fit.terms.penalty.add_ridge(bent, direction))
    if len(theta) == 1:
        return curvature
    return curvature + jnp.sum(fit.shift_stiffness(hessian, theta) * direction.sum(0, keepdims=True) ** 2)
