"""Scores of predictions: accuracy, log-loss, the ROC curve and the confusion matrix."""

from typing import Any

import numpy as np

from jaxlogreg.results import prediction

MOST_COMPARED_CLASSES = 200  # with more, there is no confusion matrix, and the test rows get no AUC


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


def auc(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float | None:
    """The area under the ROC curve, as a mean over more than two classes. None if the rows have one class."""
    areas = [np.trapezoid(true, false) for false, true in one_against_rest(logits, y, weights).values()]
    return float(np.mean(areas)) if areas else None


def with_hard_labels(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row whose label is a probability, as a row of each class that share its weight."""
    if y.dtype.kind != "f":
        return logits, y, weights
    shares = weights[:, None] * np.column_stack([1 - y, y])
    row, label = np.nonzero(shares)
    return logits[row], label, shares[row, label]


class Tally:
    """The weighted scores that are sums over the rows, so that the rows can come a block at a time."""

    def __init__(self, classes: int, threshold: float) -> None:
        self._threshold, self._loss, self._correct = threshold, 0.0, 0.0
        self._by_class = np.zeros(classes)
        self.confusion = np.zeros((classes, classes)) if classes <= MOST_COMPARED_CLASSES else None

    def add(self, logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        predicted = prediction.decide(logits, self._threshold)
        self._loss += weights @ prediction.row_losses(logits, y)
        self._correct += weights[predicted == y].sum()
        self._by_class += np.bincount(y, weights, len(self._by_class))
        if self.confusion is not None:
            np.add.at(self.confusion, (y, predicted), weights)

    @property
    def total(self) -> float:
        return float(self._by_class.sum())

    def scores(self) -> dict[str, Any]:
        """Accuracy beside that of always guessing the commonest class, and of two classes, precision and recall."""
        precision = recall = None
        if self.confusion is not None and len(self.confusion) == 2:
            hits, flagged, positive = self.confusion[1, 1], self.confusion[:, 1].sum(), self.confusion[1].sum()
            precision, recall = (float(hits / among) if among else None for among in (flagged, positive))
        return {
            "accuracy": float(self._correct / self.total),
            "baseline_accuracy": float(self._by_class.max() / self.total),
            "precision": precision,
            "recall": recall,
            "confusion": None if self.confusion is None else self.confusion.tolist(),
            "log_loss": float(self._loss / self.total),
        }


def score(logits: np.ndarray, y: np.ndarray, weights: np.ndarray, threshold: float) -> dict[str, Any]:
    """The scores of a `Tally`, and AUC."""
    logits, y, weights = with_hard_labels(logits, y, weights)
    tally = Tally(max(2, logits.shape[1]), threshold)
    tally.add(logits, y, weights)
    return tally.scores() | {"auc": auc(logits, y, weights)}
