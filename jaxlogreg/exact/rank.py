"""Collinear terms, and a well-conditioned basis for terms that are nearly so."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from jaxlogreg.design import Design, Matrix, dense, with_ones
from jaxlogreg.exact import linear
from jaxlogreg.trials import random_rows

COLLINEAR = 1e-7  # a term is dropped if less than this part of it is new
SAMPLE_ROWS = 2000


def typical_sizes(design: Design, weights: np.ndarray) -> np.ndarray:
    """For each term, a median of its sizes other than zero, which an outlier cannot move."""
    sample = _sample(design, weights, 500)
    entries = sparse.csc_array(sample.block(slice(0, sample.rows)))
    columns = np.split(np.abs(entries.data), entries.indptr[1:-1])[: design.width]
    medians = [np.sort(sizes)[(len(sizes) - 1) // 2] if len(sizes) else 0 for sizes in columns]
    return np.where(np.r_[1.0, medians] > 0, np.r_[1.0, medians], design.reach)


def unit_rows(block: Matrix, sizes: np.ndarray) -> Matrix:
    """The rows, with an intercept, on typical sizes and of length 1: then no outlier outweighs the rest."""
    rows = with_ones(block) * (1 / sizes)[None, :]
    rows = rows * (1 / np.sqrt((rows**2).sum(1)))[:, None]
    return rows.tocsr() if sparse.issparse(rows) else rows


def independent_columns(design: Design, weights: np.ndarray) -> np.ndarray:
    """The columns that are not constant, nor combinations of earlier ones, over the rows that have weight."""
    sizes = typical_sizes(design, weights)

    noise = np.r_[0, design.rounding] / sizes
    margin = max(1e-8, 100 * noise.max() ** 2)

    def rows(span: slice) -> Matrix:
        return unit_rows(design.block(span), sizes)[np.flatnonzero(weights[span])]

    sample = _sample(design, weights, SAMPLE_ROWS)
    few = unit_rows(sample.block(slice(0, sample.rows)), sizes)
    # Each test is dearer than the last, and is needed less often.
    if linear.is_definite(dense(few.T @ few), margin):
        return np.arange(design.width)
    (gram,) = design.fold(lambda span: (dense((block := rows(span)).T @ block),), threads=1)
    present = np.flatnonzero(gram.diagonal())
    if linear.is_definite(gram[np.ix_(present, present)], margin):
        return present[1:] - 1

    triangle = _triangle(design, rows)
    kept: list[int] = []
    basis = np.zeros_like(triangle)
    for term, column in enumerate(triangle.T):
        new, known = column, basis[: len(kept)]
        for _ in range(2):  # Gram-Schmidt is accurate when done twice
            new = new - known @ new @ known
        if np.linalg.norm(new) > COLLINEAR * np.linalg.norm(column) + noise[term] * abs(triangle[0, 0]):
            basis[len(kept)] = new / np.linalg.norm(new)
            kept.append(term)
    return np.array(kept[1:], int) - 1


def whitened(design: Design, weights: Callable[[slice], np.ndarray], ridge: np.ndarray | float) -> Design:
    """The design in a basis that is orthonormal under these row weights, by QR, which squares no error."""
    triangle = _triangle(design, lambda span: with_ones(dense(design.block(span))) * np.sqrt(weights(span))[:, None])
    triangle = _stacked(triangle, np.sqrt(ridge) * np.eye(len(triangle)))
    centre = design.centre + triangle[0, 1:] / triangle[0, 0]
    spread = triangle[1:, 1:] / abs(triangle[0, 0])
    flat = np.flatnonzero(spread.diagonal() == 0)
    spread[flat, flat] = 1
    return replace(design, centre=centre, basis=solve_triangular(spread, np.eye(design.width)))


def _sample(design: Design, weights: np.ndarray, size: int) -> Design:
    return design.subsample(random_rows(np.flatnonzero(weights), size))


def _stacked(*parts: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(np.concatenate(parts), mode="r"))


def _triangle(design: Design, rows: Callable[[slice], Matrix]) -> np.ndarray:
    """R of a QR factorisation of all the rows, a block at a time."""

    nothing = np.zeros((design.width + 1,) * 2)
    return design.fold(lambda span: (_stacked(dense(rows(span)), nothing),), _stacked, size=4096, threads=1)[0]
