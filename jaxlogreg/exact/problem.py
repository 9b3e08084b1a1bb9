"""A batch of exact fits as a minimisation problem over flat points (trials, outputs × terms)."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from jaxlogreg.design import Design
from jaxlogreg.exact import curvature, firth, lasso
from jaxlogreg.exact.passes import Likelihood

DEFAULT_TOL = 1e-10


class Outcome(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNIDENTIFIED = 2  # some term is constant or collinear over this trial's rows
    UNCONVERGED = 3


@dataclass(frozen=True)
class Problem:
    """Each array has a row per trial. Points are in the units of the data, on centred columns.

    A trial's scaling lives in its `offset`, `unit` and per-term penalties, so no trial needs its own matrix.
    """

    likelihood: Likelihood
    weighting: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    offset: np.ndarray  # (trials, 1, terms), 0 for the intercept
    unit: np.ndarray  # (trials, 1, terms), 1 for the intercept
    firth: np.ndarray  # 1 / total weight for a Firth fit, else 0

    def __len__(self) -> int:
        return len(self.weighting)

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def reach(self) -> np.ndarray:
        return np.tile(self.design.reach, self.likelihood.outputs)

    def shaped(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(len(points), self.likelihood.outputs, self.design.width + 1)

    def subset(self, trials: np.ndarray) -> "Problem":
        arrays = ("weighting", "l1", "l2", "offset", "unit", "firth")
        return replace(self, **{name: getattr(self, name)[trials] for name in arrays})

    def evaluate(self, points: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The objective, and the gradient of its smooth part, at a point of each of these trials."""
        value, gradient = self.likelihood.evaluate(self.shaped(points), self.weighting[trials])
        if self.firth.any():
            prior, slope = firth.log_prior(self.likelihood, self.shaped(points), self.weighting[trials])
            value, gradient = (value - self.firth[trials] * prior, gradient - self.firth[trials, None, None] * slope)
        return value + self.penalty(points, trials), gradient.reshape(points.shape) + self.l2[trials] * points

    def penalty(self, points: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.vecdot(self.l1[trials], np.abs(points)) + np.vecdot(self.l2[trials] * points, points) / 2

    def hessians(self, points: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The Hessians of the loss, without the ridge."""
        return curvature.hessians(self.likelihood, self.shaped(points), self.weighting[trials])

    def residuals(self, points: np.ndarray, gradient: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The size of each component of the least subgradient, on the scaled columns."""
        gradient = self.shaped(gradient) - self.offset[trials] * self.shaped(gradient)[..., :1]
        slope = lasso.subgradient(gradient, self.shaped(points), self.shaped(self.l1[trials]))
        slope /= self.unit[trials]
        return np.abs(slope, out=slope).reshape(points.shape)

    def limits(self, tol: float | None) -> tuple[np.ndarray, np.ndarray]:
        """What each residual should come under: `tol`, or less for a tiny column. Then that, or rounding if more."""
        reach = self.design.reach / self.unit
        wanted = (tol or DEFAULT_TOL) * np.minimum(reach, 1)
        possible = np.maximum(wanted, 1e-14 * (reach + np.abs(self.offset) / self.unit))
        return np.tile(wanted[:, 0], self.likelihood.outputs), np.tile(possible[:, 0], self.likelihood.outputs)
