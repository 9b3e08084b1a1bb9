"""Which rows and columns of a source are used, with each row's outcome, weight and group."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa

from jaxlogreg.data import account, cases, kinds, readers, repeats, subjects, weighting
from jaxlogreg.data.account import Column
from jaxlogreg.data.cases import Cases
from jaxlogreg.data.cells import Cells, about_gap_words
from jaxlogreg.data.readers import Reading, Source
from jaxlogreg.data.schema import Label
from jaxlogreg.data.survey import Surveyor
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings


class Arrays(NamedTuple):
    """The per-row inputs that came as arrays. Each is None if the settings name its column, or do without it."""

    y: Any = None
    weights: Any = None
    split: Any = None
    groups: Any = None
    out_of: Any = None
    failures: Any = None
    offset: Any = None


@dataclass(frozen=True)
class Selection:
    surveyor: Surveyor
    given: dict[str, Cells]  # the per-row inputs, by their names in `Arrays`
    labels: Cells
    names: list[str]  # of the columns that may be features
    columns: list[Column]
    classes: list[Label]
    everything: Cases
    used: Cases
    is_sampled: bool
    groups_name: str | None  # if they are a column's
    notes: list[str]  # on the groups and the weights
    of_gaps: list[str]
    has_dropped_rows: bool  # for their gaps
    weight_unit: float = 1.0  # what the given weights were divided by

    @property
    def deals_counts(self) -> bool:
        weights = self.used.weights
        has_counts = not self.is_sampled and bool(weights.max() > 1) and weighting.are_whole(weights)
        return has_counts and self.used.groups is None

    def weighed_against(self, rows: np.ndarray) -> "Selection":
        """With the given weights divided by their mean over these rows."""
        unit = float(self.given["weights"].numbers()[rows].mean())
        everything = self.everything._replace(weights=self.everything.weights / unit)
        return replace(self, everything=everything, used=everything.among(self.used.row), weight_unit=unit)


def select(X: Any, arrays: Arrays, settings: Settings) -> Selection:
    data = settings.data
    if readers.is_lone_array(data.target):
        arrays = arrays._replace(y=readers.load(Path(str(data.target))))
        data = data.model_copy(update={"target": None})
    source, target = _read(X, arrays, data)
    readers.refuse_misaligned(X, arrays._asdict())
    surveyor = Surveyor(source, data)
    given = _per_row_inputs(surveyor, target, arrays)
    labels = surveyor.as_levels(given["y"])
    if isinstance(source, Numbers) and not labels.is_text and labels.gaps.any():
        labels.refuse(labels.gaps, "is not a label. Remove the row.")
    if data.weight_kind and "weights" not in given:
        raise InputError("data.weight_kind affects no trial: there are no weights. Name their column, or remove it.")
    own_weights = cases.weights_of(given.get("weights"), source.rows)
    attempts = cases.attempts_of(given, source.rows)
    weights = own_weights if attempts is None else own_weights * attempts
    names, is_usable = surveyor.feature_names(target), ~labels.gaps & (weights > 0)
    columns, is_complete = surveyor.survey(names, labels.name, is_usable)
    is_used = is_usable & (is_complete | (not settings.drops_incomplete_rows))
    rows = np.flatnonzero(is_used)
    of_gaps = account.about_gaps(columns, weights[is_usable & ~is_used], weights[is_usable]) if columns else []
    if len(rows) < jax.process_count():
        causes = ["No row is left to fit: each lacks a label, a weight or a value.", *of_gaps]
        raise InputError(" ".join([*causes, about_gap_words(labels.gap_words)]).rstrip())
    if has_dropped_rows := len(rows) < np.count_nonzero(is_usable):
        _refuse_lost_classes(labels, attempts, np.flatnonzero(is_usable), rows, of_gaps[0], data)

    outcomes = cases.outcomes_of(labels, attempts, rows, data)
    offset = cases.offsets_of(given["offset"], rows) if "offset" in given else None
    groups, groups_name, decisions = _groups(surveyor, target, given, columns, rows, outcomes.y)
    everything = Cases(np.arange(source.rows), outcomes.y, outcomes.probability, weights, offset, groups)
    used, is_sampled = everything.among(rows), False
    if "weights" in given:
        patterns = _patterns(surveyor, target, names, columns, rows)
        is_sampled, of_weights = weighting.kind_of(own_weights[rows], used, attempts is not None, patterns, data)
        decisions += of_weights
    return Selection(
        surveyor, given, labels, names, columns, outcomes.classes, everything, used, is_sampled, groups_name,
        decisions, of_gaps, bool(has_dropped_rows),
    )  # fmt: skip


def _read(X: Any, arrays: Arrays, data: Data) -> tuple[Source, str | None]:
    """The source, and the name of its target unless the labels came as an array."""
    named = str(data.target) if data.target else None
    source = readers.read(X, Reading.of_training_rows(data, [named] if named else []))
    target = named or (source.provenance.target if arrays.y is None else None)
    if (arrays.y is None) == (target is None):
        raise InputError("Name the target column once: with --target, data.target, or y.")
    if source.rows < jax.process_count():
        raise InputError("The data has no rows, or fewer than there are processes.")
    for name in data.case_sensitive:
        source.find(name)
    return source, target


def per_row(source: Source, values: Any, role: str) -> Cells:
    """A per-row input, from its column's name, the path of a .npy file, or its values."""
    if readers.is_lone_array(values):
        values = readers.load(Path(values))
    if isinstance(values, str):
        cells = source.cells(values)
        if cells.name in source.vector_widths:
            remedy = "If it is one-hot, save its argmax. For several targets, use probe." * (role == "y")
            raise InputError(
                f"Column {cells.name!r} has a list in each row, and {role} needs one value. {remedy}".strip()
            )
        return cells
    name = str(getattr(values, "name", None) or role)  # a Series knows its own
    values = readers.column(values, role)
    if len(values) != source.rows:
        raise InputError(f"X has {source.rows:,} rows, but {role} has {len(values):,}. The shapes must match.")
    if isinstance(values, pa.NumericArray):
        return Cells(name, pa.chunked_array([values]))
    return Table(pa.table({name: values})).cells(name)


