"""Labelling a trial from its own curve and gradient, since a bad run rarely reaches NaN."""

import numpy as np

from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.plan.scaling import moments
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime.design import with_ones

CONVERGED, SLOW, UNSTABLE, DIVERGED = "converged", "slow", "unstable", "diverged"
STATUSES = (CONVERGED, SLOW, UNSTABLE, DIVERGED)
JOINT_COLUMNS = 1000


def label_trials(task: DescentTask, trials: list[Trial], trained: DescentTrials) -> list[str]:
    rows, gains = task.curve_rows, _sure_gains(task, trials, trained.slope)
    totals = {kind: np.bincount(task.observed.y[rows], weights[rows]) for kind, weights in task.weights.items()}
    statuses = []
    for number, trial in enumerate(trials):
        epochs = trained.epochs_run[number]
        curve = np.r_[trained.start_objective[number], trained.objective[number, :epochs]]
        baseline = _intercept_only(totals[trial["class_weight"]], trial["loss"])
        lately = max(1, epochs // (16 if trial["schedule"] == "cosine" else 4))  # cosine settles only at its end
        statuses.append(label(curve, lately, gains[number], baseline, epochs < trial["epochs"]))
    return statuses


def _sure_gains(task: DescentTask, trials: list[Trial], slopes: np.ndarray) -> np.ndarray:
    """A decrease that one ideal step is sure to bring each trial, as curvature is at most XᵀX/4."""
    sample, weights = task.design.subsample(task.curve_rows), task.scoring_weights[task.curve_rows]
    l1, l2 = (np.array([trial[key] for trial in trials])[:, None, None] for key in ("l1", "l2"))
    (mean,), (square,) = moments(sample, weights[None])
    squares = np.r_[1, (square - 2 * mean * task.scaling.origin + task.scaling.origin**2) / task.scaling.unit**2]
    noise = 1 / sample.rows - 1 / len(task.split.train)  # the slopes are those of a sample
    with np.errstate(all="ignore"):
        free = np.maximum(np.abs(slopes) - l1 * (np.arange(len(squares)) > 0), 0)
        gains = np.max(free**2 / (np.maximum(squares, 1e-14) / 2 + 2 * l2), (1, 2)) - noise * np.log(100 * len(squares))
        if sample.is_sparse or sample.width > JOINT_COLUMNS:
            return gains
        # Along correlated columns, a step in all terms at once gains far more than one in any single term.
        scaled = with_ones((sample.block(slice(0, sample.rows)) - task.scaling.origin) / task.scaling.unit)
        spreads, directions = np.linalg.eigh(scaled.T * (weights / weights.sum()) @ scaled)
        joint = np.sum((slopes @ directions) ** 2 / (np.maximum(spreads, 1e-9 * spreads[-1]) / 2 + 2 * l2), 2).max(1)
        return np.maximum(gains, (joint - noise * (len(squares) + 5)) * (l1.ravel() == 0))


def _intercept_only(totals: np.ndarray, loss: object) -> float:
    shares = totals[totals > 0] / totals.sum()
    if loss == "squared_error":
        return float(1 - shares @ shares) / (4 if len(shares) == 2 else 2)
    return float(-shares @ np.log(shares)) if loss == "cross_entropy" else np.inf


def label(curve: np.ndarray, lately: int, gain: float, baseline: float, stopped_early: bool) -> str:
    """The status of a trial whose objective followed `curve`, which begins before the first step.

    `baseline` is the objective of the model that has only an intercept: no optimum is worse.
    """
    start, end = curve[0], curve[-1]
    level = abs(end)
    if not np.isfinite(end) or end > start + 0.05 * abs(start):
        return DIVERGED
    recent = curve[-1 - lately :]
    bounce = np.max(recent - np.minimum.accumulate(recent))
    fall = recent[0] - end
    # A cycle as long as an epoch leaves the curve flat, far from the optimum.
    cycling = 10 * (start - end) > gain > 0.01 * level and fall < 1e-4 * (start - end)
    if bounce > 0.02 * level or end > start + 1e-3 * abs(start) or cycling:
        return UNSTABLE
    # A trial that jitters around the optimum shows some fall and some gain by chance.
    falling = fall > 0.005 * level + bounce or gain > 0.003 * level + 2 * bounce
    excused = stopped_early and start - end > gain
    return SLOW if (falling and not excused) or end > 1.01 * baseline else CONVERGED
