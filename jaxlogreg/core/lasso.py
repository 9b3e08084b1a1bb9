"""The lasso's Newton step: an active-set method on the quadratic model, so that its zeros are exact.

This is feature-sign search (Lee, Battle, Raina and Ng, 2006), with several terms entering at once. Masks keep its
shapes fixed, so it can run inside a compiled loop.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxlogreg.core import linear
from jaxlogreg.core.penalties import Penalty

Vector = Float[Array, " size"]

ENTRY = 0.5  # a term enters if its slope is at least this part of the steepest waiting one's
ROUNDING = 512  # in units of the precision: a smaller slope, relative to l1, is no reason to enter
TRIED_LENGTHS = (1.0, 0.5, 0.25, 0.1)
SPARE_SWAPS = 40  # beyond one for each term


class _Search(NamedTuple):
    target: Vector
    barred: Bool[Array, " size"]  # terms that tried to enter, but would have moved the wrong way
    is_settled: Bool[Array, ""]  # whether the target is the minimum over its own non-zero terms
    swaps: Array


def newton_step(
    hessian: Float[Array, "size size"], gradient: Vector, theta: Vector, l1: Vector, is_needed: Any = True
) -> tuple[Vector, Bool[Array, ""]]:
    """The Δ that minimises gradient·Δ + ΔᵀHΔ/2 + Σ l1·|θ + Δ|, and whether the search for it finished."""
    penalty = Penalty(l1, None)

    def slope_at(target: Vector) -> Vector:
        return penalty.least_subgradient(gradient + jnp.matmul(hessian, target - theta, precision="highest"), target)

    def violations(search: _Search, slope: Vector) -> Vector:
        """The KKT violation of each term at zero that may enter: its slope, relative to its strength."""
        relative = jnp.abs(slope) / jnp.where(l1 > 0, l1, 1)
        waiting = (l1 > 0) & (search.target == 0) & ~search.barred
        return jnp.where(waiting & (relative > ROUNDING * jnp.finfo(theta.dtype).eps), relative, 0)

    def is_finished(search: _Search) -> Array:
        return search.is_settled & ~jnp.any(violations(search, slope_at(search.target)) > 0)

    def swap(search: _Search) -> _Search:
        target, slope = search.target, slope_at(search.target)
        violation = violations(search, slope)
        # Terms enter only from a settled target, so that the set cannot outgrow the rank by much.
        entering = search.is_settled & (violation > 0) & (violation >= ENTRY * violation.max())
        free = (target != 0) | (l1 == 0) | entering
        signs = penalty.orthant(slope, target)
        move = -linear.factorise(linear.restrict(hessian, free)).solve(jnp.where(free, slope, 0))
        backwards = entering & (move * signs < 0)
        crosses = jnp.any((target + move) * signs < 0)
        moved = jnp.where(crosses, best_crossing(hessian, slope, target, move, signs), target + move)
        retry = backwards.any()
        return _Search(
            target=jnp.where(retry, target, moved),
            barred=retry & (search.barred | backwards),
            is_settled=retry | ~crosses,
            swaps=search.swaps + 1,
        )

    start = _Search(theta, jnp.zeros_like(theta, bool), jnp.array(False), jnp.int32(0))
    most = len(theta) + SPARE_SWAPS
    search = jax.lax.while_loop(lambda now: is_needed & ~is_finished(now) & (now.swaps < most), swap, start)
    return search.target - theta, search.swaps < most


def best_crossing(hessian: Any, slope: Any, start: Any, move: Any, signs: Any) -> Any:
    """The best of a few points along a move whose terms stop at zero. The first zero is sure to be a gain.

    NumPy arrays stay NumPy, for the active set on the host.
    """
    arrays, is_returning = start.__array_namespace__(), move * signs < 0
    reaches_zero = arrays.where(is_returning, -start / arrays.where(is_returning, move, 1), arrays.inf)
    lengths = arrays.concat([reaches_zero.min(keepdims=True), arrays.asarray(TRIED_LENGTHS, start.dtype)])[:, None]
    changes = arrays.where(lengths >= reaches_zero[None, :], -start[None, :], lengths * move[None, :])
    with jax.default_matmul_precision("highest"):
        products = changes @ hessian
    return start + changes[(changes * (slope[None, :] + products / 2)).sum(1).argmin()]
