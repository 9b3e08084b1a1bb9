"""Newton steps from Hessians that are held as matrices: borrowed at first, corrected by BFGS as they go."""

from typing import Protocol

import numpy as np

from jaxlogreg.exact import lasso, linear
from jaxlogreg.exact.problem import Problem

CHEAP_OPERATIONS = 3e7  # Hessians that cost less than this are simply recomputed at every step
CERTAIN = 1e-9  # the least eigenvalue at which a Newton step is accurate enough to prove anything


class Steps(Protocol):
    def propose(self, trials: np.ndarray, points: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's step, and the signs that its terms must keep on the way (0 for any)."""

    def learn(self, trials: np.ndarray, step: np.ndarray, change: np.ndarray, whole: np.ndarray) -> None:
        """These trials took a step, `whole` or cut short, and their gradients changed by so much."""


class MatrixSteps:
    """`proven` marks the trials whose unpenalised optimum is known to be finite and near."""

    def __init__(self, problem: Problem, hessians: np.ndarray | None, prove: bool, always_fresh: bool = False) -> None:
        count, size = problem.l2.shape
        self.problem = problem
        self.stale = np.full(count, hessians is None)
        self.hessians = np.zeros((count, size, size)) if hessians is None else hessians
        np.einsum("kii->ki", self.hessians)[:] += problem.l2
        self.proven = np.full(count, not prove)
        self.age = np.zeros(count, int)
        self.steepness = np.full(count, np.inf)
        self.shift = np.full(count, np.inf)
        cheap = always_fresh or problem.design.rows * size**2 * count < CHEAP_OPERATIONS
        # Firth's objective has more curvature than H, which only BFGS can learn.
        self.patience = 8 if problem.firth.any() else 0 if cheap else 2

    def propose(self, trials: np.ndarray, points: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        l1 = self.problem.l1[trials]
        fresh = self._needs_refresh(trials, lasso.subgradient(gradient, points, l1))
        if fresh.any():
            exact = self.problem.hessians(points[fresh], trials[fresh])
            np.einsum("kii->ki", exact)[:] += self.problem.l2[trials[fresh]]
            self.hessians[trials[fresh]], self.age[trials[fresh]] = exact, 0
        if l1.any():
            steps = np.array(list(map(lasso.newton_step, self.hessians[trials], gradient, points, l1)))
        else:
            steps = -linear.solve_each(self.hessians[trials], gradient)
        # If a true Newton step moves no logit by ½, a finite optimum exists: see docs/method.md.
        self.shift[trials] = np.abs(steps) @ self.problem.reach
        at_rest = np.all(np.abs(steps) <= 1e-14 * np.abs(points).max(1, keepdims=True), 1)
        near = trials[fresh & ~self.proven[trials] & ((self.shift[trials] < 0.5) | at_rest)]
        self.proven[near] = linear.is_definite(self.hessians[near], CERTAIN)
        return steps, np.zeros_like(steps)

    def _needs_refresh(self, trials: np.ndarray, slope: np.ndarray) -> np.ndarray:
        diagonal = np.einsum("kii->ki", self.hessians)[trials]
        steepness = np.sqrt(np.sum(slope**2 / np.where(diagonal > 1e-150, diagonal, 1e-150), 1))
        slow = (self.age[trials] > self.patience) & (steepness > 0.4 * self.steepness[trials])
        provable = ~self.proven[trials] & (self.shift[trials] < 2)
        fresh = self.stale[trials] | slow | provable | (self.patience == 0)
        self.steepness[trials], self.stale[trials] = steepness, False
        return fresh

    def learn(self, trials: np.ndarray, step: np.ndarray, change: np.ndarray, whole: np.ndarray) -> None:
        self.age[trials] += 1
        self.stale[trials] = ~whole & (self.age[trials] > self.patience)
        if self.patience == 0:
            return
        expected = (self.hessians[trials] @ step[..., None])[..., 0]
        found, modelled = np.sum(step * change, 1), np.sum(step * expected, 1)
        sound = (found > 1e-3 * modelled) & (modelled > 1e-25)  # below that, the change is rounding
        pairs, sizes = np.stack([change, expected], 1)[sound], np.stack([found, -modelled], 1)[sound]
        self.hessians[trials[sound]] += pairs.swapaxes(1, 2) @ (pairs / sizes[..., None])
