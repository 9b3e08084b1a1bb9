"""The lasso's step on the host, where the set of free terms can change its size without a compilation.

It finds the step of `core.lasso`, whose fixed shapes make it factorise the whole matrix at every swap.
"""

import numpy as np
from scipy.linalg import lapack

from jaxlogreg.core import lasso, plan
from jaxlogreg.core.penalties import Penalty

MAX_SWAPS = 40  # an unfinished search still gives a descent direction, and the next round goes on from there
DOUBTFUL = 0.15  # the share of the terms in use, the smallest, that may change their signs
SAFE_REMAINDER = 0.5  # if one of the others does cross zero, so might any that keeps less than this part of itself
LEAST_ENTERING = 40
GROWTH = 0.5  # of the free terms: how many more may enter in one swap
SLOPE_ROUNDING = 1e-13  # a smaller slope, relative to l1, is no reason to enter
DAMPING = 1e-13  # of the diagonal: enough for a set with more terms than the data have rows
DAMPING_GROWTH = 1e3  # after each failure to factorise
TINY = np.finfo(float).tiny


def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve a positive semi-definite system, damped as little as lets it be factorised."""
    return np.asarray(lapack.dpotrs(_factorise(matrix), vector, lower=True)[0]) if len(vector) else vector


def _factorise(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor, in the lower triangle."""
    damping, diagonal = DAMPING, matrix.diagonal()
    diagonal = np.where(diagonal > TINY, diagonal, 1)
    while damping <= 1:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += damping * diagonal
        factor, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return np.asarray(factor)
        damping *= DAMPING_GROWTH
    return np.diag(np.sqrt(diagonal))


def widened_support(slope: np.ndarray, point: np.ndarray, l1: np.ndarray, growth: float) -> np.ndarray:
    """The terms in use, and the zero ones that most want to move: `growth` times as many, or at least a few."""
    free = (point != 0) | (l1 == 0)
    (wanting,) = np.nonzero(~free & (np.abs(slope) > SLOPE_ROUNDING * l1))
    most = max(LEAST_ENTERING, int(growth * np.count_nonzero(free)))
    if len(wanting) > most:
        wanting = wanting[np.argsort(-np.abs(slope[wanting]) / l1[wanting])[:most]]
    free[wanting] = True
    return free.nonzero()[0]


def newton_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The Δ that minimises gradient·Δ + ΔᵀHΔ/2 + Σ l1·|point + Δ|.

    Most of a large set are far enough from zero to keep their signs. They are factorised once, and follow
    the others, among which the swaps are cheap.
    """
    if np.count_nonzero(point) < plan.LEAST_FIXED_SIGNS:
        return _by_swaps(hessian, gradient, point, l1)
    sizes = np.where(l1 == 0, np.inf, np.abs(point) * np.sqrt(np.abs(hessian.diagonal())))
    in_use = np.sort(sizes[point != 0])
    keeps_sign = sizes > in_use[int(DOUBTFUL * len(in_use))]
    while keeps_sign.sum() > len(point) / 2:
        step = _with_fixed_signs(hessian, gradient, point, l1, keeps_sign)
        remaining = np.where(keeps_sign & (l1 > 0), 1 + step / np.where(keeps_sign & (l1 > 0), point, 1), 1)
        if remaining.min() >= 0:
            return step
        keeps_sign &= remaining > SAFE_REMAINDER
    return _by_swaps(hessian, gradient, point, l1)


def _with_fixed_signs(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, l1: np.ndarray, keeps_sign: np.ndarray
) -> np.ndarray:
    """The step if these terms met no kink at zero. The others then see the Schur complement of the Hessian."""
    fixed, loose = np.flatnonzero(keeps_sign), np.flatnonzero(~keeps_sign)
    of_fixed = hessian[fixed]
    factor = _factorise(of_fixed.take(fixed, 1))
    slope = gradient[fixed] + l1[fixed] * np.sign(point[fixed])
    both, _ = lapack.dtrtrs(factor, np.column_stack([slope, of_fixed.take(loose, 1)]), lower=True)
    pull, coupling = both[:, 0], both[:, 1:]
    curvature = among(hessian, loose) - coupling.T @ coupling
    curvature.flat[:: len(loose) + 1] += DAMPING * hessian.diagonal()[loose]  # as much as the subtraction has lost
    step = np.empty_like(point)
    step[loose] = _by_swaps(curvature, gradient[loose] - pull @ coupling, point[loose], l1[loose])
    step[fixed], _ = lapack.dtrtrs(factor, -pull - coupling @ step[loose], lower=True, trans=True)
    return step


def among(matrix: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The rows and columns of these terms."""
    return matrix[terms].take(terms, 1)


def _by_swaps(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """Terms enter and leave the free set, a few at a time, with a factorisation for each swap."""
    penalty, target, is_settled = Penalty(l1, None), point.copy(), False
    for _ in range(MAX_SWAPS):
        slope = penalty.least_subgradient(gradient + hessian @ (target - point), target)
        free = widened_support(slope, target, l1, GROWTH)
        signs = penalty.orthant(slope, target)
        if is_settled and not np.any((target[free] == 0) & (signs[free] != 0)):
            break
        while True:
            curvature = among(hessian, free)
            move = -solve(curvature, slope[free])
            backwards = (target[free] == 0) & (move * signs[free] < 0)
            if not backwards.any():
                break
            free = free[~backwards]
        is_settled = not np.any((target[free] + move) * signs[free] < 0)
        if is_settled:
            target[free] += move
        else:
            target[free] = lasso.best_crossing(curvature, slope[free], target[free], move, signs[free])
    return target - point
