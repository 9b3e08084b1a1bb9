"""Newton steps from Hessians that are held as matrices: borrowed at first, and corrected by BFGS as they go."""

from typing import Any

import numpy as np
from jax import Array

from jaxlogreg.core import linear, newton
from jaxlogreg.core.newton import State
from jaxlogreg.exact import active_set, bfgs
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.streamed import Proposal
from jaxlogreg.runtime import slabs

CHEAP_OPERATIONS = 3e7  # Hessians that cost less than this are simply recomputed at every step
PATIENCE = 2  # steps on a corrected Hessian before slow progress calls for a fresh one
FIRTH_PATIENCE = 8  # Firth's objective has more curvature than H, which only BFGS can learn
SLOW = 0.4  # progress is slow if a step leaves more than this part of the slope
LESSONS = 10  # the moves that correct a factorised Hessian
NARROW = 64  # coefficients: a lone trial's Hessian then costs no more than two passes, and is renewed sooner
NARROW_PATIENCE, NARROW_SLOW = 1, 0.05
FLAT = 1e-150  # stands in for a curvature of zero

# If a true Newton step moves no logit by ½, a finite optimum exists: docs/method.md derives this.
PROVING_MOVE = 0.5
NEARLY_PROVING_MOVE = 2  # from here on, a fresh Hessian is likely to give the proof
CERTAIN = 1e-9  # the least eigenvalue at which a Newton step is accurate enough to prove anything
AT_REST = 1e-14  # of the largest term: beside a huge outlier, even a step of rounding moves a logit by ½


def are_cheap(problem: Problem) -> bool:
    trials, outputs, terms = problem.shape
    return problem.design.rows * trials * (outputs * terms) ** 2 < CHEAP_OPERATIONS


def _renewal(problem: Problem, fresh: bool) -> tuple[int, float]:
    """The patience with a corrected Hessian, which is 0 if it is always fresh, and what counts as slow."""
    trials, outputs, terms = problem.shape
    if problem.is_firth:
        return FIRTH_PATIENCE, SLOW
    if fresh or are_cheap(problem):
        return 0, SLOW
    is_narrow = trials == 1 and outputs * terms <= NARROW
    return (NARROW_PATIENCE, NARROW_SLOW) if is_narrow else (PATIENCE, SLOW)