def _per_row_inputs(surveyor: Surveyor, target: str | None, arrays: Arrays) -> dict[str, Cells]:
    """Those that were given, as arrays or by name."""
    source = surveyor.source
    names = {role: target if role == "y" else getattr(surveyor.data, role) for role in Arrays._fields}
    if names["groups"] == subjects.NO_GROUPS and not source.has(subjects.NO_GROUPS):
        names["groups"] = None
    return {
        role: surveyor.prepared(per_row(source, values if names[role] is None else names[role], role))
        for role, values in arrays._asdict().items()
        if names[role] is not None or values is not None
    }


def _groups(
    surveyor: Surveyor,
    target: str | None,
    given: dict[str, Cells],
    columns: list[Column],
    rows: np.ndarray,
    y: np.ndarray,
) -> tuple[np.ndarray | None, str | None, list[str]]:
    """The user's own groups or else, with a note, any subjects that a column names; and that column."""
    if "groups" in given:
        return cases.groups_of(given["groups"], rows), surveyor.data.groups, []
    found = None if surveyor.data.groups else subjects.find(surveyor, target, columns, rows, y[rows])
    return (found.groups, found.name, [found.note]) if found else (None, None, [])


def _patterns(
    surveyor: Surveyor, target: str | None, names: list[str], columns: list[Column], rows: np.ndarray
) -> Iterator[np.ndarray]:
    """The rows' patterns in the features, and then in the other columns too: a model may use a part of its table."""
    left_out = {column.name for column in columns if column.left_out}
    features = [name for name in names if name not in left_out]
    yield repeats.patterns(surveyor.source, features, rows)
    others = [name for name in surveyor.without_a_role(target) if name not in left_out and not kinds.is_id_name(name)]
    if unused := set(others).difference(features):
        with suppress(InputError, pa.ArrowException):  # a column may have been excluded since it cannot be read
            yield repeats.patterns(surveyor.source, [*features, *sorted(unused)], rows)


def _refuse_lost_classes(
    labels: Cells, attempts: np.ndarray | None, usable: np.ndarray, rows: np.ndarray, of_gaps: str, data: Data
) -> None:
    """A model of fewer classes would be another model."""
    before = cases.outcomes_of(labels, attempts, usable, data)
    if before.probability is None:
        lost = [before.classes[at] for at in np.setdiff1d(before.y[usable], before.y[rows])]
        which = f"the class {listing(lost)}" if lost else None
    else:
        which = {0: "any successes", 1: "any failures"}.get(before.probability[rows].mean())
    if which:
        raise InputError(f"No complete row has {which}. {of_gaps}")
