"""The one loop of the exact solver. Each round is a single pass over the data for all unfinished trials."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.steps import Steps


class Solution(NamedTuple):
    points: np.ndarray
    objective: np.ndarray
    residual: np.ndarray
    converged: np.ndarray
    passes: np.ndarray
    history: np.ndarray  # the objective after each pass, then NaN


class Stop(NamedTuple):
    """A trial has converged when its residuals are under `enough`.

    It also has when they are under `needed`, and `settled(trials, size)` accepts the size of its next step.
    """

    rounds: int
    enough: np.ndarray | float = -1.0
    needed: np.ndarray | float = np.inf
    settled: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda trials, size: size < 1e-9


def minimise(problem: Problem, start: np.ndarray, steps: Steps, stop: Stop) -> Solution:
    everyone = np.arange(len(problem))
    enough, needed = (np.broadcast_to(limits, start.shape) for limits in (stop.enough, stop.needed))
    points = start.copy()
    value, gradient = problem.evaluate(points, everyone)
    step, signs = np.zeros_like(points), np.zeros_like(points)
    length, passes = np.ones(len(problem)), np.ones(len(problem), int)
    converged, active = np.zeros(len(problem), bool), np.isfinite(value)
    moved, history = everyone[active], [value.copy()]

    for round_ in range(stop.rounds + 1):
        residuals = problem.residuals(points[moved], gradient[moved], moved)
        converged[moved] = done = np.all(residuals <= enough[moved], 1)
        if len(moved := moved[~done]):
            step[moved], signs[moved] = steps.propose(moved, points[moved], gradient[moved])
            length[moved] = 1
            size = np.max(np.abs(step[moved]) / (1 / problem.reach + np.abs(points[moved])), 1)
            converged[moved] = stop.settled(moved, size) & np.all(residuals[~done] <= needed[moved], 1)
        active &= ~converged & (length > 1e-30)
        if round_ == stop.rounds or not active.any():
            break

        trials = np.flatnonzero(active)
        before = points[trials]
        after = before + length[trials, None] * step[trials]
        after[after * signs[trials] < 0] = 0
        with np.errstate(over="ignore", invalid="ignore"):  # a wild step is simply rejected
            new_value, new_gradient = problem.evaluate(after, trials)
            l1_change = problem.l1[trials] * (np.abs(after) - np.abs(before))
            promised = np.minimum(np.sum(gradient[trials] * (after - before) + l1_change, 1), 0)
        passes[trials] += 1
        rounding = 1e-13 * np.abs(value[trials]) + 1e-15 * problem.likelihood.outputs
        rounding += np.minimum(1e-16 * np.abs(before) @ problem.reach, 1e-9)  # where large terms cancel in a logit
        better = new_value <= value[trials] + 1e-4 * promised + rounding
        moved = trials[better]
        steps.learn(moved, (after - before)[better], new_gradient[better] - gradient[moved], length[moved] == 1)
        points[moved], value[moved], gradient[moved] = after[better], new_value[better], new_gradient[better]
        length[trials[~better]] *= _shrinkage((new_value - value[trials])[~better], promised[~better])
        history.append(np.where(active, value, np.nan))

    residual = problem.residuals(points, gradient, everyone).max(1)
    return Solution(points, value, residual, converged, passes, np.stack(history, 1))


def _shrinkage(rise: np.ndarray, promised: np.ndarray) -> np.ndarray:
    """The minimum of the parabola through a rejected step, as a fraction of that step."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(promised / (2 * (promised - rise)), nan=0).clip(0.1, 0.5)
