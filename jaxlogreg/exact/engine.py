"""Trials in, optima out. This file cuts the trials into chunks, and sets each up as a problem."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from jaxlogreg.core.penalties import Penalty, centre_classes
from jaxlogreg.core.theta import outputs_of
from jaxlogreg.exact import penalised, rank, starts, unpenalised
from jaxlogreg.exact.problem import FitStatus, Problem
from jaxlogreg.exact.starts import Start
from jaxlogreg.exact.task import ExactTask, ExactTrials
from jaxlogreg.exact.unpenalised import Verdict
from jaxlogreg.plan.scaling import scaling_of
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.chunks import Chunk, Monitor, Tick, run_chunks
from jaxlogreg.runtime.placement import HOST_WORKSPACE
from jaxlogreg.runtime.threads import serial_blas

# A penalised fit forms its Hessian if it has no more coefficients than rows, within these bounds.
EXPLICIT_COEFFICIENTS = (200, 1200)
SPARSE_EXPLICIT_COEFFICIENTS = 300  # unless the matrix would be small even if it were dense
SMALL_IF_DENSE = 2**22
MATRICES_A_TRIAL = 3
VECTORS_A_TRIAL = 20
TINY_PRODUCT = 2**13  # multiplications: BLAS starts no thread for so few


def solve(
    task: ExactTask, weights: np.ndarray, weighting: np.ndarray, strengths: Penalty, monitor: Monitor
) -> ExactTrials:
    """Fit trial k under the row weights `weights[weighting[k]]`, with `strengths.l1[k]` and `strengths.l2[k]`."""
    work: list[Chunk[ExactTrials]] = []
    members = []
    has_lasso, has_ridge = strengths.l1 > 0, strengths.l2 > 0
    for is_penalised, is_member in (
        (False, ~has_lasso & ~has_ridge),
        (True, ~has_lasso & has_ridge),
        (True, has_lasso),
    ):
        if not len(trials := is_member.nonzero()[0]):
            continue
        trials = trials[np.lexsort((strengths.l2[trials], strengths.l1[trials]))]
        family = _Family(task, weights, weighting[trials], slabs.take(strengths, trials), is_penalised)
        for part in _equal_parts(len(trials), chunk_size(task, is_penalised)):
            work.append(Chunk(f"exact-{len(work)}", len(part) / len(weighting), partial(family.solve, part)))
        members += trials.tolist()
    is_tiny = task.design.rows * task.coefficients(penalised=True) * len(weighting) <= TINY_PRODUCT
    with nullcontext() if is_tiny else serial_blas():
        return slabs.take(run_chunks(work, ExactTrials, monitor, collective=True), np.argsort(members))


def _equal_parts(count: int, most: int) -> list[np.ndarray]:
    """The numbers under `count`, in as few parts as have at most `most` each."""
    numbers = np.arange(count)
    return [numbers] if count <= most else np.array_split(numbers, math.ceil(count / most))


def chunk_size(task: ExactTask, is_penalised: bool) -> int:
    """The number of trials whose state fits in the workspace."""
    size = task.coefficients(is_penalised)
    if _is_explicit(task, is_penalised):
        curvature = MATRICES_A_TRIAL * size**2
    else:
        curvature = 2 * outputs_of(task.classes) * task.design.rows
    return max(1, HOST_WORKSPACE // (8 * (curvature + VECTORS_A_TRIAL * size)))


def _is_explicit(task: ExactTask, is_penalised: bool) -> bool:
    """Whether Hessians are formed. With no penalty they must be, for the proof that an optimum exists."""
    size, design = task.coefficients(is_penalised), task.design
    if design.is_sparse and design.rows * size > SMALL_IF_DENSE:
        return not is_penalised or size <= SPARSE_EXPLICIT_COEFFICIENTS
    always, most = EXPLICIT_COEFFICIENTS
    return not is_penalised or size <= max(always, min(design.rows, most))


@dataclass(frozen=True)
class _Family:
    """Trials with no penalty, a ridge alone or a lasso, in order of strength. Its chunks share their anchors."""

    task: ExactTask
    weights: np.ndarray
    weighting: np.ndarray
    strengths: Penalty
    is_penalised: bool

    def solve(self, chunk: np.ndarray, tick: Tick) -> ExactTrials:
        task, design, is_penalised = self.task, self.task.design, self.is_penalised
        columns = np.arange(design.width) if is_penalised else rank.independent_columns(design, self.weights.sum(0))
        reduced = task if len(columns) == design.width else replace(task, design=design.select(columns))
        strengths = slabs.take(self.strengths, chunk)
        problem = _problem(reduced, self.weights, self.weighting[chunk], strengths, is_penalised)
        if is_penalised:
            minima = penalised.solve(problem, _is_explicit(task, True), task.tol, partial(self._from_anchors, chunk))
            status = np.where(minima.converged, FitStatus.CONVERGED.value, FitStatus.UNCONVERGED.value)
            verdict = Verdict(minima, status, np.zeros((len(problem), design.width + 1)))
        else:
            verdict = unpenalised.solve(problem, task.tol)
        is_kept = np.zeros(design.width + 1, bool)
        is_kept[0] = is_kept[1 + columns] = True
        return _over_all_terms(verdict, problem, is_kept)

    def _from_anchors(self, chunk: np.ndarray) -> Start:
        anchors, positions = self._anchors
        return anchors.between(positions[chunk])

    @cached_property
    def _anchors(self) -> tuple[Start, np.ndarray]:
        chosen, positions = starts.choose_anchors(self.strengths)
        pooled, strengths = self.weights.mean(0, keepdims=True), slabs.take(self.strengths, chosen)
        pilot = _problem(self.task, pooled, np.zeros(len(chosen), int), strengths, is_penalised=True)
        return starts.solve_roughly(pilot, self.task.design.rows, _is_explicit(self.task, True)), positions


def _problem(
    task: ExactTask, weights: np.ndarray, weighting: np.ndarray, strengths: Penalty, is_penalised: bool
) -> Problem:
    (used,) = np.bincount(weighting).nonzero()
    weights, own = weights if len(used) == len(weights) else weights[used], used.searchsorted(weighting)
    scaling = scaling_of(task.design, weights, task.scale)
    prior_weight = 1 / weights.sum(1)[own] if task.firth else np.zeros(len(own))
    return Problem.of(task.likelihood(weights, is_penalised), own, scaling, strengths, prior_weight)


def _over_all_terms(verdict: Verdict, problem: Problem, is_kept: np.ndarray) -> ExactTrials:
    """The answers in the user's units, with zeros for the terms that were left out."""
    minima, likelihood = verdict.minima, problem.likelihood
    found = likelihood.with_baseline(problem.design.to_theta(minima.points))
    if likelihood.outputs == likelihood.classes:
        found = centre_classes(found, problem.penalty)

    def with_zeros(of_kept: np.ndarray) -> np.ndarray:
        if is_kept.all():
            return of_kept
        whole = np.zeros((*of_kept.shape[:-1], len(is_kept)))
        whole[..., is_kept] = of_kept
        return whole

    return ExactTrials(
        theta=with_zeros(found),
        status=verdict.status,
        dropped=(~is_kept)[None].repeat(len(problem), 0),
        blame=with_zeros(verdict.blame),
        objective=minima.objective,
        loss=minima.loss,
        residual=minima.residual,
        passes=minima.passes,
        history=minima.history,
    )
