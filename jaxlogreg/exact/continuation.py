"""Starts for a lasso with many coefficients, by lowering its strength in small steps.

Started from zero, a weak lasso can select more coefficients than there are rows, and its step is then slow to find.
Between neighbouring strengths only a few terms enter or leave. A wide table is also screened: the steps are taken on
its likeliest columns. That only gives a start, so a column that was wrongly left out still enters afterwards.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxlogreg.core import plan, starts
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Plan
from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime.design import Points

LARGEST_FALL = 2  # the factor by which one step may lower the strength
MOST_INSERTED = 40  # steps before one strength of the path
ROUGH_TOL, ROUGH_PASSES = 0.25, 25  # for an inserted step. The first is a part of its strength.
MARGIN = 1.5  # screening keeps at least so many times the columns in use
WORTHWHILE = 4  # and needs a table with so many times the columns that it keeps


class _Step(NamedTuple):
    l1: float
    l2: float
    is_inserted: bool


def along_the_path(problem: Problem, chosen: Plan, first: Points) -> Points:
    """A start for each of the problem's trials, whose strengths fall. `first` has one for each weighting."""
    before = last = first
    (method,), found = chosen.methods, []
    last_l1, last_fall, screened_at = _first_strength(problem, first), math.inf, math.inf
    narrow, terms = problem, np.arange(first.shape[2])
    for step in _steps(problem.strengths, last_l1):
        strengths, fall = Penalty(np.array([step.l1]), np.array([step.l2])), math.log(last_l1 / step.l1)
        guess = starts.extrapolated(before, last, np.clip(fall / last_fall, 0, 1), problem.terms(strengths).penalty)
        if not screened_at / LARGEST_FALL < step.l1 <= screened_at:
            (narrow, terms), screened_at = _screened(problem, guess), step.l1
        rough = method._replace(most_passes=ROUGH_PASSES), ROUGH_TOL * step.l1
        own_method, tolerance = rough if step.is_inserted else (method, None)
        before, last, last_l1, last_fall = last, np.zeros_like(last), step.l1, fall if fall > 0 else math.inf
        last[..., terms] = narrow.run(own_method, chosen, strengths, guess[..., terms], tolerance).theta
        found += [] if step.is_inserted else [last]
    return np.concatenate(found)


def _first_strength(problem: Problem, first: Points) -> float:
    """The l1 at which no term that is now zero would enter."""
    return float(_slopes(problem, first).max()) or float(problem.strengths.l1[0])


def _slopes(problem: Problem, points: Points) -> np.ndarray:
    """The steepest slope of each column, as the l1 that would balance it."""
    gradient = problem.likelihood.evaluate(points).gradient[..., 1:]
    return np.asarray(np.max(np.abs(gradient) / problem.scaling.unit[:, None], (0, 1)))


def _steps(strengths: Penalty, l1_before: float) -> Iterator[_Step]:
    for l1, l2 in zip(*strengths, strict=True):
        count = min(MOST_INSERTED, math.ceil(math.log(max(l1_before / l1, 1), LARGEST_FALL)))
        yield from (_Step(each, l2, True) for each in np.geomspace(l1_before, l1, count + 1)[1:-1])
        yield _Step(l1, l2, False)
        l1_before = l1


def _screened(problem: Problem, guess: Points) -> tuple[Problem, np.ndarray]:
    """The problem on the columns that are in use or have the steepest slopes, and its terms."""
    is_used = guess[..., 1:].any((0, 1))
    # A power of two, so that it seldom compiles anything.
    count = max(plan.LEAST_SCREENED, 2 * plan.power_of_two_under(int(MARGIN * is_used.sum())))
    if WORTHWHILE * count > problem.design.width:
        return problem, np.arange(guess.shape[2])
    columns = np.sort(np.argpartition(np.where(is_used, np.inf, _slopes(problem, guess)), -count)[-count:])
    return problem.on_columns(columns), np.r_[0, 1 + columns]
