"""Ridge, lasso and elastic-net fits, whose optimum always exists."""

import numpy as np

from jaxlogreg.core.newton import Stop
from jaxlogreg.exact import resident, starts, streamed
from jaxlogreg.exact.matrix_steps import MatrixSteps
from jaxlogreg.exact.problem import Minima, Problem
from jaxlogreg.exact.whitening import WhitenedSteps
from jaxlogreg.exact.wide_steps import WideSteps

ROUNDS = 300
SMALL_STEP = 1e-9  # ends a fit whose huge values put the tolerance below rounding
WHITENED_SMALL_STEP = 1e-8  # a whitened step is accurate, so it needs no support from the residual


def solve(problem: Problem, order: np.ndarray, explicit: bool, tol: float | None) -> Minima:
    """`order` ranks the trials' penalties, and `explicit` says whether their Hessians are small enough to form."""
    wanted, possible = problem.limits(tol)
    stop = Stop(wanted, possible, SMALL_STEP, noisy_step=0.0)
    if explicit and resident.suits(problem):
        minima = resident.minimise(problem, stop, ROUNDS, must_prove=False)
    else:
        start, hessians = starts.warm_start(problem, order, explicit)
        steps = MatrixSteps(problem, hessians, must_prove=False) if explicit else WideSteps(problem)
        minima = streamed.minimise(problem, start, steps, stop, ROUNDS)

    for trial in np.flatnonzero(~minima.converged & explicit)[:, None]:
        alone, stop = problem.subset(trial), Stop(wanted[trial], np.inf, WHITENED_SMALL_STEP, noisy_step=0.0)
        minima.adopt(trial, streamed.minimise(alone, minima.points[trial], WhitenedSteps(alone), stop, ROUNDS // 2))
    return minima
