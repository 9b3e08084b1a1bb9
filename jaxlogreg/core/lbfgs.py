"""The preconditioned L-BFGS direction (Nocedal and Wright, chapter 7), which never forms a Hessian.

Under a lasso it works in the orthant of the current signs, as OWL-QN does (Andrew and Gao, 2007).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import preconditioner, refresh
from jaxlogreg.core.iteration import Proposal, State
from jaxlogreg.core.objective import ByTerm, ByTrial, Objective
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.preconditioner import Preconditioner
from jaxlogreg.core.refresh import Age, Schedule


class Pairs(NamedTuple):
    """The latest curvature pairs, in a ring. One whose `inverse_curvature` is 0 has no effect."""

    moves: Float[Array, "pairs trials outputs terms"]
    changes: Float[Array, "pairs trials outputs terms"]  # of the gradient
    inverse_curvatures: Float[Array, "pairs trials 1 1"]
    newest: Any
    scale: ByTrial  # of the preconditioner, which the newest sound pair sets


class Memory(NamedTuple):
    pairs: Pairs
    preconditioner: Preconditioner
    age: Age


@jax.tree_util.register_static
@dataclass(frozen=True)
class Lbfgs:
    pairs: int
    has_correlations: bool  # or else the preconditioner is diagonal
    schedule: Schedule

    def init(self, objective: Objective, start: ByTerm) -> Memory:
        matrix = objective.matrix
        return matrix.driver.call(_no_memory, self, matrix.weightings, objective.curvature_dtype)(start)

    def step(self, objective: Objective, state: State, memory: Memory) -> tuple[Proposal, Memory]:
        driver = objective.matrix.driver
        is_due, stride, age = refresh.decide(objective, self.schedule, memory.age, state)
        current = driver.cond(
            is_due,
            lambda: preconditioner.at(objective, state.theta, self.has_correlations, stride),
            lambda: memory.preconditioner,
        )
        step, pairs = driver.call(_propose, consumes=True)(memory.pairs, current, state, objective.terms.penalty)
        return Proposal(step, keeps_signs=True), Memory(pairs, current, age)


def _no_memory(method: Lbfgs, weightings: int, dtype: str, start: ByTerm) -> Memory:
    by_term = jnp.zeros((method.pairs, *start.shape), dtype)
    by_trial = jnp.zeros((method.pairs, len(start), 1, 1), dtype)
    pairs = Pairs(by_term, by_term, by_trial, newest=jnp.int32(0), scale=jnp.ones((len(start), 1, 1), dtype))
    blank = preconditioner.blank(start.shape, weightings, method.has_correlations, dtype)
    return Memory(pairs, blank, refresh.no_curvature(start))


def _propose(pairs: Pairs, current: Preconditioner, state: State, penalty: Penalty) -> tuple[ByTerm, Pairs]:
    slope = penalty.least_subgradient(state.gradient, state.theta)
    change = state.gradient_change
    free = None
    if penalty.l1 is not None:
        change = jnp.where((state.move != 0) | (penalty.l1 == 0), change, 0)
        free = penalty.free_terms(slope, state.theta)
    dtype = pairs.moves.dtype
    step, pairs = two_loops(
        remember(pairs, state.move.astype(dtype), change.astype(dtype)), current, slope.astype(dtype), free
    )
    return -step.astype(slope.dtype), pairs


def remember(pairs: Pairs, move: ByTerm, change: ByTerm) -> Pairs:
    """The pairs, with this one in the place of the oldest."""
    curvature, newest = _inner(move, change), (pairs.newest + 1) % len(pairs.moves)
    inverse = jnp.where(curvature > jnp.finfo(move.dtype).tiny ** 0.75, 1 / curvature, 0)
    moves, changes, inverses = (
        lax.dynamic_update_index_in_dim(ring, new, newest, 0)
        for ring, new in ((pairs.moves, move), (pairs.changes, change), (pairs.inverse_curvatures, inverse))
    )
    return Pairs(moves, changes, inverses, newest, pairs.scale)


def two_loops(pairs: Pairs, current: Preconditioner, slope: ByTerm, free: Any = None) -> tuple[ByTerm, Pairs]:
    """The product of the slope with the inverse Hessian that the pairs make of the preconditioner."""
    count = len(pairs.moves)

    def pair(place: Array) -> list[Array]:
        return [
            lax.dynamic_index_in_dim(ring, place, keepdims=False, allow_negative_indices=False)
            for ring in (pairs.moves, pairs.changes, pairs.inverse_curvatures)
        ]

    def remove(rest: ByTerm, place: Array) -> tuple[ByTerm, ByTrial]:
        move, change, inverse = pair(place)
        part = inverse * _inner(move, rest)
        return rest - part * change, part

    def restore(step: ByTerm, each: tuple[Array, ByTrial]) -> tuple[ByTerm, None]:
        (move, change, inverse), part = pair(each[0]), each[1]
        return step + (part - inverse * _inner(change, step)) * move, None

    newest_first = (pairs.newest + count - jnp.arange(count, dtype=jnp.int32)) % count
    rest, parts = lax.scan(remove, slope, newest_first)
    _, change, inverse = pair(pairs.newest)
    solved, solved_change = current.apply(jnp.stack([rest, change]), free)
    ratio = inverse * _inner(change, solved_change)
    scale = jnp.where(ratio > 0, 1 / ratio, pairs.scale)
    step, _ = lax.scan(restore, scale * solved, (newest_first, parts), reverse=True)
    return step if free is None else jnp.where(free, step, 0), pairs._replace(scale=scale)


def _inner(first: ByTerm, second: ByTerm) -> ByTrial:
    return jnp.einsum("bkt,bkt->b", first, second, precision="highest")[:, None, None]
