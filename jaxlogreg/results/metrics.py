"""Scores of predictions: accuracies, F1, log-loss, the ROC curve and the confusion matrix."""

import math
from typing import Any

import numpy as np

from jaxlogreg.results import prediction
from jaxlogreg.results.prediction import Judged

MOST_COMPARED_CLASSES = 200  # with more, there is no confusion matrix, and the test rows get no AUC
TOP = 5  # classes, for top5_accuracy
WORDS = {
    "accuracy": "accuracy",
    "top5_accuracy": "top-5 accuracy",
    "macro_f1": "macro-F1",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log-loss",
    "auc": "AUC",
}


def as_loss(metric: str, scores: Any) -> Any:
    """The scores, turned so that the least is the best. Doing so twice gives them back."""
    return scores if metric == "log_loss" else 1 - scores


def show_score(metric: str, score: float) -> str:
    return f"{score:.4g}" if metric == "log_loss" else f"{score:.3f}" if metric == "auc" else f"{score:.1%}"


def roc(score: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates at each distinct score, from (0, 0) to (1, 1)."""
    _, rank = np.unique(-score, return_inverse=True)
    false, true = (np.r_[0, np.bincount(rank, weights * side).cumsum()] for side in (~positive, positive))
    return false / false[-1], true / true[-1]


def one_against_rest(
    logits: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The ROC curve of the positive class, or of each of more than two, where the rows allow one."""
    # Logits still order the rows where probabilities have rounded to 1.
    scores = {1: logits[:, 0]} if logits.shape[1] == 1 else dict(enumerate(prediction.log_probabilities(logits).T))
    return {
        label: roc(score, y == label, weights)
        for label, score in scores.items()
        if weights[y == label].any() and weights[y != label].any()
    }


def areas(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The area under the ROC curve of each row of these arrays, or NaN if it has one class.

    That is the chance that a positive outranks a negative, where a tie counts half.
    """
    order = np.argsort(scores, 1) + scores.shape[1] * np.arange(len(scores))[:, None]
    scores, positive, negative = (each.take(order) for each in (scores, weights * is_positive, weights * ~is_positive))
    reached = negative.cumsum(1)
    rises = np.diff(scores, axis=1, prepend=-np.inf, append=np.inf) != 0
    under = np.maximum.accumulate(np.where(rises[:, :-1], reached - negative, 0), 1)
    level = np.minimum.accumulate(np.where(rises[:, 1:], reached, np.inf)[:, ::-1], 1)[:, ::-1]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sum(positive * (under + level), 1) / (2 * positive.sum(1) * reached[:, -1]))


def aucs(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each model's AUC, as a mean over more than two classes. The logits are (models, outputs, rows)."""
    if logits.shape[1] == 1:
        return areas(logits[:, 0], y == 1, weights)
    labels, found = np.arange(logits.shape[1])[:, None], []
    for own, own_y, own_weights in zip(logits, y, weights, strict=True):
        by_class = areas(prediction.log_probabilities(own.T).T.copy(), own_y == labels, own_weights)
        found.append(np.nan if np.isnan(by_class).all() else np.nanmean(by_class))
    return np.array(found)


def auc(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float | None:
    """That of one model, from its logits (rows, outputs). None if the rows have one class."""
    return _or_none(aucs(logits.T[None], y[None], weights[None]))[0]


def _or_none(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def with_hard_labels(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row whose label is a probability, as a row of each class that share its weight."""
    if y.dtype.kind != "f":
        return logits, y, weights
    shares = weights[:, None] * np.column_stack([1 - y, y])
    row, label = np.nonzero(shares)
    return logits[row], label, shares[row, label]


class Tally:
    """The weighted scores that are sums over the rows, for several models. The rows may come a block at a time."""

    def __init__(self, classes: int, models: int = 1, has_confusion: bool = True) -> None:
        self._loss, self._in_top = np.zeros((2, models))
        self._true, self._predicted, self._correct = np.zeros((3, models, classes))
        has_confusion = has_confusion and classes <= MOST_COMPARED_CLASSES
        self.confusion = np.zeros((models, classes, classes)) if has_confusion else None

    def add(self, judged: Judged, y: np.ndarray, weights: np.ndarray) -> "Tally":
        """`y` and `weights` are (rows,), or (models, rows)."""
        models, classes = self._true.shape
        y, weights = np.broadcast_arrays(y, weights, judged.loss)[:2]

        def by_class(labels: np.ndarray, amounts: np.ndarray, size: int = classes) -> np.ndarray:
            places = labels + size * np.arange(models)[:, None]
            return np.bincount(places.ravel(), amounts.ravel(), models * size).reshape(models, size)

        self._loss += np.where(weights > 0, weights * judged.loss, 0).sum(1)
        self._in_top += np.sum(weights * (judged.rank < TOP), 1)
        self._true += by_class(y, weights)
        self._predicted += by_class(judged.predicted, weights)
        self._correct += by_class(y, weights * (judged.predicted == y))
        if self.confusion is not None:
            self.confusion += by_class(y * classes + judged.predicted, weights, classes**2).reshape(
                self.confusion.shape
            )
        return self

    @property
    def totals(self) -> np.ndarray:
        return np.asarray(self._true.sum(1))

    @np.errstate(all="ignore")
    def figures(self) -> dict[str, np.ndarray]:
        """Each model's scores, with NaN for one that is not defined. Means over classes skip those that never occur."""
        classes, undefined = self._true.shape[1], np.nan * self.totals

        def mean_over_classes(shares: np.ndarray) -> np.ndarray:
            return np.asarray(np.nansum(shares, 1) / np.sum(~np.isnan(shares), 1))

        return {
            "accuracy": self._correct.sum(1) / self.totals,
            "top5_accuracy": self._in_top / self.totals if classes > TOP else undefined,
            "macro_f1": mean_over_classes(2 * self._correct / (self._true + self._predicted)),
            "balanced_accuracy": mean_over_classes(self._correct / self._true),
            "log_loss": self._loss / self.totals,
            "baseline_accuracy": self._true.max(1) / self.totals,  # of always guessing the commonest class
            "precision": self._correct[:, 1] / self._predicted[:, 1] if classes == 2 else undefined,
            "recall": self._correct[:, 1] / self._true[:, 1] if classes == 2 else undefined,
        }

    def scores(self, **others: np.ndarray) -> list[dict[str, Any]]:
        """For each model, its `figures`, any others and its confusion matrix, as plain values."""
        columns: dict[str, Any] = {name: _or_none(each) for name, each in (self.figures() | others).items()}
        columns["confusion"] = [None] * len(self._true) if self.confusion is None else self.confusion.tolist()
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def tally_of(logits: np.ndarray, y: np.ndarray, weights: np.ndarray, threshold: float) -> Tally:
    """Of one model, from its logits (rows, outputs)."""
    return Tally(max(2, logits.shape[1])).add(prediction.judged_logits(logits, y, threshold), y, weights)
