"""Ridge, lasso and elastic-net fits, whose optimum always exists."""

from collections.abc import Callable

import numpy as np

from jaxlogreg.core.newton import Stop
from jaxlogreg.exact import ladder, resident, starts, streamed
from jaxlogreg.exact.matrix_steps import MatrixSteps
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.exact.starts import Start
from jaxlogreg.exact.whitening import WhitenedSteps
from jaxlogreg.exact.wide_steps import WideSteps
from jaxlogreg.runtime.design import Points

ROUNDS = 100  # between looks at whether a fit is still making progress
PROGRESS_IN_OBJECTIVE = 1e-10  # over those rounds, a fit must lose this part of its objective
PROGRESS_IN_RESIDUAL = 0.5  # or this part of the least residual that it has had
SMALL_STEP = 1e-9  # ends a fit whose huge values put the tolerance below rounding
WHITENED_SMALL_STEP = 1e-8  # a whitened step is accurate, so it needs no support from the residual


def solve(problem: Problem, explicit: bool, tol: float | None, from_anchors: Callable[[], Start]) -> Minima:
    """`explicit` says whether the Hessians are small enough to form. `from_anchors` starts many trials at once."""
    stop = _stop(problem, tol)
    if explicit and resident.suits(problem):
        minima = resident.minimise(problem, stop, ROUNDS, must_prove=False)
    else:
        start, hessians = _start(problem, explicit, tol, from_anchors)
        steps = MatrixSteps(problem, hessians, must_prove=False) if explicit else WideSteps(problem)
        minima = streamed.minimise(problem, start, steps, stop, ROUNDS)

    going = np.flatnonzero(~minima.converged)
    least_residual = minima.residual.copy()
    while len(going):
        objective = minima.objective[going]
        _go_on(problem, minima, going, explicit, tol)
        is_lower = minima.objective[going] < objective - PROGRESS_IN_OBJECTIVE * np.abs(objective)
        is_flatter = minima.residual[going] < (1 - PROGRESS_IN_RESIDUAL) * least_residual[going]
        least_residual = np.minimum(least_residual, minima.residual)
        going = going[~minima.converged[going] & (is_lower | is_flatter)]
    return minima


def _stop(problem: Problem, tol: float | None) -> Stop:
    return Stop(*problem.limits(tol), SMALL_STEP, noisy_step=0.0)


def _start(problem: Problem, explicit: bool, tol: float | None, from_anchors: Callable[[], Start]) -> Start:
    def minimise(part: Problem, guess: Points) -> Points:
        return streamed.minimise(part, guess, WideSteps(part), _stop(part, tol), ROUNDS).points

    if ladder.suits(problem, explicit):
        return Start(ladder.starts(problem, starts.intercepts_only(problem), minimise), None)
    return from_anchors() if starts.are_many(problem) else starts.from_a_sample(problem, explicit)


def _go_on(problem: Problem, minima: Minima, trials: np.ndarray, explicit: bool, tol: float | None) -> None:
    """Give these trials more rounds. If their Hessians can be formed, they first try a whitened basis, one by one."""
    for trial in trials[:, None] if explicit else ():
        alone = problem.subset(trial)
        stop = Stop(alone.limits(tol).wanted, np.inf, WHITENED_SMALL_STEP, noisy_step=0.0)
        minima.adopt(trial, streamed.minimise(alone, minima.points[trial], WhitenedSteps(alone), stop, ROUNDS))
    if len(trials := trials[~minima.converged[trials]]):
        rest = problem.subset(trials)
        steps = MatrixSteps(rest, None, must_prove=False, fresh=True) if explicit else WideSteps(rest)
        minima.adopt(trials, streamed.minimise(rest, minima.points[trials], steps, _stop(rest, tol), ROUNDS))
