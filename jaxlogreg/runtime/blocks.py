"""Stretches of rows on the devices, padded to a fixed shape. They stay there if there is room."""

import math
import threading
import weakref
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.rows import Observed
from jaxlogreg.runtime.design import Design, dense, power_of_two_under
from jaxlogreg.runtime.placement import ALIGNMENT, Placement, aligned
from jaxlogreg.runtime.sparse import SparseBatch
from jaxlogreg.runtime.stretch import Fixed, Stretch, Values
from jaxlogreg.runtime.threads import worth_sharing

CPU_RESIDENT_BYTES = 96 * 2**20  # beyond this, what cannot be read where it lies is copied afresh in each pass
GPU_RESIDENT_WORKSPACES = 4  # half the memory, for all the blocks and weights that stay
WEIGHTING_SLOTS = (1, 8, 64)  # the weightings are padded to one of these counts
MANY_SLOTS = 256  # or to a multiple of this
STRETCH_VALUES = 2**21  # the most of the matrix, and of the weights, in one call on a CPU
STRETCH_ROWS = 2**15
MOST_BLOCK_ROWS = 512  # on a CPU
SPAN_STEP = 512  # rows
SLACK = ALIGNMENT // 8  # the values by which a view may have to begin before its rows

_on_accelerators: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # what stays, while it lives
_lock = threading.Lock()


class PlacedBlocks:
    """The rows of one design under several weightings, followed by any `spare_columns` of zeros."""

    def __init__(
        self, design: Design, observed: Observed, weights: np.ndarray, placement: Placement, spare_columns: int = 0
    ) -> None:
        self._design, self._observed, self._weights, self._placement = design, observed, weights, placement
        self._width = design.width + spare_columns
        count = len(weights)
        self._slots = next((few for few in WEIGHTING_SLOTS if count <= few), count + -count % MANY_SLOTS)
        self._kept: dict[tuple[int, int, int], tuple[Observed, Any]] = {}
        self._scratch = threading.local()

    def room(self, block_rows: int) -> int:
        """The number of rows that a stretch is padded to. Except on a lone CPU device, it is one block."""
        if not self._reads_in_place:
            return block_rows
        fitting = power_of_two_under(STRETCH_VALUES // max(self._width, self._slots))
        return max(block_rows, min(fitting, STRETCH_ROWS))

    def span_rows(self, block_rows: int) -> int:
        """The number of rows to put in each stretch, so that the threads have equal shares."""
        rows, room = len(self._design.held), self.room(block_rows)
        if not self._reads_in_place:
            return room
        threads = worth_sharing(rows * max(self._design.width, self._slots))
        stretches = threads * math.ceil(rows / (threads * room))
        return min(room, SPAN_STEP * math.ceil(rows / (stretches * SPAN_STEP)))

    def stretch(self, span: slice, block_rows: int, keep_sparse: bool = False) -> Stretch:
        """The rows of `span`. On a CPU they may be overwritten by this thread's next call."""
        count, room = span.stop - span.start, self.room(block_rows)
        filled = min(room, count + -count % max(block_rows, MOST_BLOCK_ROWS))
        values = self._entries(span, room) if keep_sparse else self._view(span, room) or self._copy(span, room, filled)
        return Stretch(values, *self.per_row(span, room, filled), np.int32(-(-count // block_rows)), Fixed(block_rows))

    def per_row(self, span: slice, room: int, filled: int | None = None) -> tuple[Observed, Any]:
        """All but the matrix, with weights of (slots, room). Rows beyond `filled` are left as they happen to be."""
        key, count = (span.start, span.stop, room), span.stop - span.start
        if key in self._kept:
            return self._kept[key]

        def padded(values: np.ndarray) -> Any:
            block = aligned((room, *values.shape[1:]))
            block[:count], block[count:filled] = values[span], 0
            return self._place(block, split=0)

        weights = aligned((self._slots, room))
        weights[: len(self._weights), :count], weights[:, count:filled] = self._weights[:, span], 0
        placed = jax.tree.map(padded, self._observed), self._place(weights, split=1)
        return self._kept.setdefault(key, placed) if self._may_stay(placed, self._slots) else placed

    def _entries(self, span: slice, room: int) -> SparseBatch:
        cache, key = self._design.cache, ("entries", span.start, span.stop, room, self._placement)
        if key in cache:
            return cache[key]
        placed = self._placement.put(SparseBatch.of(self._design.block(span), room))
        return cache.setdefault(key, placed) if _claim_room(jax.tree.leaves(placed), self._placement) else placed

    def _view(self, span: slice, room: int) -> Values | None:
        """The rows where they lie in the matrix, if a kernel can read them there."""
        design, matrix = self._design, self._design.matrix
        if not (self._is_ready and self._reads_in_place):
            return None
        start, length = (span.start - design.held.start) * design.width, room * design.width + SLACK
        early = (matrix.ctypes.data // matrix.itemsize + start) % SLACK
        if not early <= start <= matrix.size - length:
            return None
        return Values(matrix.reshape(-1)[start - early :][:length], np.int32(early), design.centre)

    def _copy(self, span: slice, room: int, filled: int) -> Values:
        """Copies that stay are kept with the design, so that all its weightings share them."""
        design, key = self._design, (span.start, span.stop, room, self._width, self._placement)
        if key in design.cache:
            return design.cache[key]
        if self._is_ready and span.stop - span.start == room and not self._placement.on_cpu:
            flat, centre = design.uncentred(span).reshape(-1), design.centre
        else:
            flat, centre = self._padded(span, room, filled)
        placed = Values(self._place(flat, split=0), np.int32(0), self._place(centre, split=None))
        return design.cache.setdefault(key, placed) if self._may_stay(placed.flat, design.width) else placed

    def _padded(self, span: slice, room: int, filled: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in one flat array, and what remains to be subtracted from each column."""
        design, count, buffers = self._design, span.stop - span.start, vars(self._scratch)
        length = room * self._width + SLACK * self._reads_in_place
        if self._fits_on_cpu(design.width) or not self._reads_in_place:
            flat = aligned((length,))
        else:
            if f"values {length}" not in buffers:
                buffers[f"values {length}"] = aligned((length,))
            flat = buffers[f"values {length}"]
        rows, centre = flat[: room * self._width].reshape(room, self._width), np.zeros(self._width)
        if design.basis is None and not design.is_sparse:
            rows[:count, : design.width], centre[: design.width] = design.uncentred(span), design.centre
        else:
            rows[:count, : design.width] = dense(design.block(span))
        rows[:count, design.width :], rows[count:filled] = 0, centre
        return flat, centre

    @property
    def _is_ready(self) -> bool:
        """Whether the rows lie in the matrix just as a kernel takes them."""
        design, matrix = self._design, self._design.matrix
        is_whole = design.basis is None and design.columns is None and self._width == design.width
        return is_whole and isinstance(matrix, np.ndarray) and matrix.dtype == np.float64 and matrix.flags.c_contiguous

    def _place(self, block: np.ndarray, split: int | None) -> Any:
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
