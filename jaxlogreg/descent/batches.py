"""The training rows on the device, and windows of them of a fixed shape."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxlogreg.design import Design
from jaxlogreg.placement import Placement, aligned, cores, in_threads


@jax.tree_util.register_static
class Fixed(int):
    """A count that passes through `jit` as a constant."""


def window_rows(rows: int, placement: Placement) -> int:
    """The most rows in one product: what fits a core's cache, or what fills a GPU."""
    return min(512 if placement.on_cpu else 2**13, max(16, 2 ** rows.bit_length()))


def loop_bound(count: int, placement: Placement) -> Any:
    """Traced on a CPU, to spare compilations. A GPU would ask the host at each turn of such a loop."""
    return np.int32(count) if placement.on_cpu else Fixed(count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseBatch:
    """Rows `entries − shift` that are never made dense. They multiply like a matrix."""

    values: Array
    row: Array
    column: Array
    shift: Array
    rows: int = field(metadata={"static": True})

    def __matmul__(self, coef: Array) -> Array:
        products = jnp.einsum("e,e...->e...", self.values, coef[self.column])
        sums = jax.ops.segment_sum(products, self.row, self.rows, indices_are_sorted=True)
        return sums - (self.shift @ coef)[None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix less `shift`. Any m of its rows hold at most `capacities[m − 1]` entries."""

    values: Array
    columns: Array
    starts: Array
    shift: Array
    capacities: tuple[int, ...] = field(metadata={"static": True})

    def batch(self, rows: Array, real: Array) -> SparseBatch:
        lengths = jnp.where(real, self.starts[rows + 1] - self.starts[rows], 0)
        slots = jnp.arange(self.capacities[len(rows) - 1])
        row = jnp.repeat(jnp.arange(len(rows)), lengths, total_repeat_length=len(slots))
        entry = jnp.minimum(slots + (self.starts[rows] + lengths - lengths.cumsum())[row], len(self.values) - 1)
        values = jnp.where(slots < lengths.sum(), self.values[entry], 0)
        return SparseBatch(values, row, self.columns[entry], self.shift, len(rows))


class Examples(NamedTuple):
    X: Any
    y: Array
    weights: Array  # with class weights, scaled to a mean of 1 over the training rows
    scoring_weights: Array  # the same for every trial, so that scores compare
    window: Fixed  # the most rows in one product


class Selection(NamedTuple):
    """`count` of the `rows`. The padding lets data of similar sizes share a compilation."""

    rows: Any
    count: Any
    bound: Any  # at least `count`


def select(rows: np.ndarray, size: int, placement: Placement) -> Selection:
    return Selection(padded(rows, size, np.int32), np.int32(len(rows)), loop_bound(len(rows), placement))


def padded_size(count: int) -> int:
    step = max(2048, 2 ** count.bit_length() // 16)
    return count + -count % step


def padded(values: np.ndarray, size: int, dtype: Any) -> np.ndarray:
    result = np.zeros(size, dtype)
    result[: len(values)] = values
    return result


def scaled_matrix(design: Design, offset: np.ndarray, unit: np.ndarray, dtype: str, window: int) -> Any:
    """The one copy of the data that training makes. Scaling comes before rounding to `dtype`."""
    if design.is_sparse:
        rows = sparse.vstack([design.block(span) for span in design.spans()], format="csr")
        longest = np.sort(np.diff(rows.indptr))[::-1][:window]
        capacities = padded(longest, window, int).cumsum().clip(1)
        values = padded(rows.data / unit[rows.indices], rows.nnz + 1, dtype)
        columns = padded(rows.indices, rows.nnz + 1, np.int32)
        shift = (offset / unit).astype(dtype)
        return SparseRows(values, columns, rows.indptr, shift, tuple(capacities.tolist()))  # type: ignore[arg-type]
    result = aligned((padded_size(design.rows), design.width), dtype)
    result[design.rows :] = 0
    origin, factor = design.centre + offset, (1 / unit)

    def fill(span: slice) -> None:
        with np.errstate(over="ignore"):  # a value beyond float32 shows as a diverged trial
            if origin.any() or (factor != 1).any():
                np.multiply(design.matrix[span] - origin, factor, out=result[span], casting="same_kind")
            else:
                result[span] = design.matrix[span]

    in_threads(fill, design.spans(), cores())
    return result


def window(examples: Examples, order: Array, start: Array, stop: Array, size: int) -> Examples:
    """The rows `order[start:stop]`, at most `size` of them, padded with rows of no weight."""
    places = start + jnp.arange(size, dtype=jnp.int32)
    real = places < stop
    rows = order[jnp.minimum(places, stop - 1)]
    X = examples.X.batch(rows, real) if isinstance(examples.X, SparseRows) else examples.X[rows]
    weights, scoring = (jnp.where(real, each[rows], 0) for each in examples[2:4])
    return Examples(X, examples.y[rows], weights, scoring, examples.window)


def total(visit: Callable[[Examples], Any], zero: Any, examples: Examples, rows: Selection, start: Any = 0) -> Any:
    """`zero` plus the sum of `visit` over `rows.count` rows from `start` on, a window at a time."""

    def add(number: Array, so_far: Any) -> Any:
        batch = window(examples, rows.rows, start + number * size, start + rows.count, size)
        return jax.tree.map(jnp.add, so_far, visit(batch))

    size = int(examples.window)
    return jax.lax.fori_loop(np.int32(0), -(-rows.bound // size), add, zero)
