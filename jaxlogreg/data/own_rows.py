"""Validation or test rows that come from a file or arrays of their own, and are read as new rows are."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.data import cases, readers, selection
from jaxlogreg.data.cases import Cases
from jaxlogreg.data.cells import Cells, Conventions
from jaxlogreg.data.readers import Source
from jaxlogreg.data.schema import Schema
from jaxlogreg.data.selection import Selection
from jaxlogreg.errors import InputError, listing, within

COLUMN_ROLES = ("out_of", "failures", "offset")


class OwnRows(NamedTuple):
    source: Source
    used: Cases
    notes: list[str]


def as_pair(given: Any, main: str | None) -> tuple[Any, Any]:
    """The source, and its labels unless they are among its columns. Both may be arrays of the `main` file."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return given, None
    X, y = readers.members(main, list(given)) or given
    return X, y


def read(name: str, given: Any, main: Selection, schema: Schema) -> OwnRows:
    """`name` is that of the part, and `main` holds the training rows."""
    data = main.surveyor.data
    X, y = as_pair(given, data.source)
    spelt = [each for each in (y, main.groups_name) if isinstance(each, str)]
    with within(name):
        source = readers.read(X, readers.Reading.of_new_rows(schema, data, spelt))
        readers.refuse_misaligned(X, {"y": y})
        labels = labels_of(source, y, schema.target, name)
        labels = labels.under(schema.conventions.sparing(schema.classes), schema.target_keeps_case)
        used = _cases(source, labels, main, schema)
    notes = [*source.provenance.decisions(), *_about_shared_groups(source, main)]
    if labels.gaps.any():
        notes.append(f"Rows with no label are not used: {labels.gaps.sum():,}.")
    if "weights" in main.given and not (data.weights and source.has(data.weights)):
        notes.append("There are no weights, so each row counts once.")
    return OwnRows(source, used, notes)


def labels_of(source: Source, y: Any, target: str, name: str) -> Cells:
    if y is None and not source.has_cells(target):
        raise InputError(
            f"There is no column {target!r} of labels. Add it, or give a pair: {name}=(X, y) in Python, or "
            f"--{name} X.npy,y.npy."
        )
    return selection.per_row(source, target if y is None else y, "y")


def _cases(source: Source, labels: Cells, main: Selection, schema: Schema) -> Cases:
    data = main.surveyor.data
    given = {"y": labels}
    for role in (role for role in COLUMN_ROLES if role in main.given):
        if getattr(data, role) is None:
            raise InputError(f"An array of {role} covers only X. Pass tables, and name its column in data.{role}.")
        given[role] = source.cells(getattr(data, role))
    weights, attempts = np.ones(source.rows), cases.attempts_of(given, source.rows)
    if data.weights and source.has(data.weights):
        weights = cases.weights_of(source.cells(data.weights), source.rows) / main.weight_unit
    weights = weights if attempts is None else weights * attempts
    rows = np.flatnonzero(~labels.gaps & (weights > 0))
    if not len(rows):
        raise InputError("No row has a label. Give rows that can be scored.")

    probability = cases.probabilities_of(labels, attempts) if schema.target_is_probability else None
    y = class_numbers(labels, schema.classes, rows) if probability is None else (probability >= 0.5).astype(int)
    offset = cases.offsets_of(given["offset"], rows) if "offset" in given else None
    groups = None if main.used.groups is None else _groups(source, main.groups_name)
    return Cases(np.arange(source.rows), y, probability, weights, offset, groups).among(rows)


def _groups(source: Source, name: str | None) -> np.ndarray:
    """A bootstrap of a refitted model draws these whole too. A row that names no group is one of its own."""
    if name is None or not source.has(name):
        return np.arange(source.rows)
    codes = source.cells(name).under(Conventions.with_gaps([]), keeps_case=True).levels.codes
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def class_numbers(labels: Cells, classes: list[Any], rows: np.ndarray) -> np.ndarray:
    """Each row's place among the classes, which is −1 for a gap. These rows may have no other label."""
    places, _ = labels.places([str(label) for label in classes])
    is_unknown = np.zeros(len(places), bool)
    is_unknown[rows] = places[rows] < 0
    if is_unknown.any():
        labels.refuse(is_unknown, f"is not among the training rows' classes, {listing(classes)}. Correct or remove it.")
    return np.asarray(places, np.int32)


def _about_shared_groups(source: Source, main: Selection) -> list[str]:
    if main.groups_name is None or not source.has(main.groups_name):
        return []
    here, there = (set(each.cells(main.groups_name).levels.names) for each in (source, main.surveyor.source))
    note = (
        f"{len(here & there):,} values of {main.groups_name!r} are in the training rows too, so the scores may flatter."
    )
    return [note] if here & there else []
