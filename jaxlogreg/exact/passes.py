"""One pass over the rows: the loss and its gradient for many trials at once."""

import threading
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg import losses
from jaxlogreg.design import Design
from jaxlogreg.placement import Placement, aligned

CPU_RESIDENT_BYTES = 96 * 2**20  # beyond this, blocks are centred afresh in each pass
GPU_BLOCK_VALUES = 2**26


@jax.jit
def _row_terms(logits: Array, y: Array, weights: Array, weighting: Array) -> tuple[Array, Array]:
    """Each trial's summed loss, and the weighted residuals, from logits (trials, outputs, rows)."""
    weights = weights[weighting]
    y = jnp.broadcast_to(y, weights.shape)
    if logits.shape[1] == 1:
        z = logits[:, 0]
        residuals = losses.residual(z, y)[:, None]
    else:
        z = jnp.moveaxis(logits, 1, -1)
        residuals = jnp.moveaxis(losses.residual(z, y), -1, 1)
    return jnp.sum(weights * losses.cross_entropy(z, y), 1), weights[:, None] * residuals


@jax.jit
def _dense_terms(
    coef: Array, intercept: Array, weighting: Array, X: Array, y: Array, weights: Array
) -> tuple[Array, Array]:
    """`coef` has a row for each output of each trial. The gradient comes in the same rows, intercept first."""
    logits = coef @ X.T
    if len(coef) <= 8:  # XLA would fuse so thin a product into a loop that is half as fast
        logits = jax.lax.optimization_barrier(X @ coef.T).T
    loss, residuals = _row_terms((logits + intercept).reshape(len(weighting), -1, len(y)), y, weights, weighting)
    residuals = jax.lax.optimization_barrier(residuals.reshape(logits.shape))
    return loss, jnp.concatenate([residuals.sum(1, keepdims=True), residuals @ X], 1)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Labelled rows under several weightings, each of which sums to 1.

    A point is (outputs, terms), with the intercept first. With fewer outputs than classes, the first
    class is the baseline.
    """

    design: Design
    y: np.ndarray
    classes: int
    outputs: int
    weights: np.ndarray
    placement: Placement = field(default_factory=Placement.current)
    _resident: dict[tuple[int, int], Any] = field(default_factory=dict, init=False)

    def evaluate(self, points: np.ndarray, weighting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean loss (trials,) and its gradient at each trial's point, under its weighting."""
        count = len(points)
        absent = int(1 < self.outputs < self.classes)  # softmax needs the baseline's logit of 0
        slab, size = self._shapes(count)
        # Blocks and slabs of trials come in a few fixed shapes, so a new size compiles nothing.
        points = np.pad(points, ((0, -count % slab), (absent, 0), (0, 0)))
        weighting = np.pad(weighting, (0, -count % slab)).astype(np.int32)
        flat = points.reshape(-1, slab * points.shape[1], points.shape[2])
        slabs = [
            (each[:, 1:], each[:, :1], group) for each, group in zip(flat, weighting.reshape(-1, slab), strict=True)
        ]
        with jax.enable_x64(True):
            placed = [] if self.design.is_sparse else self.placement.put(slabs)

        scratch = threading.local()

        def visit_dense(span: slice) -> tuple[Any, ...]:
            block = self._rows(span, size, scratch), *self._labels(span, size)
            sums = [part for trials in placed for part in _dense_terms(*trials, *block)]
            # On a CPU, waiting here keeps one block in memory a thread. A GPU is left to run ahead.
            return tuple(map(np.asarray, sums)) if self.placement.on_cpu else tuple(sums)

        def visit_sparse(span: slice) -> tuple[Any, ...]:
            X, sums = self.design.block(span), []
            for coef, intercept, group in slabs:
                logits = np.zeros((len(coef), size))
                logits[:, : X.shape[0]] = coef @ X.T + intercept
                loss, residuals = _row_terms(logits.reshape(slab, -1, size), *self._labels(span, size), group)
                rows = np.asarray(residuals).reshape(logits.shape)[:, : X.shape[0]]
                sums += [np.asarray(loss), np.column_stack([rows.sum(1), rows @ X])]
            return tuple(sums)

        visit = visit_sparse if self.design.is_sparse else visit_dense
        sums = self.design.fold(visit, size=size, threads=self.placement.threads)
        return np.concatenate(sums[::2])[:count], np.concatenate(sums[1::2]).reshape(points.shape)[:count, absent:]

    def _shapes(self, trials: int) -> tuple[int, int]:
        """The number of trials and of rows in one call of the kernel."""
        if self.design.is_sparse:
            slab, size = 1 if trials <= 4 else 8, self.design.block_rows
        elif self.placement.on_cpu:
            slab = 1 if trials == 1 else 8 if trials <= 24 else 64
            size = min(self.design.block_rows, 2048 if slab * self.outputs <= 16 else 1024)
        else:
            slab = 1 if trials == 1 else 16 if trials <= 32 else 256
            most = GPU_BLOCK_VALUES // max(self.design.width, 256 * self.outputs)
            size = max(1024, 2 ** min(most.bit_length() - 1, (len(self.design.held) - 1).bit_length()))
        return slab, self.placement.divisible(size)

    def _rows(self, span: slice, size: int, scratch: threading.local) -> Any:
        """A dense block on the devices, padded with zeros. All likelihoods of one design share those that stay."""
        key, rows = (span.start, size, self.placement), span.stop - span.start
        if key in self.design.cache:
            return self.design.cache[key]
        stays = self._has_room_for(self.design.width)
        if stays or not self._reads_in_place or not hasattr(scratch, "block"):
            scratch.block = aligned((size, self.design.width))  # reusing a thread's buffer keeps it in the cache
        self.design.block(span, out=scratch.block[:rows])
        scratch.block[rows:] = 0
        placed = scratch.block if self._reads_in_place else self.placement.put(scratch.block, split=0)
        return self.design.cache.setdefault(key, placed) if stays else placed

    def _labels(self, span: slice, size: int) -> tuple[Any, Any]:
        """A block's labels and weights on the devices, padded with rows of no weight."""
        if (span.start, size) in self._resident:
            return self._resident[span.start, size]
        rows, groups = span.stop - span.start, len(self.weights)
        slots = next((few for few in (1, 8, 64) if groups <= few), groups + -groups % 256)
        y, weights = aligned((size,)), aligned((slots, size))
        y[:rows], weights[:groups, :rows] = self.y[span], self.weights[:, span]
        y[rows:], weights[:, rows:] = 0, 0
        placed = (y, weights) if self._reads_in_place else (self.placement.put(y, 0), self.placement.put(weights, 1))
        return self._resident.setdefault((span.start, size), placed) if self._has_room_for(slots) else placed

    @property
    def _reads_in_place(self) -> bool:
        """A lone CPU device reads aligned arrays where they lie, which is quicker than handing them over."""
        return self.placement.on_cpu and len(self.placement.devices) == 1

    def _has_room_for(self, values_a_row: int) -> bool:
        room = CPU_RESIDENT_BYTES if self.placement.on_cpu else 4 * self.placement.workspace
        return 8 * len(self.design.held) * values_a_row <= room
