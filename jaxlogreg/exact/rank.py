"""Which terms are collinear. This needs the rows and no model, and is decided on the host, by QR where it is close."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from jaxlogreg.core import plan
from jaxlogreg.runtime.design import Design, Matrix, as_terms, dense, random_rows
from jaxlogreg.runtime.host_matrix import gram

COLLINEAR = 1e-7  # a term is dropped if less than this part of it is new
CLEARLY_INDEPENDENT = 1e-8  # an eigenvalue of the correlations that the rounding of a Gram matrix cannot fake
NOISE_MARGIN = 100  # nor may the rounding of the values themselves come within this factor of it


def typical_sizes(design: Design, weights: np.ndarray) -> np.ndarray:
    """For each term, a median of its sizes other than zero, which an outlier cannot move."""
    sample = _sample(design, weights, plan.MEDIAN_ROWS)
    medians = np.append(1.0, _medians_of_sizes(sample.block(slice(0, sample.rows))))
    return np.where(medians > 0, medians, design.largest)


def _medians_of_sizes(block: Matrix) -> np.ndarray:
    """Of each column's sizes other than zero, or 0 if it has none."""
    if not sparse.issparse(block):
        sizes = np.sort(np.abs(block), axis=0)
        middles = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2  # the zeros come first
        return np.asarray(sizes[middles, np.arange(block.shape[1])])
    _, columns, values = sparse.find(block)
    sizes = np.abs(values)[np.lexsort((np.abs(values), columns))]
    counts = np.bincount(columns, minlength=block.shape[1])
    return np.where(counts > 0, np.append(sizes, 0)[counts.cumsum() - 1 - counts // 2], 0)


def unit_rows(design: Design, span: slice, sizes: np.ndarray) -> Matrix:
    """The rows' terms, on typical sizes and of length 1: then no outlier outweighs the rest."""
    rows = as_terms(design.block(span), design.has_intercept) * (1 / sizes)[None, :]
    lengths = np.sqrt((rows**2).sum(1))
    rows = rows * (1 / np.where(lengths > 0, lengths, 1))[:, None]
    return rows.tocsr() if sparse.issparse(rows) else rows


def independent_columns(design: Design, weights: np.ndarray) -> np.ndarray:
    """The columns that are not constant, nor combinations of earlier ones, over the rows that have weight."""
    sizes = typical_sizes(design, weights)
    noise = np.r_[0, design.rounding] / sizes
    margin = max(CLEARLY_INDEPENDENT, NOISE_MARGIN * noise.max() ** 2)

    def rows(span: slice) -> Matrix:
        return unit_rows(design, span, sizes)[np.flatnonzero(weights[span])]

    # Each test is dearer than the last, and is needed less often.
    sample = _sample(design, weights, plan.RANK_ROWS)
    (products,) = sample.fold(lambda span: (gram(unit_rows(sample, span, sizes)),), size=plan.RANK_ROWS // 2)
    products[0, 0] += not design.has_intercept  # the idle term is independent of all the others
    if _are_independent(products, margin):
        return np.arange(design.width)
    (products,) = design.fold(lambda span: (gram(rows(span)),), threads=1)
    products[0, 0] += not design.has_intercept
    present = np.flatnonzero(products.diagonal())
    if _are_independent(products[np.ix_(present, present)], margin):
        return present[1:] - 1
    return _new_terms(triangle(design, rows), noise)[1:] - 1


def triangle(design: Design, rows: Callable[[slice], Matrix]) -> np.ndarray:
    """R of a QR factorisation of all the rows, a block at a time. An idle intercept gets a row of its own."""
    nothing = np.zeros((design.width + 1,) * 2)

    def visit(span: slice) -> tuple[np.ndarray]:
        return (joint_triangle(dense(rows(span)), nothing),)

    (found,) = design.fold(visit, joint_triangle, size=plan.QR_BLOCK_ROWS, threads=1)
    return found if design.has_intercept else joint_triangle(np.eye(1, design.width + 1), found)


def joint_triangle(*parts: np.ndarray) -> np.ndarray:
    """R of the parts, one above another."""
    return np.asarray(np.linalg.qr(np.concatenate(parts), mode="r"))


def _new_terms(factor: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The terms that add more to the earlier ones than their own rounding could."""
    kept: list[int] = []
    basis = np.zeros_like(factor)
    for term, column in enumerate(factor.T):
        new, known = column, basis[: len(kept)]
        for _ in range(2):  # Gram-Schmidt is accurate when done twice
            new = new - known @ new @ known
        if np.linalg.norm(new) > COLLINEAR * np.linalg.norm(column) + noise[term] * abs(factor[0, 0]):
            basis[len(kept)] = new / np.linalg.norm(new)
            kept.append(term)
    return np.array(kept, int)


def _are_independent(products: np.ndarray, margin: float) -> bool:
    """Whether every eigenvalue exceeds `margin`, once the columns have equal lengths."""
    _, failed = lapack.dpotrf(products - margin * np.diag(products.diagonal()))
    return not failed and bool(np.isfinite(products).all())


def _sample(design: Design, weights: np.ndarray, size: int) -> Design:
    return design.subsample(random_rows(np.flatnonzero(weights), size))
