"""Solving a problem by its plan: batch by batch along the path, and then alone for any trial that needs more."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core import plan, starts
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import Method, OnHost, Plan
from jaxlogreg.core.solver import Minima
from jaxlogreg.exact import continuation
from jaxlogreg.exact.problem import Problem
from jaxlogreg.runtime.chunks import Tick
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.host_driver import compiled

SAMPLE_TOL = 1e-3  # of a column's spread: a sample's own error is larger
SAMPLE_IMBALANCE = 0.25  # the most by which a class's share of a sample may differ from its share of the table
SOLVERS = ("newton", "lbfgs", OnHost.WORKING_SET.value, OnHost.WHITENED.value)


class Solved(NamedTuple):
    minima: Minima  # on the host
    solver: np.ndarray  # for each trial, the place in `SOLVERS` of the last direction that it took

    def adopt(self, trials: Any, other: Minima, method: Method) -> None:
        """Take the answers of a further attempt at these trials. Their history stays that of the first."""
        for name in ("theta", "objective", "loss", "residual", "converged"):
            getattr(self.minima, name)[trials] = getattr(other, name)
        self.minima.passes[trials] += other.passes
        self.solver[trials] = _number(method)


def _number(method: Method) -> int:
    direction = method.direction
    return SOLVERS.index(direction.value if isinstance(direction, OnHost) else type(direction).__name__.lower())


def solve(problem: Problem, chosen: Plan, start: Points | None, tick: Tick = lambda fraction: None) -> Solved:
    """The problem's strengths fall. `start` is for the first of them, with a point for each weighting, or for all."""
    first, *later = chosen.methods
    if first.direction is OnHost.WORKING_SET:
        start = continuation.along_the_path(
            problem, chosen, problem.intercepts_only() if start is None else start[: problem.weightings]
        )
        chosen = chosen._replace(segments=len(problem.strengths.l1))
    solved = Solved(
        _along_segments(problem, first, chosen, start, tick),
        np.full(len(problem.strengths.l1) * problem.weightings, _number(first)),
    )
    for method in later:
        solved.adopt(slice(None), _along_segments(problem, method, chosen, solved.minima.theta), method)
    for trial in np.flatnonzero(~solved.minima.converged):
        alone = problem.alone(trial)
        for method in chosen.fallbacks:
            solved.adopt([trial], run_alone(alone, method, solved.minima.theta[[trial]]), method)
            if solved.minima.converged[trial]:
                break
    return solved


def run_alone(alone: Problem, method: Method, start: Points) -> Minima:
    return jax.device_get(alone.run(method, alone.plan(), alone.strengths, start))


def _along_segments(
    problem: Problem, method: Method, chosen: Plan, start: Points | None, tick: Tick = lambda fraction: None
) -> Minima:
    """Each batch takes the next strength of every segment. Nothing is fetched from the device until all are done."""
    count, weightings = len(problem.strengths.l1), problem.weightings
    length = -(-count // chosen.segments)
    numbers = np.minimum(np.arange(-(-count // length) * length), count - 1).reshape(-1, length).T
    found: list[Minima] = []
    for batch, ratio in zip(numbers, _ratios(problem.strengths, numbers), strict=True):
        strengths = Penalty._make(each[batch] for each in problem.strengths)
        if start is not None and len(start) == count * weightings:
            guess = start.reshape(count, weightings, *start.shape[1:])[batch].reshape(-1, *start.shape[1:])
        elif len(found) > 1:
            with jax.enable_x64(problem.likelihood.placement.has_float64):
                ratios, penalty = ratio.repeat(weightings)[:, None, None], problem.terms(strengths).penalty
                guess = compiled(starts.extrapolated)(found[-2].theta, found[-1].theta, ratios, penalty)
        elif found:
            guess = found[-1].theta
        elif start is not None:
            guess = np.tile(start, (len(batch), 1, 1))
        else:
            guess = _cold_start(problem, method, chosen, strengths)
        found.append(problem.run(method, chosen, strengths, guess))
        tick(1 / length)

    def in_order(*by_batch: np.ndarray) -> np.ndarray:
        by_segment = np.stack([each.reshape(-1, weightings, *each.shape[1:]) for each in by_batch], 1)
        return by_segment.reshape(-1, *by_batch[0].shape[1:])[: count * weightings]

    minima = Minima._make(map(in_order, *jax.device_get(found)))
    return minima._replace(
        theta=minima.theta.astype(float, copy=False), history=minima.history[:, : minima.passes.max()]
    )


def _ratios(strengths: Penalty, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """For each batch, how far its strengths continue the last change of their segments' logs, from 0 to 1."""
    yield from np.zeros((min(2, len(numbers)), numbers.shape[1]))
    if len(numbers) > 2:
        logs = np.log(np.where((both := np.column_stack(strengths)) > 0, both, 1))
        changes = np.diff(logs[numbers], axis=0)
        lengths = np.sum(changes[:-1] ** 2, 2)
        yield from np.clip(np.sum(changes[:-1] * changes[1:], 2) / np.where(lengths > 0, lengths, np.inf), 0, 1)


def _cold_start(problem: Problem, method: Method, chosen: Plan, strengths: Penalty) -> Any:
    """The intercepts alone, and from there the optimum of a sample of the rows, if the table is large enough."""
    start = np.tile(problem.intercepts_only(), (len(strengths.l1), 1, 1))
    if chosen.stride == 1 or not _is_a_fair_sample(problem, chosen):
        return start
    terms, brief = problem.terms(strengths), method._replace(most_passes=plan.SAMPLE_PASSES)
    return problem.run(brief, chosen, strengths, start, SAMPLE_TOL * terms.spread / terms.unit, chosen.stride).theta


def _is_a_fair_sample(problem: Problem, chosen: Plan) -> bool:
    """Blocks of a table that is sorted by its labels may not be. Nor are those of a table that lies in parts."""
    likelihood, size = problem.likelihood, chosen.block_rows.of_products
    if likelihood.stays_on_host or likelihood.on_devices(chosen.block_rows).whole is None:
        return False
    labels = (
        np.rint(likelihood.observed.y).astype(int) if likelihood.observed.y.dtype.kind == "f" else likelihood.observed.y
    )
    whole = len(labels) // size * size
    sample = labels[:whole].reshape(-1, size)[:: chosen.stride].ravel()
    of_sample, of_all = (np.bincount(each, minlength=likelihood.classes) / len(each) for each in (sample, labels))
    return bool(np.all(np.abs(of_sample - of_all) <= SAMPLE_IMBALANCE * of_all))
