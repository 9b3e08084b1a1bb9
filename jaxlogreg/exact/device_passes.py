"""Passes over blocks on the devices. Each kernel is a function of the core, mapped over a slab of trials."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxlogreg.core import derivatives, losses
from jaxlogreg.core.rows import Observed, Rows
from jaxlogreg.core.theta import pack, unpack
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.blocks import MOST_BLOCK_ROWS, PlacedBlocks
from jaxlogreg.runtime.design import Design, Points, power_of_two_under
from jaxlogreg.runtime.placement import HOST_WORKSPACE, Placement
from jaxlogreg.runtime.slabs import padded
from jaxlogreg.runtime.stretch import Stretch
from jaxlogreg.runtime.threads import in_threads

# Slabs of trials and blocks of rows come in a few fixed shapes, so a new size seldom compiles anything.
CPU_SLABS = (1, 8, 64)
GPU_SLABS = (1, 16, 256)
SPARE_SLABS = 3  # up to this many calls with one slab are cheaper than one call with the next
DOUBLED_SLABS = 8  # with more of the largest slab than this, one of twice its size repays its compilation
MANY_SLABS = 4  # for each thread: so many are shared out more evenly than a few stretches are
CPU_BLOCK_VALUES = 2**15  # of the matrix, for one trial: a block is read twice, and must stay in a core's cache
CPU_LEAST_ROWS = 8
GPU_BLOCK_VALUES = 2**26
GPU_MATRIX_VALUES = 2**23  # so that most kernels take the same blocks, and only a small last one is padded
GPU_LEAST_ROWS = 1024
SHARED_POINT_TRIALS = 256  # so many at one point repay compiling a kernel that finds their logits once
SHARED_PRODUCT_TERMS = 32  # up to this many terms, the Hessians of many trials are best made together
HESSIAN_VALUES = 2**21  # the most that a CPU holds while it forms the Hessians of one block
HESSIAN_LEAST_ROWS = 64


def each_trial(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that sums `function(rows, point, ...)` of one trial over a stretch, for each of a slab of trials.

    A lone point, which has no axis of trials, serves them all.
    """

    @wraps(function)
    def kernel(stretch: Stretch, *per_trial: Array) -> Any:
        axes = [None if each.ndim == 2 else 0 for each in per_trial]
        of_trials = jax.vmap(function, (Rows(None, None, 0), *axes))  # type: ignore[arg-type]
        return stretch.fold(lambda rows: of_trials(rows, *per_trial))

    return programs.jit(kernel)


@each_trial
def _loss_and_gradient(rows: Rows, point: Array) -> tuple[Array, Array]:
    loss, gradient = derivatives.loss_and_gradient(unpack(point), rows)
    return loss, pack(gradient)


@each_trial
def _hessian_product(rows: Rows, point: Array, vector: Array) -> Array:
    return pack(derivatives.hessian_product(unpack(point), rows, unpack(vector)))


@each_trial
def _hessian_diagonal(rows: Rows, point: Array) -> Array:
    variances = losses.variances(rows.logits(unpack(point)), rows.observed.y, rows.weights)
    return pack(derivatives.pull_back(variances, rows.X**2))


@partial(programs.jit, static_argnums=0)
def _outer_sums(of_pairs: Callable[..., Array], stretch: Stretch, points: Array) -> Array:
    def visit(rows: Rows) -> Array:
        def by_pair(point: Array, weights: Array) -> Array:
            return of_pairs(rows.logits(unpack(point)), rows.observed.y, weights)

        return derivatives.pair_grams(rows.X, jax.vmap(by_pair)(points, rows.weights))

    return jax.vmap(derivatives.join_pairs)(stretch.fold(visit))


