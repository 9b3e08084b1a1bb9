"""The minimum of an objective as a differentiable function of that objective.

At the minimum the subgradient g(θ, inputs) is zero, and stays so as the inputs change. Therefore
H·dθ = −∂g/∂inputs·d(inputs), on the terms that the lasso does not hold at zero. No step of the solver is
differentiated (Blondel and others, 2022).
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import derivatives, linear, search
from jaxlogreg.core.arguments import Objective
from jaxlogreg.core.batching import in_turn_on_a_cpu
from jaxlogreg.core.linear import Factor
from jaxlogreg.core.newton import ByTerm
from jaxlogreg.core.search import Minimum
from jaxlogreg.core.theta import pack, unpack

CHORD_STEPS = 2


@partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def minimum(objective: Objective, centre: Array, is_meaningful: Array, tol: Any, classes: int, steps: int) -> Minimum:
    """Minimise over the columns given. `centre` was taken from them, and the residual is that of the originals."""
    # A CPU is three times quicker if each fit runs alone, in its cache, and stops when it is done.
    return in_turn_on_a_cpu(partial(search.search, classes=classes, steps=steps))(objective, centre, is_meaningful, tol)


@minimum.defjvp
def _minimum_jvp(classes: int, steps: int, primals: Any, tangents: Any) -> tuple[Minimum, Minimum]:
    constants = jax.lax.stop_gradient(primals)
    found, (fixed, centre, _, tol) = minimum(*constants, classes, steps), constants
    hessian = search.as_resident(fixed, centre, tol, classes).hessian(found.theta)
    factor = linear.factorise(linear.restrict(hessian, search.moving_terms(fixed, found.theta).ravel()))

    def follow(objective: Objective) -> ByTerm:
        # A gap in one fit's data must not reach an input that other fits share.
        finite = jax.tree.map(lambda values: jnp.where(jnp.isfinite(values), values, 0), objective)
        return _following(finite, found.theta, found.converged, factor)

    theta, change = jax.jvp(follow, primals[:1], tangents[:1])
    unchanging: Any = np.zeros((), jax.dtypes.float0)
    return found._replace(theta=theta), Minimum(change, unchanging, jnp.zeros_like(found.residual), unchanging)


@jax.custom_jvp
def _following(objective: Objective, theta: ByTerm, converged: Array, factor: Factor) -> ByTerm:
    """θ itself, as a function of the objective that it minimises.

    The rule below gives its derivatives of every order. But jax 0.10 drops a rule inside a `scan` once it has
    differentiated it, and differentiates this body instead. Each of these steps of zero length makes one more
    order right there.
    """
    fixed, followed = jax.lax.stop_gradient(objective), theta
    for _ in range(CHORD_STEPS):
        slope = _slope(objective, jnp.where(converged, followed, theta))
        followed = followed - _divide(slope - jax.lax.stop_gradient(slope), fixed, theta, converged, factor)
    return followed


@_following.defjvp
def _following_jvp(primals: Any, tangents: Any) -> tuple[ByTerm, ByTerm]:
    objective, found, converged, factor = primals
    followed = _following(*primals)
    theta = jnp.where(converged, followed, found)
    _, slope_change = jax.jvp(lambda objective: _slope(objective, theta), (objective,), tangents[:1])
    return followed, -_divide(slope_change, objective, theta, converged, factor)


def _slope(objective: Objective, theta: ByTerm) -> ByTerm:
    """The objective's gradient on the moving terms, which is zero at the minimum."""
    penalty = objective.penalty
    slope = penalty.add_ridge(pack(derivatives.loss_and_gradient(unpack(theta), objective.rows)[1]), theta)
    if penalty.l1 is not None:
        # Where softmax leaves a term's shift free, the faintest lasso would centre it on its middle class.
        shift = 0 if len(theta) == 1 else jnp.median(jax.lax.stop_gradient(theta), 0, keepdims=True)
        slope += penalty.l1 * jnp.sign(theta - jnp.where((penalty.l1 == 0) & (penalty.l2 == 0), shift, 0))
    return jnp.where(search.moving_terms(objective, theta), slope, 0)


def _divide(vector: ByTerm, objective: Objective, theta: ByTerm, converged: Array, factor: Factor) -> ByTerm:
    """H⁻¹·vector. Its own derivatives come from the Hessian product, so the factor is a constant to them."""
    moving = search.moving_terms(objective, theta)

    def multiply(vector: ByTerm) -> ByTerm:
        bent = pack(derivatives.hessian_product(unpack(theta), objective.rows, unpack(jnp.where(moving, vector, 0))))
        return jnp.where(moving & converged, objective.penalty.add_ridge(bent, vector), vector)

    def solve(_: Any, vector: ByTerm) -> ByTerm:
        # A failed fit's derivative is NaN, unless the caller has masked that fit out.
        failure = jnp.where(vector.any(), jnp.nan, 0).astype(vector.dtype)
        return jnp.where(converged, factor.solve(vector.ravel()).reshape(vector.shape), failure)

    return jax.lax.custom_linear_solve(multiply, vector, solve, symmetric=True)
