"""Second derivatives of the likelihood, on the host: whole Hessians, and products with them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from jaxlogreg.design import Matrix, dense, with_ones
from jaxlogreg.exact.passes import Likelihood
from jaxlogreg.metrics import log_probabilities
from jaxlogreg.placement import HOST_WORKSPACE, cores

RowMatrices = Callable[[np.ndarray, slice], np.ndarray]


def block_logits(block: Matrix, points: np.ndarray) -> np.ndarray:
    """(trials, rows, outputs)"""
    flat = points.reshape(-1, points.shape[2])
    logits = flat[:, 1:] @ block.T + flat[:, :1]
    return logits.reshape(*points.shape[:2], -1).transpose(0, 2, 1)


def probabilities(logits: np.ndarray, classes: int) -> np.ndarray:
    """The probability of every class, a baseline included."""
    if 1 < logits.shape[-1] < classes:
        logits = np.concatenate([np.zeros_like(logits[..., :1]), logits], -1)
    return np.exp(log_probabilities(logits))


def row_curvature(logits: np.ndarray, classes: int) -> np.ndarray:
    """diag(h) − h·hᵀ for each row, (..., outputs, outputs), without cancellation where h is near 1."""
    if classes == 2:
        odds = np.exp(-np.abs(logits))
        return (odds / (1 + odds) ** 2)[..., None]
    h, outputs = probabilities(logits, classes), logits.shape[-1]
    pairs = h[..., :, None] * h[..., None, :] * (np.eye(classes) - 1)
    return (pairs - pairs.sum(-1, keepdims=True) * np.eye(classes))[..., -outputs:, -outputs:]


def _grams(block: Matrix, weights: np.ndarray) -> np.ndarray:
    """Xᵀ·diag(w)·X for each row w of weights, which are not negative."""
    if sparse.issparse(block) and 10 * block.nnz < block.shape[0] * block.shape[1]:
        return np.array([dense(block.T @ (block * each[:, None])) for each in weights])
    block = dense(block)
    if len(weights) > 2 * block.shape[1] and block.shape[1] <= 64:
        # With many weightings of few columns, one large product beats many small ones.
        left, right = np.triu_indices(block.shape[1])
        grams = np.empty((len(weights), block.shape[1], block.shape[1]))
        columns = np.ascontiguousarray(block.T)
        grams[:, left, right] = grams[:, right, left] = weights @ (columns[left] * columns[right]).T
        return grams
    scaled = (block * np.sqrt(each)[:, None] for each in weights)
    return np.array([each.T @ each for each in scaled])


def weighted_grams(likelihood: Likelihood, points: np.ndarray, row_matrices: RowMatrices) -> np.ndarray:
    """Σ M ⊗ x·xᵀ over the rows for each trial, where `row_matrices(logits, span)` gives each row's M."""
    trials, outputs, terms = points.shape
    left, right = np.triu_indices(outputs)

    def visit(span: slice) -> tuple[np.ndarray]:
        block = likelihood.design.block(span)
        weights = row_matrices(block_logits(block, points), span)
        weights = weights if outputs == 1 else weights[..., left, right].transpose(0, 2, 1)
        weights, block = weights.reshape(-1, block.shape[0]), with_ones(block)
        if outputs == 1:
            return (_grams(block, weights),)
        parts = [(sign, np.maximum(sign * weights, 0)) for sign in (1, -1)]
        grams = np.zeros((len(weights), terms, terms))
        for sign, part in parts:
            if (used := part.any(1)).any():
                grams[used] += sign * _grams(block, part[used])
        return (grams,)

    rows = max(64, min(likelihood.design.block_rows, 2**17 // (trials * outputs**2)))
    threads = min(cores(), 1 + HOST_WORKSPACE // (8 * trials * (outputs * terms) ** 2))  # each holds its own sum
    (grams,) = likelihood.design.fold(visit, size=None if likelihood.design.is_sparse else rows, threads=threads)
    whole = np.empty((outputs, outputs, trials, terms, terms))
    whole[left, right] = whole[right, left] = grams.reshape(trials, -1, terms, terms).swapaxes(0, 1)
    return whole.transpose(2, 0, 3, 1, 4).reshape(trials, outputs * terms, -1)


def hessians(likelihood: Likelihood, points: np.ndarray, weighting: np.ndarray) -> np.ndarray:
    """The Hessian of each trial's mean loss, over its flattened point."""

    def row_matrices(logits: np.ndarray, span: slice) -> np.ndarray:
        return row_curvature(logits, likelihood.classes) * likelihood.weights[weighting, span, None, None]

    return weighted_grams(likelihood, points, row_matrices)


class HessianProducts:
    """The trials' Hessians as operators on (trials, outputs, terms), for when they are too large to form."""

    def __init__(self, likelihood: Likelihood, points: np.ndarray, weighting: np.ndarray) -> None:
        self._design = likelihood.design
        self._binary = likelihood.classes == 2
        self._rows: dict[int, tuple[np.ndarray, np.ndarray]] = {}

        def visit(span: slice) -> tuple[np.ndarray]:
            block = self._design.block(span)
            logits = block_logits(block, points)
            weights = likelihood.weights[weighting, span, None]
            if self._binary:
                h, variance = logits, weights * row_curvature(logits, 2)[..., 0]
            else:
                h = probabilities(logits, likelihood.classes)[..., -likelihood.outputs :]
                variance = weights * h * (1 - h)
            self._rows[span.start] = h, variance if self._binary else weights * h
            return (_pull_back(self._design.squared_block(span), variance),)

        (self.diagonal,) = self._design.fold(visit)

    def __call__(self, vectors: np.ndarray, trials: np.ndarray) -> np.ndarray:
        def visit(span: slice) -> tuple[np.ndarray]:
            block = self._design.block(span)
            h, factor = self._rows[span.start]
            change = block_logits(block, vectors)
            if not self._binary:
                change = change - np.sum(h[trials] * change, -1, keepdims=True)
            return (_pull_back(block, factor[trials] * change),)

        return self._design.fold(visit)[0]


def _pull_back(block: Matrix, rows: np.ndarray) -> np.ndarray:
    """(trials, outputs, terms) from (trials, rows, outputs): the transpose of `block_logits`."""
    flat = rows.transpose(0, 2, 1).reshape(-1, rows.shape[1])
    return np.column_stack([flat.sum(1), flat @ block]).reshape(len(rows), rows.shape[2], -1)