class DevicePasses:
    """Sums over all rows for each trial. Points have an output for every class, if there are more than two."""

    def __init__(self, design: Design, observed: Observed, weights: np.ndarray, placement: Placement) -> None:
        self._design, self._placement = design, placement
        self._blocks = PlacedBlocks(design, observed, weights, placement)

    def evaluate(self, points: Points, weighting: np.ndarray) -> tuple[np.ndarray, Points]:
        shapes = self._shapes(points)
        if len(points) >= SHARED_POINT_TRIALS and np.all(points == points[0]):  # as replicates are at their start
            loss, gradient = self._total(lambda stretch: _loss_and_gradient(stretch, points[0]), shapes, weighting)
        else:
            loss, gradient = self._total(_loss_and_gradient, shapes, weighting, points)
        return loss, gradient

    def hessian_diagonals(self, points: Points, weighting: np.ndarray) -> Points:
        return self._total(_hessian_diagonal, self._shapes(points), weighting, points)[0]

    def hessian_products(self, points: Points, weighting: np.ndarray) -> Callable[[Points, np.ndarray], Points]:
        def times(vectors: Points, trials: np.ndarray) -> Points:
            return self._total(_hessian_product, self._shapes(vectors), weighting[trials], points[trials], vectors)[0]

        return times

    def outer_sums(self, of_pairs: Callable[..., Array], points: Points, weighting: np.ndarray) -> np.ndarray:
        """A matrix over the flattened point for each trial, from weights like `losses.pair_curvatures`."""
        return self.second_order_total(partial(_outer_sums, of_pairs), weighting, points)

    def second_order_total(self, kernel: Any, weighting: np.ndarray, points: Points, *more: np.ndarray) -> np.ndarray:
        """The sum of a kernel that works on Hessians, in blocks small enough for them."""
        trials, outputs, terms = points.shape
        pairs = max(1, outputs * (outputs - 1) // 2)
        _, few, many = CPU_SLABS
        slab = many if trials > few and outputs * terms <= SHARED_PRODUCT_TERMS else 1
        values_a_row = slab * pairs + terms * min(slab * pairs, terms // 2 + 1)
        room = HESSIAN_VALUES if self._placement.on_cpu else GPU_BLOCK_VALUES
        fitting = max(HESSIAN_LEAST_ROWS, power_of_two_under(room // values_a_row))
        # Each block adds to the whole matrix, so a wide one needs more rows than a core's cache would hold.
        efficient = min(MOST_BLOCK_ROWS, 2 * power_of_two_under(terms))
        size = min(max(self._block_rows(slab * outputs, self._design.width), efficient), fitting)
        threads = 1 + HOST_WORKSPACE // (8 * trials * (outputs * terms) ** 2)  # each holds a sum of its own
        return self._total(kernel, (slab, size), weighting, points, *more, most_threads=threads, as_dense=True)[0]

    def _total(
        self,
        kernel: Callable[..., Any],
        shapes: tuple[int, int],
        weighting: np.ndarray,
        *per_trial: np.ndarray,
        most_threads: int | None = None,
        as_dense: bool = False,
    ) -> list[np.ndarray]:
        """One pass: each of the kernel's results, summed over the blocks."""
        placement, count = self._placement, len(weighting)
        slab, size = shapes[0], placement.divisible(shapes[1])
        arrays = (weighting.astype(np.int32), *per_trial)
        slabs = [[padded(each[at : at + slab], slab) for each in arrays] for at in range(0, count, slab)]
        with jax.enable_x64(True):
            slabs = slabs if placement.on_cpu else placement.put(slabs)

        threads = min(placement.threads, most_threads or placement.threads)
        by_slab = len(slabs) >= MANY_SLABS * threads

        def run(stretch: Stretch, own: Any, *rest: Any) -> Any:
            with jax.enable_x64(True):
                sums = kernel(stretch._replace(weighting=own), *rest)
            # On a CPU, waiting here keeps one stretch in memory a thread. A GPU is left to run ahead, so that the
            # next stretch is prepared and sent while it works.
            return jax.tree.map(np.asarray, sums) if placement.on_cpu else sums

        def visit(span: slice) -> tuple[Any, ...]:
            stretch = self._blocks.stretch(span, size, keep_sparse=self._design.is_sparse and not as_dense)
            sums = in_threads(lambda trials: run(stretch, *trials), slabs, threads if by_slab else 1)
            return tuple(jax.tree.leaves(sums))

        sums = self._design.fold(visit, size=self._blocks.span_rows(size), threads=1 if by_slab else threads)
        results = len(sums) // len(slabs)
        return [np.concatenate(sums[result::results])[:count] for result in range(results)]

    def _shapes(self, points: Points) -> tuple[int, int]:
        """The number of trials and of rows in one call of a kernel."""
        one, few, many = CPU_SLABS if self._placement.on_cpu else GPU_SLABS
        slab = one if len(points) == 1 else few if len(points) <= SPARE_SLABS * few else many
        slab *= 2 if len(points) > DOUBLED_SLABS * many else 1
        design, logits_a_row = self._design, slab * points.shape[1]
        products_a_row = logits_a_row * design.matrix.nnz // len(design.held) if design.is_sparse else design.width
        return slab, self._block_rows(logits_a_row, products_a_row)

    def _block_rows(self, logits_a_row: int, values_a_row: int) -> int:
        design = self._design
        if self._placement.on_cpu:
            # Many trials make a product that gains more from its size than from the cache.
            in_cache = power_of_two_under(CPU_BLOCK_VALUES * logits_a_row // max(values_a_row, 1))
            return min(design.dense_block_rows, MOST_BLOCK_ROWS, max(CPU_LEAST_ROWS, in_cache))
        fitting = power_of_two_under(GPU_BLOCK_VALUES // max(values_a_row, logits_a_row))
        if not design.is_sparse:
            fitting = min(fitting, power_of_two_under(GPU_MATRIX_VALUES // max(design.width, 1)))
        return max(GPU_LEAST_ROWS, min(fitting, 2 * power_of_two_under(len(design.held) - 1)))
