"""Predictions for a file, as CSV, a batch at a time."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from jaxlogreg.data.schema import EncodingNotes, Label
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import Data
from jaxlogreg.results import metrics, prediction
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import csv_bytes

MOST_LISTED = 20
SCORED_VALUES = 2**21  # beyond this many logits, AUC comes from a random sample of the rows


@dataclass(frozen=True)
class Predicted:
    rows: int
    scores: dict[str, Any] | None
    notes: list[str]


class _StreamedScores:
    """Scores of a stream of rows in bounded memory. All but AUC are exact at any length."""

    def __init__(self, model: Classifier, threshold: float) -> None:
        self._sums, self._random = metrics.Tally(len(model.classes)), np.random.default_rng(0)
        self._threshold, self._share = threshold, 1.0
        self._kept: list[np.ndarray] = []  # rows of a random priority, the class and the logits

    def add(self, logits: np.ndarray, y: np.ndarray) -> None:
        self._sums.add(prediction.judged_logits(logits, y, self._threshold), y, np.ones(len(y)))
        rows = np.column_stack([self._random.random(len(y)), y, logits])
        self._kept.append(rows[rows[:, 0] < self._share])
        if sum(map(len, self._kept)) * logits.shape[1] > SCORED_VALUES:
            self._share /= 2
            self._kept = [rows[rows[:, 0] < self._share] for rows in self._kept]

    def scores(self) -> dict[str, Any] | None:
        if not (count := self._sums.totals[0]):
            return None
        rows = np.concatenate(self._kept)
        auc = metrics.auc(rows[:, 2:], rows[:, 1].astype(int), np.ones(len(rows)))
        counts = None if self._sums.confusion is None else self._sums.confusion[0].astype(int).tolist()
        return self._sums.scores()[0] | {"auc": auc, "confusion": counts, "auc_rows": len(rows), "rows": int(count)}


def write_predictions(
    model: Classifier, source: str, data: Data, sink: BinaryIO, threshold: float, keep: list[str]
) -> Predicted:
    encoding_notes, tally, rows = EncodingNotes(), _StreamedScores(model, threshold), 0
    unknown_labels: dict[str, int] = {}
    skipped: list[int] = []
    next_line = 0
    labels, target = model.schema.classes, model.schema.target
    is_scored = target not in model.schema.columns and not model.schema.target_is_probability
    for number, (batch, logits) in enumerate(model.stream(source, encoding_notes, data, keep)):
        table = _table_of(batch, logits, labels, threshold, keep)
        sink.write(csv_bytes(table, header=not number))
        rows += len(table)
        if isinstance(batch, Table) and batch.from_text and batch.rows:
            next_line = next_line or batch.lines[0]
            empty = np.setdiff1d(np.arange(next_line, batch.lines[-1]), batch.lines)
            skipped += empty[: MOST_LISTED - len(skipped)].tolist()
            next_line = batch.lines[-1] + 1
        if (batch.extra if isinstance(batch, Numbers) else batch).has(target) and is_scored:
            y, unknown = model.schema.labels(batch).places([str(label) for label in labels])
            tally.add(logits[y >= 0], y[y >= 0])
            unknown_labels |= dict(list(unknown.items())[: MOST_LISTED - len(unknown_labels)])

    notes = encoding_notes.about_new_rows()
    if skipped:
        notes.append(f"Empty rows have no prediction. The file's first are rows {listing(skipped, MOST_LISTED)}.")
    if unknown_labels:
        unscored = listing(list(unknown_labels))
        notes.append(f"Rows labelled {unscored} are not scored: the classes are {listing(labels)}.")
    scores = tally.scores()
    if scores and scores["auc_rows"] < scores["rows"]:
        notes.append(f"AUC is estimated from {scores['auc_rows']:,} random rows.")
    return Predicted(rows, scores, notes)


def _table_of(
    batch: Table | Numbers, logits: np.ndarray, labels: list[Label], threshold: float, keep: list[str]
) -> pa.Table:
    """The columns to `keep`, the predicted class and the probabilities."""
    probabilities = prediction.probabilities(logits)
    columns = {"prediction": pa.array(labels).take(prediction.decide(logits, threshold))}
    if len(labels) == 2:
        columns["probability"] = probabilities[:, 1]
    else:
        columns |= {f"probability[{label}]": probabilities[:, at] for at, label in enumerate(labels)}
    kept = {}
    for cells in map(batch.cells, keep):
        if cells.name in columns or cells.name in kept:
            raise InputError(f"The output already has a column {cells.name!r}. Leave it out of --keep, or rename it.")
        kept[cells.name] = cells.as_written().cast(pa.string()) if cells.is_text else cells.values
    return pa.table(kept | columns)
