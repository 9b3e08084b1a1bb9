"""Correcting a Hessian by the moves made since it was true (Nocedal and Wright, chapters 6 and 7).

Each function is for one trial. A lesson is a move and the change of gradient that it met.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxlogreg.core import linear
from jaxlogreg.core.batching import in_turn_on_a_cpu

SOUND_CURVATURE = 1e-3  # a move is ignored if it met less than this part of the curvature that was expected
LEAST_CURVATURE = 1e-25  # or if its change of gradient is all rounding


def is_sound(found: Any, expected: Any) -> Any:
    """Whether to learn from a move, given the curvatures along it."""
    return (found > SOUND_CURVATURE * expected) & (expected > LEAST_CURVATURE)


def corrected(hessian: Array, move: Array, change: Array) -> tuple[Array, None]:
    """The BFGS update, which maps the move to the change of gradient. A NaN move is ignored."""
    bent = jnp.matmul(hessian, move, precision="highest")
    found, expected = jnp.sum(move * change), jnp.sum(move * bent)
    gained, lost = change * found**-0.5, bent * expected**-0.5
    update = jnp.outer(gained, gained) - jnp.outer(lost, lost)
    return jnp.where(is_sound(found, expected), hessian + update, hessian), None


def factor_and_step(held: Array, is_new: Array, moves: Array, changes: Array, gradient: Array) -> tuple[Array, Array]:
    """The step of the corrected Hessian, by the two-loop recursion, which needs only the factor of the true one.

    `held` is that factor or, if it `is_new`, the Hessian itself. The lessons come newest first, and one that is all
    zeros teaches nothing.
    """
    curvatures = jnp.sum(moves * changes, 1)
    lessons = moves, changes, jnp.where(curvatures > 0, 1 / curvatures, 0)

    def set_aside(slope: Array, lesson: tuple[Array, ...]) -> tuple[Array, Array]:
        move, change, inverse = lesson
        part = inverse * jnp.sum(move * slope)
        return slope - part * change, part

    def put_back(step: Array, lesson: tuple[Array, ...]) -> tuple[Array, None]:
        move, change, inverse, part = lesson
        return step + (part - inverse * jnp.sum(change * step)) * move, None

    rest, parts = jax.lax.scan(set_aside, gradient, lessons)
    factor, solved = _solve(held, is_new, rest)
    step, _ = jax.lax.scan(put_back, solved, (*lessons, parts), reverse=True)
    return factor, -step


@in_turn_on_a_cpu
def _solve(held: Array, is_new: Array, right: Array) -> tuple[Array, Array]:
    # Transposed, a factor lies as LAPACK reads it.
    upper = jax.lax.cond(is_new, lambda: linear.factorise(held).unscaled().T, lambda: held)
    return upper, jax.scipy.linalg.cho_solve((upper.T, True), right)
