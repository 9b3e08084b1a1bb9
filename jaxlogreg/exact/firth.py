"""Firth's correction (1993): the log of Jeffreys' prior, ½·log det H, which keeps every estimate finite."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import derivatives, linear
from jaxlogreg.core.rows import Rows
from jaxlogreg.core.theta import unpack
from jaxlogreg.exact.device_passes import each_trial
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Points

SINGULAR = 1e-14  # an equilibrated Hessian with a smaller eigenvalue has no determinant worth the name


def log_prior(likelihood: Likelihood, points: Points, weighting: np.ndarray) -> tuple[np.ndarray, Points]:
    """½·log det H and its gradient for each trial. The value is −inf where H is singular."""
    hessians = likelihood.hessians(points, weighting)
    values, inverses = slabs.map_trials(_value_and_inverse, np.arange(len(points)), hessians)
    slopes = likelihood.on_device.second_order_total(_slope, weighting, likelihood.with_baseline(points), inverses)
    return values, slopes[:, -likelihood.outputs :]


def _value_and_inverse(hessian: Array) -> tuple[Array, Array]:
    factor, exists = linear.factorise(hessian, damped=False), linear.is_definite(hessian, SINGULAR)
    return jnp.where(exists, factor.log_determinant() / 2, -jnp.inf), jnp.where(exists, factor.inverse(), 0)


@each_trial
def _slope(rows: Rows, point: Array, inverse: Array) -> Array:
    """These rows' part of the gradient, since d(log det H) = trace(H⁻¹·dH) and H is a sum over rows."""

    def half_trace(point: Array) -> Array:
        without_baseline = derivatives.hessian(unpack(point), rows)[-len(inverse) :, -len(inverse) :]
        return jnp.sum(inverse * without_baseline) / 2

    return jax.grad(half_trace)(point)
