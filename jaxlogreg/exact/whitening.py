"""Working in a basis that QR has made orthonormal, for a Hessian that is too ill-conditioned to form."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space, solve_triangular

from jaxlogreg.core.newton import State
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.exact import active_set, rank
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.streamed import Proposal
from jaxlogreg.runtime.design import Matrix, Points, dense, with_ones


def whitened_at(
    likelihood: Likelihood, point: Points, weighting: np.ndarray, ridge: np.ndarray | float = 0.0
) -> Likelihood:
    """The likelihood in a basis where one trial's Hessian at its point is near the identity. QR squares no error."""
    design, every_class = likelihood.design, likelihood.with_baseline(point)

    def weighted_rows(span: slice) -> Matrix:
        variances = likelihood.on_host.row_variances(span, every_class, weighting)
        return with_ones(dense(design.block(span))) * np.sqrt(variances)[:, None]

    triangle = rank.joint_triangle(rank.triangle(design, weighted_rows), np.sqrt(ridge) * np.eye(design.width + 1))
    centre = design.centre + triangle[0, 1:] / triangle[0, 0]
    spread = triangle[1:, 1:] / abs(triangle[0, 0])
    flat = np.flatnonzero(spread.diagonal() == 0)
    spread[flat, flat] = 1
    basis = solve_triangular(spread, np.eye(design.width))
    return replace(likelihood, design=replace(design, centre=centre, basis=basis))


class WhitenedSteps:
    """For one penalised trial. Its point stays on the plain columns, where the penalty is simple."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def propose(self, state: State, trials: np.ndarray) -> Proposal:
        problem, (_, outputs, terms) = self._problem, self._problem.shape
        l1, l2 = (np.broadcast_to(0.0 if each is None else each, problem.shape).ravel() for each in problem.penalty)
        white = whitened_at(problem.likelihood, state.theta, problem.weighting, l2[-terms:])
        (hessian,) = white.hessians(white.design.rebased(state.theta, problem.design), problem.weighting)
        to_plain = np.kron(np.eye(outputs), problem.design.rebased(np.eye(terms), white.design).T)

        point, penalty = state.theta.ravel(), Penalty(l1, l2)
        slope = penalty.least_subgradient(state.gradient.ravel(), point)
        signs = penalty.orthant(slope, point)
        held = (l1 > 0) & (signs == 0)
        while True:
            allowed = _leaving_still(to_plain[held])
            moves = to_plain @ allowed
            curvature = allowed.T @ hessian @ allowed + moves.T * l2 @ moves
            step = -moves @ active_set.solve(curvature, slope @ moves) * ~held
            if not (backwards := (point == 0) & (step * signs < 0)).any():
                return Proposal(step.reshape(problem.shape), signs.reshape(problem.shape))
            held |= backwards


def _leaving_still(held: np.ndarray) -> np.ndarray:
    """A basis of the whitened moves that change none of the held terms, each of which is a row."""
    return null_space(held / np.abs(held).max(1, keepdims=True)) if len(held) else np.eye(held.shape[1])
