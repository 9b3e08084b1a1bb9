"""The one rule that labels each trial, and each setting.

A setting's score is its mean gap over the last quarter of the steps, and the best rate has the least. A rate that
misses the target is slow if it is the best or below it, and unstable if it is above it.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.plan.trials import grouped
from jaxlogreg.runtime.batched import group_means
from jaxlogreg.studies.sweeps import curves
from jaxlogreg.studies.sweeps.curves import Heights
from jaxlogreg.studies.sweeps.held_out import HeldOutScorer
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS, Optimum
from jaxlogreg.studies.sweeps.training import TrainedSweep

CONVERGED, SLOW, UNSTABLE, DIVERGED = "converged", "slow", "unstable", "diverged"
STATUSES = (CONVERGED, SLOW, UNSTABLE, DIVERGED)

OVERSHOOT = 0.05  # of the first objective: a trial that ends so far above it has diverged
HALF_WAY, LEAST_TARGET = 0.5, 0.01  # parts of the first gap, and of the target
SAME = 1e-3  # of a score: closer ones are equal, as they are for an optimizer that all but ignores its rate


class Evidence(NamedTuple):
    """For each trial, or each setting. With no minimum, heights are objectives, and the lowest one is the `floor`."""

    heights: Heights
    answer: np.ndarray  # the height of its answer, on all training rows
    minimum: np.ndarray  # NaN if none is known
    floor: np.ndarray
    target: np.ndarray  # how far above the floor it may be
    may_converge: np.ndarray  # not if no minimum is known, and no trial's gradient has vanished
    has_diverged: np.ndarray

    def by_setting(self, seeds: list[list[int]]) -> "Evidence":
        """The means over each setting's trials. It has diverged if any of them has."""
        means = Evidence._make(jax.tree.map(lambda values: mean_over(seeds, values), self))
        return means._replace(may_converge=means.may_converge == 1, has_diverged=means.has_diverged > 0)

    @property
    def is_noisy(self) -> np.ndarray:
        """Whether averaging the late parameters removes most of the gap. That is measured for a grid's ends alone."""
        _, end, late, averaged = self.heights
        with np.errstate(invalid="ignore"):
            return np.asarray(
                np.minimum(end, late) - averaged > np.where(np.isnan(self.minimum), self.target, averaged)
            )

    def labels(self, is_too_large: np.ndarray) -> list[str]:
        """A rate that is too large may land on the target by luck, so its score must be there too."""
        height = np.where(is_too_large, np.maximum(self.answer, self.heights.late), self.answer)
        has_arrived = (height <= self.floor + self.target) & self.may_converge
        return list(
            np.select([self.has_diverged, has_arrived, is_too_large], [DIVERGED, CONVERGED, UNSTABLE], SLOW).tolist()
        )


def evidence_of(
    run: TrainedSweep, optimum: Optimum, heights: Heights, gaps: np.ndarray, objectives: np.ndarray
) -> Evidence:
    is_known, share = np.isfinite(optimum.objective), run.settings.train.target_gap
    floor = np.zeros(len(gaps))
    unknown = [own for own in grouped(run.trials, OBJECTIVE_KEYS) if not is_known[own[0]]]
    for members in unknown:
        floor[members] = np.fmin.reduce(objectives[members])
    target = np.where(is_known, optimum.target, share * np.abs(floor))
    may_converge = is_known.copy()
    with np.errstate(invalid="ignore"):
        lowest = np.flatnonzero(~is_known & ~optimum.is_out_of_reach & (objectives <= floor + target))
    ends = np.concatenate([run.trained.checkpoints[lowest, 0], run.trained.points[lowest]])
    norms = curves.measure(run.evaluator, run.trials, optimum, ends, np.r_[lowest, lowest], True).gradient_norm
    is_stationary = np.zeros(len(gaps), bool)
    is_stationary[lowest] = norms[len(lowest) :] <= share * norms[: len(lowest)]
    for members in unknown:  # one such trial shows that their floor is a minimum
        may_converge[members] = is_stationary[members].any()
    if run.task.start is None:  # where the signal is weak, a trial that has learnt nothing is within the target
        target = np.where(is_known, np.clip(HALF_WAY * heights.start, LEAST_TARGET * target, target), target)
    return Evidence(
        heights,
        np.where(is_known, gaps, objectives),
        optimum.objective,
        floor,
        target,
        may_converge,
        _has_diverged(heights, optimum.objective),
    )


def mean_over(seeds: list[list[int]], values: np.ndarray) -> np.ndarray:
    """For each list of trials."""
    return group_means(values[np.concatenate(seeds)], np.array(list(map(len, seeds))))


def _has_diverged(heights: Heights, minimum: np.ndarray) -> np.ndarray:
    return np.asarray(~(heights.end <= heights.start + OVERSHOOT * np.abs(heights.start + np.nan_to_num(minimum))))


def too_large(
    settings: Evidence, lines: list[list[int]], is_separated: np.ndarray, scorer: HeldOutScorer | None
) -> np.ndarray:
    """For each setting, whether its rate is above the best. `lines` lists those that differ only in it, as it rises.

    Where there is no minimum and held-out rows find the best rate, they show which rates are too large, too.
    """
    found, is_noisy = np.zeros(len(settings.answer), bool), settings.is_noisy
    for line in lines:
        scores = np.where(settings.has_diverged[line], np.inf, settings.heights.late[line])
        best = int(scores.argmin())
        found[line] = (np.arange(len(line)) > best) & (scores > scores[best] + SAME * abs(scores[best]))
        if best == 0:  # no smaller rate can show whether this one is too large
            found[line] |= np.isinf(scores[0]) or is_noisy[line[0]]
        if scorer and len(line) > 1 and np.isnan(settings.minimum[line[0]]):
            found[line] |= scorer.by_loss.overshoots(line)
        if scorer and is_separated[line[0]]:
            found[line] |= scorer.is_overconfident(line[0])
    return found
