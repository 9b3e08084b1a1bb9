"""Passes whose matrix stays on the host: a sparse one, the few columns that a lasso uses, or a CPU's wide Hessian.

Only the products are SciPy's or NumPy's, through the same `linear_logits` and `pull_back`. What is computed for
each row is the core's, compiled for the host.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import sparse

from jaxlogreg import model
from jaxlogreg.core import derivatives, losses
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import pack, unpack
from jaxlogreg.runtime import programs, slabs
from jaxlogreg.runtime.blocks import PlacedBlocks
from jaxlogreg.runtime.design import Design, Matrix, Points, dense, with_ones
from jaxlogreg.runtime.placement import HOST_WORKSPACE, Placement

SLAB = 8  # trials in one call, unless there are so few that they go one at a time
SMALL_BLOCK_ROWS = 1024
NEAR_ZERO = 16  # times a column's reach: a centre within this costs about one digit


def trial_logits(block: Matrix, points: Points) -> np.ndarray:
    """The linear logits (trials, outputs, rows) of all the trials, from one product."""
    stacked = unpack(points.reshape(-1, points.shape[-1]))
    return np.reshape(model.linear_logits(stacked, block), (*points.shape[:2], block.shape[0]))


def _pull_back(slopes: np.ndarray, block: Matrix) -> Points:
    stacked = derivatives.pull_back(slopes.reshape(-1, block.shape[0]), block)
    return pack(stacked).reshape(*slopes.shape[:2], -1)


def _grams(block: Matrix, weights: np.ndarray) -> np.ndarray:
    """Σ w·x·xᵀ for each row w of weights, where x begins with the intercept's 1."""
    grams = np.zeros((len(weights), 1 + block.shape[1], 1 + block.shape[1]))
    if sparse.issparse(block):
        columns = block.T.tocsr()
        values = columns.data
        for each, gram in zip(weights, grams, strict=True):
            columns.data = values * each[columns.indices]
            gram[1:, 1:], gram[0, 0] = (columns @ block).toarray(), each.sum()
            gram[0, 1:] = gram[1:, 0] = columns @ np.ones(len(each))
        return grams
    has_weight = weights.any(0)
    block, weights = (block, weights) if has_weight.all() else (block[has_weight], weights[:, has_weight])
    scaled = np.empty_like(block, shape=(len(block), 1 + block.shape[1]))
    for root, gram in zip(np.sqrt(weights), grams, strict=True):
        scaled[:, 0] = root
        np.multiply(block, root[:, None], out=scaled[:, 1:])
        np.matmul(scaled.T, scaled, out=gram)  # BLAS halves the work when both factors are the same array
    return grams


def _slabs_of(trials: int) -> list[slice]:
    step = 1 if 2 * trials <= SLAB else SLAB
    return [slice(start, start + step) for start in range(0, trials, step)]


