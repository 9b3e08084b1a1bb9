"""The L1 part of a Newton step: an active-set method on the quadratic model, which touches no data."""

import numpy as np

from jaxlogreg.exact import linear

MAX_SWAPS = 40


def subgradient(gradient: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The subgradient of least norm, from the gradient of the smooth part. It is zero at the optimum."""
    slope = gradient - np.minimum(np.maximum(gradient, -l1), l1)
    used = point != 0  # few, in a wide problem
    slope[used] = gradient[used] + l1[used] * np.sign(point[used])
    return slope


def orthant(slope: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The sign that each penalised term must keep during a step, and 0 for the others."""
    return np.where(point != 0, np.sign(point), -np.sign(slope)) * (l1 > 0)


def widened_support(slope: np.ndarray, point: np.ndarray, l1: np.ndarray, growth: float) -> np.ndarray:
    """The terms in use, and the zero ones that most want to move: `growth` times as many, or ten."""
    free = (point != 0) | (l1 == 0)
    wanting = np.flatnonzero(~free & (np.abs(slope) > 1e-13 * l1))
    strongest = np.argsort(-np.abs(slope[wanting]) / l1[wanting])
    free[wanting[strongest[: max(10, int(growth * free.sum()))]]] = True
    return np.flatnonzero(free)


def newton_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The Δ that minimises gradient·Δ + ΔᵀHΔ/2 + ‖l1·(point + Δ)‖₁."""
    if not l1.any():
        return -linear.solve(hessian, gradient)
    target, settled = point.copy(), False
    for _ in range(MAX_SWAPS):
        smooth = gradient + hessian @ (target - point)
        slope = subgradient(smooth, target, l1)
        free = widened_support(slope, target, l1, growth=0.5)
        signs = orthant(slope, target, l1)
        if settled and not np.any((target[free] == 0) & (signs[free] != 0)):
            break
        while True:
            curvature = hessian[free][:, free]
            move = -linear.solve(curvature, slope[free])
            backwards = (target[free] == 0) & (move * signs[free] < 0)
            if not backwards.any():
                break
            free = free[~backwards]
        settled = not np.any((target[free] + move) * signs[free] < 0)
        if settled:
            target[free] += move
        else:
            target[free] = _best_crossing(curvature, slope[free], target[free], move, signs[free])
    return target - point


def _best_crossing(
    hessian: np.ndarray, slope: np.ndarray, start: np.ndarray, move: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """The best of a few points along a move whose terms stop at zero. The first zero is sure to be a gain."""
    with np.errstate(divide="ignore", invalid="ignore"):
        reaches_zero = np.where(move * signs < 0, -start / move, np.inf)
    lengths = np.array([reaches_zero.min(), 1, 0.5, 0.25, 0.1])[:, None]
    changes = np.where(lengths >= reaches_zero, -start, lengths * move)
    return start + changes[np.argmin(changes @ slope + np.sum(changes @ hessian * changes, 1) / 2)]
