"""Which settings to use: means over seeds, ties with the best, and the edges of the grid."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent.status import DIVERGED, STATUSES
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import scoring


@dataclass(frozen=True)
class Candidate:
    """The trials that differ only in their seed."""

    values: dict[str, Any]
    trials: list[int]
    score: float
    status: str  # that of its worst seed

    @property
    def usable(self) -> bool:
        return self.status != DIVERGED and bool(np.isfinite(self.score))


def rank(trials: list[Trial], axes: list[str], scores: np.ndarray, statuses: list[str]) -> list[Candidate]:
    """Settings from best to worst. One diverged seed puts a setting after all usable ones."""
    keys = [key for key in axes if key != "seed"]
    groups = defaultdict(list)
    for number, trial in enumerate(trials):
        groups[tuple(trial[key] for key in keys)].append(number)
    settings = [
        Candidate(
            dict(zip(keys, values, strict=True)),
            members,
            float(scores[members].mean()),
            max((statuses[at] for at in members), key=STATUSES.index),
        )
        for values, members in groups.items()
    ]
    return sorted(settings, key=lambda setting: (not setting.usable, np.nan_to_num(setting.score, nan=np.inf)))


def ties(ranked: list[Candidate], data: Dataset, theta: Theta, weights: np.ndarray) -> np.ndarray:
    """Whether each setting is within two standard errors of the best, paired over the rows that `weights` picks."""
    tied = np.zeros(len(ranked), bool)
    usable = [setting for setting in ranked if setting.usable]
    if not usable:
        return tied
    sizes = np.array([len(setting.trials) for setting in usable])

    def differences(losses: np.ndarray) -> np.ndarray:
        means = np.add.reduceat(losses, sizes.cumsum() - sizes) / sizes[:, None]
        return np.array([means - means[0], (means - means[0]) ** 2])

    members = [trial for setting in usable for trial in setting.trials]
    mean, square = scoring.mean_losses(data, theta[members], weights, differences)
    rows = weights.sum() ** 2 / np.sum(weights**2)  # the effective number
    tied[: len(usable)] = mean <= 2 * np.sqrt(np.maximum(square - mean**2, 0) / max(rows - 1, 1))
    return tied
