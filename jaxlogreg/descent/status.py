"""Labelling a trial from its own curve and gradient, since a bad run rarely reaches NaN."""

import numpy as np

from jaxlogreg.chunks import Arrays
from jaxlogreg.descent.engine import Task
from jaxlogreg.trials import Trial

CONVERGED, SLOW, UNSTABLE, DIVERGED = "converged", "slow", "unstable", "diverged"
STATUSES = (CONVERGED, SLOW, UNSTABLE, DIVERGED)


def label_trials(task: Task, trials: list[Trial], arrays: Arrays) -> list[str]:
    rows = task.curve_rows
    (mean,), (square,) = task.design.subsample(rows).moments(task.scoring_weights[None, rows])
    squares = np.r_[1, (square - 2 * mean * task.offset + task.offset**2) / task.unit**2]
    # The curvature along a term is at most a quarter of its mean square, so a step gains at least 2g²/square.
    l1 = np.array([trial["l1"] for trial in trials])[:, None, None] * (np.arange(len(squares)) > 0)
    with np.errstate(all="ignore"):
        gains = np.max(
            2 * np.maximum(np.abs(arrays["slope"]) - l1, 0) ** 2 / np.where(squares > 1e-14, squares, np.inf), (1, 2)
        )
    sampling_noise = np.log(100 * len(squares)) * (1 / len(rows) - 1 / len(task.split.train))
    shares = {
        kind: np.bincount(task.y[rows], weights[rows]) / weights[rows].sum() for kind, weights in task.weights.items()
    }

    statuses = []
    for number, trial in enumerate(trials):
        epochs = arrays["epochs_run"][number]
        curve = np.r_[arrays["start_objective"][number], arrays["objective"][number, :epochs]]
        baseline = _intercept_only(shares[trial["class_weight"]], trial["loss"])
        statuses.append(label(curve, gains[number] - sampling_noise, baseline, epochs < trial["epochs"]))
    return statuses


def _intercept_only(shares: np.ndarray, loss: object) -> float:
    shares = shares[shares > 0]
    if loss == "squared_error":
        return float(1 - shares @ shares) / (4 if len(shares) == 2 else 2)
    return float(-shares @ np.log(shares)) if loss == "cross_entropy" else np.inf


def label(curve: np.ndarray, gain: float, baseline: float, stopped_early: bool) -> str:
    """The status of a trial whose objective followed `curve`, which begins before the first step.

    `gain` is a decrease that one ideal step along a single term is sure to bring.
    `baseline` is the objective of the model that has only an intercept: no optimum is worse.
    """
    start, end = curve[0], curve[-1]
    level = abs(end)
    if not np.isfinite(end) or end > start + 0.05 * abs(start):
        return DIVERGED
    recent = curve[-1 - max(1, (len(curve) - 1) // 4) :]
    bounce = np.max(recent - np.minimum.accumulate(recent))
    fall = recent[0] - end
    # A cycle as long as an epoch leaves the curve flat, far from the optimum.
    cycling = gain > 0.01 * level and fall < 1e-4 * (start - end)
    if bounce > 0.02 * level or end > start + 1e-5 * abs(start) or cycling:
        return UNSTABLE
    # A trial that jitters around the optimum shows some fall and some gain by chance.
    falling = fall > 0.005 * level + bounce or gain > 0.001 * level + 2 * bounce
    return SLOW if (falling and not stopped_early) or end > 1.01 * baseline else CONVERGED
