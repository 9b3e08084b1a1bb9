"""Scoring fitted coefficients on chosen rows, in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxlogreg import metrics
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.display import show
from jaxlogreg.trials import weigh_classes


def weights_on(data: Dataset, rows: np.ndarray, class_weight: str = "none") -> np.ndarray:
    """The row weights on `rows`, with the classes balanced there if asked, and 0 elsewhere."""
    weights = np.zeros((1, len(data.y)))
    weights[0, rows] = data.weights[rows]
    return weigh_classes(weights, data.y, class_weight)[0]


def mean_losses(
    data: Dataset,
    values: np.ndarray,
    weights: np.ndarray,
    of: Callable[[np.ndarray], np.ndarray] = lambda losses: losses,
) -> np.ndarray:
    """The weighted mean log-loss of each trial's (outputs, terms), or the mean of a function `of` the rows' losses."""
    design, flat = data.design, values.reshape(-1, values.shape[2])

    def visit(span: slice) -> tuple[np.ndarray]:
        rows = span.start + np.flatnonzero(weights[span])
        logits = flat[:, 1:] @ design.matrix[rows - design.held.start].T + flat[:, :1]
        with np.errstate(all="ignore"):  # a diverged trial may have no finite loss
            losses = metrics.row_losses(logits.reshape(*values.shape[:2], len(rows)).swapaxes(1, 2), data.y[rows])
            return (of(losses) @ weights[rows],)

    size = max(16, min(design.block_rows, 2**21 // len(flat)))
    return design.fold(visit, size=size)[0] / weights.sum()


def test_scores(data: Dataset, values: np.ndarray, threshold: float) -> dict[str, Any] | None:
    """The one look at the test rows."""
    rows = data.split.test
    if not len(rows):
        return None
    return metrics.score(data.design.logits(values, rows), data.y[rows], data.weights[rows], threshold)


def describe_scores(scores: dict[str, Any]) -> str:
    auc = "" if scores["auc"] is None else f", AUC {scores['auc']:.3f}"
    return f"accuracy {scores['accuracy']:.1%}, log-loss {show(scores['log_loss'])}{auc}"


def test_sentence(scores: dict[str, Any] | None) -> str:
    return f" On the test rows: {describe_scores(scores)}." if scores else ""
