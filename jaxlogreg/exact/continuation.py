"""A lasso with many coefficients, solved by lowering its strength in small steps.

Started from zero, a weak lasso can select more coefficients than there are rows, and its step is then slow to find.
Between neighbouring strengths only a few terms enter or leave. A wide table is also screened: the steps are taken on
its likeliest columns, and one pass over all of them then finds any trial that needs another.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.core import iteration, plan, starts
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Plan
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import methods
from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime.chunks import OnProgress
from jaxlogreg.runtime.design import Points

LARGEST_FALL = 2  # the factor by which one step may lower the strength
MOST_INSERTED = 40  # steps before one strength of the path
ROUGH_TOL, ROUGH_PASSES = 0.25, 25  # for an inserted step. The first is a part of its strength.


class _Step(NamedTuple):
    l1: float
    l2: float
    is_inserted: bool


def along_the_path(problem: Problem, chosen: Plan, first: Points, on_progress: OnProgress) -> Minima:
    """The problem's strengths fall. `first` is a start for each weighting."""
    before = last = first
    found, has_screened = [], False
    last_l1, last_fall, screened_at = _first_strength(problem, first), math.inf, math.inf
    narrow, terms = problem, np.arange(first.shape[2])
    for step in _steps(problem.strengths, last_l1):
        if not screened_at / LARGEST_FALL < step.l1 <= screened_at:
            (narrow, terms), screened_at = _screened(problem, last), step.l1
            has_screened |= narrow is not problem
        own = replace(narrow, strengths=Penalty(np.array([step.l1]), np.array([step.l2])))
        fall = math.log(last_l1 / step.l1)
        ratio = min(max(fall / last_fall, 0), 1)
        guess = starts.extrapolated(before[..., terms], last[..., terms], ratio, own.terms.penalty)
        minima = _minimise(own, chosen, guess, step)
        before = last
        last = np.zeros_like(last)
        last_l1 = step.l1
        last_fall = fall if fall > 0 else math.inf
        last[..., terms] = minima.theta
        if not step.is_inserted:
            found.append(minima._replace(theta=last))
            on_progress(1 / len(problem.strengths.l1))
    minima = jax.tree.map(lambda *each: np.concatenate(each), *found)
    return _over_all_columns(problem, minima) if has_screened else minima


def _minimise(own: Problem, chosen: Plan, guess: Points, step: _Step) -> Minima:
    """By the working set or, once too many terms are in use for its Hessian, by L-BFGS."""
    tolerances = ROUGH_TOL * step.l1 if step.is_inserted else None
    most = plan.most_working_set(own.design.rows)
    (method,) = chosen.methods
    minima = methods.run(
        own, method._replace(most_passes=ROUGH_PASSES) if step.is_inserted else method, chosen, guess, tolerances
    )
    if np.count_nonzero(minima.theta, (1, 2)).max() <= most:
        return minima
    return methods.run(own, own.plan.beyond_working_set, own.plan, np.asarray(minima.theta), tolerances)


def _over_all_columns(problem: Problem, minima: Minima) -> Minima:
    """A trial has not converged if a column that was left out violates the conditions of optimality."""
    by_strength = len(problem.strengths.l1), problem.weightings, *minima.theta.shape[1:]
    of_loss = problem.likelihood.evaluate(minima.theta).gradient.reshape(by_strength)
    largest, converged = [], []
    for number, theta in enumerate(minima.theta.reshape(by_strength)):  # one at a time, so that they stay in the cache
        own = problem.at([number])
        residuals = iteration.residuals(own.terms.penalty.add_ridge(of_loss[number], theta), theta, own.terms)
        largest.append(residuals.max((1, 2)))
        converged.append(np.all(residuals <= own.tolerances, (1, 2)))
    return minima._replace(residual=np.concatenate(largest), converged=np.concatenate(converged))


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
        yield from (_Step(l1_before * (l1 / l1_before) ** (number / count), l2, True) for number in range(1, count))
        yield _Step(l1, l2, False)
        l1_before = l1


def _screened(problem: Problem, points: Points) -> tuple[Problem, np.ndarray]:
    """The problem on the columns that are in use or have the steepest slopes, and its terms."""
    is_used = points[..., 1:].any((0, 1))
    count = plan.screened_columns(int(is_used.sum()), problem.design.width)
    if count == problem.design.width:
        return problem, np.arange(points.shape[2])
    columns = np.sort(np.argpartition(np.where(is_used, np.inf, _slopes(problem, points)), -count)[-count:])
    return problem.on_columns(columns), np.r_[0, 1 + columns]
