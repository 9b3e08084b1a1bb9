"""Newton steps that form no matrix over all terms: a working set if the lasso allows one, else CG."""

from dataclasses import replace

import numpy as np

from jaxlogreg.exact import curvature, lasso
from jaxlogreg.exact.problem import Problem

MAX_WORKING_SET = 1000
MAX_WORKING_OPERATIONS = 2e9
MAX_PRODUCTS = 250


class WideSteps:
    """The gradient always covers every column, so a working set cannot hide a violation of optimality."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def propose(self, trials: np.ndarray, points: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        l1 = self.problem.l1[trials]
        slope = lasso.subgradient(gradient, points, l1)
        steps, signs, free = np.zeros_like(points), np.zeros_like(points), np.zeros(points.shape, bool)
        rows = self.problem.design.rows
        for at, trial in enumerate(trials):
            # An optimum has no more terms than rows, and a larger set would only be singular.
            room = rows * self.problem.likelihood.outputs / max(1, int(np.count_nonzero(points[at]))) - 1
            terms = lasso.widened_support(slope[at], points[at], l1[at], np.clip(room, 0.1, 1))
            if len(terms) <= MAX_WORKING_SET and rows * len(terms) ** 2 <= MAX_WORKING_OPERATIONS:
                hessian = self._hessian(trial, points[at], terms)
                steps[at, terms] = lasso.newton_step(hessian, gradient[at, terms], points[at, terms], l1[at, terms])
            else:
                free[at, terms] = True
        if (large := free.any(1)).any():
            signs[large] = lasso.orthant(slope[large], points[large], l1[large])
            steps[large] = self._conjugate_gradients(trials[large], points[large], slope[large], free[large])
        return steps, signs

    def learn(self, trials: np.ndarray, step: np.ndarray, change: np.ndarray, whole: np.ndarray) -> None:
        """Every step is made afresh."""

    def _hessian(self, trial: int, point: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The Hessian over `terms`, which include every term that is not zero."""
        problem = self.problem
        output, term = np.divmod(terms, problem.design.width + 1)
        used, place = np.unique(term, return_inverse=True)  # the intercept is always among them
        narrow = replace(problem.likelihood, design=problem.design.select(used[1:] - 1))
        (hessian,) = curvature.hessians(narrow, problem.shaped(point[None])[..., used], problem.weighting[[trial]])
        if problem.likelihood.outputs > 1:
            hessian = hessian[np.ix_(*[output * len(used) + place] * 2)]
        np.einsum("ii->i", hessian)[:] += problem.l2[trial, terms]
        return hessian

    def _conjugate_gradients(
        self, trials: np.ndarray, points: np.ndarray, slope: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        """Solve H·Δ = −slope on the free terms, more tightly as the optimum nears. Trials share each pass."""
        problem = self.problem
        product = curvature.HessianProducts(problem.likelihood, problem.shaped(points), problem.weighting[trials])
        diagonal = product.diagonal.reshape(points.shape) + problem.l2[trials]
        scale = free / np.where(diagonal > 1e-150, diagonal, 1e-150)
        step, residual = np.zeros_like(points), -slope * free
        direction = scale * residual
        size = np.sum(residual * direction, 1)
        # Damping keeps a lasso step bounded where the free terms outnumber the rows.
        ridge = problem.l2[trials] + (problem.l1[trials] > 0) * diagonal * np.minimum(size, 1)[:, None] ** 0.5
        goal = size * np.clip(size**0.5, 1e-4, 0.02)
        for _ in range(MAX_PRODUCTS):
            if not len(at := np.flatnonzero(size > goal)):
                break
            bent = product(problem.shaped(direction[at]), at).reshape(len(at), -1) + ridge[at] * direction[at]
            length = (size[at] / np.maximum(np.sum(direction[at] * bent, 1), 1e-300))[:, None]
            step[at] += length * direction[at]
            residual[at] -= length * bent
            previous, size[at] = size[at], np.sum(residual[at] ** 2 * scale[at], 1)
            direction[at] = scale[at] * residual[at] + (size[at] / previous)[:, None] * direction[at]
        return step