@cache
def _for_trials(of_rows: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel from the core's `of_rows(z, y, weights, ...)` of one trial."""

    def kernel(observed: Observed, weights: Array, weighting: Array, *logits: Array) -> Any:
        def one(own: Array, linear: Array, *rest: Array) -> Any:
            return of_rows(observed.complete(linear), observed.y, own, *rest)

        return jax.vmap(one)(weights[weighting], *logits)

    return programs.jit(kernel)


class HostPasses:
    """Sums over all rows for each trial. Points have an output for every class, if there are more than two."""

    def __init__(self, design: Design, observed: Observed, weights: np.ndarray, placement: Placement) -> None:
        self._design, self._placement = design, placement
        self._blocks = PlacedBlocks(design, observed, weights, placement)
        few_rows = not design.is_sparse or len(design.held) <= 2 * SMALL_BLOCK_ROWS
        self._size = placement.divisible(SMALL_BLOCK_ROWS if few_rows else design.block_rows)

    def evaluate(self, points: Points, weighting: np.ndarray) -> tuple[np.ndarray, Points]:
        def visit(span: slice, slab: slice, block: Matrix) -> list[np.ndarray]:
            logits = trial_logits(block, points[slab])
            loss, slopes = self._by_row(derivatives.loss_and_slopes, span, weighting[slab], logits)
            return [loss, _pull_back(slopes, block)]

        loss, gradient = self._total(visit, len(points))
        return loss, gradient

    def evaluate_few(self, points: Points, weighting: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, Points]:
        """`evaluate`, for points that are zero outside a few `columns` of a dense table, which is then read once."""
        design = self._design
        narrow, own = design.select(columns), points[..., np.r_[0, 1 + columns]]
        # Centring the sums saves a copy of the rows, unless it would cost them their digits.
        centres_sums = np.all(np.abs(design.centre) <= NEAR_ZERO * design.reach[1:])

        def visit(span: slice) -> tuple[np.ndarray, Points]:
            logits = trial_logits(narrow.block(span), own)
            found = [
                self._by_row(derivatives.loss_and_slopes, span, weighting[slab], logits[slab])
                for slab in _slabs_of(len(points))
            ]
            loss, slopes = map(np.concatenate, zip(*found, strict=True))
            return loss, _pull_back(slopes, design.uncentred(span) if centres_sums else design.block(span))

        loss, gradient = design.fold(visit, size=min(self._size, design.dense_block_rows))
        if centres_sums:
            gradient[..., 1:] -= gradient[..., :1] * design.centre
        return loss, gradient

    def hessian_diagonals(self, points: Points, weighting: np.ndarray) -> Points:
        def visit(span: slice, slab: slice, block: Matrix) -> list[np.ndarray]:
            (variances,) = self._by_row(losses.variances, span, weighting[slab], trial_logits(block, points[slab]))
            return [_pull_back(variances, self._design.squared(self._design.block(span)))]

        return self._total(visit, len(points))[0]

    def hessian_products(self, points: Points, weighting: np.ndarray) -> Callable[[Points, np.ndarray], Points]:
        logits: dict[int, np.ndarray] = {}  # kept, which saves one product of three

        def times(vectors: Points, trials: np.ndarray) -> Points:
            def visit(span: slice, slab: slice, block: Matrix) -> list[np.ndarray]:
                if span.start not in logits:
                    logits[span.start] = trial_logits(block, points)
                both = logits[span.start][trials[slab]], trial_logits(block, vectors[slab])
                (changes,) = self._by_row(derivatives.slope_changes, span, weighting[trials[slab]], *both)
                return [_pull_back(changes, block)]

            return self._total(visit, len(vectors))[0]

        return times

    def hessians(self, points: Points, weighting: np.ndarray) -> np.ndarray:
        every, found = np.arange(self._design.width), []
        for slab in _slabs_of(len(points)):
            found += self.hessians_among(points[slab], weighting[slab], [every] * len(points[slab]))
        return found[0][None] if len(found) == 1 else np.stack(found)  # a lone one is not copied

    def hessians_among(self, points: Points, weighting: np.ndarray, columns: list[np.ndarray]) -> list[np.ndarray]:
        """For each of at most `SLAB` trials, the Hessian over its own columns, outside which its point is zero."""
        shared = reduce(np.union1d, columns)
        design = self._design if len(shared) == self._design.width else self._design.select(shared)
        points = points[..., np.append(0, 1 + shared)]

        def visit(span: slice) -> tuple[np.ndarray, ...]:
            block = design.block(span)
            (by_pair,) = self._by_row(losses.pair_curvatures, span, weighting, trial_logits(block, points))
            if all(len(own) == len(shared) for own in columns):
                return tuple(np.split(_grams(block, by_pair.reshape(-1, block.shape[0])), len(points)))
            return tuple(map(_grams, (block[:, shared.searchsorted(own)] for own in columns), by_pair))

        most_threads = 1 + HOST_WORKSPACE // (8 * len(points) * points[0].size ** 2)  # each holds a sum of its own
        sums = design.fold(visit, size=self._size, threads=min(self._placement.threads, most_threads))
        return list(map(derivatives.join_pairs, sums))

    def group_gradients(self, point: Points, groups: np.ndarray, count: int) -> np.ndarray:
        """(groups, outputs, terms), for one trial under the first weighting."""
        totals = np.zeros((count, *point.shape[1:]))
        for span in self._design.spans(self._size):
            block = self._design.block(span)
            _, (slopes,) = self._by_row(derivatives.loss_and_slopes, span, np.arange(1), trial_logits(block, point))
            present, places = np.unique(groups[span], return_inverse=True)
            for output, own in enumerate(slopes):
                by_group = sparse.csr_array((own, (places, np.arange(len(own)))))
                totals[present, output] += dense(by_group @ with_ones(block))
        return self._design.total(totals)

    def row_variances(self, span: slice, point: Points, weighting: np.ndarray) -> np.ndarray:
        """For one trial, the weighted trace of each row's curvature, over a span of any length."""
        starts = range(span.start, span.stop, self._size)
        parts = [slice(start, min(start + self._size, span.stop)) for start in starts]
        found = (
            self._by_row(losses.variances, at, weighting, trial_logits(self._design.block(at), point)) for at in parts
        )
        return np.concatenate([variances[0].sum(0) for (variances,) in found])

    def _total(self, visit: Callable[[slice, slice, Matrix], list[np.ndarray]], trials: int) -> list[np.ndarray]:
        """One pass: each of the results of `visit`, for every slab of trials, summed over the blocks."""

        def visit_block(span: slice) -> tuple[np.ndarray, ...]:
            block = self._design.block(span)
            found = [visit(span, slab, block) for slab in _slabs_of(trials)]
            return tuple(found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True)))

        return list(self._design.fold(visit_block, size=self._size, threads=self._placement.threads))

    def _by_row(
        self, of_rows: Callable[..., Any], span: slice, weighting: np.ndarray, *logits: np.ndarray
    ) -> list[np.ndarray]:
        """The results of a function of the core, which sees the logits padded to a fixed shape."""
        trials, outputs, rows = logits[0].shape
        slab = 1 if trials == 1 else SLAB
        padded = np.zeros((len(logits), slab, outputs, self._size))
        for place, values in zip(padded, logits, strict=True):
            place[:trials, :, :rows] = values
        own = slabs.padded(weighting, slab, np.int32)
        with jax.enable_x64(True), self._placement.as_default():
            found = _for_trials(of_rows)(*self._blocks.per_row(span, self._size), own, *padded)
        arrays = [np.asarray(each)[:trials] for each in jax.tree.leaves(found)]
        return [each if each.ndim == 1 else each[..., :rows] for each in arrays]
