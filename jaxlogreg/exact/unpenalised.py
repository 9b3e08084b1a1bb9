"""Maximum-likelihood and Firth fits, where a small gradient proves nothing and there may be no optimum."""

from dataclasses import replace

import numpy as np

from jaxlogreg.design import dense
from jaxlogreg.exact import careful, rank, separation, starts
from jaxlogreg.exact.newton import Solution, Stop, minimise
from jaxlogreg.exact.problem import Outcome, Problem
from jaxlogreg.exact.steps import MatrixSteps

EASY_ROUNDS = 20  # a trial that needs more is examined alone
REWHITENINGS = 25
FAR = 8  # typical sizes from the centre


def solve(
    problem: Problem, start: np.ndarray, hessians: np.ndarray | None, tol: float | None
) -> tuple[Solution, np.ndarray, np.ndarray]:
    """The solution, each trial's outcome, and each term's part in any separation."""
    solution, outcome, blame = _solve_from(problem, start, hessians, tol)
    if problem.firth.any() and (trimmed := _without_far_rows(problem)):
        # Firth's objective is not convex: beside a far row it has a second, usually poorer, minimum near zero.
        second_start = _to_rest(trimmed, starts.null_points(trimmed), None, 1e-4).points
        second, second_outcome, _ = _solve_from(problem, second_start, None, tol)
        better = second.objective < solution.objective - 1e-10
        outcome[better] = second_outcome[better]
        for name in ("points", "objective", "residual"):
            getattr(solution, name)[better] = getattr(second, name)[better]
    return solution, outcome, blame


def _without_far_rows(problem: Problem) -> Problem | None:
    design, weights = problem.design, problem.likelihood.weights
    sizes = rank.typical_sizes(design, weights.sum(0))
    if np.all(design.reach <= FAR * sizes):
        return None
    (near,) = design.fold(lambda span: (np.all(np.abs(dense(design.block(span))) <= FAR * sizes[1:], 1),), np.append)
    return replace(problem, likelihood=replace(problem.likelihood, weights=weights * near))


def _solve_from(
    problem: Problem, start: np.ndarray, hessians: np.ndarray | None, tol: float | None
) -> tuple[Solution, np.ndarray, np.ndarray]:
    solution = _to_rest(problem, start, hessians, tol)
    outcome, blame = np.full(len(problem), Outcome.CONVERGED), np.zeros((len(problem), problem.design.width + 1))
    for trial in np.flatnonzero(~solution.converged).tolist():
        outcome[trial], blame[trial] = _examine(problem, solution, trial)
    return solution, outcome, blame


def _to_rest(
    problem: Problem, start: np.ndarray, hessians: np.ndarray | None, tol: float | None, always_fresh: bool = False
) -> Solution:
    """Minimise until the optimum is proven finite and the step to it is negligible."""
    steps = MatrixSteps(problem, hessians, prove=True, always_fresh=always_fresh)
    previous = np.full(len(problem), np.inf)

    def settled(trials: np.ndarray, size: np.ndarray) -> np.ndarray:
        at_rounding = (size < 1e-9) & (size > previous[trials] / 2)
        previous[trials] = size
        return steps.proven[trials] & ((size < (min(100 * tol, 1e-4) if tol else 1e-12)) | at_rounding)

    rounds = EASY_ROUNDS * (3 if problem.firth.any() else 1)
    return minimise(problem, start, steps, Stop(rounds, needed=problem.limits(tol)[1], settled=settled))


def _examine(problem: Problem, solution: Solution, trial: int) -> tuple[Outcome, np.ndarray | float]:
    """Find why a trial is unfinished. If it has an optimum, write that into `solution`."""
    alone = problem.subset(np.array([trial]))
    likelihood, design, weighting = alone.likelihood, alone.design, alone.weighting[0]
    if len(rank.independent_columns(design, likelihood.weights[weighting])) < design.width:
        return Outcome.UNIDENTIFIED, 0
    if not alone.firth.any() and (blame := separation.separating_terms(likelihood, weighting)) is not None:
        return Outcome.SEPARATED, blame

    point = alone.shaped(solution.points[[trial]])
    for _ in range(REWHITENINGS):
        white = careful.whitened_at(likelihood, point, weighting)
        unscaled = replace(alone, likelihood=white, offset=0 * alone.offset, unit=1 + 0 * alone.unit)
        found = _to_rest(unscaled, white.design.rebased(point, design).reshape(1, -1), None, None, always_fresh=True)
        point = design.rebased(alone.shaped(found.points), white.design)
        solution.passes[trial] += found.passes[0]
        if found.converged[0]:
            flat, only = point.reshape(1, -1), np.arange(1)
            solution.points[trial] = flat[0]
            solution.residual[trial] = alone.residuals(flat, alone.evaluate(flat, only)[1], only).max()
            # A change of basis shifts Firth's prior by the log of its determinant.
            shift = likelihood.outputs * np.log(np.abs(np.diagonal(white.design.basis))).sum()  # type: ignore[arg-type]
            solution.objective[trial] = found.objective[0] + alone.firth[0] * shift
            return Outcome.CONVERGED, 0
    return Outcome.UNCONVERGED, 0
