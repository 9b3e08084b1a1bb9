"""Blocks of rows on the devices, padded to a fixed shape. They stay there if there is room."""

import threading
import weakref
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.rows import Observed, Rows
from jaxlogreg.runtime.design import Design, dense
from jaxlogreg.runtime.placement import Placement, aligned

CPU_RESIDENT_BYTES = 96 * 2**20  # beyond this, blocks are centred afresh in each pass
GPU_RESIDENT_WORKSPACES = 4  # half the memory, for all the blocks and weights that stay
WEIGHTING_SLOTS = (1, 8, 64)  # the weightings are padded to one of these counts
MANY_SLOTS = 256  # or to a multiple of this

_on_accelerators: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # what stays, while it lives
_lock = threading.Lock()


class PlacedBlocks:
    """The blocks of one design under several weightings. A block's weights are (slots, rows); padding has none."""

    def __init__(self, design: Design, observed: Observed, weights: np.ndarray, placement: Placement) -> None:
        self._design, self._observed, self._weights, self._placement = design, observed, weights, placement
        self._kept: dict[tuple[int, int], tuple[Observed, Any]] = {}
        self._scratch = threading.local()

    def rows(self, span: slice, size: int) -> Rows:
        """The rows of `span`, padded to `size`. On a CPU they may be overwritten by this thread's next call."""
        return Rows(self._matrix(span, size), *self.per_row(span, size))

    def per_row(self, span: slice, size: int) -> tuple[Observed, Any]:
        """All of a block but its matrix."""
        if (span.start, size) in self._kept:
            return self._kept[span.start, size]
        count, weightings = span.stop - span.start, len(self._weights)
        slots = next((few for few in WEIGHTING_SLOTS if weightings <= few), weightings + -weightings % MANY_SLOTS)

        def padded(values: np.ndarray) -> Any:
            block = aligned((size, *values.shape[1:]))
            block[:count], block[count:] = values[span], 0
            return self._place(block, split=0)

        weights = aligned((slots, size))
        weights[:weightings, :count], weights[:, count:] = self._weights[:, span], 0
        placed = jax.tree.map(padded, self._observed), self._place(weights, split=1)
        return self._kept.setdefault((span.start, size), placed) if self._may_stay(placed, slots) else placed

    def _matrix(self, span: slice, size: int) -> Any:
        """Blocks that stay are kept with the design, so that all its weightings share them."""
        design, key, count = self._design, (span.start, size, self._placement), span.stop - span.start
        if key in design.cache:
            return design.cache[key]
        buffers = vars(self._scratch)
        if self._fits_on_cpu(design.width) or not self._reads_in_place:
            block = aligned((size, design.width))
        else:  # reusing a thread's buffer keeps it in the cache
            if f"rows {size}" not in buffers:
                buffers[f"rows {size}"] = aligned((size, design.width))
            block = buffers[f"rows {size}"]
        if design.is_sparse:
            block[:count] = dense(design.block(span))
        else:
            design.block(span, out=block[:count])
        block[count:] = 0
        placed = self._place(block, split=0)
        return design.cache.setdefault(key, placed) if self._may_stay(placed, design.width) else placed

    def _place(self, block: np.ndarray, split: int) -> Any:
        return block if self._reads_in_place else self._placement.put(block, split)

    @property
    def _reads_in_place(self) -> bool:
        """A lone CPU device reads aligned arrays where they lie, which is quicker than handing them over."""
        return self._placement.on_cpu and len(self._placement.devices) == 1

    def _may_stay(self, placed: Any, values_a_row: int) -> bool:
        if self._placement.on_cpu:
            return self._fits_on_cpu(values_a_row)
        return _claim_room(jax.tree.leaves(placed), self._placement)

    def _fits_on_cpu(self, values_a_row: int) -> bool:
        return 8 * len(self._design.held) * values_a_row <= CPU_RESIDENT_BYTES


def _claim_room(arrays: list[Any], placement: Placement) -> bool:
    """Whether the arrays fit beside all that already stays on these accelerators. If so, they now count too."""
    with _lock:
        staying = [array for array in _on_accelerators.values() if not array.devices().isdisjoint(placement.devices)]
        if sum(array.nbytes for array in staying + arrays) > GPU_RESIDENT_WORKSPACES * placement.workspace:
            return False
        _on_accelerators.update({id(array): array for array in arrays})
        return True
