"""Newton steps from Hessians that are held as matrices: borrowed at first, and corrected by BFGS as they go."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.core import linear
from jaxlogreg.core.newton import State
from jaxlogreg.exact import active_set
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.streamed import Proposal
from jaxlogreg.runtime import slabs

CHEAP_OPERATIONS = 3e7  # Hessians that cost less than this are simply recomputed at every step
PATIENCE = 2  # steps on a corrected Hessian before slow progress calls for a fresh one
FIRTH_PATIENCE = 8  # Firth's objective has more curvature than H, which only BFGS can learn
SLOW = 0.4  # progress is slow if a step leaves more than this part of the slope
SOUND_CURVATURE = 1e-3  # BFGS ignores a step that met less than this part of the curvature it expected
LEAST_CURVATURE = 1e-25  # and one whose change of gradient is all rounding
FLAT = 1e-150  # stands in for a curvature of zero

# If a true Newton step moves no logit by ½, a finite optimum exists: docs/method.md derives this.
PROVING_MOVE = 0.5
NEARLY_PROVING_MOVE = 2  # from here on, a fresh Hessian is likely to give the proof
CERTAIN = 1e-9  # the least eigenvalue at which a Newton step is accurate enough to prove anything
AT_REST = 1e-14  # of the largest term: beside a huge outlier, even a step of rounding moves a logit by ½


def are_cheap(problem: Problem) -> bool:
    trials, outputs, terms = problem.shape
    return problem.design.rows * trials * (outputs * terms) ** 2 < CHEAP_OPERATIONS


class MatrixSteps:
    """With `must_prove`, a trial's steps are trusted only once its unpenalised optimum is known to be finite."""

    def __init__(self, problem: Problem, hessians: np.ndarray | None, must_prove: bool, fresh: bool = False) -> None:
        count, size = len(problem), int(np.prod(problem.shape[1:]))
        self._problem = problem
        self._has_hessian = np.full(count, hessians is not None)
        hessians = np.zeros((count, size, size)) if hessians is None else self._with_ridge(hessians, slice(None))
        self._hessians, self._diagonals = slabs.Lasting(hessians), hessians.diagonal(0, 1, 2).copy()
        self._patience = FIRTH_PATIENCE if problem.is_firth else 0 if fresh or are_cheap(problem) else PATIENCE
        self._is_proven = np.full(count, not must_prove)
        self._age = np.full(count, -1)  # steps since the Hessian was true
        self._steepness, self._move = np.full((2, count), np.inf)
        self._last_theta, self._last_gradient = np.full((2, count, size), np.nan)

    def propose(self, state: State, trials: np.ndarray) -> Proposal:
        theta, gradient = (values.reshape(len(values), -1) for values in (state.theta, state.gradient))
        self._age[trials] += 1
        is_fresh = self._needs_refresh(state, trials)
        if len(fresh := trials[is_fresh]):
            self._hessians[fresh] = self._with_ridge(self._problem.hessians(state.theta[fresh], fresh), fresh)
            self._has_hessian[fresh], self._age[fresh], self._last_theta[fresh] = True, 0, np.nan
        steps = self._learn_and_solve(trials, theta, gradient).reshape(len(trials), *state.theta.shape[1:])
        self._last_theta[trials], self._last_gradient[trials] = theta[trials], gradient[trials]
        if not self._is_proven.all():
            self._try_to_prove(trials, is_fresh, steps, state.theta[trials])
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
        is_struggling = (steepness > SLOW * self._steepness[trials]) | (state.length[trials] < 1)
        is_provable = ~self._is_proven[trials] & (self._move[trials] < NEARLY_PROVING_MOVE)
        self._steepness[trials] = steepness
        return ~self._has_hessian[trials] | is_provable | (is_struggling & (self._age[trials] > self._patience))

    def _learn_and_solve(self, trials: np.ndarray, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Correct each Hessian by the last move, unless it is fresh, and find the step that it gives."""
        lesson = theta - self._last_theta, gradient - self._last_gradient  # nil for a trial that has not moved
        if (l1 := self._problem.penalty.l1) is None:
            self._diagonals[trials], steps = self._hessians.update(_corrected_step, trials, *lesson, gradient)
            return np.asarray(steps)
        if self._patience:
            self._diagonals[trials] = self._hessians.update(_corrected, trials, *lesson)
        l1 = np.broadcast_to(l1, self._problem.shape)
        return np.array(
            [active_set.newton_step(self._hessians[at], gradient[at], theta[at], l1[at].ravel()) for at in trials]
        )

    def _try_to_prove(self, trials: np.ndarray, is_fresh: np.ndarray, steps: np.ndarray, points: np.ndarray) -> None:
        self._move[trials] = np.sum(np.abs(steps) @ self._problem.design.reach, 1)  # a bound on every logit's move
        at_rest = np.abs(steps).max((1, 2)) <= AT_REST * np.abs(points).max((1, 2))
        near = trials[is_fresh & ~self._is_proven[trials] & ((self._move[trials] < PROVING_MOVE) | at_rest)]
        if len(near):
            self._is_proven[near] = self._hessians.update(_is_certain, near)


def _corrected(hessian: Array, move: Array, change: Array) -> tuple[Array, Array]:
    """The BFGS update, which maps the move to the change of gradient, and its diagonal. A NaN move is ignored."""
    expected = jnp.matmul(hessian, move, precision="highest")
    found, modelled = jnp.sum(move * change), jnp.sum(move * expected)
    is_sound = (found > SOUND_CURVATURE * modelled) & (modelled > LEAST_CURVATURE)
    gained, lost = change * found**-0.5, expected * modelled**-0.5
    corrected = jnp.where(is_sound, hessian + jnp.outer(gained, gained) - jnp.outer(lost, lost), hessian)
    return corrected, jnp.diagonal(corrected)


def _corrected_step(hessian: Array, move: Array, change: Array, gradient: Array) -> tuple[Array, Any]:
    corrected, diagonal = _corrected(hessian, move, change)
    return corrected, (diagonal, -linear.factorise(corrected).solve(gradient))


def _is_certain(hessian: Array) -> tuple[Array, Array]:
    return hessian, linear.is_definite(hessian, CERTAIN)
