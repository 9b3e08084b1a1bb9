"""The lasso's step on the host, where the set of free terms can change its size without a compilation.

It finds the step of `core.lasso`, whose fixed shapes make it factorise the whole matrix at every swap.
"""

import numpy as np
from scipy.linalg import lapack

from jaxlogreg.core import lasso
from jaxlogreg.core.penalties import Penalty

MAX_SWAPS = 40  # an unfinished search still gives a descent direction, and the next round goes on from there
LEAST_ENTERING = 10
GROWTH = 0.5  # of the free terms: how many more may enter in one swap
SLOPE_ROUNDING = 1e-13  # a smaller slope, relative to l1, is no reason to enter
DAMPING = 1e-13  # of the diagonal: enough for a set with more terms than the data have rows
DAMPING_GROWTH = 1e3  # after each failure to factorise


def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve a positive semi-definite system, damped as little as lets it be factorised."""
    damping, diagonal = DAMPING, matrix.diagonal()
    diagonal = np.where(diagonal > np.finfo(float).tiny, diagonal, 1)
    while damping <= 1:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += damping * diagonal
        factor, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return np.asarray(lapack.dpotrs(factor, vector, lower=True)[0])
        damping *= DAMPING_GROWTH
    return vector / diagonal


def widened_support(slope: np.ndarray, point: np.ndarray, l1: np.ndarray, growth: float) -> np.ndarray:
    """The terms in use, and the zero ones that most want to move: `growth` times as many, or at least a few."""
    free = (point != 0) | (l1 == 0)
    wanting = np.flatnonzero(~free & (np.abs(slope) > SLOPE_ROUNDING * l1))
    strongest = np.argsort(-np.abs(slope[wanting]) / l1[wanting])
    free[wanting[strongest[: max(LEAST_ENTERING, int(growth * free.sum()))]]] = True
    return np.flatnonzero(free)


def newton_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The Δ that minimises gradient·Δ + ΔᵀHΔ/2 + Σ l1·|point + Δ|."""
    penalty, target, is_settled = Penalty(l1, None), point.copy(), False
    for _ in range(MAX_SWAPS):
        slope = penalty.least_subgradient(gradient + hessian @ (target - point), target)
        free = widened_support(slope, target, l1, GROWTH)
        signs = penalty.orthant(slope, target)
        if is_settled and not np.any((target[free] == 0) & (signs[free] != 0)):
            break
        while True:
            curvature = hessian[free][:, free]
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
