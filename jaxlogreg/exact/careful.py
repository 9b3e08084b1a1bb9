"""Newton steps for a Hessian too ill-conditioned to form: they are found in a basis that QR has whitened."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from jaxlogreg.exact import curvature, lasso, linear, rank
from jaxlogreg.exact.passes import Likelihood
from jaxlogreg.exact.problem import Problem


def whitened_at(
    likelihood: Likelihood, point: np.ndarray, weighting: int, ridge: np.ndarray | float = 0.0
) -> Likelihood:
    """The likelihood in a basis where its Hessian at the point (1, outputs, terms) is near the identity."""

    def row_weights(span: slice) -> np.ndarray:
        logits = curvature.block_logits(likelihood.design.block(span), point)
        sizes = np.einsum("knaa->n", curvature.row_curvature(logits, likelihood.classes))
        return likelihood.weights[weighting, span] * sizes

    return replace(likelihood, design=rank.whitened(likelihood.design, row_weights, ridge))


class WhitenedSteps:
    """For one penalised trial. Its point stays in the plain basis, where the penalty is simple."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def propose(self, trials: np.ndarray, points: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        problem, (l1,), (l2,), size = self.problem, self.problem.l1, self.problem.l2, self.problem.design.width + 1
        white = whitened_at(problem.likelihood, problem.shaped(points), problem.weighting[0], l2[-size:])
        white_points = white.design.rebased(problem.shaped(points), problem.design)
        (hessian,) = curvature.hessians(white, white_points, problem.weighting)
        back = np.kron(np.eye(white.outputs), problem.design.rebased(np.eye(size), white.design).T)
        slope = lasso.subgradient(gradient[0], points[0], l1)
        signs = lasso.orthant(slope, points[0], l1)
        held = (l1 > 0) & (signs == 0)
        while True:
            allowed = (
                null_space(back[held] / np.abs(back[held]).max(1, keepdims=True)) if held.any() else np.eye(len(l1))
            )
            moves = back @ allowed
            step = -moves @ linear.solve(allowed.T @ hessian @ allowed + moves.T * l2 @ moves, slope @ moves) * ~held
            if not (backwards := (points[0] == 0) & (step * signs < 0)).any():
                return step[None], signs[None]
            held |= backwards

    def learn(self, trials: np.ndarray, step: np.ndarray, change: np.ndarray, whole: np.ndarray) -> None:
        """Every step is made afresh."""