class MatrixSteps:
    """With `must_prove`, a trial's steps are trusted only once its unpenalised optimum is known to be finite."""

    def __init__(self, problem: Problem, hessians: np.ndarray | None, must_prove: bool, fresh: bool = False) -> None:
        count, size = len(problem), int(np.prod(problem.shape[1:]))
        self._problem = problem
        self._has_hessian = np.full(count, hessians is not None)
        hessians = np.zeros((count, size, size)) if hessians is None else self._with_ridge(hessians, slice(None))
        self._held = slabs.Lasting(hessians)  # with no lasso, each becomes its own factor at its first step
        self._diagonals = hessians.diagonal(0, 1, 2).copy()
        self._patience, self._slow = _renewal(problem, fresh)
        self._is_proven = np.full(count, not must_prove)
        self._age = np.full(count, -1)  # steps since the Hessian was true
        self._steepness, self._move = np.full((2, count), np.inf)
        self._last_theta, self._last_gradient = np.full((2, count, size), np.nan)
        self._lessons = np.zeros((2, count, LESSONS, size))  # the latest moves, and their changes of gradient

    def propose(self, state: State, trials: np.ndarray) -> Proposal:
        theta, gradient = (values.reshape(len(values), -1) for values in (state.theta, state.gradient))
        self._age[trials] += 1
        is_fresh = self._needs_refresh(state, trials)
        hessians = self._refresh(trials[is_fresh], state) if is_fresh.any() else None
        if self._problem.penalty.l1 is None:
            steps = self._smooth_steps(trials, theta, gradient, state.length)
        else:
            steps = self._lasso_steps(trials, theta, gradient)
        steps = steps.reshape(len(trials), *state.theta.shape[1:])
        self._last_theta[trials], self._last_gradient[trials] = theta[trials], gradient[trials]
        if not self._is_proven.all():
            self._try_to_prove(trials, is_fresh, hessians, steps, state.theta[trials])
        for at in np.flatnonzero(is_fresh & self._are_at_their_shares(state, trials)):
            steps[at] = newton.lengthened(steps[at], state.theta[trials[at]], state.gradient[trials[at]])
        return Proposal(steps, is_trusted=self._is_proven[trials])

    def _with_ridge(self, hessians: np.ndarray, trials: np.ndarray | slice) -> np.ndarray:
        np.einsum("kii->ki", hessians)[:] += self._problem.penalty.l2[trials].reshape(len(hessians), -1)
        return hessians

    def _needs_refresh(self, state: State, trials: np.ndarray) -> np.ndarray:
        if self._patience == 0:
            return np.ones(len(trials), bool)
        penalty = slabs.take(self._problem.penalty, trials)
        slope = penalty.least_subgradient(state.gradient[trials], state.theta[trials]).reshape(len(trials), -1)
        steepness = np.sqrt(np.sum(slope**2 / np.maximum(self._diagonals[trials], FLAT), 1))
        is_struggling = (steepness > self._slow * self._steepness[trials]) | (state.length[trials] < 1)
        is_provable = ~self._is_proven[trials] & (self._move[trials] < NEARLY_PROVING_MOVE)
        self._steepness[trials] = steepness
        return ~self._has_hessian[trials] | is_provable | (is_struggling & (self._age[trials] > self._patience))

    def _refresh(self, trials: np.ndarray, state: State) -> np.ndarray:
        """Give these trials their true Hessians, and return them."""
        self._held[trials] = hessians = self._with_ridge(self._problem.hessians(state.theta[trials], trials), trials)
        self._diagonals[trials], self._has_hessian[trials] = hessians.diagonal(0, 1, 2), True
        self._age[trials], self._last_theta[trials], self._lessons[:, trials] = 0, np.nan, 0
        return hessians

    def _smooth_steps(self, trials: np.ndarray, theta: np.ndarray, gradient: np.ndarray, length: Any) -> np.ndarray:
        move, change = theta[trials] - self._last_theta[trials], gradient[trials] - self._last_gradient[trials]
        # The move was a part of the step that cancels the last gradient, which shows the curvature that it expected.
        expected = -length[trials] * np.sum(move * self._last_gradient[trials], 1)
        is_sound = bfgs.is_sound(np.sum(move * change, 1), expected)
        learners, is_new = trials[is_sound], np.zeros(len(theta), bool)
        for part, newest in zip(self._lessons, (move, change), strict=True):
            part[learners, 1:], part[learners, 0] = part[learners, :-1], newest[is_sound]
        is_new[trials] = self._age[trials] == 0
        return np.asarray(self._held.update(bfgs.factor_and_step, trials, is_new, *self._lessons, gradient))

    def _lasso_steps(self, trials: np.ndarray, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The active set needs each corrected Hessian as a matrix."""
        if self._patience:  # the lesson is nil for a trial that has not moved
            self._held.update(bfgs.corrected, trials, theta - self._last_theta, gradient - self._last_gradient)
        l1 = np.broadcast_to(self._problem.penalty.l1, self._problem.shape)
        return np.array(
            [active_set.newton_step(self._held[at], gradient[at], theta[at], l1[at].ravel()) for at in trials]
        )

    def _are_at_their_shares(self, state: State, trials: np.ndarray) -> np.ndarray:
        """Whether each trial is at the start that `newton.lengthened` is for."""
        problem = self._problem
        is_plain = problem.shape[1] == 1 and problem.likelihood.observed.offset is None and not problem.is_firth
        return np.asarray(is_plain & (state.passes[trials] == 1) & ~state.theta[trials, 0, 1:].any(1))

    def _try_to_prove(
        self, trials: np.ndarray, is_fresh: np.ndarray, hessians: Any, steps: np.ndarray, points: np.ndarray
    ) -> None:
        """`hessians` are those of the fresh trials."""
        self._move[trials] = np.sum(np.abs(steps) @ self._problem.design.reach, 1)  # a bound on every logit's move
        at_rest = np.abs(steps).max((1, 2)) <= AT_REST * np.abs(points).max((1, 2))
        is_near = is_fresh & ~self._is_proven[trials] & ((self._move[trials] < PROVING_MOVE) | at_rest)
        if is_near.any():
            self._is_proven[trials[is_near]] = slabs.map_trials(
                _is_certain, np.flatnonzero(is_near[is_fresh]), hessians
            )


def _is_certain(hessian: Array) -> Array:
    return linear.is_definite(hessian, CERTAIN)
