"""Solving a problem by its plan: batch by batch along the path, and then alone for any trial that needs more."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core import plan, starts
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Method, OnHost, Plan
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import continuation, methods
from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime.chunks import OnProgress
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.programs import compiled

SAMPLE_TOL = 1e-3  # of a column's spread: a sample's own error is larger
SAMPLE_IMBALANCE = 0.25  # the most by which a class's share of a sample may differ from its share of the table
SOLVERS = (*plan.NAMES.values(), *(direction.value for direction in OnHost))


class Solved(NamedTuple):
    minima: Minima  # on the host
    solver: np.ndarray  # for each trial, the place in `SOLVERS` of the last direction that it took

    def adopt(self, trials: Any, other: Minima, method: Method) -> None:
        """Take the answers of a further attempt at these trials. Their history stays that of the first."""
        for name in ("theta", "objective", "loss", "residual", "converged"):
            getattr(self.minima, name)[trials] = getattr(other, name)
        if other.gap is not None:
            self.minima.gap[trials] = other.gap
        self.minima.passes[trials] += other.passes
        self.solver[trials] = SOLVERS.index(method.name)


def _no_progress(fraction: float) -> None:
    """Stands in for a `OnProgress` that nobody hears."""


def solve(problem: Problem, chosen: Plan, start: Points | None, on_progress: OnProgress = _no_progress) -> Solved:
    """The problem's strengths fall. `start` has a point for every trial, or for those of the first strength."""
    first, *later = chosen.methods
    if first.direction is OnHost.WORKING_SET:
        of_first = problem.intercepts_only() if start is None else start[: problem.weightings]
        minima = continuation.along_the_path(problem, chosen, of_first, on_progress)
    else:
        minima = _along_segments(problem, first, chosen, start, on_progress)
    minima = minima._replace(history=minima.history[:, : minima.passes.max()])
    solved = Solved(minima, np.full(len(problem), SOLVERS.index(first.name)))
    for method in later:
        solved.adopt(slice(None), _along_segments(problem, method, chosen, minima.theta, _no_progress), method)
    for trial in np.flatnonzero(~minima.converged).tolist():
        alone = problem.alone(trial)
        for method in chosen.fallbacks:
            solved.adopt([trial], jax.device_get(methods.run(alone, method, alone.plan, minima.theta[[trial]])), method)
            if minima.converged[trial]:
                break
    return solved


def _along_segments(
    problem: Problem, method: Method, chosen: Plan, start: Points | None, on_progress: OnProgress
) -> Minima:
    """Each batch takes the next strength of every segment. Nothing is fetched from the device until all are done."""
    count, weightings = len(problem.strengths.l1), problem.weightings
    length = -(-count // chosen.segments)
    filled = np.pad(np.arange(count), (0, -count % length), "edge") if count % length else np.arange(count)
    by_batch = filled.reshape(-1, length).T
    found: list[Minima] = []
    for numbers, ratios in zip(by_batch, _ratios(problem.strengths, by_batch), strict=True):
        batch = problem.at(numbers)
        if start is not None and len(start) == len(problem):
            guess = start.reshape(count, weightings, *start.shape[1:])[numbers].reshape(-1, *start.shape[1:])
        elif len(found) > 1:
            guess = _extrapolated(batch, found[-2].theta, found[-1].theta, ratios.repeat(weightings)[:, None, None])
        elif found:
            guess = found[-1].theta
        else:
            guess = _cold_start(batch, method, chosen) if start is None else np.tile(start, (len(numbers), 1, 1))
        found.append(methods.run(batch, method, chosen, guess))
        on_progress(1 / length)

    def in_order(*of_batches: np.ndarray) -> np.ndarray:
        if len(of_batches) == 1:
            return np.array(of_batches[0])
        by_segment = np.stack([each.reshape(-1, weightings, *each.shape[1:]) for each in of_batches], 1)
        return by_segment.reshape(-1, *of_batches[0].shape[1:])[: len(problem)]

    is_on_host = problem.likelihood.placement.has_cpus  # where NumPy reads the results as they lie
    minima = jax.tree.map(in_order, *(found if is_on_host else jax.device_get(found)))
    return minima._replace(theta=minima.theta.astype(float, copy=False))


def _ratios(strengths: Penalty, by_batch: np.ndarray) -> Iterator[np.ndarray]:
    """For each batch, how far its strengths continue the last change of their segments' logs, from 0 to 1."""
    yield from np.zeros((min(2, len(by_batch)), by_batch.shape[1]))
    if len(by_batch) > 2:
        both = np.column_stack(strengths)
        changes = np.diff(np.log(np.where(both > 0, both, 1))[by_batch], axis=0)
        lengths = np.sum(changes[:-1] ** 2, 2)
        yield from np.clip(np.sum(changes[:-1] * changes[1:], 2) / np.where(lengths > 0, lengths, np.inf), 0, 1)


def _extrapolated(batch: Problem, before: Any, last: Any, ratios: np.ndarray) -> Any:
    """Where the points are, so that they need not be fetched from an accelerator."""
    placement = batch.likelihood.placement
    if placement.has_cpu_layout or isinstance(last, np.ndarray):
        return starts.extrapolated(np.asarray(before), np.asarray(last), ratios, batch.terms.penalty)
    with jax.enable_x64(placement.has_float64):
        return compiled(starts.extrapolated)(before, last, ratios, batch.terms.penalty)


def _cold_start(batch: Problem, method: Method, chosen: Plan) -> Any:
    """The intercepts alone, and from there the optimum of a sample of the rows, if the table is large enough."""
    start = batch.intercepts_only()
    start = start if len(start) == len(batch) else np.tile(start, (len(batch.strengths.l1), 1, 1))
    if chosen.stride == 1 or not _has_a_fair_sample(batch, chosen):
        return start
    brief = method._replace(most_passes=plan.SAMPLE_PASSES)
    tolerances = SAMPLE_TOL * batch.terms.spread / batch.terms.unit
    return methods.run(batch, brief, chosen, start, tolerances, chosen.stride).theta


def _has_a_fair_sample(problem: Problem, chosen: Plan) -> bool:
    """The blocks of a table that is sorted by its labels may not be one. Nor are those of a table in parts."""
    likelihood, size = problem.likelihood, chosen.block_rows.of_products
    if likelihood.stays_on_host or likelihood.on_devices(chosen.block_rows).whole is None:
        return False
    labels = likelihood.observed.y
    labels = np.rint(labels).astype(int) if labels.dtype.kind == "f" else labels
    sample = labels[: len(labels) // size * size].reshape(-1, size)[:: chosen.stride].ravel()
    of_sample, of_all = (np.bincount(each, minlength=likelihood.classes) / len(each) for each in (sample, labels))
    return bool(np.all(np.abs(of_sample - of_all) <= SAMPLE_IMBALANCE * of_all))
