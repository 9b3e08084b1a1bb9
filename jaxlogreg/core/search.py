"""Finding the minimum of an objective in one compiled loop, and deciding whether it is one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxlogreg import model
from jaxlogreg.core import derivatives, existence, newton, resident
from jaxlogreg.core.arguments import Objective
from jaxlogreg.core.newton import ByTerm, Stop, Terms
from jaxlogreg.core.resident import Blocks, Resident
from jaxlogreg.core.rows import Rows
from jaxlogreg.core.theta import outputs_of, unpack

BLOCK_VALUES = 2**18  # bounds what a Hessian holds at once, whatever the number of rows
LEAST_BLOCK_ROWS = 512
LOOSEST_TOL = 1e-3  # separated classes move their logits by more, until their probabilities round to 1
ABSENT_SHARE = 1e-6  # keeps the start finite where a class has no rows


class Minimum(NamedTuple):
    """Where there is none, `theta` is a finite stand-in, so that derivatives of other fits are not spoilt."""

    theta: ByTerm
    converged: Array
    residual: Array
    steps: Array


def search(objective: Objective, centre: Array, is_meaningful: Array, tol: Any, classes: int, steps: int) -> Minimum:
    fit = as_resident(objective, centre, tol, classes)
    state, _ = resident.minimise(fit, _intercepts_only(objective.rows, classes), steps)
    # The last, negligible step is taken too, since it squares the error.
    theta = jnp.where(state.converged, state.candidate, state.theta)
    gradient = objective.penalty.add_ridge(fit.evaluate(state._replace(candidate=theta)).gradient, theta)
    residual = newton.residuals(gradient, theta, fit.terms).max()
    is_determined = existence.is_determined(fit, theta, _must_be_determined(objective, theta, gradient))
    converged = state.converged & is_meaningful & is_determined & jnp.isfinite(residual)
    return Minimum(jnp.where(converged, theta, 1), converged, residual, state.passes)


def moving_terms(objective: Objective, theta: ByTerm) -> Bool[Array, "outputs terms"]:
    """The terms that the lasso does not hold at zero."""
    l1 = objective.penalty.l1
    return jnp.ones_like(theta, bool) if l1 is None else (theta != 0) | (l1 == 0)


def _must_be_determined(objective: Objective, theta: ByTerm, gradient: ByTerm) -> Bool[Array, "outputs terms"]:
    """The moving terms. A pure lasso may have many minima, so its terms are excused once the slope is nil."""
    penalty, rows = objective.penalty, objective.rows
    if penalty.l1 is None:
        return moving_terms(objective, theta)
    # A geometric mean of each column's sizes, which no outlier can inflate.
    shares = jnp.where(rows.X != 0, rows.weights[:, None], 0)
    logs = jnp.sum(shares * jnp.log(jnp.where(rows.X != 0, jnp.abs(rows.X), 1)), 0, keepdims=True)
    sizes = jnp.exp(jnp.pad(logs / jnp.where(shares.any(0), shares.sum(0), 1)[None, :], ((0, 0), (1, 0))))
    is_level = jnp.all(
        jnp.abs(penalty.least_subgradient(gradient, theta)) <= float(jnp.finfo(theta.dtype).eps) ** 0.5 * sizes
    )
    return moving_terms(objective, theta) & ~(is_level & (penalty.l1 > 0) & (penalty.l2 == 0))


def as_resident(objective: Objective, centre: Array, tol: Any, classes: int) -> Resident:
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
    stop = Stop(enough=-1.0, needed=None, small_step=small_step, noisy_step=precision ** (1 / 3))
    return Resident(_in_blocks(rows, classes), terms, stop)


def _in_blocks(rows: Rows, classes: int) -> Blocks:
    total, columns = rows.X.shape
    values_a_row = (columns + 1) * classes * (classes - 1) // 2
    count = -(-total // max(LEAST_BLOCK_ROWS, BLOCK_VALUES // values_a_row))
    size = -(-total // count)

    def stacked(values: Array) -> Array:
        padding = [(0, count * size - total)] + [(0, 0)] * (values.ndim - 1)
        return jnp.pad(values, padding).reshape(count, size, *values.shape[1:])

    return Blocks(jax.tree.map(stacked, rows))


def _intercepts_only(rows: Rows, classes: int) -> ByTerm:
    """A start that predicts each class's share of the rows."""
    nothing = jnp.zeros((outputs_of(classes), rows.X.shape[1] + 1), rows.X.dtype)
    known = rows.logits(unpack(nothing))
    targets = model.targets(rows.observed.y, known)
    by_class = jnp.concatenate([1 - targets, targets]) if model.is_binary(known) else targets
    shares = jnp.sum(rows.weights[None, :] * by_class, 1)
    logs = jnp.log(jnp.where(shares > 0, shares, ABSENT_SHARE))
    intercepts = logs[1:] - logs[:1] if model.is_binary(known) else logs
    if rows.observed.offset is not None:
        # An offset that moves every row is best undone, but not one that rules a class out for some of them.
        undone = intercepts - typical_values(known.T, rows.weights)[0]
        plain, shifted = (
            derivatives.loss_and_slopes(known + each[:, None], rows.observed.y, rows.weights)[0]
            for each in (intercepts, undone)
        )
        intercepts = jnp.where(shifted < plain, undone, intercepts)
    return nothing.at[:, 0].set(intercepts if model.is_binary(known) else intercepts - intercepts.mean())


def typical_values(X: Array, weights: Array) -> Float[Array, "1 columns"]:
    """For each column, the value that lies nearest to its mean.

    Centring on it keeps a timestamp's digits, as the mean would. Yet it is not dragged away by an outlier, and it
    turns a constant column into exact zeros.
    """
    mean = jnp.sum(weights[:, None] * X, 0, keepdims=True)
    distances = jnp.where(weights[:, None] > 0, jnp.abs(X - mean), jnp.inf)
    nearest = jnp.max(jnp.where(distances == distances.min(0, keepdims=True), X, -jnp.inf), 0, keepdims=True)
    return jnp.where(jnp.isfinite(nearest), nearest, 0)
