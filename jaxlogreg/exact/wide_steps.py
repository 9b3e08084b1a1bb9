"""Newton steps that form no matrix over all terms: a working set if the lasso allows one, else conjugate gradients."""

import numpy as np

from jaxlogreg.core.newton import State
from jaxlogreg.exact import active_set, conjugate_gradients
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
SHARED_TERMS = 300  # with fewer in use, a step is mostly Python, which threads cannot share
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

        def step_or_defer(at: int) -> None:
            trial = trials[at]
            penalty, point, gradient = slabs.take(problem.penalty, trial), state.theta[trial], state.gradient[trial]
            slope = penalty.least_subgradient(gradient, point)
            l1 = np.broadcast_to(0.0 if penalty.l1 is None else penalty.l1, point.shape).ravel()
            terms = active_set.widened_support(slope.ravel(), point.ravel(), l1, self._growth(point))
            if fit_a_working_set(len(terms), problem):
                hessian = self._hessian(trial, point, terms)
                step = active_set.newton_step(hessian, gradient.flat[terms], point.flat[terms], l1[terms])
                steps[at].flat[terms] = step
            else:
                free[at].flat[terms], slopes[at] = True, slope
                signs[at] = 0 if penalty.l1 is None else penalty.orthant(slope, point)

        in_threads(step_or_defer, range(len(trials)), self._threads(state.theta[trials]))
        if (large := free.any((1, 2))).any():
            points = state.theta[trials[large]]
            steps[large] = conjugate_gradients.solve(problem, trials[large], points, slopes[large], free[large])
        return Proposal(steps, signs)

    def _threads(self, points: Points) -> int:
        """Processes that share the rows must sum their Hessians in one order."""
        is_worth_sharing = np.count_nonzero(points) > SHARED_TERMS * len(points)
        return min(cores(), MOST_THREADS) if is_worth_sharing and not self._problem.design.is_shared else 1

    def _growth(self, point: Points) -> float:
        """An optimum has no more terms than rows, and a larger set would only be singular."""
        most = self._problem.design.rows * len(point)
        return float(np.clip(most / max(1, int(np.count_nonzero(point))) - 1, *GROWTH))

    def _hessian(self, trial: int, point: Points, terms: np.ndarray) -> np.ndarray:
        """The Hessian over `terms` of the flattened point, which include every one that is not zero."""
        problem = self._problem
        output, term = np.divmod(terms, point.shape[1])
        used, place = np.unique(term, return_inverse=True)  # the intercept is always among them
        (hessian,) = problem.likelihood.host_hessians(point[None, :, used], problem.weighting[[trial]], used[1:] - 1)
        if len(point) > 1:
            hessian = active_set.among(hessian, output * len(used) + place)
        np.einsum("ii->i", hessian)[:] += problem.penalty.l2[trial].flat[terms]
        return hessian
