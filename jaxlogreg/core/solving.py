"""The exact fit as a pure function."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jaxlogreg.core import arguments, implicit, penalties, search
from jaxlogreg.core.arguments import Objective
from jaxlogreg.core.theta import unpack
from jaxlogreg.model import Params

MAX_STEPS = 100  # ordinary fits take under 15, and an outlier of 1e13 takes about 65


class Solution(NamedTuple):
    """What `solve` found.

    Attributes:
        params: The minimum, or NaN if `converged` is false.
        converged: Whether the minimum exists and was reached.
        residual: The largest component of the least subgradient at the last point, which is zero at a minimum.
        steps: The number of Newton steps tried.
    """

    params: Params
    converged: Bool[Array, ""]
    residual: Float[Array, ""]
    steps: Int[Array, ""]


def solve(
    X: ArrayLike,
    y: ArrayLike,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    classes: int = 2,
    *,
    tol: ArrayLike | None = None,
    max_steps: int = MAX_STEPS,
) -> Solution:
    """The exact minimum of Σ weight·(−log h[y]) / Σ weight + Σ l1·|w| + Σ (l2/2)·w², by Newton's method.

    It works under `jit`, `vmap`, `lax.map`, `grad` and `jvp`. Derivatives are implicit: they differentiate the
    condition for a minimum, not the steps that led there. It never raises on values. Where there is no minimum, or
    it was not reached, `converged` is false and the parameters are NaN.

    Args:
        X: The rows, (rows, columns). They are not scaled, and their precision is that of the fit.
        y: For two classes, (rows,) of 0 and 1, booleans or probabilities. For more, (rows,) of class numbers, or
            (rows, classes) of probabilities.
        l1: The lasso's strength, as a scalar or with one value a column. The intercept is never penalised.
        l2: The ridge's strength, likewise.
        weights: The weight of each row, 0 or more. By default they are equal.
        offset: A known part of each logit: (rows,) for two classes, and (rows, classes) for more.
        classes: The number of classes. It is static.
        tol: The fit ends with the first step that moves no logit z by more than tol·(1 + |z|). Such a step leaves
            an error of about tol², so the default is the square root of the precision.
        max_steps: The most steps to try. It is static.

    >>> X, y = jnp.array([[0.0], [0.0], [1.0], [1.0], [1.0]]), jnp.array([0, 1, 0, 1, 1])
    >>> round(float(jnp.exp(solve(X, y).params.coef[0])), 3)  # the odds go from 1:1 to 2:1
    2.0
    >>> bool(jax.grad(lambda l2: solve(X, y, l2=l2).params.coef[0])(0.1) < 0)  # a ridge shrinks it
    True
    """
    arguments.refuse_tables(X)
    arguments.require_count("classes", classes, 2)
    arguments.require_count("max_steps", max_steps, 1)
    lasso = l1 if arguments.has_lasso(l1) else None
    return _solve(*map(arguments.as_array, (X, y, weights, offset, lasso, l2, tol)), classes, max_steps)


@partial(jax.jit, static_argnames=("classes", "max_steps"))
def _solve(X: Any, y: Any, weights: Any, offset: Any, l1: Any, l2: Any, tol: Any, classes: int, max_steps: int) -> Any:
    objective = arguments.objective_of(X, y, weights, offset, l1, l2, classes)
    rows, is_meaningful = objective.rows, arguments.is_meaningful(objective, classes)
    centre = jax.lax.stop_gradient(search.typical_values(rows.X, rows.weights))
    # The intercept is a term with no penalty.
    penalty = jax.tree.map(lambda strength: jnp.pad(strength, ((0, 0), (1, 0))), objective.penalty)
    centred = Objective(rows._replace(X=rows.X - centre), penalty)
    found = implicit.minimum(centred, centre, is_meaningful, tol, classes, max_steps)

    coef = found.theta[:, 1:]
    theta = jnp.concatenate([found.theta[:, :1] - jnp.sum(coef * centre, 1, keepdims=True), coef], 1)
    if classes > 2:
        # As in `fit`: a penalty treats all classes alike, and with none, the first is the baseline.
        is_penalised = jnp.stack([strength.any() for strength in jax.tree.leaves(penalty)]).any()
        theta = jnp.where(is_penalised, penalties.centre_classes(theta, penalty), theta - theta[:1])
    # Adding NaN, where a selection would hide it, lets a failure reach the derivatives too.
    theta = theta + jnp.where(found.converged, 0, jnp.nan).astype(theta.dtype)
    return Solution(unpack(theta), found.converged, found.residual, found.steps)
