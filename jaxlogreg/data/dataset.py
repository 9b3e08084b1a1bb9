"""From data and settings to all that a study needs: matrix, classes, weights, split, and an account of them."""

import tempfile
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg import cluster
from jaxlogreg.data import learning, readers
from jaxlogreg.data.schema import Findings, Kind, Schema
from jaxlogreg.data.table import Numbers, ParquetTable, Source, Table
from jaxlogreg.design import Design, Matrix
from jaxlogreg.errors import InputError, listing
from jaxlogreg.settings import Settings
from jaxlogreg.trials import Split, split_rows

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

    @property
    def classes(self) -> int:
        return len(self.schema.classes)

    @property
    def training_weights(self) -> np.ndarray:
        """The row weights, and 0 outside the training rows."""
        weights = np.zeros(len(self.y))
        weights[self.split.train] = self.weights[self.split.train]
        return weights


def prepare(X: Any, y: Any, weights: Any, settings: Settings) -> Dataset:
    """Read and check the data. `y` and `weights` are arrays, or None if the settings name their columns."""
    data = settings.data
    target = data.target or (readers.own_target(X) if y is None else None)
    if (y is None) == (target is None):
        raise InputError("Name the target column once: with --target, data.target, or y.")
    source = readers.read(X, [target] if target else data.features or [], data)
    if not source.rows:
        raise InputError("The data has no rows.")
    labels = _per_row(source, target, y, "y")
    weight_cells = _per_row(source, data.weights, weights, "weights") if data.weights or weights is not None else None
    row_weights = _row_weights(weight_cells, source.rows)
    if y is not None and isinstance(source, Numbers) and not labels.is_text and labels.gaps.any():
        labels.refuse(labels.gaps, "is not a label. Remove the row.")
    reserved = [
        name for name in (target, data.weights) if name and not (isinstance(source, Numbers) and source.extra.has(name))
    ]
    names = _feature_names(source, settings, reserved)

    is_matrix = isinstance(source, Numbers) and not data.categorical
    kinds, described, complete = ({}, [], True) if is_matrix else _survey(source, names, settings)
    usable = ~labels.gaps & (row_weights > 0) & (complete if data.missing == "drop" else True)
    rows = np.flatnonzero(usable)
    if not len(rows):
        raise InputError(
            f"No row is left to fit: each lacks a label, a weight or, with missing = {data.missing!r}, a value."
        )
    classes, y = learning.learn_classes(labels, rows, data.positive)
    if len(classes) > 2 and settings.values("threshold") != [0.5]:
        raise InputError("model.threshold affects no trial: with more than two classes, the likeliest is predicted.")
    split = split_rows(y[rows], data.validation, data.test, data.split_seed)

    rules = {}
    for entry in (entry for entry in described if entry["name"] in kinds):
        name, training = entry["name"], rows[split.train]
        rules[name], values = learning.learn_rule(source.cells(name), kinds[name], training, row_weights[training])
        entry.update(levels=len(rules[name].levels), gives_away=learning.gives_away(values, y[training]))
    schema = Schema(labels.name, classes, list(rules) if described else names, rules)
    if len(schema.terms) == 1 and not described:
        raise InputError("The data has no column to predict from.")

    counts = {
        "rows_used": len(rows),
        "classes": dict(zip(map(str, classes), np.bincount(y[rows]).tolist(), strict=True)),
    }
    if is_matrix:  # taking rows out would copy an array that may be larger than memory, so no part uses them
        split, rows = Split(*(rows[part] for part in split)), np.arange(source.rows)

    # Sweeps split their trials among processes, and exact fits their rows.
    if len(rows) < jax.process_count():
        raise InputError("There are more processes than rows. Use fewer.")
    held = range(len(rows)) if settings.descent else cluster.share(len(rows))
    findings = Findings()
    with cluster.sharing_errors():
        matrix = _encode(source, schema, rows[held.start : held.stop], findings)
    account = {
        "rows_read": source.rows,
        **counts,
        "rows_without_label": int(labels.gaps.sum()),
        "split": {part: len(members) for part, members in split._asdict().items()},
        "target": labels.name,
        "positive": classes[1] if len(classes) == 2 else None,
        "terms": len(schema.terms),
        "columns": described,
        "notes": _notes(described) + findings.about_levels(),
    }
    design = Design.of(matrix, held, len(rows)).centred(split.train)
    return Dataset(schema, design, y[rows], row_weights[rows], split, rows, account)


def _notes(described: list[dict[str, Any]]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(entry["left_out"] for entry in described if entry["left_out"]):
        names = [entry["name"] for entry in described if entry["left_out"] == reason]
        notes.append(f"Left out ({reason}): {listing(names)}. To use a column anyway, list it in data.features.")
    if names := [entry["name"] for entry in described if entry.get("gives_away")]:
        notes.append(f"Alone, {listing(names)} almost gives the target away. If that is a leak, exclude it.")
    return notes


def _per_row(source: Source, name: str | None, values: Any, role: str) -> Any:
    if name:
        return source.cells(name)
    values = readers.column(values, role)
    if len(values) != source.rows:
        raise InputError(f"X has {source.rows:,} rows, but {role} has {len(values):,}. The shapes must match.")
    return Table(pa.table({role: values})).cells(role)


def _row_weights(cells: Any, rows: int) -> np.ndarray:
    if cells is None:
        return np.ones(rows)
    weights = cells.numbers()
    if (wrong := ~(weights >= 0)).any():
        cells.refuse(wrong, "is not a weight. Give every row a number, 0 or more.")
    if not weights.any():
        raise InputError("Every row weight is zero. Give some rows a positive weight.")
    return weights


def _feature_names(source: Source, settings: Settings, reserved: list[str]) -> list[str]:
    data = settings.data
    excluded = {source.find(name) for name in (*reserved, *data.exclude)}
    if data.features is None:
        return [name for name in source.names if name not in excluded] if excluded else source.names
    names = list(dict.fromkeys(map(source.find, data.features)))
    if clash := excluded.intersection(names):
        raise InputError(f"{min(clash)!r} is in data.features, but is also the target, the weights or excluded.")
    return names


def _survey(
    source: Source, names: list[str], settings: Settings
) -> tuple[dict[str, Kind], list[dict[str, Any]], np.ndarray]:
    """The kinds of the usable columns, a description of every column, and the rows that have no gap."""
    if isinstance(source, Numbers):
        raise InputError("data.categorical needs a table with named columns, not an array or a libsvm file.")
    if len(names) > MAX_TABLE_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns; the limit is {MAX_TABLE_COLUMNS:,}. Pass an array.")
    categorical = {source.find(name) for name in settings.data.categorical}
    if idle := categorical.difference(names):
        raise InputError(f"{min(idle)!r} is in data.categorical, but is not a feature. Remove it there.")
    kinds: dict[str, Kind] = {}
    described, complete = [], np.ones(source.rows, bool)
    for name in names:
        cells = source.cells(name)
        kind, reason = ("category", None) if name in categorical else learning.kind_of(cells)
        if settings.data.features or not reason:
            kinds[name], reason = kind, None
            complete &= ~learning.gaps_of(cells, kind)
        described.append({"name": name, "kind": kind, "gaps": int(cells.gaps.sum()), "left_out": reason})
    if not kinds:
        reasons = "".join(f" {entry['name']!r}: {entry['left_out']}." for entry in described[:10])
        raise InputError(f"The data has no usable column to predict from.{reasons} List some in data.features.")
    return kinds, described, complete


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
