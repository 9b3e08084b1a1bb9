"""Each trial's objective, gap and gradient by step, measured after training from the parameters at its checkpoints."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.descent import measures
from jaxlogreg.descent.budget import LATE
from jaxlogreg.descent.measures import Evaluator, Measures
from jaxlogreg.descent.task import DescentTrials
from jaxlogreg.plan.trials import Trial, grouped
from jaxlogreg.runtime.design import Points
from jaxlogreg.runtime.exhaustion import explaining_exhaustion
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS, Optimum

FEWEST_SCORED_ROWS = 512  # of a sample, for the scores of a large sweep
BRIEF_OPERATIONS = 2**26  # to measure one point of each trial


class Heights(NamedTuple):
    """For each trial: its gap or, where there is no minimum, its objective."""

    start: np.ndarray
    end: np.ndarray
    late: np.ndarray  # the mean over the last quarter of its steps, which is its score
    of_late_mean: np.ndarray  # at the mean of the parameters over that quarter. NaN unless it was asked for.


@dataclass(frozen=True, eq=False)
class Curves:
    """Arrays are (trials, checkpoints), and NaN beyond a trial's last step.

    Choosing a rate needs few of their points, so the rest are measured when they are read, on the evaluator's own rows.
    """

    evaluator: Evaluator
    trials: list[Trial]
    trained: DescentTrials
    optimum: Optimum

    @property
    def steps(self) -> np.ndarray:
        return self.trained.checkpoint_steps

    @property
    def height(self) -> np.ndarray:
        """The gap or, where there is no minimum, the objective."""
        return self._whole.height

    @property
    def objective(self) -> np.ndarray:
        return np.asarray(self.height + np.nan_to_num(self.optimum.objective)[:, None])

    @property
    def gap(self) -> np.ndarray:
        return np.where(np.isnan(self.optimum.objective)[:, None], np.nan, self.height)

    def table(self) -> pa.Table:
        trial, slot = np.nonzero(np.isfinite(self.steps))
        columns = {"objective": self.objective, "gap": self.gap, "gradient_norm": self._whole.gradient_norm}
        figures = {name: pa.array(values[trial, slot], from_pandas=True) for name, values in columns.items()}
        return pa.table({"trial": trial, "step": self.steps[trial, slot].astype(int), **figures})

    def heights(self, is_averaged: np.ndarray) -> Heights:
        """What the statuses go by. The trials that are `is_averaged` are measured at their mean parameters too."""
        steps, last = self.steps, self.trained.steps_run[:, None]
        is_late = steps > (1 - LATE) * last
        (trial, slot), (averaged,) = np.nonzero(is_late | (steps == 0)), np.nonzero(is_averaged)
        with np.errstate(all="ignore"):
            means = [self.trained.checkpoints[at, is_late[at]].mean(0, keepdims=True) for at in averaged]
        points = np.concatenate([self.trained.checkpoints[trial, slot], *means])
        found = self._at(points, np.r_[trial, averaged]).height
        height, of_late_mean = np.full(steps.shape, np.nan), np.full(len(steps), np.nan)
        height[trial, slot], of_late_mean[averaged] = np.split(found, [len(trial)])
        with np.errstate(all="ignore"):
            return Heights(height[:, 0], height[steps == last], height.mean(1, where=is_late), of_late_mean)

    def steps_to_target(self, numbers: list[int] | None = None) -> np.ndarray:
        """The first step at which each of these trials, or of all, is within `target_gap` of its minimum, or NaN."""
        chosen = np.arange(len(self.trials)) if numbers is None else np.array(numbers)
        shares_the_curves = numbers is None and self.evaluator.factors is None
        is_near = (self.height if shares_the_curves else self._of(chosen).height) <= self.optimum.target[chosen, None]
        return np.where(is_near.any(1), self.steps[chosen, is_near.argmax(1)], np.nan)

    @cached_property
    def _whole(self) -> Measures:
        return self._of(np.arange(len(self.trials)), is_brief=False)

    def _of(self, numbers: np.ndarray, is_brief: bool = True) -> Measures:
        is_known = np.isfinite(self.steps[numbers])
        place, slot = np.nonzero(is_known)
        whole = np.full((2, *is_known.shape), np.nan)
        whole[:, place, slot] = self._at(self.trained.checkpoints[numbers[place], slot], numbers[place], is_brief)
        return Measures._make(whole)

    def _at(self, points: Points, owners: np.ndarray, is_brief: bool = True) -> Measures:
        """A brief look spares a large sweep the gradients, and some of the sample. A small one compiles one kernel."""
        evaluator, rows = self.evaluator, None
        if is_brief := is_brief and evaluator.factors is not None:
            rows = max(FEWEST_SCORED_ROWS, BRIEF_OPERATIONS // self.trained.points.size)
        with evaluator.placement.as_default(), explaining_exhaustion():
            return measure(evaluator, self.trials, self.optimum, points, owners, not is_brief, rows)


def measure(
    evaluator: Evaluator,
    trials: list[Trial],
    optimum: Optimum,
    points: Points,
    owners: np.ndarray,
    with_gradient: bool,
    most_rows: int | None = None,
) -> Measures:
    """Each point, on the objective of the trial that owns it."""
    found = np.full((2, len(points)), np.nan)
    for members in grouped(trials, (*OBJECTIVE_KEYS, "dtype")):
        if (own := np.isin(owners, members)).any():
            minimum = optimum.minima[members[0]]
            minimiser = minimum.minimiser if minimum else None
            chosen = points if own.all() else points[own]
            found[:, own] = evaluator.measure(chosen, trials[members[0]], minimiser, with_gradient, most_rows)
    return Measures._make(found)


def on_importance_sample(evaluator: Evaluator, size: int, trial: Trial, point: Points) -> Evaluator:
    """The evaluator on at most `size` rows, drawn by how much of a gap each can hold near this point.

    A uniform sample would miss a rare level or a heavy tail, and waste itself on rows that are far from the boundary.
    """
    if size >= len(evaluator.rows):
        return evaluator
    need = measures.needs(evaluator, point, trial) + np.finfo(float).eps
    # Rows that would be drawn more than once are taken for certain, and the rest share what remains.
    is_certain = np.zeros(len(need), bool)
    while True:
        chances = np.where(is_certain, 1, need * (size - is_certain.sum()) / need[~is_certain].sum())
        if chances.max() <= 1:
            break
        is_certain |= chances > 1
    order = np.random.default_rng(0).permutation(len(need))
    drawn = order[np.diff(np.floor(np.r_[0, chances[order].cumsum()] + 0.5)) > 0]
    return evaluator.among(evaluator.rows[drawn], chances[drawn])
