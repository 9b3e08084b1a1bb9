"""Solving a wide lasso on the few columns that it is likely to use.

This only finds a start. Any column that was wrongly left out shows in the next gradient of the whole problem.
"""

from collections.abc import Callable

import numpy as np

from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime.design import Points, power_of_two_under

LEAST_COLUMNS = 512  # the count is a power of two, so that it seldom compiles anything
MARGIN = 1.5  # times the columns in use, at least
CROWDED = 0.8  # if more than this share of the columns come into use, others would have too
WORTHWHILE = 4  # the table must have this many times the columns
WITNESSES = 8  # trials whose slopes choose the columns for all

Minimise = Callable[[Problem, Points], Points]  # from a guess for each trial


def solve(problem: Problem, guess: Points, minimise: Minimise) -> Points | None:
    """What `minimise` makes of the guesses on the likeliest columns, or None if a few columns are not enough."""
    is_used = _in_use(guess)
    count = max(LEAST_COLUMNS, 2 * power_of_two_under(int(MARGIN * is_used.sum())))
    if WORTHWHILE * count > problem.design.width:
        return None
    eagerness = np.where(is_used, np.inf, _eagerness(problem, guess))
    columns = np.sort(np.argpartition(eagerness, -count)[-count:])
    terms, found = np.r_[0, 1 + columns], np.zeros_like(guess)
    found[..., terms] = minimise(problem.on_columns(columns), guess[..., terms])
    return None if _in_use(found).sum() > CROWDED * count else found


def _in_use(points: Points) -> np.ndarray:
    return np.asarray(points[..., 1:].any((0, 1)))


def _eagerness(problem: Problem, guess: Points) -> np.ndarray:
    """For each column, its steepest slope relative to the lasso's. It would enter at 1."""
    witnesses = np.unique(np.linspace(0, len(problem) - 1, WITNESSES).round().astype(int))
    slopes = problem.evaluate(guess[witnesses], witnesses).gradient[..., 1:]
    return np.asarray(np.max(np.abs(slopes) / problem.penalty.l1[witnesses, :, 1:], (0, 1)))
