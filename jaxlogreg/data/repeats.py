"""Rows that recur: as the cells of a table of counts, or as copies that would leak into held-out scores."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.data import vectors
from jaxlogreg.data.readers import Source
from jaxlogreg.data.table import Numbers
from jaxlogreg.runtime.design import Design, Matrix, dense, random_rows

COMPARED_ROWS, COMPARED_COLUMNS = 100_000, 50
MANY_REPEATS = 0.3  # of the held-out rows
BEYOND_CHANCE = 5  # times the share that independent columns would give
MOSTLY = 0.5  # of the rows
UNLIKELY = 1e-3  # a probability


def patterns(source: Source, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """A number for each of the rows, which those that agree in all these columns share."""
    if isinstance(source, Numbers):
        used = np.flatnonzero(np.isin(source.names, names))
        design = Design.of(source.matrix).select(used) if len(used) < len(source.names) else Design.of(source.matrix)
        (fingerprints,) = design.fold(lambda span: (_fingerprints(design.uncentred(span)),), np.append)
        return np.unique(fingerprints[rows], return_inverse=True)[1]
    numbers = np.zeros(len(rows), np.int64)
    for name in names:
        values = _scalars(source, name).combine_chunks().dictionary_encode("encode")
        codes = values.indices.to_numpy()[rows]
        distinct, numbers = np.unique(numbers * len(values.dictionary) + codes, return_inverse=True)
        if len(distinct) == len(rows):
            break
    return numbers


def _scalars(source: Source, name: str) -> pa.ChunkedArray:
    """A column's values, with one number for each vector."""
    if (width := source.vector_widths.get(name)) is None:
        return source.cells(name).values
    return pa.chunked_array(
        _fingerprints(vectors.as_matrix(each.cells(name), width)) for each in source.batches([name])
    )


def are_tabulated(patterns: np.ndarray, y: np.ndarray) -> bool:
    """Whether the same predictors recur under different labels, never under one label, and not by accident.

    Among single observations, two that happen to have the same predictors often have the same label too.
    """
    if len(np.unique(patterns * (y.max() + 1) + y)) < len(y):
        return False
    sizes = np.bincount(patterns)
    labels_differ = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    return bool(sizes[sizes > 1].sum() >= MOSTLY * len(y) or labels_differ ** np.sum(sizes > 1) < UNLIKELY)


def about_repeats(design: Design, parts: Sequence[np.ndarray], scored: slice, name: str) -> list[str]:
    if not (share := repeated_share(design, parts, scored)):
        return []
    return [
        f"{share:.0%} of the {name} rows repeat a training row, far more than by chance, so the {name} scores flatter "
        "the model. If they are rows of one subject, name its column in data.groups."
    ]


def repeated_share(design: Design, parts: Sequence[np.ndarray], scored: slice) -> float:
    """How much of the `scored` parts is copies of the other parts' rows, if that is far beyond chance. Else 0."""
    part_of = np.full(design.rows, -1)
    for number, rows in enumerate(parts):
        part_of[rows] = number
    rows = random_rows(np.flatnonzero(part_of >= 0), COMPARED_ROWS)
    part = part_of[rows]
    is_scored = np.isin(part, np.arange(len(parts))[scored])
    if not is_scored.any():
        return 0.0

    def repeated(values: np.ndarray) -> float:
        _, pattern = np.unique(_fingerprints(values), return_inverse=True)
        a_part = np.zeros(len(rows), int)
        a_part[pattern] = part
        is_divided = np.bincount(pattern, part != a_part[pattern]) > 0
        return float(is_divided[pattern[is_scored]].mean())

    random = np.random.default_rng(0)
    values = _some_columns(design, rows, random)
    share = repeated(values)
    is_chance = share < MANY_REPEATS or share < BEYOND_CHANCE * repeated(random.permuted(values, axis=0))
    return 0.0 if is_chance else share


def _some_columns(design: Design, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few random columns of these rows or, of a sparse matrix, the fullest."""
    if not design.is_sparse:
        return design.select(np.sort(random.permutation(design.width)[:COMPARED_COLUMNS])).take_columns(rows)
    sample = design.take(rows)
    return dense(sample[:, np.argsort(np.bincount(sample.indices, minlength=design.width))[-COMPARED_COLUMNS:]])


def _fingerprints(rows: Matrix) -> np.ndarray:
    """Equal rows get equal numbers, and others almost never. BLAS might round two equal rows differently."""
    factors = np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    return np.asarray(rows @ factors if sparse.issparse(rows) else np.sum(np.asarray(rows) * factors, 1))
