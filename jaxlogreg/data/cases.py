"""All that is known of each row beside its columns: its outcome, weight, offset and group."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.data.cells import WHOLE_NUMBER, Cells, Conventions
from jaxlogreg.data.labels import are_declared, learn_classes
from jaxlogreg.data.schema import Label
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data

ROUNDED_SHARE = 5.001e-3  # a proportion written to two decimals is off by no more


class Cases(NamedTuple):
    """An entry for each row. A row of the input appears more than once if its count is dealt out."""

    row: np.ndarray  # in the input
    y: np.ndarray  # the class or, for a probability, the likelier one
    probability: np.ndarray | None
    weights: np.ndarray
    offset: np.ndarray | None
    groups: np.ndarray | None

    def take(self, places: Any) -> "Cases":
        return Cases._make(None if values is None else values[places] for values in self)

    def among(self, places: np.ndarray) -> "Cases":
        """`take`, for places that ascend and do not repeat. All of them need no copy."""
        return self if len(places) == len(self.row) else self.take(places)

    def followed_by(self, others: "Cases", first_row: int) -> "Cases":
        """With those of another source, whose rows are numbered from `first_row`, and whose groups are new."""
        others = others._replace(row=first_row + others.row)
        if self.groups is not None and others.groups is not None:
            others = others._replace(groups=self.groups.max() + 1 + others.groups)
        return Cases._make(None if own is None else np.r_[own, more] for own, more in zip(self, others, strict=True))

    @property
    def has_whole_successes(self) -> bool:
        """Whether each row's probability is a proportion of its weight."""
        if self.probability is None:
            return False
        nearest = np.rint(self.probability * self.weights) / self.weights
        return bool(np.all(np.abs(nearest - self.probability) <= ROUNDED_SHARE))

    def as_counted_labels(self) -> "Cases":
        """Each proportion of a count as its failures and its successes, if those are whole numbers."""
        return self.as_labels() if self.has_whole_successes else self

    def as_labels(self) -> "Cases":
        """Each probability as a row of each class, which share its weight."""
        if self.probability is None:
            return self
        successes = self.probability * self.weights
        if self.has_whole_successes:
            successes = np.rint(successes)
        counts = np.column_stack([self.weights - successes, successes])
        place, label = np.nonzero(counts)
        return self.take(place)._replace(y=label, probability=None, weights=counts[place, label])


class Outcomes(NamedTuple):
    classes: list[Label]
    y: np.ndarray
    probability: np.ndarray | None


def weights_of(cells: Cells | None, rows: int, role: str = "weight") -> np.ndarray:
    if cells is None:
        return np.ones(rows)
    weights = cells.numbers().copy()  # the caller may change theirs
    if (wrong := ~(weights >= 0)).any():
        cells.refuse(wrong, f"is not a {role}. Give every row a number, 0 or more.")
    if not weights.any():
        raise InputError(f"Every row's {role} is zero. Give some rows a positive one.")
    return weights


def attempts_of(given: dict[str, Cells], rows: int) -> np.ndarray | None:
    """Each row's number of attempts, if its target counts the successes among them."""
    if "failures" not in given:
        return weights_of(given["out_of"], rows, "number of attempts") if "out_of" in given else None
    if "out_of" in given:
        raise InputError("data.out_of and data.failures both give the number of attempts. Remove one.")
    failures = weights_of(given["failures"], rows, "number of failures")
    if (wrong := failures != np.rint(failures)).any():
        given["failures"].refuse(wrong, "is not a whole number of failures. Correct it.")
    return np.asarray(failures + np.nan_to_num(given["y"].numbers()))


def offsets_of(cells: Cells, rows: Any = slice(None)) -> np.ndarray:
    offsets, is_needed = cells.numbers(), np.zeros(len(cells.values), bool)
    is_needed[rows] = True
    if (wrong := np.isnan(offsets) & is_needed).any():
        cells.refuse(wrong, "is no offset. Give every row a number, which is 0 where nothing is added.")
    return np.asarray(np.nan_to_num(offsets))


def groups_of(cells: Cells, rows: np.ndarray) -> np.ndarray:
    codes = cells.under(Conventions.with_gaps([]), keeps_case=True).levels.codes  # an identifier may be any word
    if (wrong := np.isin(np.arange(len(codes)), rows[codes[rows] < 0])).any():
        cells.refuse(wrong, "names no group. Give every row one.")
    if len(np.unique(codes[rows])) < 2:
        raise InputError(f"All rows are in one group of {cells.name!r}. Choose a column with several, or none.")
    return codes.clip(0)


def outcomes_of(labels: Cells, attempts: np.ndarray | None, rows: np.ndarray, data: Data) -> Outcomes:
    """Classes or, for successes out of attempts and for fractions between 0 and 1, probabilities."""
    probability = _fractions(labels, rows, data) if attempts is None else _successes(labels, attempts)
    if probability is None:
        return Outcomes(*learn_classes(labels, rows, data), None)
    if data.positive is not None:
        raise InputError(f"data.positive affects no trial: {labels.name!r} holds probabilities. Remove it.")
    if not 0 < probability[rows].mean() < 1:
        raise InputError(f"The target {labels.name!r} has only one class: all are successes, or none. Add others.")
    return Outcomes([0, 1], (probability >= 0.5).astype(int), probability)


def probabilities_of(labels: Cells, attempts: np.ndarray | None) -> np.ndarray:
    """For further rows of a target that is known to hold probabilities."""
    if attempts is not None:
        return _successes(labels, attempts)
    values = np.nan_to_num(labels.numbers())
    if (wrong := (values < 0) | (values > 1)).any():
        labels.refuse(wrong, "is not a probability, as the training rows' labels are. Correct it.")
    return values


def _fractions(labels: Cells, rows: np.ndarray, data: Data) -> np.ndarray | None:
    if are_declared(labels, data) or pa.types.is_integer(labels.values.type):
        return None
    if labels.is_text:
        are_whole = all(map(WHOLE_NUMBER.fullmatch, labels.levels.names))  # quicker than a look at every row
        if are_whole or not labels.look_numeric()[rows].all():
            return None
    try:
        values = np.nan_to_num(labels.numbers())
    except InputError:
        return None  # as classes, they get a message of their own
    used = values[rows]
    return values if used.min() >= 0 and used.max() <= 1 and np.any(used != np.rint(used)) else None


def _successes(labels: Cells, attempts: np.ndarray) -> np.ndarray:
    successes = np.nan_to_num(labels.numbers())
    if (wrong := (successes < 0) | (successes > attempts) | (successes != np.rint(successes))).any():
        labels.refuse(wrong, "is not a whole number of successes, from 0 to the row's attempts. Correct it.")
    return np.asarray(successes / np.where(attempts > 0, attempts, 1))
