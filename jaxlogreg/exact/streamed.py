"""The host as the driver of the core's Newton step. Each round is one pass for all the unfinished trials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxlogreg.core import newton
from jaxlogreg.core.newton import Direction, Evaluation, State, Stop
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Points


class Proposal(NamedTuple):
    """A `newton.Direction` for each of some trials, but for its size."""

    step: Points
    signs: Any = 0.0
    is_trusted: Any = True


class Steps(Protocol):
    """A way to find the minimum of the quadratic model."""

    def propose(self, state: State, trials: np.ndarray) -> Proposal:
        """The steps of these trials, which have just moved. The state holds all trials."""


@dataclass(frozen=True)
class _Streamed:
    """The `newton.Oracle` of many trials. Its states and answers are NumPy arrays, with the trials first."""

    problem: Problem
    steps: Steps
    stop: Stop
    evaluation: Evaluation  # this and the next are refilled in each round
    directions: Direction

    def evaluate(self, state: State) -> Evaluation:
        trials = np.flatnonzero(state.running)
        with np.errstate(over="ignore", invalid="ignore"):  # a wild step is simply rejected
            places = slabs.as_span(trials)
            slabs.assign(self.evaluation, places, self.problem.evaluate(state.candidate[places], trials))
        return self.evaluation

    def direction(self, state: State) -> Direction:
        if len(trials := np.flatnonzero(state.has_moved & state.running)):
            step, signs, is_trusted = self.steps.propose(state, trials)
            # Relative to the term itself, or to the value at which it would change a logit by 1.
            size = np.max(np.abs(step) / (1 / self.problem.terms.reach[trials] + np.abs(state.theta[trials])), (1, 2))
            slabs.assign(self.directions, trials, Direction(step, signs, size, is_trusted))
        return self.directions

    def apply(self, update: Callable[..., State], state: State, answer: Any) -> State:
        trials = np.flatnonzero(state.running)
        return slabs.map_trials(update, trials, state, answer, self.problem.terms, self.stop, into=state)


def minimise(problem: Problem, start: Points, steps: Steps, stop: Stop, rounds: int) -> Minima:
    """Run every trial until it stops, for at most `rounds` passes."""
    state = jax.tree.map(np.array, newton.init(start))  # copied, as the leaves are written in place
    answers = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), (Evaluation(state.loss, state.gradient), state.direction)
    )
    oracle = _Streamed(problem, steps, _for_each_trial(stop, problem), *answers)
    history: list[np.ndarray] = []
    while state.running.any() and len(history) < rounds:
        was_running = state.running.copy()
        state = newton.step(state, oracle)
        history.append(np.where(was_running, state.objective, np.nan))
    return Minima.of(state, np.stack(history, 1))


def _for_each_trial(stop: Stop, problem: Problem) -> Stop:
    """The rule in one fixed shape, so that every rule shares a compilation."""
    enough, needed = (np.broadcast_to(limit, problem.terms.unit.shape) for limit in (stop.enough, stop.needed))
    return Stop(enough, needed, np.full(len(problem), stop.small_step), np.full(len(problem), stop.noisy_step))
