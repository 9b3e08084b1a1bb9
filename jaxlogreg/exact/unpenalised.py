"""Maximum-likelihood and Firth fits that have not converged, where there may be no optimum to converge to."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.core import iteration, plan
from jaxlogreg.core.plan import Family, Plan
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import batches, methods, rank, separation, whitening
from jaxlogreg.exact.batches import Solved
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.task import FitStatus
from jaxlogreg.plan.scaling import Scaling
from jaxlogreg.runtime import batched
from jaxlogreg.runtime.design import Points, Theta, dense

REWHITENINGS = 25
ROUGH_TOL = 1e-6
FAR = 8  # typical sizes from the centre
SAME_OBJECTIVE = 1e-10


class Verdict(NamedTuple):
    solved: Solved
    status: np.ndarray
    separation: Theta  # a direction along which a separated trial goes on improving, or zeros


def judge(problem: Problem, chosen: Plan, solved: Solved) -> Verdict:
    """Find why each unfinished trial is so. One that has an optimum is brought to it."""
    verdict = _judge(problem, solved)
    if problem.family is Family.FIRTH and (trimmed := _without_far_rows(problem)):
        # Firth's objective is not convex: beside a far row it has a second, usually poorer, minimum near zero.
        rough = batches.solve(replace(trimmed, tol=ROUGH_TOL), chosen, None).minima
        second = _judge(problem, batches.solve(problem, chosen, rough.theta))
        better = np.flatnonzero(second.solved.minima.objective < solved.minima.objective - SAME_OBJECTIVE)
        verdict.status[better] = second.status[better]
        solved.adopt(better, batched.take(second.solved.minima, better), chosen.methods[-1])
    return verdict


def _without_far_rows(problem: Problem) -> Problem | None:
    design, weights = problem.design, problem.likelihood.weights
    sizes = problem.likelihood.typical_sizes
    if np.all(design.largest <= FAR * sizes):
        return None
    (near,) = design.fold(lambda span: (np.all(np.abs(dense(design.block(span))) <= FAR * sizes[1:], 1),), np.append)
    return replace(problem, likelihood=replace(problem.likelihood, weights=weights * near))


def _judge(problem: Problem, solved: Solved) -> Verdict:
    status = np.full(len(solved.solver), FitStatus.CONVERGED)
    directions = np.zeros_like(solved.minima.theta)
    for trial in np.flatnonzero(~solved.minima.converged).tolist():
        alone = problem.alone(trial)
        if len(rank.independent_columns(alone.design, alone.likelihood.weights[0])) < alone.design.width:
            status[trial] = FitStatus.UNIDENTIFIED
            continue
        try:
            direction = None if alone.family is Family.FIRTH else separation.separating_direction(alone.likelihood)
        except separation.ProgramError:
            status[trial] = FitStatus.UNCONVERGED
            continue
        if direction is not None:
            status[trial] = FitStatus.SEPARATED
            directions[trial] = separation.in_the_users_terms(direction, alone.likelihood)
        else:
            found = _in_whitened_bases(alone, solved.minima.theta[[trial]])
            solved.adopt([trial], found, plan.WHITENED)
            status[trial] = FitStatus.CONVERGED if found.converged[0] else FitStatus.UNCONVERGED
    return Verdict(solved, status, directions)


def _in_whitened_bases(alone: Problem, point: Points) -> Minima:
    """Go on with one trial, in a basis that is renewed whenever its passes run out."""
    design, passes, method = alone.design, 0, plan.in_double_precision(alone.family)
    unscaled = Scaling(np.zeros((1, design.width)), np.ones((1, design.width)))
    for _ in range(REWHITENINGS):
        white = whitening.whitened_at(alone.likelihood, point)
        whitened = replace(alone, likelihood=white, scaling=unscaled, tol=None)
        found = jax.device_get(methods.run(whitened, method, whitened.plan, white.design.rebased(point, design)))
        point, passes = design.rebased(found.theta, white.design), passes + found.passes
        if found.converged[0]:
            break
    if alone.observations is not None:  # a change of basis shifts Firth's prior by the log of its determinant
        shift = (white.classes - 1) * np.log(np.abs(np.diagonal(np.asarray(white.design.basis)))).sum()
        objective = found.objective + shift / alone.observations
        return found._replace(theta=point, objective=objective, loss=objective, passes=passes)
    residuals = iteration.residuals(alone.likelihood.evaluate(point).gradient, point, alone.terms)
    return found._replace(theta=point, residual=residuals.max((1, 2)), passes=passes)
