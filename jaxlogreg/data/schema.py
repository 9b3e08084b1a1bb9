"""The schema: how columns become terms and labels become classes. A model carries its own."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jaxlogreg.data import vectors
from jaxlogreg.data.cells import LARGEST, Cells, Conventions, key
from jaxlogreg.data.checksum import InputChecksum
from jaxlogreg.data.table import Named, Numbers, Table
from jaxlogreg.errors import InputError, listing
from jaxlogreg.runtime.design import Design, Matrix

Kind = Literal["number", "boolean", "date", "category", "vector"]
Label = bool | int | float | str
MOST_LISTED = 20
DENSE_LEVELS = 100  # with more levels than this in all, the matrix is sparse


def read_numbers(cells: Cells, kind: Kind) -> np.ndarray:
    return cells.truths() if kind == "boolean" else cells.days() if kind == "date" else cells.numbers()


@dataclass(frozen=True)
class Rule:
    """How one column of a table is read."""

    kind: Kind
    fill: float  # what a gap takes: a value or, for a category, the place of a level
    levels: list[str] = field(default_factory=list)  # the first is the baseline
    flag_gaps: bool = False
    percent: bool = False  # whether its numbers were written with a % sign
    keeps_case: bool = False  # whether levels that differ in case are different
    width: int = 0  # of a vector

    def suffixes(self) -> list[str]:
        if self.kind == "vector":
            return [f"[{index}]" for index in range(self.width)]
        own = [f"[{level}]" for level in self.levels[1:]] if self.kind == "category" else [""]
        return own + ["[missing]"] * self.flag_gaps


@dataclass
class EncodingNotes:
    """What encoding met that a user should hear of, by column."""

    gaps: Counter[str] = field(default_factory=Counter)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)
    assumptions: set[str] = field(default_factory=set)  # about how new rows are laid out
    checksum: InputChecksum = field(default_factory=InputChecksum)  # the matrix, if it was taken as it lies
    dtype: np.dtype | None = None  # of the encoded rows, if they were joined with those of other sources

    def about_new_rows(self) -> list[str]:
        return sorted(self.assumptions) + self.about_levels() + self.about_gaps("as in training")

    def about_gaps(self, how: str) -> list[str]:
        gaps = [f"{name!r} ({count:,})" for name, count in self.gaps.items() if count]
        if not gaps:
            return []
        more = ", …" if len(gaps) > MOST_LISTED else ""
        return [f"Gaps were filled {how}: {', '.join(gaps[:MOST_LISTED])}{more}."]

    def about_levels(self) -> list[str]:
        return [
            f"Column {name!r} has levels unseen in training, treated as missing: "
            + ", ".join(f"{level!r} ({count:,} row{'s' * (count != 1)})" for level, count in counts.most_common(10))
            + (f", and others ({counts.total():,} rows in all)." if len(counts) > 10 else ".")
            for name, counts in self.unseen.items()
        ]


@dataclass(frozen=True)
class Schema:
    target: str
    classes: list[Label]  # of two, the second is the positive one
    columns: list[str]
    rules: dict[str, Rule] = field(default_factory=dict)  # empty for a matrix of plain numbers
    decimal: Literal[",", "."] | None = None  # the training table's mark, for a new file that leaves its own unclear
    conventions: Conventions = field(default_factory=Conventions)
    target_keeps_case: bool = False
    unnamed_width: int | None = None  # the number of columns in training, if they were only numbered: x1, x2, …
    offset: str | None = None  # the column that is added to the logit
    target_is_probability: bool = False  # a fraction, or successes out of attempts
    normalize: bool = False  # whether each row of terms is scaled to unit length
    has_intercept: bool = True  # if not, that term keeps its place, with the value 0

    @cached_property
    def terms(self) -> list[str]:
        """The name of each coefficient, the intercept first."""
        if not self.rules:
            return ["intercept", *self.columns]
        terms = {"intercept": None}
        for name in self.columns:
            for suffix in self.rules[name].suffixes():
                term = name + suffix
                while term in terms:  # a column called intercept, or a level called missing
                    term += "'"
                terms[term] = None
        return list(terms)

    @property
    def owners(self) -> list[str]:
        """The column that each term comes from, after the intercept."""
        return [name for name in self.columns for _ in (self.rules[name].suffixes() if self.rules else [""])]

    @property
    def level_terms(self) -> dict[str, range]:
        """For each categorical column, the numbers of its levels' terms."""
        sizes = [len(rule.suffixes()) for rule in self.rules.values()]
        starts = dict(zip(self.rules, itertools.accumulate(sizes, initial=1), strict=False))
        categories = {name: rule for name, rule in self.rules.items() if rule.kind == "category"}
        return {name: range(starts[name], starts[name] + len(rule.levels) - 1) for name, rule in categories.items()}

    @property
    def is_sparse(self) -> bool:
        return sum(len(rule.levels) for rule in self.rules.values()) > DENSE_LEVELS

    def cells(self, source: Table, name: str) -> Cells:
        """A column of the model's, as training read it. A word that was a level then is no gap now."""
        rule = self.rules.get(name, Rule("number", 0))
        return source.cells(name).under(self.conventions.sparing(rule.levels), rule.keeps_case)

    def labels(self, source: Table | Numbers) -> Cells:
        return source.cells(self.target).under(self.conventions.sparing(self.classes), self.target_keeps_case)

    @property
    def is_one_vector(self) -> bool:
        return [rule.kind for rule in self.rules.values()] == ["vector"]

    def reads_in_place(self, source: Named) -> bool:
        """Whether the source holds the whole matrix of terms, but for any normalising."""
        return isinstance(source, Numbers) or (isinstance(source, Table) and self.is_one_vector)

    def columns_in(self, source: Named) -> list[str]:
        """A model of a plain array takes a table's one vector column of its width."""
        if not self.rules and self.unnamed_width == len(self.columns) and not source.has(self.columns[0]):
            fitting = [name for name, width in source.vector_widths.items() if width == len(self.columns)]
            if len(fitting) == 1:
                return fitting
        return self.columns

    def encode(self, source: Table | Numbers, notes: EncodingNotes) -> Matrix:
        """The matrix of terms, without the intercept."""
        matrix = self._from_numbers(source, notes) if isinstance(source, Numbers) else self._of_table(source, notes)
        return vectors.of_unit_length(matrix) if self.normalize else matrix

    def _of_table(self, source: Table, notes: EncodingNotes) -> Matrix:
        if (names := self.columns_in(source)) is not self.columns:
            return _of_vectors(source.cells(names[0]), len(self.columns), notes)
        if absent := [name for name in names if not source.has(name)]:
            remedy = "Add it, or rename another." if self.is_one_vector else "Add it, with blanks for gaps."
            raise InputError(f"The data lacks the model's column {listing(absent)}. {remedy}")
        parts = [part for name in names for part in self._encode_column(name, self.cells(source, name), notes)]
        if self.rules and all(rule.kind == "vector" for rule in self.rules.values()):  # which keep their precision
            return parts[0] if len(parts) == 1 else np.concatenate(parts, 1, dtype=vectors.common_type(parts))
        parts = [np.zeros((source.rows, 0)), *(part.astype(float, copy=False) for part in parts)]
        if self.is_sparse:
            return sparse.hstack([sparse.csc_array(part) for part in parts], format="csc").tocsr()
        return np.concatenate([(part.toarray() if sparse.issparse(part) else part).T for part in parts]).T

    def _encode_column(self, name: str, cells: Cells, notes: EncodingNotes) -> list[Matrix]:
        rule = self.rules.get(name)
        if rule is None:
            if cells.gaps.any():
                cells.refuse(cells.gaps, "is a gap, which a model trained on plain numbers cannot fill. Fill it.")
            return [cells.numbers()[:, None]]
        if rule.kind == "vector":
            return [_of_vectors(cells, rule.width, notes)]
        if rule.kind == "category":
            places, unseen = cells.places(rule.levels)
            if unseen:
                notes.unseen.setdefault(name, Counter()).update(unseen)
            gaps = places < 0
            notes.gaps[name] += int(cells.gaps.sum())
            places = np.where(gaps, int(rule.fill), places)
            rows = np.flatnonzero(places)
            part = sparse.coo_array((np.ones(len(rows)), (rows, places[rows] - 1)), (len(places), len(rule.levels) - 1))
        else:
            values = read_numbers(cells, rule.kind)
            gaps = np.isnan(values)
            notes.gaps[name] += int(np.count_nonzero(gaps))
            if rule.kind == "number" and cells.in_percent != rule.percent and np.nan_to_num(values).any():
                how = "with" if rule.percent else "without"
                cells.refuse(
                    np.nan_to_num(values), f"is in a column that was written {how} % signs in training. Write it so."
                )
            part = (np.where(gaps, rule.fill, values) if gaps.any() else values)[:, None]
        return [part, gaps[:, None].astype(float)] if rule.flag_gaps else [part]

    def _from_numbers(self, source: Numbers, notes: EncodingNotes) -> Matrix:
        matrix = source.matrix
        if self.is_one_vector and matrix.shape[1] != len(self.terms) - 1:
            raise InputError(
                f"X has {matrix.shape[1]:,} columns, but the model's vector {self.columns[0]!r} has "
                f"{len(self.terms) - 1:,}. Give the features that it was trained on."
            )
        if not self.is_one_vector:
            matrix = self._own_columns(source, notes)
        notes.checksum = _checked(matrix, self.terms[1:], source.where, "or, to have gaps filled, pass a table")
        return matrix

    def _own_columns(self, source: Numbers, notes: EncodingNotes) -> Matrix:
        matrix = source.matrix
        if any(rule.kind != "number" or rule.flag_gaps for rule in self.rules.values()):
            raise InputError(
                "This model was trained on a table with categories, vectors or gaps. Pass a table, not an array."
            )
        if source.open_ended and source.names != self.columns:
            place = {name: at for at, name in enumerate(source.names)}
            if not all(name[:1] == "f" and name[1:].isdigit() for name in self.columns):
                raise InputError(f"A libsvm file lacks the model's columns {listing(self.columns)}. Pass a table.")
            if matrix.nnz and matrix.indices.max() > (last := max(int(name[1:]) for name in self.columns)):
                notes.assumptions.add(f"Indices above {last:,} have no term in the model, and were not used.")
            padded = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (source.rows, len(place) + 1))
            matrix = padded[:, [place.get(name, len(place)) for name in self.columns]]
        elif source.names != self.columns and self._is_chosen_by_name(source):
            matrix = matrix[:, [source.names.index(name) for name in self.columns]]
        elif matrix.shape[1] != len(self.columns):
            raise InputError(
                f"X has {matrix.shape[1]} columns, but the model has {len(self.columns)}. Give those that it was "
                f"trained on: {listing(self.columns)}."
            )
        elif len(self.columns) > 1 and not set(self.columns) <= set(source.names) and self.rules:
            notes.assumptions.add(f"An array has no names, so its columns were read as {listing(self.columns)}.")
        return matrix

    def _is_chosen_by_name(self, source: Numbers) -> bool:
        """Whether a matrix is laid out as the training one was, and does not hold just the model's columns."""
        if not set(self.columns) <= set(source.names):
            return False
        if self.unnamed_width is not None:
            return len(source.names) == self.unnamed_width or self._lacks_only_the_target(source)
        is_prefix = self.columns == source.names[: len(self.columns)]
        return not self.rules and len(source.names) != len(self.columns) and not is_prefix

    def _lacks_only_the_target(self, source: Numbers) -> bool:
        return self.target == f"x{self.unnamed_width}" and len(source.names) + 1 == self.unnamed_width

    def __post_init__(self) -> None:
        if len({key(str(label), self.target_keeps_case) for label in self.classes}) < max(2, len(self.classes)):
            raise ValueError("a schema needs two or more distinct classes")
        if self.rules and list(self.rules) != self.columns:
            raise ValueError("the rules do not match the columns")
        if any(rule.kind == "category" and rule.fill not in range(len(rule.levels)) for rule in self.rules.values()):
            raise ValueError("a category's fill is none of its levels")


