"""Maximum-likelihood and Firth fits, where a small gradient proves nothing and there may be no optimum."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxlogreg.core import newton
from jaxlogreg.core.newton import Stop
from jaxlogreg.exact import rank, resident, separation, starts, streamed, whitening
from jaxlogreg.exact.matrix_steps import MatrixSteps
from jaxlogreg.exact.problem import FitStatus, Minima, Problem
from jaxlogreg.exact.starts import Start
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import dense

EASY_ROUNDS = 21  # a trial that needs more is examined alone
FIRTH_ROUNDS = 61  # BFGS has more to learn there
REWHITENINGS = 25
SMALL_STEP = 1e-12  # with no tolerance given, a fit runs until its step is rounding
NOISY_STEP = 1e-9
STEP_PER_TOL = 100  # with one given, the step may be this many times it
LOOSEST_STEP = 1e-4
FAR = 8  # typical sizes from the centre
SAME_OBJECTIVE = 1e-10


class Verdict(NamedTuple):
    minima: Minima
    status: np.ndarray
    blame: np.ndarray  # each term's part in any separation


def solve(problem: Problem, tol: float | None) -> Verdict:
    if resident.suits(problem):
        minima = resident.minimise(problem, _stop(problem, tol), EASY_ROUNDS, must_prove=True)
    else:
        start = starts.from_one_anchor(problem) if starts.are_many(problem) else starts.from_a_sample(problem, True)
        minima = _to_rest(problem, start, tol)
    verdict = _judge(problem, minima)
    if problem.is_firth and (trimmed := _without_far_rows(problem)):
        # Firth's objective is not convex: beside a far row it has a second, usually poorer, minimum near zero.
        rough = _to_rest(trimmed, Start(starts.intercepts_only(trimmed), None), LOOSEST_STEP)
        second = _judge(problem, _to_rest(problem, Start(rough.points, None), tol))
        better = np.flatnonzero(second.minima.objective < minima.objective - SAME_OBJECTIVE)
        verdict.status[better] = second.status[better]
        minima.adopt(better, slabs.take(second.minima, better))
    return verdict


def _stop(problem: Problem, tol: float | None) -> Stop:
    small_step = min(STEP_PER_TOL * tol, LOOSEST_STEP) if tol else SMALL_STEP
    return Stop(enough=-1.0, needed=problem.limits(tol).possible, small_step=small_step, noisy_step=NOISY_STEP)


def _to_rest(problem: Problem, start: Start, tol: float | None, fresh: bool = False) -> Minima:
    """Minimise until the optimum is proven finite and the step to it is negligible."""
    steps = MatrixSteps(problem, start.hessians, must_prove=True, fresh=fresh)
    rounds = FIRTH_ROUNDS if problem.is_firth else EASY_ROUNDS
    return streamed.minimise(problem, start.points, steps, _stop(problem, tol), rounds)


def _without_far_rows(problem: Problem) -> Problem | None:
    design, weights = problem.design, problem.likelihood.weights
    sizes = rank.typical_sizes(design, weights.sum(0))
    if np.all(design.reach <= FAR * sizes):
        return None
    (near,) = design.fold(lambda span: (np.all(np.abs(dense(design.block(span))) <= FAR * sizes[1:], 1),), np.append)
    return replace(problem, likelihood=replace(problem.likelihood, weights=weights * near))


def _judge(problem: Problem, minima: Minima) -> Verdict:
    """Find why each unfinished trial is so. One that has an optimum is brought to it, in `minima`."""
    status, blame = np.full(len(problem), FitStatus.CONVERGED), np.zeros((len(problem), problem.design.width + 1))
    for trial in np.flatnonzero(~minima.converged)[:, None]:
        alone, (weighting,) = problem.subset(trial), problem.weighting[trial]
        if len(rank.independent_columns(alone.design, alone.likelihood.weights[weighting])) < alone.design.width:
            status[trial] = FitStatus.UNIDENTIFIED
            continue
        try:
            parts = None if alone.is_firth else separation.separating_terms(alone.likelihood, weighting)
        except separation.ProgramError:
            status[trial] = FitStatus.UNCONVERGED
            continue
        if parts is not None:
            status[trial], blame[trial] = FitStatus.SEPARATED, parts
        else:
            minima.adopt(trial, found := _in_whitened_bases(alone, minima.points[trial]))
            status[trial] = FitStatus.CONVERGED if found.converged[0] else FitStatus.UNCONVERGED
    return Verdict(minima, status, blame)


def _in_whitened_bases(alone: Problem, point: np.ndarray) -> Minima:
    """Go on with one trial, in a basis that is renewed whenever its rounds run out."""
    design, only, passes = alone.design, np.arange(1), 0
    unscaled = alone.terms._replace(origin=np.zeros_like(alone.terms.origin), unit=np.ones_like(alone.terms.unit))
    for _ in range(REWHITENINGS):
        white = whitening.whitened_at(alone.likelihood, point, alone.weighting)
        whitened = replace(alone, likelihood=white, terms=unscaled._replace(reach=white.design.reach[None, None]))
        found = _to_rest(whitened, Start(white.design.rebased(point, design), None), None, fresh=True)
        point, passes = design.rebased(found.points, white.design), passes + found.passes[0]
        if found.converged[0]:
            break
    residuals = slabs.map_trials(newton.residuals, only, alone.evaluate(point, only).gradient, point, alone.terms)
    # A change of basis shifts Firth's prior by the log of its determinant.
    shift = white.outputs * np.log(np.abs(np.diagonal(np.asarray(white.design.basis)))).sum()
    objective = found.objective + alone.prior_weight * shift
    return Minima(
        point, objective, objective, residuals.max((1, 2)), found.converged, np.array([passes]), found.history
    )
