"""Sparse rows on the device. A minibatch of them multiplies like a matrix, and is never made dense."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxlogreg.core.plan import rounded_up
from jaxlogreg.runtime.batched import padded
from jaxlogreg.runtime.design import Design

# Sizes are rounded up, so that similar matrices share a compilation.
LEAST_CAPACITY = 2048
CAPACITIES_AN_OCTAVE = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseBatch:
    """The matrix of these entries, less the outer product of `by_row` and `by_column`, which centres it."""

    values: Array
    row: Array
    column: Array
    by_row: Array
    by_column: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.by_row), len(self.by_column)

    @property
    def T(self) -> "SparseBatch":
        return SparseBatch(self.values, self.column, self.row, self.by_column, self.by_row)

    def __pow__(self, power: int) -> "SparseBatch":
        """Of the entries alone, without the centring."""
        return SparseBatch(self.values**power, self.row, self.column, 0 * self.by_row, self.by_column)

    def __rmatmul__(self, left: Array) -> Array:
        products = self.values[:, None] * left.T[self.row]
        sums = jax.ops.segment_sum(products, self.column, self.shape[1])
        return sums.T - jnp.outer(left @ self.by_row, self.by_column)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix less `shift`. Any 2ᵏ of its rows hold at most `capacities[k]` entries."""

    values: Array
    columns: Array
    starts: Array
    shift: Array
    capacities: tuple[int, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, design: Design, origin: np.ndarray, unit: np.ndarray, dtype: str, window: int) -> "SparseRows":
        """The rows (design − origin) / unit, for minibatches of at most `window`, a power of two."""
        rows = sparse.vstack([design.block(span) for span in design.spans()], format="csr")
        longest = np.sort(np.diff(rows.indptr))[::-1]
        most = (max(1, int(longest[: 2**power].sum())) for power in range(window.bit_length()))
        capacities = tuple(rounded_up(entries, sizes_an_octave=CAPACITIES_AN_OCTAVE) for entries in most)
        room = rounded_up(rows.nnz + 1, LEAST_CAPACITY)
        values = padded(rows.data / unit[rows.indices], room, dtype)
        columns = padded(rows.indices, room, np.int32)
        starts = padded(rows.indptr, rounded_up(len(rows.indptr), LEAST_CAPACITY))
        shift = (origin / unit).astype(dtype)
        return cls(values, columns, starts, shift, capacities)  # type: ignore[arg-type]

    def batch(self, rows: Array, is_real: Array) -> SparseBatch:
        lengths = jnp.where(is_real, self.starts[rows + 1] - self.starts[rows], 0)
        slots = jnp.arange(self.capacities[(len(rows) - 1).bit_length()])
        row = jnp.repeat(jnp.arange(len(rows)), lengths, total_repeat_length=len(slots))
        entry = jnp.minimum(slots + (self.starts[rows] + lengths - lengths.cumsum())[row], len(self.values) - 1)
        values = jnp.where(slots < lengths.sum(), self.values[entry], 0)
        return SparseBatch(values, row, self.columns[entry], jnp.ones(len(rows), values.dtype), self.shift)
