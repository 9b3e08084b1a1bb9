"""When a direction forms its curvature again, and from how many of the rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxlogreg.core.iteration import State
from jaxlogreg.core.objective import ByTerm, ByTrial, Objective, Sampling, Terms

DRIFT = 0.25  # curvature follows the loss, so it is out of date once that has changed by this part of itself


@dataclass(frozen=True)
class Schedule:
    """A curvature serves for at least `least` passes. After `most`, one from all the rows replaces it."""

    least: int
    most: int
    growth: int = 1  # of `most`, each time that it is reached


class Age(NamedTuple):
    passes: Any
    most: Any  # 0 before the first curvature
    loss: ByTrial  # when the curvature was formed


class Decision(NamedTuple):
    is_due: Any
    stride: Any
    age: Age


def no_curvature(start: ByTerm) -> Age:
    return Age(jnp.int32(0), jnp.int32(0), jnp.zeros((len(start), 1, 1), start.dtype))


def decide(objective: Objective, schedule: Schedule, age: Age, state: State) -> Decision:
    return objective.matrix.driver.call(_decide, schedule)(age, state.loss, state.has_moved, objective.sampling)


def _decide(schedule: Schedule, age: Age, loss: ByTrial, has_moved: ByTrial, sampling: Sampling) -> Decision:
    passes, is_first = age.passes + 1, age.most == 0
    has_drifted = jnp.any(has_moved & (jnp.abs(loss - age.loss) > DRIFT * jnp.abs(loss)))
    is_overdue = has_moved.any() & ~is_first & (passes >= age.most)
    is_due = (has_moved.any() & is_first) | is_overdue | (has_drifted & (passes >= schedule.least))
    most = jnp.maximum(jnp.where(is_overdue, schedule.growth * age.most, age.most), schedule.most)
    after = Age(jnp.where(is_due, 0, passes), jnp.where(is_due, most, age.most), jnp.where(is_due, loss, age.loss))
    return Decision(is_due, jnp.where(is_overdue, sampling.of_gradients, sampling.of_curvatures), after)


def of_a_missed_row(of_intercept: ByTerm, terms: Terms, sampling: Sampling, stride: Any) -> ByTerm:
    """The curvature that one extreme row would give each term. It stands in for a rare level that a sample lacks."""
    return jnp.where(stride > 1, of_intercept * sampling.row_share * terms.largest**2, 0)


def mean_by_strength(objective: Objective, theta: ByTerm) -> Any:
    """The mean over the weightings, with the strengths first."""
    matrix = objective.matrix
    return theta if matrix.weightings == 1 else matrix.driver.call(_mean_by_strength, matrix.weightings)(theta)


def _mean_by_strength(weightings: int, theta: ByTerm) -> Any:
    return theta.reshape(-1, weightings, *theta.shape[1:]).mean(1)
