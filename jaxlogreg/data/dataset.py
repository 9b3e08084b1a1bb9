"""From data and settings to all that a study needs: matrix, classes, weights, split, and an account of them."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.core.rows import Observed
from jaxlogreg.data import account, infer_schema, readers
from jaxlogreg.data.cells import Cells, Conventions
from jaxlogreg.data.readers import ParquetTable, Reading, Source
from jaxlogreg.data.schema import Findings, Label, Schema
from jaxlogreg.data.survey import Surveyor
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import Split, split_rows
from jaxlogreg.runtime import cluster
from jaxlogreg.runtime.design import Design, Matrix

MEMORY_BYTES = 2**29  # a larger matrix from Parquet goes to a temporary file


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    design: Design  # centred
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # for each row, the number of the group that it stays with
    split: Split
    input_rows: np.ndarray  # where each row of the matrix was in the input
    account: dict[str, Any]
    has_own_split: bool
    can_be_read_again: bool  # from the settings alone, with no array

    @property
    def classes(self) -> int:
        return len(self.schema.classes)

    @property
    def observed(self) -> Observed:
        """What the engines are told of each row."""
        return Observed(self.y)

    @property
    def training_weights(self) -> np.ndarray:
        """The row weights, and 0 outside the training rows."""
        weights = np.zeros(len(self.y))
        weights[self.split.train] = self.weights[self.split.train]
        return weights

    def groups_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]


class Arrays(NamedTuple):
    """The per-row inputs that came as arrays. Each is None if the settings name its column, or do without it."""

    y: Any = None
    weights: Any = None
    split: Any = None
    groups: Any = None


def prepare(X: Any, arrays: Arrays, settings: Settings) -> Dataset:
    """Read and check the data."""
    data = settings.data
    source, target = _read(X, arrays, data)
    surveyor = Surveyor(source, data)

    def per_row(name: str | None, values: Any, role: str) -> Cells | None:
        return None if name is None and values is None else surveyor.prepared(_column(source, name, values, role))

    labels = surveyor.as_levels(surveyor.prepared(_column(source, target, arrays.y, "y")))
    weights = _row_weights(per_row(data.weights, arrays.weights, "weights"), source.rows)
    is_matrix = isinstance(source, Numbers)
    if is_matrix and not labels.is_text and labels.gaps.any():
        labels.refuse(labels.gaps, "is not a label. Remove the row.")
    names = surveyor.feature_names(target)
    columns, is_complete = surveyor.survey(names)

    is_fit = ~labels.gaps & (weights > 0)
    rows = np.flatnonzero(is_fit & (is_complete | (data.missing != "drop")))
    if len(rows) < jax.process_count():
        raise InputError("No row is left to fit: each lacks a label, a weight or, with missing = 'drop', a value.")
    classes, y = infer_schema.learn_classes(labels, rows, data.positive)
    if len(classes) > 2 and settings.values("threshold") != [0.5]:
        raise InputError("model.threshold affects no trial: with more than two classes, the likeliest is predicted.")
    groups, parts = (
        _groups(per_row(data.groups, arrays.groups, "groups"), rows),
        per_row(data.split, arrays.split, "split"),
    )
    split = _split(parts, rows, y[rows], None if groups is None else groups[rows], classes, data)

    rules = surveyor.learn_rules(columns, rows[split.train], weights, y)
    decimal: Any = source.decimal if isinstance(source, Table) and source.from_text else None
    is_numbered = (isinstance(source, Numbers) and not source.open_ended) or not source.provenance.has_header
    schema = Schema(
        labels.name, classes, list(rules) or names, rules, decimal, surveyor.conventions, labels.keeps_case,
        unnamed_width=len(source.names) if is_numbered else None,
    )  # fmt: skip
    facts = account.account_of(
        schema, labels, y[rows], split, columns, source.provenance, int(is_fit.sum()) - len(rows)
    )

    if is_matrix:  # taking rows out would copy an array that may be larger than memory, so no part uses them
        split, rows = Split(*(rows[part] for part in split)), np.arange(source.rows)
    # Among processes, a sweep shares out its trials, and an exact fit its rows.
    held, findings = range(len(rows)) if settings.descent else cluster.share(len(rows)), Findings()
    with cluster.sharing_errors():
        matrix = _encode(source, schema, rows[held.start : held.stop], findings)
    facts["notes"] += findings.about_levels() + account.about_gaps(columns, data.missing)
    return Dataset(
        schema=schema,
        design=Design.of(matrix, held, len(rows)).centred(split.train),
        y=y[rows],
        weights=weights[rows],
        groups=None if groups is None else groups[rows],
        split=split,
        input_rows=rows,
        account=facts,
        has_own_split=parts is not None,
        can_be_read_again=data.source is not None and all(array is None for array in arrays),
    )


def _read(X: Any, arrays: Arrays, data: Data) -> tuple[Source, str | None]:
    """The source, and the name of its target unless the labels came as an array."""
    spelt = [name for name in (data.target, data.split, data.groups, *data.categorical, *data.case_sensitive) if name]
    wanted = [data.target] if data.target else data.features or []
    source = readers.read(X, Reading(data, wanted, data.target, spelt, Conventions.with_gaps(data.gaps)))
    target = data.target or (source.provenance.target if arrays.y is None else None)
    if (arrays.y is None) == (target is None):
        raise InputError("Name the target column once: with --target, data.target, or y.")
    if source.rows < jax.process_count():
        raise InputError("The data has no rows, or fewer than there are processes.")
    for name in data.case_sensitive:
        source.find(name)
    return source, target


def _column(source: Source, name: str | None, values: Any, role: str) -> Cells:
    if name:
        return source.cells(name)
    name = str(getattr(values, "name", None) or role)  # a Series knows its own
    values = readers.column(values, role)
    if len(values) != source.rows:
        raise InputError(f"X has {source.rows:,} rows, but {role} has {len(values):,}. The shapes must match.")
    return Table(pa.table({name: values})).cells(name)


def _row_weights(cells: Cells | None, rows: int) -> np.ndarray:
    if cells is None:
        return np.ones(rows)
    weights = cells.numbers()
    if (wrong := ~(weights >= 0)).any():
        cells.refuse(wrong, "is not a weight. Give every row a number, 0 or more.")
    if not weights.any():
        raise InputError("Every row weight is zero. Give some rows a positive weight.")
    return weights


def _groups(cells: Cells | None, rows: np.ndarray) -> np.ndarray | None:
    if cells is None:
        return None
    codes = cells.under(Conventions.with_gaps([]), keeps_case=True).levels.codes  # an identifier may be any word
    if (wrong := np.isin(np.arange(len(codes)), rows[codes[rows] < 0])).any():
        cells.refuse(wrong, "names no group. Give every row one.")
    if len(np.unique(codes[rows])) < 2:
        raise InputError(f"All rows are in one group of {cells.name!r}. Choose a column with several, or none.")
    return codes.clip(0)


def _split(
    parts: Cells | None, rows: np.ndarray, y: np.ndarray, groups: np.ndarray | None, classes: list[Label], data: Data
) -> Split:
    """The parts that the user has named for `rows`, or else random ones."""
    if parts is None:
        split = split_rows(y, data.validation, data.test, data.split_seed, groups)
    else:
        part, _ = parts.places(list(Split._fields))
        if (wrong := np.isin(np.arange(len(part)), rows[part[rows] < 0])).any():
            parts.refuse(wrong, "names no part of the split. Write train, validation or test.")
        split = Split(*(np.flatnonzero(part[rows] == number) for number in range(len(Split._fields))))
    for label in np.flatnonzero(np.bincount(y[split.train], minlength=len(classes)) == 0):
        remedy = "Try another data.split_seed." if parts is None else "Move some there."
        raise InputError(f"The split has no train row of the class {classes[label]!r}. {remedy}")
    return split


def _encode(source: Source, schema: Schema, rows: np.ndarray, findings: Findings) -> Matrix:
    """The matrix of these ascending rows."""
    if isinstance(source, Numbers):
        matrix = schema.encode(source, findings)
        return matrix if len(rows) == source.rows else matrix[rows[0] : rows[-1] + 1]

    def blocks() -> Iterator[Matrix]:
        done = 0
        for batch in source.batches(schema.columns):
            mine = rows[slice(*np.searchsorted(rows, [done, done + batch.rows]))] - done
            done += batch.rows
            if len(mine):
                yield schema.encode(batch if len(mine) == batch.rows else batch.take(mine), findings)

    shape = len(rows), len(schema.terms) - 1
    if schema.is_sparse:
        return sparse.vstack(list(blocks()), format="csr")
    if isinstance(source, ParquetTable) and 8 * shape[0] * shape[1] > MEMORY_BYTES:
        with tempfile.TemporaryFile() as file:  # nameless, so it vanishes even if the process is killed
            for block in blocks():
                file.write(block.tobytes())
            file.flush()
            return np.asarray(np.memmap(file, float, "r", shape=shape))
    matrix, done = np.empty(shape), 0
    for block in blocks():
        matrix[done : done + len(block)] = block
        done += len(block)
    return matrix
