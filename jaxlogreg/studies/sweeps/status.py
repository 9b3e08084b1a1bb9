"""Labelling each trial. A bad run rarely reaches NaN, so the label comes from its curve and from the optimum."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.plan.trials import Trial, grouped
from jaxlogreg.studies.sweeps.curves import Curves
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS

CONVERGED, SLOW, UNSTABLE, DIVERGED = "converged", "slow", "unstable", "diverged"
STATUSES = (CONVERGED, SLOW, UNSTABLE, DIVERGED)

# Each of these is a share of the objective.
OVERSHOOT = 0.05  # above the start: a trial that ends there has diverged, and one that passed there went too fast
WORSE = 1e-3  # above the start, by more than rounding
BOUNCE = 0.02  # a late rise that is more than the noise of minibatches
WILD_BOUNCE = 0.1  # one that no comparison with other rates can excuse
FALLING = 0.005  # a late fall that shows there is more to come
SURE_GAIN = 0.003  # what one ideal step would gain, likewise

SAME = 1e-3  # of the best rate's result: some optimizers all but ignore their rate
NEARBY = 3.5  # a ratio of rates with no room for a much better one between them


class Evidence(NamedTuple):
    """What is known of one trial, as values of its objective."""

    start: float
    peak: float
    end: float
    bounce: float  # the largest late rise
    fall: float  # over the late marks
    late_mean: float  # the mean of the objective at the late marks
    of_late_mean: float  # the objective at the mean of their parameters
    gradient_norm: float


def label_trials(
    trials: list[Trial],
    curves: Curves,
    gaps: np.ndarray,
    by_epoch: np.ndarray,
    axes: list[str],
    target_gap: float,
    curvature: float,
) -> list[str]:
    """`by_epoch` is the objective after each epoch, and `curvature` bounds that of the loss in any direction."""
    objectives = curves.objective
    evidence = [_evidence(curves, objectives[number], by_epoch[number], number) for number in range(len(trials))]
    ends = np.array([each.end for each in evidence])
    statuses = [DIVERGED] * len(trials)
    for members in grouped(trials, OBJECTIVE_KEYS):
        lowest = np.min(ends[members], where=np.isfinite(ends[members]), initial=np.inf)
        for number in members:
            own, minimum = evidence[number], curves.minimum[number]
            if not np.isfinite(own.end) or own.end > own.start + OVERSHOOT * abs(own.start):
                continue
            if np.isnan(minimum):
                statuses[number] = _label_by_curve(own, lowest, target_gap, curvature + trials[number]["l2"])
            else:
                statuses[number] = _label_by_gap(own, gaps[number], minimum, target_gap)
    heights = np.where(np.isnan(curves.minimum), ends, gaps)
    for line in grouped(trials, [key for key in axes if key not in ("learning_rate", "seed")]):
        _compare_rates(
            statuses,
            {number: trials[number]["learning_rate"] for number in line},
            heights,
            evidence,
            target_gap * curves.minimum,
        )
    return statuses


def _evidence(curves: Curves, objective: np.ndarray, by_epoch: np.ndarray, number: int) -> Evidence:
    count, is_late = np.isfinite(curves.steps[number]).sum(), curves.is_late[number]
    late, epochs = objective[is_late], by_epoch[~np.isnan(by_epoch)]
    late_share = 1 - curves.steps[number, is_late][0] / curves.steps[number, count - 1]
    late_epochs = epochs[len(epochs) - int(late_share * len(epochs)) :]
    with np.errstate(invalid="ignore"):
        bounce = max(np.max(each - np.minimum.accumulate(each), initial=0) for each in (late, late_epochs))
        return Evidence(
            start=objective[0],
            peak=objective[:count].max(),
            end=late[-1],
            bounce=bounce,
            fall=late[0] - late[-1],
            late_mean=late.mean(),
            of_late_mean=curves.of_late_mean[number] + np.nan_to_num(curves.minimum[number]),
            gradient_norm=curves.gradient_norm[number, count - 1],
        )


def _label_by_gap(own: Evidence, gap: float, minimum: float, target_gap: float) -> str:
    if gap <= target_gap * minimum:
        landed_by_luck = own.bounce > max(BOUNCE, 2 * target_gap) * minimum
        return UNSTABLE if landed_by_luck else CONVERGED
    # Averaging the late parameters removes the part of the gap that is due to jumping about, and leaves the rest.
    jumping, lagging = own.late_mean - own.of_late_mean, own.of_late_mean - minimum
    is_closing_in = own.bounce == 0 and own.fall > own.end - minimum
    is_noisy = (jumping > lagging and not is_closing_in) or own.bounce > WILD_BOUNCE * own.end
    return UNSTABLE if is_noisy or _went_too_fast(own) else SLOW


def _label_by_curve(own: Evidence, lowest: float, target_gap: float, curvature: float) -> str:
    """With no minimum to go by, the lowest objective that any trial reached stands in for it."""
    level = abs(own.end)
    is_circling = own.late_mean - own.of_late_mean > BOUNCE * level + abs(own.fall)
    if own.bounce > BOUNCE * level or is_circling or own.end > own.start + WORSE * abs(own.start):
        return UNSTABLE
    # A trial that jitters around its optimum shows some fall and some slope by chance.
    is_falling = own.fall > FALLING * level + own.bounce
    could_fall = own.gradient_norm**2 / (2 * curvature) > SURE_GAIN * level + 2 * own.bounce
    if is_falling or could_fall or own.end > lowest + target_gap * abs(lowest):
        return UNSTABLE if _went_too_fast(own) else SLOW
    return CONVERGED


def _went_too_fast(own: Evidence) -> bool:
    return own.peak > own.start + OVERSHOOT * abs(own.start) or own.end > own.start + WORSE * abs(own.start)


def _compare_rates(
    statuses: list[str], rates: dict[int, float], heights: np.ndarray, evidence: list[Evidence], targets: np.ndarray
) -> None:
    """Correct the labels of trials that differ only in rate and seed, by which rate really did best.

    A height is a gap, or an objective where there is no minimum, and there the target is NaN.
    """
    by_rate: dict[float, list[int]] = {}
    for number, rate in rates.items():
        by_rate.setdefault(rate, []).append(number)
    usable = [rate for rate, seeds in by_rate.items() if DIVERGED not in [statuses[at] for at in seeds]]
    if not usable:
        return
    mean = {rate: heights[by_rate[rate]].mean() for rate in usable}
    best = min(usable, key=mean.__getitem__)
    steady = [rate for rate in usable if UNSTABLE not in [statuses[at] for at in by_rate[rate]]]
    for number, rate in rates.items():
        if statuses[number] == SLOW and rate > best and mean.get(rate, np.inf) > mean[best] + SAME * abs(mean[best]):
            statuses[number] = UNSTABLE
        elif statuses[number] == UNSTABLE and rate <= best and np.isfinite(targets[number]):
            seeds = [evidence[at] for at in by_rate[rate]]
            is_mild = sum(own.bounce for own in seeds) <= WILD_BOUNCE * sum(own.end for own in seeds)
            has_fallen = all(own.end < own.start for own in seeds)
            # Its noise is the price of getting near at all, if a steady rate just below it does worse.
            if is_mild and has_fallen and any(rate / NEARBY <= other < rate for other in steady):
                statuses[number] = CONVERGED if heights[number] <= targets[number] else SLOW
