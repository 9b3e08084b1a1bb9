"""Newton's direction, from a whole Hessian: by Cholesky or, with a lasso, by the active set of `lasso.py`.

With a lasso, this is the proximal Newton method of Lee, Sun and Saunders (2014).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlogreg.core import lasso, linear, passes, refresh, shifts
from jaxlogreg.core.batching import for_each_trial
from jaxlogreg.core.iteration import Proposal, State
from jaxlogreg.core.objective import ByTerm, Objective, Sampling, Terms, sum_by_trial
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.refresh import Age, Schedule

Hessians = Float[Array, "trials size size"]

SLIGHT_MOVE = 1e-3  # of the logits: a Hessian is still accurate after a step that is no larger
SOUND_CURVATURE = 1e-3  # BFGS ignores a pair that met less than this part of the curvature that was expected
MOST_EXPLAINED = 0.75  # of the labels' variance: so a first step is at most four times Newton's
MOST_SHIFT = 5  # a discriminant that moves the intercept by more shows that a rare class is far from Gaussian


class Memory(NamedTuple):
    hessians: Hessians  # of the loss
    age: Age


@jax.tree_util.register_static
@dataclass(frozen=True)
class Newton:
    """By default, each trial has its true Hessian at every step. With a `schedule`, BFGS corrects an older one."""

    schedule: Schedule | None = None
    is_pooled: bool = False  # whether the trials of one strength start from one Hessian, of a sample of the rows
    starts_at_discriminant: bool = False  # for two classes, with no offset and no prior

    def init(self, objective: Objective, start: ByTerm) -> Memory:
        return objective.matrix.driver.call(_no_memory)(start)

    def step(self, objective: Objective, state: State, memory: Memory) -> tuple[Proposal, Memory]:
        driver = objective.matrix.driver
        if self.schedule is None:
            is_due, stride, age = driver.call(_has_moved_far)(state), 1, memory.age
        else:
            is_due, stride, age = refresh.decide(objective, self.schedule, memory.age, state)
        form = partial(_pooled_hessians, objective, stride) if self.is_pooled else objective.hessians
        hessians = driver.cond(is_due, lambda: form(state.theta), lambda: memory.hessians)
        proposal, hessians = driver.call(_propose, self)(hessians, state, objective.terms.penalty)
        return proposal, Memory(hessians, age)


def _no_memory(start: ByTerm) -> Memory:
    size = start[0].size
    return Memory(jnp.zeros((len(start), size, size), start.dtype), refresh.no_curvature(start))


def _has_moved_far(state: State) -> Array:
    return jnp.any(state.has_moved & (state.step_size >= SLIGHT_MOVE))


def _pooled_hessians(objective: Objective, stride: Any, theta: ByTerm) -> Hessians:
    matrix, call = objective.matrix, objective.matrix.driver.call
    pooled = refresh.mean_by_strength(objective, theta)
    pair_grams = matrix.reduce(passes.POOLED_PAIR_CURVATURES, pooled, dtype=objective.curvature_dtype, stride=stride)
    return call(_shared_out)(pair_grams, theta, objective.terms, objective.sampling, stride)


def _shared_out(pair_grams: Array, theta: ByTerm, terms: Terms, sampling: Sampling, stride: Any) -> Hessians:
    missed = refresh.of_a_missed_row(pair_grams[..., 0, :1], terms, sampling, stride)
    hessians = passes.join_pairs(
        pair_grams + missed[..., None] * jnp.eye(theta.shape[2], dtype=theta.dtype)[None, None]
    )
    return hessians.repeat(len(theta) // len(hessians), 0)


def _propose(method: Newton, hessians: Hessians, state: State, penalty: Penalty) -> tuple[Proposal, Hessians]:
    if method.schedule is not None:
        of_loss = state.gradient_change - penalty.l2 * state.move
        hessians = bfgs_update(hessians, state.move.reshape(len(hessians), -1), of_loss.reshape(len(hessians), -1))
    step, is_exact = for_each_trial(_step, hessians, state.gradient, state.theta, penalty, state.has_moved)
    if method.starts_at_discriminant:
        has_no_slopes = jnp.all(state.theta[..., 1:] == 0, (1, 2), keepdims=True)
        step = jnp.where(has_no_slopes & (state.passes == 1), lengthened(step, state.theta, state.gradient), step)
    return Proposal(step, is_exact.reshape(-1, 1, 1)), hessians


def _step(of_loss: Array, gradient: Array, theta: Array, penalty: Penalty, is_needed: Array) -> tuple[Array, Array]:
    hessian = shifts.definite(of_loss, penalty, theta.shape)
    if penalty.l1 is None:
        return -linear.factorise(hessian).solve(gradient.ravel()).reshape(theta.shape), jnp.array(True)
    l1 = jnp.broadcast_to(penalty.l1, theta.shape).ravel()
    step, is_exact = lasso.newton_step(hessian, gradient.ravel(), theta.ravel(), l1, is_needed.reshape(()))
    return step.reshape(theta.shape), is_exact


def bfgs_update(hessians: Hessians, moves: Float[Array, "trials size"], changes: Array) -> Hessians:
    """The Hessians, corrected so that each maps its move to the change of gradient that the move met."""
    products = jnp.sum(hessians * moves[:, None, :], 2)
    found, expected = (jnp.sum(moves * each, 1, keepdims=True) for each in (changes, products))
    is_sound = (found > SOUND_CURVATURE * expected) & (expected > 0)
    gained = jnp.where(is_sound, changes * found**-0.5, 0)
    lost = jnp.where(is_sound, products * expected**-0.5, 0)
    return hessians + gained[:, :, None] * gained[:, None, :] - lost[:, :, None] * lost[:, None, :]


def lengthened(step: ByTerm, theta: ByTerm, gradient: ByTerm) -> ByTerm:
    """A better first step for two classes, from the intercept that gives each its share.

    Curvature is greatest there, so Newton's step falls short. This one leads to Fisher's linear discriminant, which
    is the optimum if each class is Gaussian. docs/method.md derives it.
    """
    explained = jnp.minimum(-sum_by_trial(gradient * step), MOST_EXPLAINED)
    shift = explained * jnp.sinh(theta[..., :1]) / (1 - explained)
    is_intercept = jnp.arange(theta.shape[2])[None, None, :] == 0
    longer = step / (1 - explained) + jnp.where(is_intercept, shift, 0)
    return jnp.where(jnp.abs(shift) < MOST_SHIFT, longer, step)
