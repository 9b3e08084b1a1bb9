"""Each trial's objective, gap and gradient by step, measured after training from the parameters at its marks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jaxlogreg.descent.measures import Gauge, Sample
from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.plan.trials import Trial, grouped
from jaxlogreg.results import prediction
from jaxlogreg.runtime.design import Design, Matrix
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS, Minimum, Optimum

LATE = 1 / 2  # of a run: the part from which its steadiness is judged
LATE_UNDER_COSINE = 1 / 8  # that schedule settles only at its end


@dataclass(frozen=True)
class Curves:
    """Arrays of (trials, marks), which are NaN beyond a trial's last step."""

    steps: np.ndarray
    height: np.ndarray  # the gap or, where there is no minimum, the objective
    gradient_norm: np.ndarray
    is_late: np.ndarray
    of_late_mean: np.ndarray  # (trials,): the height at the mean of the late parameters
    minimum: np.ndarray  # (trials,): NaN where there is none

    @property
    def objective(self) -> np.ndarray:
        return np.asarray(self.height + np.nan_to_num(self.minimum)[:, None])

    @property
    def gap(self) -> np.ndarray:
        return np.where(np.isnan(self.minimum)[:, None], np.nan, self.height)

    def steps_to(self, target_gap: float) -> np.ndarray:
        """The first step at which each trial is within this share of its minimum, or NaN."""
        is_near = self.gap <= target_gap * self.minimum[:, None]
        return np.where(is_near.any(1), self.steps[np.arange(len(is_near)), is_near.argmax(1)], np.nan)

    def table(self) -> pa.Table:
        trial, mark = np.nonzero(np.isfinite(self.steps))
        columns = {"objective": self.objective, "gap": self.gap, "gradient_norm": self.gradient_norm}
        figures = {name: pa.array(values[trial, mark], from_pandas=True) for name, values in columns.items()}
        return pa.table({"trial": trial, "step": self.steps[trial, mark].astype(int), **figures})


def measure(task: DescentTask, trials: list[Trial], trained: DescentTrials, optimum: Optimum) -> Curves:
    steps, gauge = trained.marks, Gauge(task, trials)
    height, gradient_norm = np.full((2, *steps.shape), np.nan)
    of_late_mean = np.full(len(trials), np.nan)
    late = np.array([LATE_UNDER_COSINE if trial["schedule"] == "cosine" else LATE for trial in trials])
    is_late = steps >= ((1 - late) * trained.steps_run)[:, None]
    for members in map(np.array, grouped(trials, (*OBJECTIVE_KEYS, "dtype"))):
        example, minimum = trials[members[0]], optimum.minima[members[0]]
        among, mark = np.nonzero(np.isfinite(steps[members]))
        with np.errstate(all="ignore"):
            means = [trained.checkpoints[at, is_late[at]].mean(0, dtype=float) for at in members]
        points = np.concatenate([trained.checkpoints[members[among], mark], means])
        sample = _telling_rows(task, minimum) if minimum else _as_sample(task, example, task.curve_rows)
        found = gauge.measure(points, example, sample, minimum.anchor if minimum else None)
        height[members[among], mark], of_late_mean[members] = np.split(found.height, [len(mark)])
        gradient_norm[members[among], mark] = found.gradient_norm[: len(mark)]
    return Curves(steps, height, gradient_norm, is_late, of_late_mean, optimum.objective)


def final_gaps(task: DescentTask, trials: list[Trial], trained: DescentTrials, optimum: Optimum) -> np.ndarray:
    """The gap of each trial's answer on all training rows, or NaN where there is no minimum."""
    gaps, gauge = np.full(len(trials), np.nan), Gauge(task, trials)
    for members in grouped(trials, (*OBJECTIVE_KEYS, "dtype")):
        if minimum := optimum.minima[members[0]]:
            everything = _as_sample(task, trials[members[0]], task.split.train)
            gaps[members] = gauge.measure(
                trained.points[members], trials[members[0]], everything, minimum.anchor
            ).height
    # A trial that overflowed in its first epoch has only its start for an answer, and that is no result.
    return np.where((trained.kept_epoch == 0) & ~np.isnan(gaps), np.inf, gaps)


def _as_sample(task: DescentTask, trial: Trial, rows: np.ndarray) -> Sample:
    weights = task.weights[trial["class_weight"]]
    return Sample(rows, np.full(len(rows), weights[task.split.train].sum() / weights[rows].sum()))


def _telling_rows(task: DescentTask, minimum: Minimum) -> Sample:
    """As many rows as the curves may use, drawn by how much of a gap each can hold.

    A uniform sample would miss a rare level or a heavy tail, and waste itself on rows that are far from the boundary.
    """
    rows, size = task.split.train, len(task.curve_rows)
    if size == len(rows):
        return Sample(rows, np.ones(len(rows)))
    (weights,) = minimum.likelihood.weights
    doubt = np.zeros(len(weights))
    doubt[rows] = 1 - prediction.probabilities(prediction.logits(task.design, minimum.theta, rows)).max(1)
    shares = [weights, *_leverages(task.design, np.array([weights, weights * doubt]))]
    need = np.sum([share[rows] / (share.sum() or 1) for share in shares], 0)

    # Rows that would be drawn more than once are taken for certain, and the rest share what remains.
    is_certain = np.zeros(len(rows), bool)
    while True:
        chances = np.where(is_certain, 1, need * (size - is_certain.sum()) / need[~is_certain].sum())
        if chances.max() <= 1:
            break
        is_certain |= chances > 1
    order = np.random.default_rng(0).permutation(len(rows))
    drawn = np.sort(order[np.diff(np.floor(np.r_[0, chances[order].cumsum()] + 0.5)) > 0])
    return Sample(rows[drawn], 1 / chances[drawn])


def _leverages(design: Design, weightings: np.ndarray) -> np.ndarray:
    """Under each weighting, the sum of each row's shares of the columns' sums of squares."""

    def squares(span: slice) -> Matrix:
        return design.block(span) ** 2

    (totals,) = design.fold(lambda span: (weightings[:, span] @ squares(span),))
    inverse = 1 / np.where(totals > 0, totals, np.inf)
    (sums,) = design.fold(lambda span: (squares(span) @ inverse.T,), lambda *both: np.concatenate(both))
    return np.asarray(weightings * (sums.T + 1 / weightings.sum(1, keepdims=True)))