def _of_vectors(cells: Cells, width: int, notes: EncodingNotes) -> np.ndarray:
    if not vectors.is_vector(cells.values.type):
        raise InputError(f"Column {cells.name!r} must hold a list of {width:,} numbers in each row, as in training.")
    matrix = vectors.as_matrix(cells, width)
    names = [f"{cells.name}[{index}]" for index in range(width)]
    notes.checksum = _checked(matrix, names, cells.where, "or remove the row")
    return matrix


def _checked(matrix: Matrix, names: list[str], where: Callable[[int], str], otherwise: str) -> InputChecksum:
    """The checksum of a matrix whose values are all finite."""
    checksum = InputChecksum.of(matrix)
    if not checksum.is_ordinary and (place := _first_non_finite(matrix)):
        row, column = place
        raise InputError(
            f"Column {names[column]!r}, {where(row)}: {matrix[row, column]} is not finite, or is beyond the limit "
            f"of {LARGEST:g}. Correct it {otherwise}."
        )
    return checksum


def _first_non_finite(matrix: Matrix) -> tuple[int, int] | None:
    def is_bad(values: Any) -> bool:
        with np.errstate(invalid="ignore"):
            return bool(values.size) and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST

    if sparse.issparse(matrix):
        if not is_bad(matrix.data):
            return None
        entry = np.flatnonzero(~(np.abs(matrix.data) <= LARGEST))[0]
        row, column = np.searchsorted(matrix.indptr, entry, "right") - 1, matrix.indices[entry]
    else:
        rows = len(matrix)
        (start,) = Design.of(matrix).fold(lambda span: (span.start if is_bad(np.asarray(matrix[span])) else rows,), min)
        if start == rows:
            return None
        row, column = np.argwhere(~(np.abs(np.asarray(matrix[start : start + 4096], float)) <= LARGEST))[0]
        row += start
    return int(row), int(column)
