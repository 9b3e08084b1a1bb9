"""Starting points and Hessians, from smaller problems that resemble the real one."""

from dataclasses import replace

import numpy as np

from jaxlogreg.exact.newton import Stop, minimise
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.steps import MatrixSteps
from jaxlogreg.exact.wide import WideSteps
from jaxlogreg.trials import random_rows

ANCHORS = 8
SAMPLE_ROWS_PER_TERM = 100
SAMPLE_VALUES = 2**23
PILOT_ROUNDS = 25


def warm_start(problem: Problem, rank: np.ndarray, explicit: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """A start for each trial and, if steps are `explicit`, perhaps a Hessian. `rank` orders the penalties.

    Many trials start from a few anchors, solved on their pooled weights. Those start from a subsample.
    """
    likelihood = problem.likelihood
    if len(problem) > ANCHORS or len(likelihood.weights) > 1:
        ranks, examples = np.unique(rank, return_index=True)
        chosen = np.unique(np.linspace(0, len(ranks) - 1, ANCHORS).round().astype(int))
        pooled = replace(likelihood, weights=likelihood.weights.mean(0, keepdims=True))
        pilot = replace(problem.subset(examples[chosen]), likelihood=pooled, weighting=np.zeros(len(chosen), int))
        points, hessians = _solve_roughly(pilot, problem.reach, problem.design.rows, explicit)
        position = np.interp(rank, ranks[chosen], np.arange(len(chosen)))
        return _between(points, position), None if hessians is None else _between(hessians, position)

    rows = np.flatnonzero(likelihood.weights[0])
    size = max(2000, SAMPLE_ROWS_PER_TERM * (problem.design.width + 1))
    if not explicit or len(rows) < 4 * size:
        return null_points(problem), None
    # A larger sample gives a better Hessian, which is worth its cost up to a fraction of one pass.
    rows = random_rows(rows, max(size, min(len(rows) // 16, SAMPLE_VALUES // (problem.design.width + 1))))
    weights = likelihood.weights[:, rows] / likelihood.weights[:, rows].sum()
    sample = replace(likelihood, design=problem.design.subsample(rows), y=likelihood.y[rows], weights=weights)
    return _solve_roughly(replace(problem, likelihood=sample), problem.reach, problem.design.rows, explicit)


def null_points(problem: Problem) -> np.ndarray:
    """For each trial, the best model that has only intercepts."""
    likelihood = problem.likelihood
    shares = np.array([np.bincount(likelihood.y, each, likelihood.classes) for each in likelihood.weights])
    log_shares = np.log(np.maximum(shares, 1e-3 / likelihood.design.rows))[problem.weighting]
    points = np.zeros_like(problem.l2)
    problem.shaped(points)[..., 0] = (log_shares - log_shares[:, :1])[:, -likelihood.outputs :]
    return points


def _solve_roughly(
    pilot: Problem, reach: np.ndarray, rows: int, explicit: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    # A ridge worth a fraction of one extreme row keeps a pilot finite where its rows are separated,
    # and stands in for a rare level or an outlier that a subsample has missed.
    ridge = reach**2 / (20 * rows) * explicit
    pilot = replace(pilot, l2=pilot.l2 + ridge, offset=0 * pilot.offset, firth=0 * pilot.firth)
    start, hessians = warm_start(pilot, np.arange(len(pilot)), explicit)
    steps = MatrixSteps(pilot, hessians, prove=False) if explicit else WideSteps(pilot)
    limits = 1e-4 * reach / np.tile(pilot.unit[:, 0], pilot.likelihood.outputs)
    points = minimise(pilot, start, steps, Stop(PILOT_ROUNDS, limits)).points
    return points, pilot.hessians(points, np.arange(len(pilot))) + np.diag(ridge) if explicit else None


def _between(anchors: np.ndarray, position: np.ndarray) -> np.ndarray:
    below = position.astype(int)
    part = (position - below).reshape(-1, *[1] * (anchors.ndim - 1))
    return anchors[below] * (1 - part) + anchors[np.minimum(below + 1, len(anchors) - 1)] * part
