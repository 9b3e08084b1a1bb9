"""Newton steps that form no matrix over all terms: a working set if the lasso allows one, else conjugate gradients."""

from collections.abc import Iterator

import numpy as np

from jaxlogreg.core.newton import State
from jaxlogreg.exact import active_set, conjugate_gradients
from jaxlogreg.exact.host_passes import SLAB
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.streamed import Proposal
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.resources import cores
from jaxlogreg.runtime.threads import in_threads

MAX_WORKING_SET = 1000
MAX_WORKING_OPERATIONS = 2e9
LASSO_ALLOWANCE = 2.5  # times as many terms, since conjugate gradients are slow to find which terms are zero
GROWTH = (0.1, 1)  # the least and the most by which a working set outgrows the terms in use
SMALL_SET = 400  # with no more terms, a step is mostly Python, which threads cannot share
MOST_THREADS = 4  # each holds a few copies of a Hessian


def fit_a_working_set(terms: int, problem: Problem) -> bool:
    """Whether so many terms get a Hessian of their own. More take conjugate gradients."""
    size = terms / (1 if problem.penalty.l1 is None else LASSO_ALLOWANCE)
    return size <= MAX_WORKING_SET and problem.design.rows * size**2 <= MAX_WORKING_OPERATIONS


class WideSteps:
    """The gradient always covers every column, so a working set cannot hide a violation of optimality."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def propose(self, state: State, trials: np.ndarray) -> Proposal:
        problem, shape = self._problem, (len(trials), *state.theta.shape[1:])
        steps, signs, slopes, free = np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)

        sets: dict[int, np.ndarray] = {}  # the working set of each trial that has one, by its place among `trials`
        for at, trial in enumerate(trials):
            penalty, point = slabs.take(problem.penalty, trial), state.theta[trial]
            slope = penalty.least_subgradient(state.gradient[trial], point)
            terms = active_set.widened_support(slope.ravel(), point.ravel(), self._l1(trial), self._growth(point))
            if fit_a_working_set(len(terms), problem):
                sets[at] = terms
            else:
                free[at].flat[terms], slopes[at] = True, slope
                signs[at] = 0 if penalty.l1 is None else penalty.orthant(slope, point)

        def take_steps(group: list[int]) -> None:
            hessians = self._hessians(trials[group], state.theta[trials[group]], [sets[at] for at in group])
            for at, hessian in zip(group, hessians, strict=True):
                trial, terms = trials[at], sets[at]
                gradient, point = state.gradient[trial].flat[terms], state.theta[trial].flat[terms]
                steps[at].flat[terms] = active_set.newton_step(hessian, gradient, point, self._l1(trial)[terms])

        # Small sets share their passes, and large ones the cores. Processes must sum their Hessians in one order.
        small = [at for at, terms in sets.items() if len(terms) <= SMALL_SET]
        together = SLAB if shape[1] == 1 else 1  # with more classes, a trial holds a matrix for each pair
        for start in range(0, len(small), together):
            take_steps(small[start : start + together])
        threads = 1 if problem.design.is_shared else min(cores(), MOST_THREADS)
        in_threads(take_steps, [[at] for at, terms in sets.items() if len(terms) > SMALL_SET], threads)
        if (large := free.any((1, 2))).any():
            points = state.theta[trials[large]]
            steps[large] = conjugate_gradients.solve(problem, trials[large], points, slopes[large], free[large])
        return Proposal(steps, signs)

    def _l1(self, trial: int) -> np.ndarray:
        """The lasso's strength for each term of the flattened point."""
        l1 = self._problem.penalty.l1
        return np.broadcast_to(0.0 if l1 is None else l1[trial], self._problem.shape[1:]).ravel()

    def _growth(self, point: Points) -> float:
        """An optimum has no more terms than rows, and a larger set would only be singular."""
        most = self._problem.design.rows * len(point)
        least, greatest = GROWTH
        return min(max(most / max(1, int(np.count_nonzero(point))) - 1, least), greatest)

    def _hessians(self, trials: np.ndarray, points: Points, sets: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Each trial's Hessian over its set of terms of the flattened point, outside which the point is zero."""
        problem, (_, outputs, width) = self._problem, points.shape
        # The intercept is always in a set.
        used = sets if outputs == 1 else [np.unique(terms % width) for terms in sets]
        columns = [terms[1:] - 1 for terms in used]
        hessians = problem.likelihood.on_host.hessians_among(points, problem.weighting[trials], columns)
        for trial, terms, own, hessian in zip(trials, sets, used, hessians, strict=True):
            if outputs > 1:
                hessian = active_set.among(hessian, terms // width * len(own) + own.searchsorted(terms % width))
            np.einsum("ii->i", hessian)[:] += problem.penalty.l2[trial].flat[terms]
            yield hessian
