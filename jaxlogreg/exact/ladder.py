"""Starts for a wide lasso, by lowering its strength a rung at a time.

From afar, a weak lasso's quadratic model wants more terms than there are rows, and its minimum is slow to find.
Between neighbouring strengths only a few terms enter or leave.
"""

from dataclasses import replace

import numpy as np

from jaxlogreg.core.newton import Stop
from jaxlogreg.exact import streamed
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.wide_steps import WideSteps
from jaxlogreg.runtime.design import Points

RUNG = np.log(2)  # each rung halves the strength, at most
MOST_RUNGS = 40
FEW_ROWS = 4  # for each coefficient
RUNG_ROUNDS = 25
RUNG_TOL = 0.1  # of the strength


def suits(problem: Problem, explicit: bool) -> bool:
    """Whether the trials have a lasso, on a table that is too wide for a Hessian or is likely to be separated."""
    _, outputs, terms = problem.shape
    is_wide = not explicit or problem.design.rows < FEW_ROWS * outputs * terms
    return is_wide and problem.penalty.l1 is not None


def descend(problem: Problem, top: Points) -> Points:
    """A start for each trial, from `top`, where it has intercepts alone.

    Trials that differ only in l1 share a lane, which descends to the weakest of them. The others start on its way.
    """
    strengths = problem.penalty.l1[:, 0, -1]
    by_strength = np.argsort(strengths)
    others = np.column_stack([problem.weighting, problem.penalty.l2[:, 0, -1]])[by_strength]
    _, first, lane = np.unique(others, axis=0, return_index=True, return_inverse=True)
    weakest, lane = by_strength[first], lane.ravel()[np.argsort(by_strength)]

    lanes, point = problem.subset(weakest), top[weakest]
    depths = _depths(lanes, point)
    rungs = int(np.clip(np.ceil(depths.max() / RUNG), 1, MOST_RUNGS))
    heights = np.log(strengths / strengths[weakest][lane])
    places = rungs * (1 - heights / np.maximum(depths[lane], np.finfo(float).eps)).clip(0)

    def share_of(rung: int) -> np.ndarray:
        return np.maximum(1 - np.abs(places - rung), 0)[:, None, None]

    starts, before = share_of(0) * top, point
    for rung in range(1, rungs + 1):
        factors = np.exp(depths * (1 - rung / rungs))
        before, point = point, _settle(lanes, factors, _straight_on(before, point))
        starts += share_of(rung) * point[lane]
    return np.asarray(starts)


def _depths(lanes: Problem, top: Points) -> np.ndarray:
    """The log of the factor by which each lane's strength is below the one that keeps every coefficient at zero."""
    slopes = np.abs(lanes.evaluate(top, np.arange(len(lanes))).gradient[..., 1:])
    return np.asarray(np.log(np.maximum(slopes / lanes.penalty.l1[..., 1:], 1).max((1, 2))))


def _straight_on(before: Points, point: Points) -> Points:
    """Where the classes are nearly separated, the minimum moves in proportion to the log of the strength."""
    guess = 2 * point - before
    guess[..., 1:] *= guess[..., 1:] * point[..., 1:] > 0
    return np.asarray(guess)


def _settle(lanes: Problem, factors: np.ndarray, guess: Points) -> Points:
    """Rough minima, with each lane's l1 multiplied by its factor."""
    l1 = lanes.penalty.l1 * factors[:, None, None]
    rung = replace(lanes, terms=lanes.terms._replace(penalty=lanes.penalty._replace(l1=l1)))
    enough = RUNG_TOL * (l1 / lanes.terms.unit)[..., -1:]
    stop = Stop(enough, needed=-1.0, small_step=0.0, noisy_step=0.0)
    return streamed.minimise(rung, guess, WideSteps(rung), stop, RUNG_ROUNDS).points
