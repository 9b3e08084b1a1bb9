"""The minimum of an objective as a differentiable function of that objective.

At the minimum the subgradient g(θ, inputs) is zero, and stays so as the inputs change. Therefore
H·dθ = −∂g/∂inputs·d(inputs), on the terms that the lasso does not hold at zero. No step of the solver is
differentiated (Blondel and others, 2022).
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxlogreg import model
from jaxlogreg.core import derivatives, existence, linear, newton, resident
from jaxlogreg.core.arguments import Objective
from jaxlogreg.core.batching import in_turn_on_a_cpu
from jaxlogreg.core.newton import ByTerm, Stop, Terms
from jaxlogreg.core.resident import Blocks, Resident
from jaxlogreg.core.rows import Rows
from jaxlogreg.core.theta import outputs_of, pack, unpack

BLOCK_VALUES = 2**18  # bounds what a Hessian holds at once, whatever the number of rows
LEAST_BLOCK_ROWS = 512
LOOSEST_TOL = 1e-3  # separated classes move their logits by more, until their probabilities round to 1
RAREST_SHARE = 1e-6  # keeps the start finite where a class has no rows


class Minimum(NamedTuple):
    """Where there is none, `theta` is a finite stand-in, so that derivatives of other fits are not spoilt."""

    theta: ByTerm
    converged: Array
    residual: Array
    steps: Array


@partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def minimum(objective: Objective, centre: Array, is_meaningful: Array, tol: Any, classes: int, steps: int) -> Minimum:
    """Minimise over the columns given. `centre` was taken from them, and the residual is that of the originals."""
    # A CPU is three times quicker if each fit runs alone, in its cache, and stops when it is done.
    search = in_turn_on_a_cpu(partial(_search, classes=classes, steps=steps))
    return search(objective, centre, is_meaningful, tol)


def _search(objective: Objective, centre: Array, is_meaningful: Array, tol: Any, classes: int, steps: int) -> Minimum:
    fit = _as_resident(objective, centre, tol, classes)
    state, _ = resident.minimise(fit, _intercepts_only(objective.rows, classes), steps)
    # The last, negligible step is taken too, since it squares the error.
    theta = jnp.where(state.converged, state.candidate, state.theta)
    gradient = objective.penalty.add_ridge(fit.evaluate(state._replace(candidate=theta)).gradient, theta)
    residual = newton.residuals(gradient, theta, fit.terms).max()

    # A penalty guarantees a minimum along its own terms, so once the slope is nil only the others need the data.
    is_level = residual <= np.sqrt(jnp.finfo(theta.dtype).eps)
    must_be_determined = jnp.where(is_level, _unpenalised(objective), _moving(objective, theta))
    is_determined = existence.is_determined(fit, theta, jnp.broadcast_to(must_be_determined, theta.shape))
    converged = state.converged & is_meaningful & is_determined & jnp.isfinite(residual)
    return Minimum(jnp.where(converged, theta, 1), converged, residual, state.passes)


@minimum.defjvp
def _minimum_jvp(classes: int, steps: int, primals: Any, tangents: Any) -> tuple[Minimum, Minimum]:
    objective, centre, _, tol = primals
    found = minimum(*primals, classes, steps)
    theta = found.theta
    moving = _moving(objective, theta)

    def slope(objective: Objective) -> ByTerm:
        gradient = pack(derivatives.loss_and_gradient(unpack(theta), objective.rows)[1])
        subgradient = objective.penalty.least_subgradient(objective.penalty.add_ridge(gradient, theta), theta)
        return jnp.where(moving, subgradient, 0)

    def multiply(vector: ByTerm) -> ByTerm:
        bent = pack(derivatives.hessian_product(unpack(theta), objective.rows, unpack(jnp.where(moving, vector, 0))))
        return jnp.where(moving, objective.penalty.add_ridge(bent, vector), vector)

    # Higher derivatives come from `multiply`, so the factor is a constant to them.
    fit = _as_resident(*jax.lax.stop_gradient((objective, centre, tol)), classes)
    factor = linear.factorise(linear.restrict(fit.hessian(jax.lax.stop_gradient(theta)), moving.ravel()))

    def divide(_: Any, vector: ByTerm) -> ByTerm:
        # A failed fit's derivative is NaN, unless the caller has masked that fit out.
        failure = jnp.where(vector.any(), jnp.nan, 0).astype(vector.dtype)
        return jnp.where(found.converged, factor.solve(vector.ravel()).reshape(vector.shape), failure)

    _, slope_change = jax.jvp(slope, (objective,), (tangents[0],))
    change = jax.lax.custom_linear_solve(multiply, -slope_change, divide, symmetric=True)
    unchanging = np.zeros((), jax.dtypes.float0)
    return found, Minimum(change, unchanging, jnp.zeros_like(found.residual), unchanging)  # type: ignore[arg-type]


def _moving(objective: Objective, theta: ByTerm) -> Bool[Array, "outputs terms"]:
    """The terms that the lasso does not hold at zero."""
    l1 = objective.penalty.l1
    return jnp.ones_like(theta, bool) if l1 is None else (theta != 0) | (l1 == 0)


def _unpenalised(objective: Objective) -> Bool[Array, "1 terms"]:
    return jnp.stack([strength == 0 for strength in jax.tree.leaves(objective.penalty)]).all(0)


def _as_resident(objective: Objective, centre: Array, tol: Any, classes: int) -> Resident:
    rows = objective.rows
    precision = float(jnp.finfo(rows.X.dtype).eps)
    reach = jnp.max(jnp.where(rows.weights[:, None] > 0, jnp.abs(rows.X), 0), 0, keepdims=True)
    terms = Terms(
        objective.penalty,
        reach=jnp.pad(reach, ((0, 0), (1, 0)), constant_values=1),
        origin=jnp.pad(-centre, ((0, 0), (1, 0))),
        unit=jnp.ones((1, 1), centre.dtype),
    )
    small_step = precision**0.5 if tol is None else jnp.minimum(jnp.asarray(tol, centre.dtype), LOOSEST_TOL)
    stop = Stop(enough=-1.0, needed=jnp.inf, small_step=small_step, noisy_step=precision ** (1 / 3))
    return Resident(_in_blocks(rows, classes), terms, stop)


def _in_blocks(rows: Rows, classes: int) -> Blocks:
    total, columns = rows.X.shape
    values_a_row = (columns + 1) * classes * (classes - 1) // 2
    count = -(-total // max(LEAST_BLOCK_ROWS, BLOCK_VALUES // values_a_row))
    size = -(-total // count)

    def stacked(values: Array) -> Array:
        padding = [(0, count * size - total)] + [(0, 0)] * (values.ndim - 1)
        return jnp.pad(values, padding).reshape(count, size, *values.shape[1:])

    return Blocks(jax.tree.map(stacked, rows), count)


def _intercepts_only(rows: Rows, classes: int) -> ByTerm:
    """A start that predicts each class's share of the rows, and undoes the mean offset."""
    nothing = jnp.zeros((outputs_of(classes), rows.X.shape[1] + 1), rows.X.dtype)
    z = rows.logits(unpack(nothing))
    shares = jnp.sum(rows.weights[None, :] * model.targets(rows.observed.y, z), 1)
    shares = jnp.clip(shares, RAREST_SHARE, 1 - RAREST_SHARE)
    log_odds = jax.scipy.special.logit(shares) if model.is_binary(z) else jnp.log(shares)
    intercepts = log_odds - jnp.sum(rows.weights[None, :] * z, 1)
    return nothing.at[:, 0].set(intercepts if model.is_binary(z) else intercepts - intercepts.mean())
