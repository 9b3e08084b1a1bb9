"""Scores of predictions: accuracy, log-loss, the ROC curve and the confusion matrix."""

from typing import Any

import numpy as np

from jaxlogreg.results import prediction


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


def of_confusion(confusion: np.ndarray) -> dict[str, Any]:
    """Accuracy beside that of always guessing the commonest class, and of two classes, precision and recall."""
    total, is_binary = confusion.sum(), len(confusion) == 2
    flagged, positive = confusion[:, -1].sum(), confusion[-1].sum()
    return {
        "accuracy": float(confusion.trace() / total),
        "baseline_accuracy": float(confusion.sum(1).max() / total),
        "precision": float(confusion[1, 1] / flagged) if is_binary and flagged else None,
        "recall": float(confusion[1, 1] / positive) if is_binary and positive else None,
        "confusion": confusion.tolist(),
    }


def confusion_matrix(logits: np.ndarray, y: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """The weight of the rows of each true class (down) and each predicted class (across)."""
    classes = max(2, logits.shape[1])
    return np.bincount(y * classes + prediction.decide(logits, threshold), weights, classes**2).reshape(classes, -1)


def score(logits: np.ndarray, y: np.ndarray, weights: np.ndarray, threshold: float) -> dict[str, Any]:
    """Weighted log-loss, AUC, and the scores of the confusion matrix."""
    logits, y, weights = with_hard_labels(logits, y, weights)
    confusion = confusion_matrix(logits, y, weights, threshold)
    log_loss = float(np.average(prediction.row_losses(logits, y), weights=weights))
    return of_confusion(confusion) | {"log_loss": log_loss, "auc": auc(logits, y, weights)}
