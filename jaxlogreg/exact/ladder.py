"""Starts for a wide lasso, by lowering its strength a rung at a time.

From afar, a weak lasso's quadratic model wants more terms than there are rows, and its minimum is slow to find.
Between neighbouring strengths only a few terms enter or leave.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from jaxlogreg.core.newton import Stop
from jaxlogreg.exact import screening, streamed
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.screening import Minimise
from jaxlogreg.exact.wide_steps import WideSteps, fit_a_working_set
from jaxlogreg.runtime.design import Points

RUNG = np.log(2)  # each rung halves the strength, at most
MOST_RUNGS = 40
FEW_ROWS = 4  # for each coefficient
RUNG_ROUNDS = 25
RUNG_TOL = 0.25  # of the strength
SHARED_RUNG_TOL = 0.15  # where other trials will start from the rungs
STRIDES = (4, 2)  # along a path, every fourth trial is solved first, and then every second


def suits(problem: Problem, explicit: bool) -> bool:
    """Whether the trials have a lasso, on a table that is too wide for a Hessian or is likely to be separated."""
    _, outputs, terms = problem.shape
    is_wide = not explicit or problem.design.rows < FEW_ROWS * outputs * terms
    return is_wide and problem.penalty.l1 is not None


def starts(problem: Problem, top: Points, minimise: Minimise) -> Points:
    """A start for each trial, from `top`, where it has intercepts alone. `minimise` goes to full accuracy."""

    def solve_all(narrow: Problem, guess: Points) -> Points:
        return minimise(narrow, _from_neighbours(narrow, guess, minimise))

    rough = _descend(problem, top)
    screened = screening.solve(problem, rough, solve_all)
    return _from_neighbours(problem, rough, minimise) if screened is None else screened


def _paths(problem: Problem) -> list[np.ndarray]:
    """The trials that differ only in l1, from the weakest to the strongest."""
    by_strength = np.argsort(_heights(problem))
    others = np.column_stack([problem.weighting, problem.penalty.l2[:, 0, -1]])[by_strength]
    _, path = np.unique(others, axis=0, return_inverse=True)
    return [by_strength[path.ravel() == number] for number in range(path.max() + 1)]


def _heights(problem: Problem) -> np.ndarray:
    """The log of each trial's l1, up to a constant for its path."""
    return np.asarray(np.log(problem.penalty.l1[:, 0, -1]))


def _descend(problem: Problem, top: Points) -> Points:
    """The weakest trial of each path descends the rungs, and the others start on its way."""
    paths, heights = _paths(problem), _heights(problem)
    weakest, path_of = np.array([path[0] for path in paths]), np.empty(len(problem), int)
    for number, path in enumerate(paths):
        path_of[path] = number

    climbers, point = problem.subset(weakest), top[weakest]
    depths = _depths(climbers, point)
    rungs = int(np.clip(np.ceil(depths.max() / RUNG), 1, MOST_RUNGS))
    above_weakest = (heights - heights[weakest][path_of]) / np.maximum(depths[path_of], np.finfo(float).eps)
    places = rungs * (1 - above_weakest).clip(0)

    roughly = partial(_roughly, SHARED_RUNG_TOL if len(problem) > len(paths) else RUNG_TOL)
    found, before = np.zeros_like(top), point
    for rung in range(rungs + 1):
        if rung:
            factors = np.exp(depths * (1 - rung / rungs))
            before, point = point, _settle(climbers, factors, _straight_on(before, point), roughly)
        near = np.flatnonzero(np.abs(places - rung) < 1)
        found[near] += (1 - np.abs(places[near] - rung))[:, None, None] * point[path_of[near]]
    return found


def _depths(climbers: Problem, top: Points) -> np.ndarray:
    """The log of the factor by which each strength is below the one that keeps every coefficient at zero."""
    slopes = np.abs(climbers.evaluate(top, np.arange(len(climbers))).gradient[..., 1:])
    return np.asarray(np.log(np.maximum(slopes / climbers.penalty.l1[..., 1:], 1).max((1, 2))))


def _straight_on(before: Points, point: Points) -> Points:
    """Where the classes are nearly separated, the minimum moves in proportion to the log of the strength."""
    guess = 2 * point - before
    guess[..., 1:] *= guess[..., 1:] * point[..., 1:] > 0
    return np.asarray(guess)


def _settle(climbers: Problem, factors: np.ndarray, guess: Points, roughly: Minimise) -> Points:
    """Rough minima, with each l1 multiplied by its factor."""
    l1 = climbers.penalty.l1 * factors[:, None, None]
    rung = replace(climbers, terms=climbers.terms._replace(penalty=climbers.penalty._replace(l1=l1)))
    screened = screening.solve(rung, guess, roughly)
    return roughly(rung, guess) if screened is None else screened


def _roughly(tol: float, rung: Problem, guess: Points) -> Points:
    enough = tol * (rung.penalty.l1 / rung.terms.unit)[..., -1:]
    stop = Stop(enough, needed=-1.0, small_step=0.0, noisy_step=0.0)
    return streamed.minimise(rung, guess, WideSteps(rung), stop, RUNG_ROUNDS).points


def _from_neighbours(problem: Problem, guess: Points, minimise: Minimise) -> Points:
    """Where a path has several trials to a rung, some are solved, and those between them start from their minima.

    Trials that take conjugate gradients are left alone, since they gain more from sharing their passes.
    """
    paths, heights, guess = _paths(problem), _heights(problem), guess.copy()
    is_solved = np.zeros(len(problem), bool)

    def is_short(span: np.ndarray) -> bool:
        is_within_a_rung = 0 < heights[span[-1]] - heights[span[0]] <= RUNG
        return is_within_a_rung and fit_a_working_set(int(np.count_nonzero(guess[span[0]])), problem)

    for stride in STRIDES:
        spans = [path[at : at + stride + 1] for path in paths for at in range(0, len(path) - 2, stride)]
        spans = list(filter(is_short, spans))
        ends = np.unique([span[[0, -1]] for span in spans]).astype(int)
        if len(ends := ends[~is_solved[ends]]):
            guess[ends], is_solved[ends] = minimise(problem.subset(ends), guess[ends]), True
        for low, *between, high in spans:
            part = (heights[between] - heights[low]) / (heights[high] - heights[low])
            guess[between] = guess[low] + part[:, None, None] * (guess[high] - guess[low])
    return guess
