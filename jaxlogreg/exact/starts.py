"""Starting points and Hessians, from smaller problems that resemble the real one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.newton import Stop
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.exact import streamed
from jaxlogreg.exact.matrix_steps import MatrixSteps
from jaxlogreg.exact.problem import Problem
from jaxlogreg.exact.wide_steps import WideSteps
from jaxlogreg.plan.weights import class_totals
from jaxlogreg.runtime.design import Points, random_rows

ANCHORS = 8
SAMPLE_LEAST_ROWS = 2000
SAMPLE_ROWS_PER_TERM = 100
SAMPLE_WORTHWHILE = 4  # the table must have this many times the rows of the smallest sample
SAMPLE_SHARE = 16  # a larger sample gives a better Hessian, which is worth up to one row in this many
SAMPLE_VALUES = 2**23
PILOT_ROUNDS = 25
PILOT_TOL = 1e-4  # of a column's largest value
PILOT_STEP = 1e-9
PILOT_RIDGE = 1 / 20  # of the curvature that one extreme row could give
ABSENT_CLASS = 1e-3  # the part of a row that a class with none is credited with


class Start(NamedTuple):
    points: Points
    hessians: np.ndarray | None  # of the loss, if steps are to use matrices and any are known

    def between(self, positions: np.ndarray) -> "Start":
        """The starts of trials that lie at these positions among the anchors that this one holds."""
        below = positions.astype(int)
        above, part = np.minimum(below + 1, len(self.points) - 1), (positions - below)[:, None, None]
        return Start._make(None if each is None else each[below] * (1 - part) + each[above] * part for each in self)


def are_many(problem: Problem) -> bool:
    """Whether the trials are best started from a few anchors, which are solved on their pooled weights."""
    return len(problem) > ANCHORS or len(problem.likelihood.weights) > 1


def from_one_anchor(problem: Problem) -> Start:
    """A start for many trials that have no penalty, and so differ only in their weights."""
    pooled = replace(problem.likelihood, weights=problem.likelihood.weights.mean(0, keepdims=True))
    anchor = replace(problem.subset(np.arange(1)), likelihood=pooled, weighting=np.zeros(1, int))
    return solve_roughly(anchor, problem.design.rows, explicit=True).between(np.zeros(len(problem)))


def from_a_sample(problem: Problem, explicit: bool) -> Start:
    """A start for a few trials of one weighting. `explicit` says whether steps will use matrices."""
    likelihood, terms = problem.likelihood, problem.design.width + 1
    rows, size = np.flatnonzero(likelihood.weights[0]), max(SAMPLE_LEAST_ROWS, SAMPLE_ROWS_PER_TERM * terms)
    if not explicit or len(rows) < SAMPLE_WORTHWHILE * size:
        return Start(intercepts_only(problem), None)
    rows = random_rows(rows, max(size, min(len(rows) // SAMPLE_SHARE, SAMPLE_VALUES // terms)))
    weights = likelihood.weights[:, rows] / likelihood.weights[:, rows].sum()
    design, observed = problem.design.subsample(rows), likelihood.observed.take(rows)
    sample = replace(likelihood, design=design, observed=observed, weights=weights)
    return solve_roughly(replace(problem, likelihood=sample), problem.design.rows, explicit)


def intercepts_only(problem: Problem) -> Points:
    """For each trial, the point that predicts each class's share of its rows."""
    likelihood = problem.likelihood
    shares = class_totals(likelihood.weights, likelihood.observed.y, likelihood.classes)
    log_shares = np.log(np.where(shares > 0, shares, ABSENT_CLASS / likelihood.design.rows))[problem.weighting]
    points = np.zeros(problem.shape)
    points[..., 0] = (log_shares - log_shares[:, :1])[:, -likelihood.outputs :]
    if likelihood.observed.offset is not None:
        mean_offsets = likelihood.weights @ likelihood.observed.offset / likelihood.weights.sum(1)
        points[..., 0] -= mean_offsets[problem.weighting, None]
    return points


def choose_anchors(strengths: Penalty) -> tuple[np.ndarray, np.ndarray]:
    """A few trials that span the sorted strengths, and the position of every trial among them."""
    is_new = np.diff(np.column_stack(strengths), axis=0, prepend=np.nan).any(1)
    distinct, ranks = np.flatnonzero(is_new), is_new.cumsum() - 1
    chosen = np.unique(np.linspace(0, len(distinct) - 1, ANCHORS).round().astype(int))
    return distinct[chosen], np.interp(ranks, chosen, np.arange(len(chosen)))


def solve_roughly(pilot: Problem, rows: int, explicit: bool) -> Start:
    # A slight ridge keeps a pilot finite where its rows are separated, and stands in for a rare level or an
    # outlier that a subsample has missed.
    reach, everyone = pilot.terms.reach, np.arange(len(pilot))
    ridge = PILOT_RIDGE * reach[0] ** 2 / rows * explicit
    penalty = pilot.penalty._replace(l2=pilot.penalty.l2 + ridge)
    terms = pilot.terms._replace(penalty=penalty, origin=np.zeros_like(reach))
    pilot = replace(pilot, terms=terms, prior_weight=np.zeros(len(pilot)))

    start, hessians = from_a_sample(pilot, explicit)
    steps = MatrixSteps(pilot, hessians, must_prove=False) if explicit else WideSteps(pilot)
    stop = Stop(enough=PILOT_TOL * reach / terms.unit, needed=np.inf, small_step=PILOT_STEP, noisy_step=0.0)
    points = streamed.minimise(pilot, start, steps, stop, PILOT_ROUNDS).points
    if not explicit:
        return Start(points, None)
    return Start(points, pilot.hessians(points, everyone) + np.diag(np.tile(ridge[0], pilot.likelihood.outputs)))
