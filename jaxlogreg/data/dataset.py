"""From data and settings to all that a study needs: matrix, classes, weights, split, and an account of them."""

import tempfile
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.core.rows import Observed
from jaxlogreg.data import infer_schema, readers
from jaxlogreg.data.account import Column, account_of
from jaxlogreg.data.cells import Cells
from jaxlogreg.data.schema import Findings, Rule, Schema
from jaxlogreg.data.table import Numbers, ParquetTable, Source, Table
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import Split, split_rows
from jaxlogreg.runtime import cluster
from jaxlogreg.runtime.design import Design, Matrix

MAX_TABLE_COLUMNS = 100_000
MEMORY_BYTES = 2**29  # a larger matrix from Parquet goes to a temporary file


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    design: Design  # centred
    y: np.ndarray
    weights: np.ndarray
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


class Arrays(NamedTuple):
    """The per-row inputs that came as arrays. Each is None if the settings name its column, or do without it."""

    y: Any = None
    weights: Any = None
    split: Any = None


def prepare(X: Any, arrays: Arrays, settings: Settings) -> Dataset:
    """Read and check the data."""
    data, y = settings.data, arrays.y
    target = data.target or (readers.own_target(X) if y is None else None)
    if (y is None) == (target is None):
        raise InputError("Name the target column once: with --target, data.target, or y.")
    source = readers.read(X, [target] if target else data.features or [], data)
    if source.rows < jax.process_count():
        raise InputError("The data has no rows, or fewer than there are processes.")
    labels, row_weights = _per_row(source, target, y, "y"), _row_weights(source, data.weights, arrays.weights)
    is_matrix = isinstance(source, Numbers)
    if is_matrix and not labels.is_text and labels.gaps.any():
        labels.refuse(labels.gaps, "is not a label. Remove the row.")
    names = _feature_names(source, data, target)
    columns, complete = _survey(source, names, data)

    rows = np.flatnonzero(~labels.gaps & (row_weights > 0) & (complete | (data.missing != "drop")))
    if len(rows) < jax.process_count():
        raise InputError("No row is left to fit: each lacks a label, a weight or, with missing = 'drop', a value.")
    classes, y = infer_schema.learn_classes(labels, rows, data.positive)
    if len(classes) > 2 and settings.values("threshold") != [0.5]:
        raise InputError("model.threshold affects no trial: with more than two classes, the likeliest is predicted.")
    has_own_split = data.split is not None or arrays.split is not None
    if not has_own_split:
        split = split_rows(y[rows], data.validation, data.test, data.split_seed)
    else:
        split = _own_split(_per_row(source, data.split, arrays.split, "split"), rows, y[rows], classes)
    rules = _learn_rules(source, columns, rows[split.train], row_weights, y)
    decimal: Any = source.decimal if isinstance(source, Table) and source.from_text else None
    schema = Schema(labels.name, classes, list(rules) or names, rules, decimal)
    account = account_of(schema, labels, y[rows], split, columns)

    if is_matrix:  # taking rows out would copy an array that may be larger than memory, so no part uses them
        split, rows = Split(*(rows[part] for part in split)), np.arange(source.rows)
    # Among processes, a sweep shares out its trials, and an exact fit its rows.
    held, findings = range(len(rows)) if settings.descent else cluster.share(len(rows)), Findings()
    with cluster.sharing_errors():
        matrix = _encode(source, schema, rows[held.start : held.stop], findings)
    account["notes"] += findings.about_levels()
    design = Design.of(matrix, held, len(rows)).centred(split.train)
    can_be_read_again = data.source is not None and all(array is None for array in arrays)
    return Dataset(schema, design, y[rows], row_weights[rows], split, rows, account, has_own_split, can_be_read_again)


def _per_row(source: Source, name: str | None, values: Any, role: str) -> Cells:
    if name:
        return source.cells(name)
    name = str(getattr(values, "name", None) or role)  # a Series knows its own
    values = readers.column(values, role)
    if len(values) != source.rows:
        raise InputError(f"X has {source.rows:,} rows, but {role} has {len(values):,}. The shapes must match.")
    return Table(pa.table({name: values})).cells(name)


