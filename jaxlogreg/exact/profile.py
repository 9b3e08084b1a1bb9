"""Tests and intervals for a Firth fit, from its penalised likelihood.

Each is a trial: the same fit, with some coefficients held. A Wald test would take that likelihood for a parabola,
which it is far from just where Firth's correction is needed.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.core import plan
from jaxlogreg.core.iteration import Criterion
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Family
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import firth, methods, whitening
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.plan.scaling import Scaling
from jaxlogreg.runtime import batched
from jaxlogreg.runtime.design import Points, Theta

TOL, MOST_PASSES = 1e-9, 200
SEARCHES = 30
ROOT_TOL = 1e-5  # on the scale of z
MOST_GROWTH = 3  # of a bound's distance from the estimate, in one search


class Profile(NamedTuple):
    statistics: np.ndarray  # for each set of terms, twice the fall in penalised likelihood when it is held at 0
    bounds: np.ndarray  # (2, coefficients)


def profile(task: ExactTask, weights: np.ndarray, theta: Theta, sets: list[np.ndarray], z: float) -> Profile | None:
    """Test each set of places in the flattened θ, less any baseline, and bound each coefficient at ±z.

    The result is None if a fit fails.
    """
    estimates = theta[1 - task.classes :].ravel()
    fits = _HeldFits(task, weights, theta, batch=max(len(sets), 2 * len(estimates)))
    tests = fits.minimise([fits.rows[places] for places in sets], [-estimates[places] for places in sets])
    is_fitted = (np.arange(len(estimates)) % theta.shape[1] > 0) | task.design.has_intercept
    bounds = _bounds(fits, z, np.flatnonzero(np.tile(is_fitted, 2)))
    if bounds is None or not tests.converged.all():
        return None
    return Profile(fits.statistics(tests), estimates + bounds)


class _HeldFits:
    """Fits in a basis that is orthonormal at the estimate, each held to some linear conditions."""

    def __init__(self, task: ExactTask, weights: np.ndarray, theta: Theta, batch: int) -> None:
        """Every call fits a `batch` of trials, so that all share one compilation."""
        point, self._total = task.design.to_points(theta)[None], weights.sum()
        white = whitening.whitened_at(task.likelihood(weights[None]), point)
        plain = Scaling(np.zeros((1, white.design.width)), np.ones((1, white.design.width)))
        white = replace(white, placement=white.placement.host.first)
        self._problem = Problem(
            white, Family.FIRTH, Penalty(*np.zeros((2, batch))), plain, TOL, np.array([self._total])
        )
        self._estimate = white.design.rebased(point, task.design)
        self._least = white.evaluate(self._estimate).loss[0] - firth.log_prior(white, self._estimate) / self._total
        # Each coefficient in the user's units is its row here, times a flattened point.
        contrasts = np.eye(1) if task.classes == 2 else np.c_[-np.ones(task.classes - 1), np.eye(task.classes - 1)]
        self.rows = np.kron(contrasts, white.design.to_theta(np.eye(theta.shape[1])).T)
        inverse = np.linalg.inv(white.without_baseline(white.hessians(self._estimate)[0]))
        self._covariance = np.pad(inverse, (point.size - len(inverse), 0)) / self._total

    @property
    def errors(self) -> np.ndarray:
        return np.asarray(np.sqrt(np.sum(self.rows @ self._covariance * self.rows, 1)))

    def minimise(self, rows: list[np.ndarray], changes: list[np.ndarray], near: Points | None = None) -> Minima:
        """Trial k holds `rows[k]·point` at `changes[k]` from its estimate. It starts from the nearest such point."""
        origins = self._estimate.repeat(len(rows), 0) if near is None else near
        starts, free = [], []
        for held, change, origin in zip(rows, changes, origins.reshape(len(rows), -1), strict=True):
            pull = self._covariance @ held.T
            remaining = change - held @ (origin - self._estimate.ravel())
            starts.append(origin + pull @ np.linalg.solve(held @ pull, remaining))
            directions, _ = np.linalg.qr(held.T)
            free.append(np.eye(len(origin)) - directions @ directions.T)
        problem, count = self._problem, len(rows)
        repeated = np.arange(len(problem.strengths.l1)) % count
        method = plan.in_double_precision(Family.FIRTH)._replace(criterion=Criterion.RESIDUAL, most_passes=MOST_PASSES)
        start = np.reshape(starts, (count, *self._estimate.shape[1:]))[repeated]
        found = methods.run(replace(problem, freedom=np.array(free)[repeated]), method, problem.plan, start)
        return batched.take(jax.device_get(found), slice(count))

    def statistics(self, minima: Minima) -> np.ndarray:
        return np.asarray(np.maximum(2 * self._total * (minima.objective - self._least), 0))


def _bounds(fits: _HeldFits, z: float, waiting: np.ndarray) -> np.ndarray | None:
    """The changes (2, coefficients) at which the root of the statistic is z, by the secant method from Wald's.

    `waiting` has the places of those that are wanted.
    """
    rows, signs = np.tile(fits.rows, (2, 1)), np.repeat([-1.0, 1.0], len(fits.rows))
    distance = z * np.tile(fits.errors, 2)
    last_distance, last_root, near = np.zeros(len(rows)), np.zeros(len(rows)), None
    for _ in range(SEARCHES):
        minima = fits.minimise(list(rows[waiting, None]), list((signs * distance)[waiting, None]), near)
        if not minima.converged.all():
            return None
        root, tried = np.sqrt(fits.statistics(minima)), distance[waiting]
        with np.errstate(all="ignore"):
            slope = (root - last_root[waiting]) / (tried - last_distance[waiting])
            guess = np.where(slope > 0, tried + (z - root) / slope, tried * z / root)
        is_open = np.abs(root - z) > ROOT_TOL
        last_distance[waiting], last_root[waiting] = tried, root
        distance[waiting] = np.where(is_open, guess.clip(tried / MOST_GROWTH, tried * MOST_GROWTH), tried)
        waiting, near = waiting[is_open], minima.theta[is_open]
        if not len(waiting):
            return np.reshape(signs * distance, (2, -1))
    return None
