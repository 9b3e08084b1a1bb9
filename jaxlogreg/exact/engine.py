"""Trials in, optima out: chunking, the choice of steps, and the careful path for hard unpenalised fits."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from jaxlogreg import chunks
from jaxlogreg.chunks import Arrays, Chunk, Monitor, Tick
from jaxlogreg.design import Design
from jaxlogreg.errors import InputError
from jaxlogreg.exact import careful, rank, starts, unpenalised
from jaxlogreg.exact.newton import Solution, Stop, minimise
from jaxlogreg.exact.passes import Likelihood
from jaxlogreg.exact.problem import Outcome, Problem
from jaxlogreg.exact.steps import MatrixSteps
from jaxlogreg.exact.wide import WideSteps
from jaxlogreg.placement import HOST_WORKSPACE, serial_blas
from jaxlogreg.trials import refuse_large_result, weigh_classes

MAX_UNPENALISED_TERMS = 5000
MAX_EXPLICIT_TERMS = 1200
ROUNDS = 300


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
    small_if_dense = task.design.rows * terms <= 2**22
    most = 300 if task.design.is_sparse and not small_if_dense else min(MAX_EXPLICIT_TERMS, max(200, task.design.rows))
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
        solution = _solve_penalised(problem, start, hessians, explicit, task.tol)
        outcome = np.where(solution.converged, Outcome.CONVERGED, Outcome.UNCONVERGED)
    else:
        solution, outcome, blame[:, kept] = unpenalised.solve(problem, start, hessians, task.tol)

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


def _solve_penalised(
    problem: Problem, start: np.ndarray, hessians: np.ndarray | None, explicit: bool, tol: float | None
) -> Solution:
    steps = MatrixSteps(problem, hessians, prove=False) if explicit else WideSteps(problem)
    wanted, possible = problem.limits(tol)
    solution = minimise(problem, start, steps, Stop(ROUNDS, wanted, possible))
    for trial in np.flatnonzero(~solution.converged & explicit)[:, None]:
        alone, stop = problem.subset(trial), Stop(ROUNDS // 2, wanted[trial], settled=lambda _, size: size < 1e-8)
        found = minimise(alone, solution.points[trial], careful.WhitenedSteps(alone), stop)
        for name in ("points", "objective", "residual", "converged"):
            getattr(solution, name)[trial] = getattr(found, name)
        solution.passes[trial] += found.passes
    return solution
