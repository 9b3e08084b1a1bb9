"""One pass over the rows: the loss and its gradient for many trials at once."""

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
def _dense_terms(points: Array, X: Array, y: Array, weights: Array, weighting: Array) -> tuple[Array, Array]:
    trials, outputs, terms = points.shape
    flat = points.reshape(-1, terms)
    logits = flat[:, 1:] @ X.T + flat[:, :1]
    loss, residuals = _row_terms(logits.reshape(trials, outputs, -1), y, weights, weighting)
    residuals = residuals.reshape(trials * outputs, -1)
    gradient = jnp.concatenate([residuals.sum(1, keepdims=True), residuals @ X], 1)
    return loss, gradient.reshape(points.shape)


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
        slabs = [slice(start, start + slab) for start in range(0, count, slab)]
        with jax.enable_x64(True):
            groups = [self.placement.put(weighting[each]) for each in slabs]
            placed = [] if self.design.is_sparse else [self.placement.put(points[each]) for each in slabs]

        def visit_dense(span: slice) -> tuple[Any, ...]:
            block = self._block(span, size)
            sums = [
                part
                for at, group in zip(placed, groups, strict=True)
                for part in _dense_terms(at, *block, group)
            ]
            # On a CPU, waiting here keeps one block in memory a thread. A GPU is left to run ahead.
            return tuple(map(np.asarray, sums)) if self.placement.on_cpu else tuple(sums)

        def visit_sparse(span: slice) -> tuple[Any, ...]:
            X, sums = self.design.block(span), []
            for each, group in zip(slabs, groups, strict=True):
                flat = points[:count][each].reshape(-1, points.shape[2])
                logits = np.zeros((slab * points.shape[1], size))
                logits[: len(flat), : X.shape[0]] = (X @ flat[:, 1:].T).T + flat[:, :1]
                loss, residuals = _row_terms(logits.reshape(slab, -1, size), *self._block(span, size), group)
                rows = np.asarray(residuals).reshape(-1, size)[: len(flat), : X.shape[0]]
                gradient = np.column_stack([rows.sum(1), rows @ X])
                sums += [np.asarray(loss), gradient.reshape(-1, *points.shape[1:])]
            return tuple(sums)

        visit = visit_sparse if self.design.is_sparse else visit_dense
        sums = self.design.fold(visit, size=size, threads=self.placement.threads)
        return np.concatenate(sums[::2])[:count], np.concatenate(sums[1::2])[:count, absent:]

    def _shapes(self, trials: int) -> tuple[int, int]:
        """The number of trials and of rows in one call of the kernel."""
        if self.placement.on_cpu or self.design.is_sparse:
            slab = 1 if trials == 1 else 8 if trials <= 16 or self.design.is_sparse else 64
            size = self.design.block_rows if self.design.is_sparse else min(self.design.block_rows, 2048)
        else:
            slab = 1 if trials == 1 else 16 if trials <= 32 else 256
            most = GPU_BLOCK_VALUES // max(self.design.width, 256 * self.outputs)
            size = max(1024, 2 ** min(most.bit_length() - 1, (len(self.design.held) - 1).bit_length()))
        return slab, self.placement.divisible(size)

    def _block(self, span: slice, size: int) -> list[Array]:
        """A dense block, its labels and its weights on the devices, padded with rows of no weight."""
        if (span.start, size) in self._resident:
            return self._resident[span.start, size]
        rows, groups = span.stop - span.start, len(self.weights)
        room_for = next((few for few in (1, 8, 64) if groups <= few), groups + -groups % 256)
        y, weights = np.zeros(size), aligned((room_for, size))
        y[:rows], weights[:groups, :rows], weights[:groups, rows:] = self.y[span], self.weights[:, span], 0
        block = [self.placement.put(y, 0), self.placement.put(weights, 1)]
        if not self.design.is_sparse:
            X = aligned((size, self.design.width))
            self.design.block(span, out=X[:rows])
            X[rows:] = 0
            block.insert(0, self.placement.put(X, 0))
        room = CPU_RESIDENT_BYTES if self.placement.on_cpu else 4 * self.placement.workspace
        if len(self.design.held) / size * sum(part.nbytes for part in block) <= room:
            self._resident[span.start, size] = block
        return block
