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
            block = self._block(span, size, scratch)
            sums = [part for trials in placed for part in _dense_terms(*trials, *block)]
            # On a CPU, waiting here keeps one block in memory a thread. A GPU is left to run ahead.
            return tuple(map(np.asarray, sums)) if self.placement.on_cpu else tuple(sums)

        def visit_sparse(span: slice) -> tuple[Any, ...]:
            X, sums = self.design.block(span), []
            for coef, intercept, group in slabs:
                logits = np.zeros((len(coef), size))
                logits[:, : X.shape[0]] = coef @ X.T + intercept
                loss, residuals = _row_terms(
                    logits.reshape(slab, -1, size), *self._block(span, size, scratch)[1:], group
                )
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

    def _block(self, span: slice, size: int, scratch: threading.local) -> list[Any]:
        """A dense block, its labels and its weights on the devices, padded with rows of no weight."""
        if (span.start, size) in self._resident:
            return self._resident[span.start, size]
        rows, groups = span.stop - span.start, len(self.weights)
        room_for = next((few for few in (1, 8, 64) if groups <= few), groups + -groups % 256)
        shapes = [(size, 0 if self.design.is_sparse else self.design.width), (size,), (room_for, size)]
        room = CPU_RESIDENT_BYTES if self.placement.on_cpu else 4 * self.placement.workspace
        stays = 8 * len(self.design.held) * (shapes[0][1] + 1 + room_for) <= room
        # A lone CPU device reads aligned arrays where they lie, and fastest if a thread reuses its own.
        in_place = self.placement.on_cpu and len(self.placement.devices) == 1
        if stays or not in_place or not hasattr(scratch, "buffers"):
            scratch.buffers = [aligned(shape) for shape in shapes]
        X, y, weights = block = scratch.buffers
        if X.size:
            self.design.block(span, out=X[:rows])
        y[:rows], weights[:groups, :rows] = self.y[span], self.weights[:, span]
        X[rows:], y[rows:], weights[:, rows:] = 0, 0, 0
        if not in_place:
            block = [*self.placement.put([X, y], split=0), self.placement.put(weights, split=1)]
        return self._resident.setdefault((span.start, size), block) if stays else block
