"""How each candidate predicts rows that it was not trained on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent import engine
from jaxlogreg.descent.task import DescentTask
from jaxlogreg.plan.trials import Trial
from jaxlogreg.plan.weights import Split, stratified_folds
from jaxlogreg.runtime.chunks import Monitor
from jaxlogreg.runtime.design import Theta
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies import scoring

ENOUGH_ROWS = 500  # with fewer validation rows, a choice among dozens of settings is mostly luck
MOST_FOLDS = 5


class Part(NamedTuple):
    """Held-out rows, as weights, and for each candidate the models that did not see them."""

    weights: np.ndarray
    theta: Theta
    sizes: np.ndarray  # how many of the models, in order, belong to each candidate


@dataclass(frozen=True)
class HeldOut:
    name: str
    data: Dataset
    parts: list[Part]
    placement: Placement

    def losses(self) -> np.ndarray:
        """Each candidate's log-loss, as a mean over the rows and over its seeds."""
        return self._mean(lambda by_row: by_row)

    def errors(self, reference: int) -> np.ndarray:
        """The standard error of each candidate's difference from one of them, paired over the rows."""
        mean, square = self._mean(
            lambda by_row: np.array([by_row - by_row[reference], (by_row - by_row[reference]) ** 2])
        )
        weights = np.concatenate([part.weights for part in self.parts])
        rows = weights.sum() if self.data.deals_counts else weights.sum() ** 2 / np.sum(weights**2)  # in effect
        with np.errstate(all="ignore"):
            return np.asarray(np.sqrt(np.maximum(square - mean**2, 0) / max(rows - 1, 1)))

    def _mean(self, of: scoring.OfLosses) -> np.ndarray:
        def of_part(part: Part) -> np.ndarray:
            def of_seeds(losses: np.ndarray) -> np.ndarray:
                return of(np.add.reduceat(losses, part.sizes.cumsum() - part.sizes) / part.sizes[:, None])

            return scoring.mean_losses(self.data, part.theta, part.weights, of_seeds)

        totals = [part.weights.sum() for part in self.parts]
        with self.data.loan.intact(), self.placement.as_default():
            return np.asarray(np.average(list(map(of_part, self.parts)), axis=0, weights=totals))


def on_one_split(data: Dataset, task: DescentTask, theta: Theta, seeds: list[list[int]]) -> HeldOut:
    """On the validation rows or, if there are none, the training rows. `seeds` lists each candidate's trials."""
    name, rows = ("validation", data.split.validation) if len(data.split.validation) else ("training", data.split.train)
    part = Part(_weights_on(task, rows), theta[np.concatenate(seeds)], np.array(list(map(len, seeds))))
    return HeldOut(name, data, [part], task.placement)


def needs_folds(data: Dataset) -> bool:
    """Whether the validation rows are too few to be trusted alone.

    A user's own split is theirs to keep, and a table of counts has no rows to spare for a fold.
    """
    return 0 < len(data.split.validation) < ENOUGH_ROWS and not data.has_own_split and not data.deals_counts


def with_folds(
    first: HeldOut, task: DescentTask, trials: list[Trial], seeds: list[list[int]], split_seed: int, monitor: Monitor
) -> HeldOut:
    """The sweep's own split is one fold of the rows outside the test. This trains the others, on one seed each."""
    data, (train, validation, test) = first.data, task.split
    count = int(np.clip(round(len(train) / len(validation)), 2, MOST_FOLDS - 1))
    groups = data.groups_of(train)
    fold = stratified_folds(
        data.y[train], min(count, len(np.unique(train if groups is None else groups))), split_seed, groups
    )
    splits = [Split(np.union1d(train[fold != at], validation), train[fold == at], test) for at in np.unique(fold)]
    repeats = [trials[own[number % len(own)]] | {"rows": split} for number, split in enumerate(splits) for own in seeds]
    trained = engine.train(task, repeats, monitor, like=trials)
    theta, one_each = task.to_theta(trained.points), np.ones(len(seeds), int)
    parts = [
        Part(_weights_on(task, split.validation), own, one_each)
        for split, own in zip(splits, np.split(theta, len(splits)), strict=True)
    ]
    return HeldOut(f"{len(splits) + 1}-fold held-out", data, [*first.parts, *parts], task.placement)


def _weights_on(task: DescentTask, rows: np.ndarray) -> np.ndarray:
    weights = np.zeros(len(task.scoring_weights))
    weights[rows] = task.scoring_weights[rows]
    return weights
