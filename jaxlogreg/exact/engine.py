"""Trials in, optima out: chunking, the choice of steps, and the careful path for hard unpenalised fits."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np

from jaxlogreg import chunks
from jaxlogreg.chunks import Arrays, Chunk, Monitor, Tick
from jaxlogreg.design import Design
from jaxlogreg.errors import InputError
from jaxlogreg.exact import curvature, rank, separation, starts
from jaxlogreg.exact.newton import Solution, minimise
from jaxlogreg.exact.passes import Likelihood
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.steps import MatrixSteps
from jaxlogreg.exact.wide import WideSteps
from jaxlogreg.placement import HOST_WORKSPACE, serial_blas
from jaxlogreg.trials import refuse_large_result, weigh_classes

MAX_UNPENALISED_TERMS = 5000
MAX_EXPLICIT_TERMS = 1200
DEFAULT_TOL = 1e-10
ROUNDS = 500
EASY_ROUNDS = 20  # an unpenalised fit that needs more takes the careful path


class Outcome(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    UNIDENTIFIED = 2  # some term is constant or collinear over this trial's rows
    UNCONVERGED = 3


@dataclass(frozen=True)
class Task:
    """What all trials share."""

    design: Design
    y: np.ndarray
    classes: int
    scale: str | float
    class_weight: str
    firth: bool = False
    tol: float | None = None

    def likelihood(self, weights: np.ndarray, outputs: int, design: Design | None = None) -> Likelihood:
        weights = weigh_classes(weights, self.y, self.class_weight)
        shares = weights * (1 / weights.sum(1, keepdims=True))
        return Likelihood(design or self.design, self.y, self.classes, outputs, shares)

    def outputs(self, penalised: bool) -> int:
        """A penalty treats many classes alike. Otherwise the first is the baseline."""
        return self.classes if penalised and self.classes > 2 else self.classes - 1


def solve(
    task: Task, weights: np.ndarray, weighting: np.ndarray, l1: np.ndarray, l2: np.ndarray, monitor: Monitor
) -> Arrays:
    """Fit trial k under the row weights `weights[weighting[k]]`, `l1[k]` and `l2[k]`.

    Returns, with the trials first: `terms` (outputs, 1 + columns) in the units of the data, where a baseline among
    more than two classes is a row of zeros; `outcome`; `dropped`, the terms left out as collinear; `blame`, each
    term's part in a separation; and `objective`, `penalty`, `residual`, `passes` and `history`.
    """
    refuse_large_result(len(l1) * task.outputs(penalised=True) * (task.design.width + 1), "coefficients")
    work: list[Chunk] = []
    members = []
    for penalised in (False, True):
        trials = np.flatnonzero((l1 + l2 > 0) == penalised)
        trials = trials[np.lexsort((l2[trials], l1[trials]))]
        if not len(trials):
            continue
        terms = task.outputs(penalised) * (task.design.width + 1)
        if not penalised and terms > MAX_UNPENALISED_TERMS:
            raise InputError(
                f"A fit with no l1 or l2 is limited to {MAX_UNPENALISED_TERMS:,} coefficients, and this one "
                f"has {terms:,}. Add a penalty (--l2 1e-4), or use fewer columns."
            )
        for part in np.array_split(trials, -(-len(trials) // chunk_size(task, penalised))):
            used, own = np.unique(weighting[part], return_inverse=True)
            run = partial(_solve_chunk, task, weights, used, own, l1[part], l2[part])
            work.append(Chunk(f"exact-{len(work)}", len(part) / len(weighting), run))
            members += part.tolist()
    with serial_blas():
        joined = chunks.join(chunks.run_chunks(work, monitor, collective=True))
    return {key: values[np.argsort(members)] for key, values in joined.items()}


def chunk_size(task: Task, penalised: bool) -> int:
    """The number of trials whose state fits in the workspace."""
    outputs = task.outputs(penalised)
    terms = outputs * (task.design.width + 1)
    values = 3 * terms**2 if _is_explicit(task, penalised) else 2 * outputs * task.design.rows
    return max(1, HOST_WORKSPACE // (8 * (values + 20 * terms)))


def _is_explicit(task: Task, penalised: bool) -> bool:
    terms = task.outputs(penalised) * (task.design.width + 1)
    most = 300 if task.design.is_sparse else min(MAX_EXPLICIT_TERMS, max(200, task.design.rows))
    return not penalised or terms <= most


def _solve_chunk(
    task: Task, weights: np.ndarray, used: np.ndarray, weighting: np.ndarray, l1: np.ndarray, l2: np.ndarray, tick: Tick
) -> Arrays:
    penalised = bool(l1[0] + l2[0] > 0)
    columns = np.arange(task.design.width) if penalised else rank.independent_columns(task.design, weights.sum(0))
    design = task.design if len(columns) == task.design.width else task.design.select(columns)
    problem = _problem(task, design, weights if len(used) == len(weights) else weights[used], weighting, l1, l2)
    explicit = _is_explicit(task, penalised)
    start, hessians = starts.warm_start(problem, np.unique(np.c_[l1, l2], axis=0, return_inverse=True)[1], explicit)

    kept = np.r_[0, columns + 1]
    blame = np.zeros((len(problem), task.design.width + 1))
    if penalised:
        steps = MatrixSteps(problem, hessians, prove=False) if explicit else WideSteps(problem)
        solution = minimise(problem, start, steps, problem.limits(task.tol or DEFAULT_TOL), ROUNDS)
    else:
        solution = _to_rest(problem, start, hessians, task.tol)
    outcome = np.where(solution.converged, Outcome.CONVERGED, Outcome.UNCONVERGED)
    for trial in np.flatnonzero(~solution.converged & (not penalised)).tolist():
        outcome[trial], blame[trial, kept] = _solve_carefully(problem, solution, trial)

    terms = np.zeros((len(problem), task.outputs(penalised=True), task.design.width + 1))
    terms[:, -problem.likelihood.outputs :, kept] = design.to_plain(problem.shaped(solution.points))
    if penalised and task.classes > 2:
        terms[..., 0] -= terms[..., 0].mean(1, keepdims=True)
    penalty = problem.penalty(solution.points, np.arange(len(problem)))
    dropped = np.ones(blame.shape, bool)
    dropped[:, kept] = False
    figures = {name: getattr(solution, name) for name in ("objective", "residual", "passes", "history")}
    return {"terms": terms, "outcome": outcome, "dropped": dropped, "blame": blame, "penalty": penalty, **figures}


def _problem(
    task: Task, design: Design, weights: np.ndarray, weighting: np.ndarray, l1: np.ndarray, l2: np.ndarray
) -> Problem:
    outputs = task.outputs(penalised=bool(l1[0] + l2[0] > 0))
    offset, unit = (each[weighting] for each in design.scaling(weights, task.scale))
    l1_terms, l2_terms = (
        np.tile(np.pad(each, ((0, 0), (1, 0))), outputs) for each in (l1[:, None] * unit, l2[:, None] * unit**2)
    )
    if outputs == task.classes:
        l2_terms[:, 0] = 0.1  # softmax ignores a shift of all intercepts: this pins one, at no cost
    offset, unit = (np.insert(each, 0, first, 1)[:, None] for each, first in ((offset, 0), (unit, 1)))
    firth = task.firth / weights.sum(1)[weighting]
    return Problem(task.likelihood(weights, outputs, design), weighting, l1_terms, l2_terms, offset, unit, firth)


def _to_rest(
    problem: Problem, start: np.ndarray, hessians: np.ndarray | None, tol: float | None, careful: bool = False
) -> Solution:
    """Minimise with no penalty, until the optimum is proven finite and the step to it is negligible."""
    firth = bool(problem.firth.any())
    steps = MatrixSteps(problem, hessians, prove=True, always_fresh=careful)
    previous = np.full(len(problem), np.inf)

    def settled(trials: np.ndarray, size: np.ndarray) -> np.ndarray:
        at_rounding = (size < 1e-9) & (size > previous[trials] / 2)
        previous[trials] = size
        return steps.proven[trials] & ((size < (min(100 * tol, 1e-4) if tol else 1e-12)) | at_rounding)

    limits = problem.limits(tol or DEFAULT_TOL)
    return minimise(problem, start, steps, limits, EASY_ROUNDS * (3 if firth else 1), settled)


def _solve_carefully(problem: Problem, solution: Solution, trial: int) -> tuple[Outcome, np.ndarray | float]:
    """Find why an unpenalised trial is unfinished. If it has an optimum, write that into `solution`."""
    alone = problem.subset(np.array([trial]))
    likelihood, design = alone.likelihood, alone.design
    weights = likelihood.weights[alone.weighting[0]]
    if len(rank.independent_columns(design, weights)) < design.width:
        return Outcome.UNIDENTIFIED, 0
    if not alone.firth.any() and (blame := separation.separating_terms(likelihood, alone.weighting[0])) is not None:
        return Outcome.SEPARATED, blame

    point = alone.shaped(solution.points[[trial]])
    for _ in range(ROUNDS // EASY_ROUNDS):
        white = whitened_at(likelihood, point, weights)
        unscaled = replace(alone, likelihood=white, offset=0 * alone.offset, unit=1 + 0 * alone.unit)
        found = _to_rest(unscaled, rebase(point, design, white.design).reshape(1, -1), None, None, careful=True)
        point = rebase(alone.shaped(found.points), white.design, design)
        solution.passes[trial] += found.passes[0]
        if found.converged[0]:
            flat, first = point.reshape(1, -1), np.arange(1)
            solution.points[trial], solution.objective[trial] = flat[0], found.objective[0]
            solution.residual[trial] = alone.residuals(flat, alone.evaluate(flat, first)[1], first).max()
            return Outcome.CONVERGED, 0
    return Outcome.UNCONVERGED, 0


def whitened_at(likelihood: Likelihood, point: np.ndarray, weights: np.ndarray) -> Likelihood:
    """The likelihood in a basis where its Hessian at the point (1, outputs, terms) is near the identity."""

    def row_weights(span: slice) -> np.ndarray:
        logits = curvature.block_logits(likelihood.design.block(span), point)
        return weights[span] * np.einsum("knaa->n", curvature.row_curvature(logits, likelihood.classes))

    return replace(likelihood, design=rank.whitened(likelihood.design, row_weights))


def rebase(point: np.ndarray, old: Design, new: Design) -> np.ndarray:
    # Through the difference of the centres: a timestamp's plain intercept has too few digits to spare.
    return replace(new, centre=new.centre - old.centre).from_plain(replace(old, centre=0 * old.centre).to_plain(point))