def _row_weights(source: Source, name: str | None, values: Any) -> np.ndarray:
    if name is None and values is None:
        return np.ones(source.rows)
    cells = _per_row(source, name, values, "weights")
    weights = cells.numbers()
    if (wrong := ~(weights >= 0)).any():
        cells.refuse(wrong, "is not a weight. Give every row a number, 0 or more.")
    if not weights.any():
        raise InputError("Every row weight is zero. Give some rows a positive weight.")
    return weights


def _own_split(cells: Cells, rows: np.ndarray, y: np.ndarray, classes: list[Any]) -> Split:
    """The parts that the user has named for `rows`."""
    part, _ = cells.places(list(Split._fields))
    if (wrong := np.isin(np.arange(len(part)), rows[part[rows] < 0])).any():
        cells.refuse(wrong, "names no part of the split. Write train, validation or test.")
    split = Split(*(np.flatnonzero(part[rows] == number) for number in range(len(Split._fields))))
    for label in np.setdiff1d(np.arange(len(classes)), y[split.train]):
        raise InputError(f"The split has no train row of the class {classes[label]!r}. Move some there.")
    return split


def _feature_names(source: Source, data: Data, target: str | None) -> list[str]:
    reserved = [name for name in (target, data.weights, data.split) if name and source.has(name)]
    excluded = {source.find(name) for name in (*reserved, *data.exclude)}
    names = list(dict.fromkeys(map(source.find, data.features))) if data.features else source.names
    if data.features and (clash := excluded.intersection(names)):
        raise InputError(
            f"{min(clash)!r} is in data.features, but is also the target, the weights, the split or excluded."
        )
    if not (names := [name for name in names if name not in excluded]):
        raise InputError("The data has no column to predict from.")
    return names


def _survey(source: Source, names: list[str], data: Data) -> tuple[list[Column], np.ndarray]:
    """What each column of a table is, and the rows that have no gap in those that are used."""
    columns: list[Column] = []
    complete, categorical = np.ones(source.rows, bool), {source.find(name) for name in data.categorical}
    if isinstance(source, Numbers):
        if categorical:
            raise InputError("data.categorical needs a table with named columns, not an array or a libsvm file.")
        return columns, complete
    if len(names) > MAX_TABLE_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns; the limit is {MAX_TABLE_COLUMNS:,}. Pass an array.")
    if idle := categorical.difference(names):
        raise InputError(f"{min(idle)!r} is in data.categorical, but is not a feature. Remove it there.")
    for cells in map(source.cells, names):
        kind, reason = ("category", None) if cells.name in categorical else infer_schema.kind_of(cells)
        columns.append(Column(cells.name, kind, int(cells.gaps.sum()), None if data.features else reason))
        if not columns[-1].left_out:
            complete &= ~infer_schema.gaps_of(cells, kind)
    if all(column.left_out for column in columns):
        reasons = "".join(f" {column.name!r}: {column.left_out}." for column in columns[:10])
        raise InputError(f"The data has no usable column to predict from.{reasons} List some in data.features.")
    return columns, complete


def _learn_rules(
    source: Source, columns: list[Column], training: np.ndarray, weights: np.ndarray, y: np.ndarray
) -> dict[str, Rule]:
    """The rule of each column that is used. What is found on the way is noted in `columns`."""
    rules = {}
    for column in (column for column in columns if not column.left_out):
        rule, values = infer_schema.learn_rule(source.cells(column.name), column.kind, training, weights[training])
        column.levels, column.gives_away = len(rule.levels), infer_schema.gives_away(values, y[training])
        rules[column.name] = rule
    return rules


def _encode(source: Source, schema: Schema, rows: np.ndarray, findings: Findings) -> Matrix:
    """The matrix of these ascending rows."""
    if isinstance(source, Numbers):
        matrix = schema.encode(source, findings)
        return matrix if len(rows) == source.rows else matrix[rows[0] : rows[-1] + 1]

    def blocks() -> Any:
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
