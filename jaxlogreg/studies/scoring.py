"""Scoring fitted coefficients on chosen rows, in float64."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.rows import Observed
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.plan.weights import weigh_classes
from jaxlogreg.results import metrics, prediction
from jaxlogreg.results.display import ON_TEST_ROWS, show
from jaxlogreg.results.prediction import Judged
from jaxlogreg.runtime.design import Design, Theta

HOST_VALUES = 2**22  # that are fetched at once: one for each model and row, or each logit
SATURATED = 50  # a logit beyond which a probability is 0 or 1 for any purpose


def weights_on(data: Dataset, rows: np.ndarray, class_weight: str = "none") -> np.ndarray:
    """The row weights on `rows`, with the classes weighed there if asked, and 0 elsewhere."""
    weights = np.zeros((1, len(data.y)))
    weights[0, rows] = data.weights[rows]
    return weigh_classes(weights, data.y, data.class_weight(class_weight))[0]


def logits(data: Dataset, theta: Theta, rows: np.ndarray) -> np.ndarray:
    """The logits (rows, outputs) of ascending rows, with any offset."""
    linear = prediction.logits(data.design, theta, rows)
    return linear if data.offset is None else linear + data.offset[rows, None]


def null_intercept(data: Dataset, weights: np.ndarray) -> float:
    """The intercept that is best beside the offset alone: with it, the mean prediction is the mean label."""
    from scipy.optimize import brentq  # slow to import

    offset = np.asarray(data.offset)

    def surplus(intercept: float) -> float:
        return float(weights @ (prediction.probabilities(offset[:, None] + intercept)[:, 1] - data.observed.y))

    return float(brentq(surplus, -offset.max() - SATURATED, -offset.min() + SATURATED))


class Scorer(NamedTuple):
    """Some rows on which models are scored."""

    design: Design
    classes: int
    rows: np.ndarray  # ascending
    y: np.ndarray  # class numbers: (1, rows), or (models, rows) if each has its own
    weights: np.ndarray  # likewise
    offset: np.ndarray | None

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, weights: np.ndarray) -> "Scorer":
        """`weights` covers all the rows of the data."""
        rows, y, weights = metrics.with_hard_labels(rows, data.observed.y[rows], weights[rows])
        offset = None if data.offset is None else data.offset[rows]
        return cls(data.design, data.classes, rows, y[None], weights[None], offset)

    def judged(self, thetas: Theta, threshold: float) -> Judged:
        return prediction.judged(self.design, thetas, self.rows, Observed(self.y.T, self.offset), threshold)

    def figures(self, thetas: Theta, threshold: float, metric: str) -> dict[str, np.ndarray]:
        """Those of a `Tally` for each model, among which is the metric."""
        parts = [
            scorer._tally(some, threshold, has_confusion=False).figures()
            | ({"auc": scorer._aucs(some)} if metric == "auc" else {})
            for scorer, some in self._in_parts(thetas, has_logits=metric == "auc")
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def scores(self, thetas: Theta, threshold: float, with_auc: bool) -> list[dict[str, Any]]:
        found = []
        for scorer, some in self._in_parts(thetas, has_logits=with_auc):
            aucs = scorer._aucs(some) if with_auc else np.full(len(some), np.nan)
            found += scorer._tally(some, threshold, has_confusion=True).scores(auc=aucs)
        return found

    def _in_parts(self, thetas: Theta, has_logits: bool) -> Iterator[tuple["Scorer", Theta]]:
        size = max(1, HOST_VALUES // (len(self.rows) * (thetas.shape[1] if has_logits else 1)))
        for part in (slice(first, first + size) for first in range(0, len(thetas), size)):
            y, weights = (each if len(each) == 1 else each[part] for each in (self.y, self.weights))
            yield self._replace(y=y, weights=weights), thetas[part]

    def _tally(self, thetas: Theta, threshold: float, has_confusion: bool) -> metrics.Tally:
        tally = metrics.Tally(self.classes, len(thetas), has_confusion)
        return tally.add(self.judged(thetas, threshold), self.y, self.weights)

    def _aucs(self, thetas: Theta) -> np.ndarray:
        """These sort the rows, so their logits come to the host."""
        logits = prediction.logits(self.design, thetas.reshape(-1, thetas.shape[2]), self.rows).T
        logits = (logits if self.offset is None else logits + self.offset).reshape(*thetas.shape[:2], -1)
        return metrics.aucs(logits, *(np.broadcast_to(each, logits[:, 0].shape) for each in (self.y, self.weights)))


def test_scores(data: Dataset, theta: Theta, threshold: float) -> dict[str, Any] | None:
    """The one look at the test rows."""
    if not len(data.split.test):
        return None
    with_auc = data.classes <= metrics.MOST_COMPARED_CLASSES
    return Scorer.of(data, data.split.test, data.weights).scores(theta[None], threshold, with_auc)[0]


def describe_scores(scores: dict[str, Any]) -> str:
    log_loss = f"log-loss {show(scores['log_loss'])}"
    if scores["baseline_accuracy"] == 1:
        return f"{log_loss}; all are of one class, so their accuracy of {scores['accuracy']:.1%} says little"
    parts = [log_loss, *([] if scores["auc"] is None else [f"AUC {scores['auc']:.3f}"])]
    parts.append(
        f"accuracy {scores['accuracy']:.1%} (always guessing the commonest class: {scores['baseline_accuracy']:.1%})"
    )
    parts += [f"{name} {scores[name]:.1%}" for name in ("precision", "recall") if scores[name] is not None]
    if scores.get("top5_accuracy") is not None:
        parts += [f"{metrics.WORDS[name]} {scores[name]:.1%}" for name in ("top5_accuracy", "macro_f1")]
    return ", ".join(parts)


def about_class_weight(class_weight: str) -> list[str]:
    note = "class_weight shifts the probabilities toward the classes that it favours, and overstates their chance."
    return [note] * (class_weight != "none")


def test_sentence(scores: dict[str, Any] | None) -> str:
    return f" {ON_TEST_ROWS} {describe_scores(scores)}." if scores else ""
