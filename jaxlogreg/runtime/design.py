"""The data matrix as the engines read it: block by block, centred on the way."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxlogreg.core import plan
from jaxlogreg.runtime import cluster, programs
from jaxlogreg.runtime.exhaustion import explaining_exhaustion
from jaxlogreg.runtime.resources import cores
from jaxlogreg.runtime.threads import in_threads, worth_sharing

Matrix = Any  # a NumPy array, perhaps memory-mapped, a SciPy CSR array, or a JAX array

# Packed parameters, (..., outputs, 1 + columns), come in two kinds of coordinates. Points never leave an engine.
Theta = Annotated[np.ndarray, "in the units of the user's columns"]
Points = Annotated[np.ndarray, "on an engine's working columns, which are centred and perhaps scaled or whitened"]

CENTRE_PLACES = np.random.default_rng(0).random(plan.SPARSE_CENTRE_ROWS)  # as parts of the table's length
ABREAST = 32  # rows: NumPy is slow along a short axis, so a narrow block is read with this many side by side
VALUE_ROUNDING = 1e-15  # a few units in the last place


@dataclass(frozen=True, eq=False)
class Design:
    """The rows `(matrix[:, columns] − centre) @ basis`. Row numbers count over all processes."""

    matrix: Matrix
    held: range  # the rows that `matrix` holds: all of them, or this process's share
    rows: int
    centre: np.ndarray
    columns: np.ndarray | None = None
    basis: np.ndarray | None = None
    has_intercept: bool = True
    training_type: np.dtype | None = None  # if held-out rows may have made the matrix's wider
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves behind the blocks that are on the devices."""
        return vars(self) | {"cache": {}}

    @classmethod
    def of(
        cls, matrix: Matrix, held: range | None = None, rows: int | None = None, has_intercept: bool = True
    ) -> "Design":
        size, width = matrix.shape
        return cls(
            matrix, range(size) if held is None else held, rows or size, np.zeros(width), has_intercept=has_intercept
        )

    def centred(self, rows: np.ndarray) -> "Design":
        """Centred on typical values among `rows`, so that a timestamp keeps its digits.

        Medians, since one outlier would drag a mean, and with it every other row's precision. Only an intercept
        can undo a centre.
        """
        if not self.has_intercept:
            return self
        places = CENTRE_PLACES[: plan.centre_rows(self.width, self.is_sparse)]
        drawn = rows if len(rows) <= len(places) else rows[np.sort(places * len(rows)).astype(int)]
        sample = self.take(drawn)
        # Centring a sparse column that has zeros would fill it in, and such a column does not need it.
        full = np.bincount(sample.indices, minlength=self.width) == len(drawn) if self.is_sparse else slice(None)
        centre = np.zeros(self.width)
        centre[full] = np.sort(dense(sample[:, full]), axis=0)[len(drawn) // 2]
        return replace(self, centre=centre)

    def select(self, columns: np.ndarray) -> "Design":
        """These columns alone. Those of a JAX array are gathered at once, on its device."""
        if isinstance(self.matrix, jax.Array):
            return replace(self, matrix=self.matrix[:, columns], centre=self.centre[columns])
        chosen = columns if self.columns is None else self.columns[columns]
        return replace(self, columns=chosen, centre=self.centre[columns])

    def extract(self, columns: np.ndarray) -> "Design":
        """`select`, for a few columns that the host will read. They are copied out if that takes little memory."""
        if isinstance(self.matrix, jax.Array):  # a power of two of them, so that the gather seldom compiles
            padded = np.pad(columns, (0, 2 * plan.power_of_two_under(len(columns)) - len(columns)))
            matrix = np.asarray(self.matrix[:, padded])[:, : len(columns)]
            return replace(self, matrix=matrix, centre=self.centre[columns])
        chosen = self.select(columns)
        if not self.is_sparse and len(self.held) * len(columns) > plan.EXTRACTED_VALUES:
            return chosen
        return replace(chosen, matrix=self.matrix[:, chosen.columns], columns=None)

    def subsample(self, rows: np.ndarray) -> "Design":
        """These rows alone, held by every process."""
        return replace(self, matrix=self.take(rows), held=range(len(rows)), rows=len(rows))

    def narrowed_to(self, rows: np.ndarray) -> tuple["Design", np.ndarray]:
        """A design that has these ascending rows, and all the rows that it has. Others stay if a copy would be dear."""
        if len(rows) == self.rows:
            return self, rows
        is_host_array = isinstance(self.matrix, np.ndarray) and not self.is_shared
        if is_host_array and rows[-1] - rows[0] + 1 == len(rows):
            return replace(
                self, matrix=self.matrix[rows[0] : rows[-1] + 1], held=range(len(rows)), rows=len(rows)
            ), rows
        if self.is_sparse or len(rows) * self.width * self.matrix.dtype.itemsize <= plan.CPU_COPY_BYTES:
            if isinstance(self.matrix, jax.Array) and not self.is_shared:
                return replace(self, matrix=self.matrix[rows], held=range(len(rows)), rows=len(rows)), rows
            return self.subsample(rows), rows
        return self, np.arange(self.rows)

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def rounding(self) -> np.ndarray:
        """For each column, the variation that is no more than the rounding of its values."""
        return VALUE_ROUNDING * np.abs(self.centre)

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.matrix) and self.basis is None

    @property
    def on_device(self) -> Any:
        """The uncentred rows as one JAX array, if they came as one or have been sent to an accelerator. Else None."""
        return self.matrix if isinstance(self.matrix, jax.Array) and self.basis is None else self.cache.get("on device")

    @property
    def is_on_device(self) -> bool:
        return self.on_device is not None

    @property
    def on_host(self) -> "Design":
        return replace(self, matrix=np.asarray(self.matrix)) if isinstance(self.matrix, jax.Array) else self

    @property
    def is_shared(self) -> bool:
        return len(self.held) < self.rows

    @property
    def block_rows(self) -> int:
        return plan.SPARSE_BLOCK_ROWS if self.is_sparse else self.dense_block_rows

    @property
    def dense_block_rows(self) -> int:
        return plan.dense_block_rows(self.width)

    def uncentred(self, span: slice) -> Matrix:
        """The selected columns of the matrix, over the rows of `span`."""
        is_whole = span.stop - span.start == len(self.held)
        rows = self.matrix if is_whole else self.matrix[span.start - self.held.start : span.stop - self.held.start]
        return rows if self.columns is None else rows[:, self.columns]

    def block(self, span: slice) -> Matrix:
        """The rows of `span` in float64."""
        key = span.start, span.stop
        if key in self.cache:
            return self.cache[key]
        block = self.uncentred(span)
        if not self.is_sparse:
            is_a_copy = self.columns is not None and isinstance(block, np.ndarray) and block.dtype == np.float64
            centred = np.subtract(dense(block), self.centre, out=block if is_a_copy else None)
            return centred if self.basis is None else centred @ self.basis
        if self.centre.any():
            block = block - sparse.csr_array(np.ones((block.shape[0], 1))) @ sparse.csr_array([self.centre])
        return self.cache.setdefault(key, block)  # slicing a sparse matrix costs more than a product

    def spans(self, size: int | None = None) -> list[slice]:
        size = size or self.block_rows
        return [slice(start, min(start + size, self.held.stop)) for start in self.held[::size]]

    def fold(
        self,
        visit: Callable[[slice], tuple[Any, ...]],
        combine: Callable[[Any, Any], Any] = operator.add,
        size: int | None = None,
        threads: int | None = None,
    ) -> tuple[np.ndarray, ...]:
        """One pass: combine what `visit` finds in each block, over all threads and processes.

        The order is fixed, so every process gets the same bits and takes the same decisions.
        """

        def merge(first: Iterable[Any], second: Iterable[Any]) -> tuple[Any, ...]:
            return tuple(map(combine, first, second))

        def run(spans: list[slice]) -> tuple[np.ndarray, ...]:
            with explaining_exhaustion():
                return tuple(map(np.asarray, reduce(merge, map(visit, spans))))

        spans = self.spans(size)
        if len(spans) == 1 and not self.is_shared:
            return run(spans)
        worthwhile = cores() if self.is_sparse else worth_sharing(len(self.held) * self.width)
        threads = min(threads or worthwhile, len(spans))
        shares = [spans[len(spans) * at // threads : len(spans) * (at + 1) // threads] for at in range(threads)]
        totals = reduce(merge, in_threads(run, shares, threads))
        return self.across_processes(totals, combine)

    def across_processes(self, totals: Sequence[np.ndarray], combine: Callable[[Any, Any], Any]) -> tuple[Any, ...]:
        """Combine what each process has found for its own rows."""
        if not self.is_shared:
            return tuple(totals)
        if combine is operator.add:
            return cluster.total(totals)
        return tuple(reduce(combine, cluster.gather(mine)) for mine in totals)

    def take(self, rows: np.ndarray) -> Matrix:
        """The given rows of the matrix, in ascending order, from whichever processes hold them."""
        mine = self.matrix[self.local(rows)]
        if not sparse.issparse(mine):
            return self.from_all(np.asarray(mine))
        if not self.is_shared:
            return mine
        values, columns = self.from_all(mine.data), self.from_all(mine.indices.astype(np.int64))
        row_ends = np.cumsum(self.from_all(np.diff(mine.indptr).astype(np.int64)))
        return sparse.csr_array((values, columns, np.r_[0, row_ends]), shape=(len(row_ends), mine.shape[1]))

    def take_columns(self, rows: np.ndarray) -> np.ndarray:
        """`take`, for the selected columns of a dense matrix, without a copy of the others."""
        columns = np.arange(self.width) if self.columns is None else self.columns
        return self.from_all(np.asarray(self.matrix[np.ix_(self.local(rows), columns)]))

    def from_all(self, mine: np.ndarray) -> np.ndarray:
        """What each process has found for its own rows, end to end."""
        return np.concatenate(cluster.gather(mine)) if self.is_shared else mine

    def total(self, mine: np.ndarray) -> np.ndarray:
        """The sum of what each process has found for its own rows."""
        return cluster.total([mine])[0] if self.is_shared else mine

    def local(self, rows: np.ndarray) -> np.ndarray:
        """The places in `matrix` of those of the rows that it holds."""
        if not self.is_shared:
            return rows
        return rows[(rows >= self.held.start) & (rows < self.held.stop)] - self.held.start

    @cached_property
    def largest(self) -> np.ndarray:
        """The largest absolute value of each term: 1 for the intercept, and for a column of zeros."""

        def visit(span: slice) -> tuple[np.ndarray]:
            if not self.is_sparse:
                block, centre = (self.uncentred(span), self.centre) if self.basis is None else (self.block(span), 0.0)
                if block.dtype.itemsize == 2:  # NumPy compares half precision ten times as slowly
                    block = block.astype(np.float32)
                highest, lowest = _down_columns(np.maximum, block), _down_columns(np.minimum, block)
                return (np.maximum(highest - centre, centre - lowest),)
            block, largest = self.block(span), np.zeros(self.width)
            np.maximum.at(largest, block.indices, np.abs(block.data))
            return (largest,)

        if not self.is_on_device:
            (largest,) = self.fold(visit, np.maximum)
        else:
            with jax.enable_x64(True):
                highest, lowest = np.asarray(jax.device_get(_extremes(self.on_device)), float)
            (largest,) = self.across_processes([np.maximum(highest - self.centre, self.centre - lowest)], np.maximum)
        return np.concatenate([[1.0], np.where(largest == 0, 1.0, largest)])

    def to_theta(self, points: Points) -> Theta:
        """Points of this design in the units of its selected columns."""
        coef = points[..., 1:] if self.basis is None else points[..., 1:] @ self.basis.T
        return np.concatenate([points[..., :1] - (coef @ self.centre)[..., None], coef], -1)

    def to_points(self, theta: Theta) -> Points:
        coef = theta[..., 1:] if self.basis is None else np.linalg.solve(self.basis, theta[..., 1:, None])[..., 0]
        return np.concatenate([theta[..., :1] + (theta[..., 1:] @ self.centre)[..., None], coef], -1)

    def rebased(self, points: Points, old: "Design") -> Points:
        """Turn points of `old`, another view of the same columns, into points of this one."""
        # Through the difference of the centres: a timestamp's plain intercept has too few digits to spare.
        shifted = replace(self, centre=self.centre - old.centre)
        return shifted.to_points(replace(old, centre=0 * old.centre).to_theta(points))


@programs.jit
def _extremes(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The highest is NaN for a column that holds one, which XLA's own maximum may pass over."""
    return jnp.where(jnp.isnan(rows).any(0), jnp.nan, rows.max(0)), rows.min(0)


def is_mapped(matrix: Matrix) -> bool:
    """Whether the array is a view of a file."""
    return isinstance(matrix, np.memmap) or (isinstance(matrix, np.ndarray) and is_mapped(matrix.base))


def dense(block: Matrix) -> np.ndarray:
    return block.toarray() if sparse.issparse(block) else np.asarray(block)


def _down_columns(extreme: np.ufunc, block: np.ndarray) -> np.ndarray:
    rows, width = block.shape
    if block.flags.c_contiguous and rows > ABREAST**2 and 0 < width < plan.WIDE:
        spare = rows % ABREAST
        abreast = extreme.reduce(block[spare:].reshape(-1, ABREAST * width))
        block = np.concatenate([block[:spare], abreast.reshape(ABREAST, width)])
    return np.asarray(extreme.reduce(block))


def as_terms(block: Matrix, has_intercept: bool) -> Matrix:
    """A block with the intercept's column in front: ones or, if there is no intercept, zeros."""
    parts = [np.full((block.shape[0], 1), float(has_intercept)), block]
    return sparse.hstack(parts, format="csr") if sparse.issparse(block) else np.concatenate(parts, 1)


def random_rows(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most `most` of the rows, in order. They are drawn at random, since files come sorted."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
