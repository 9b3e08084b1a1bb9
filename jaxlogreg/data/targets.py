"""Several targets for the same rows, each with classes of its own."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.data import own_rows, readers, selection, vectors
from jaxlogreg.data.cells import Cells
from jaxlogreg.data.labels import learn_classes
from jaxlogreg.data.readers import Source
from jaxlogreg.data.schema import Label, Schema
from jaxlogreg.data.survey import Surveyor
from jaxlogreg.errors import InputError, listing

GAP = -1


class Target(NamedTuple):
    name: str
    classes: list[Label]
    keeps_case: bool

    def within(self, schema: Schema) -> Schema:
        return replace(schema, target=self.name, classes=self.classes, target_keeps_case=self.keeps_case)


class Targets(NamedTuple):
    each: list[Target]
    labels: np.ndarray  # (targets, rows): class numbers, and GAP where a row has no label

    @classmethod
    def learn(cls, surveyor: Surveyor, columns: list[Cells]) -> "Targets":
        """Hundreds of concepts are written with the same two numbers, whose classes are learnt only once."""
        found, labels = [], []
        known: dict[Any, list[Label]] = {}
        for cells in columns:
            pair = cells.values.type, _pair_in(cells)
            numbers = _by_equality(cells, known[pair]) if pair in known else None
            if numbers is None:
                cells = surveyor.as_levels(surveyor.prepared(cells))
                classes, numbers = learn_classes(cells, np.flatnonzero(~cells.gaps), surveyor.data)
                numbers = np.where(cells.gaps, GAP, numbers)
                known |= {pair: classes} if pair[1] and len(classes) == 2 and not cells.gaps.any() else {}
            else:
                classes = known[pair]
            found.append(Target(cells.name, classes, cells.keeps_case))
            labels.append(numbers)
        return cls(found, np.array(labels, np.int32))

    def labels_of(self, surveyor: Surveyor, columns: list[Cells] | None) -> np.ndarray:
        """For further rows, whose columns are matched by name."""
        by_name, labels = {cells.name: cells for cells in columns or ()}, []
        if absent := [target.name for target in self.each if target.name not in by_name]:
            raise InputError(
                f"There are no labels for {listing(absent)}. Give them in the form of the training labels."
            )
        for name, classes, keeps_case in self.each:
            if (numbers := _by_equality(by_name[name], classes)) is None:
                cells = by_name[name].under(surveyor.conventions.sparing(classes), keeps_case)
                numbers = own_rows.class_numbers(cells, classes, np.flatnonzero(~cells.gaps))
            labels.append(numbers)
        return np.array(labels, np.int32)

    def strata(self) -> np.ndarray:
        """For each row, a number for the rarest of its labels. A split by these leaves each class some rows."""
        firsts = np.cumsum([0, *(len(target.classes) for target in self.each)])
        labels = np.where(self.labels == GAP, firsts[-1], self.labels + firsts[:-1, None])
        counts = np.bincount(labels.ravel(), minlength=firsts[-1] + 1)
        counts[-1] = labels.size
        rarest = np.take_along_axis(labels, counts[labels].argmin(0)[None], 0)[0]
        return np.asarray(np.unique(rarest, return_inverse=True)[1])


def _plain_values(cells: Cells) -> np.ndarray | None:
    """Numbers or truths that have no nulls."""
    is_plain = not cells.is_text or pa.types.is_boolean(cells.values.type)
    return cells.values.to_numpy() if is_plain and not cells.values.null_count and cells.declared is None else None


def _pair_in(cells: Cells) -> tuple[Any, Any] | None:
    values = _plain_values(cells)
    return None if values is None else (values.min(), values.max())


def _by_equality(cells: Cells, classes: list[Label]) -> np.ndarray | None:
    """The class numbers, if every value equals one of two classes."""
    if len(classes) > 2 or isinstance(classes[0], str) or (values := _plain_values(cells)) is None:
        return None
    is_second = values == classes[1]
    return is_second if np.all(is_second | (values == classes[0])) else None


def columns_of(source: Source, y: Any) -> list[Cells] | None:
    """Each target's column, or None if `y` gives a single one."""
    y = readers.load(Path(y)) if readers.is_lone_array(y) else y
    if isinstance(y, str):
        name = source.find(y) if source.has(y) else y
        if name not in source.vector_widths:
            return None
        return _of_matrix(source, name, vectors.as_matrix(source.cells(name), source.vector_widths[name]))
    if isinstance(y, list | tuple) and y and all(isinstance(each, str) for each in y):
        if len(y) == source.rows and not all(map(source.has, y)):
            return None  # they are the labels themselves
        if any(map(readers.is_lone_array, y)):
            raise InputError("A list of targets names columns, not files. Save one .npy with a column for each target.")
        return [selection.per_row(source, name, "y") for name in dict.fromkeys(y)]
    if isinstance(y, list | tuple) and 0 < len(y) != source.rows and np.ndim(y[0]) == 1:
        y = {getattr(each, "name", None) or f"y[{number}]": each for number, each in enumerate(y)}
    if hasattr(y, "columns"):
        names = getattr(y, "column_names", None) or list(y.columns)
        y = {name: y[name] for name in names}
    if isinstance(y, Mapping):
        if not y:
            raise InputError("y has no targets. Give it at least one.")
        return [replace(selection.per_row(source, values, str(name)), name=str(name)) for name, values in y.items()]
    matrix = np.asarray(readers.from_dlpack(y)) if np.ndim(y) == 2 else None
    return None if matrix is None or matrix.shape[1] == 1 else _of_matrix(source, "y", matrix)


def _of_matrix(source: Source, name: str, matrix: np.ndarray) -> list[Cells]:
    return [selection.per_row(source, each, f"{name}[{number}]") for number, each in enumerate(matrix.T.copy())]
