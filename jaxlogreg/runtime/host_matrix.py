"""Rows that stay on the host: sparse ones, and dense ones that a kernel cannot read where they lie.

Only the products are SciPy's or NumPy's, in float64. What is computed for each row is the core's, compiled.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from jaxlogreg import model
from jaxlogreg.core import derivatives, matrix, plan
from jaxlogreg.core.matrix import Driver, Pass
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import pack, unpack
from jaxlogreg.runtime.batched import padded
from jaxlogreg.runtime.design import Design, Matrix, as_terms, dense
from jaxlogreg.runtime.host_driver import BRIEF_HOST_DRIVER, HOST_DRIVER
from jaxlogreg.runtime.placement import on_the_host
from jaxlogreg.runtime.programs import compiled


def gram(rows: Matrix) -> np.ndarray:
    """rowsᵀ·rows. BLAS halves the work when both factors are the same array."""
    if sparse.issparse(rows) and rows.nnz > plan.SPARSE_GRAM_SHARE * rows.shape[0] * rows.shape[1]:
        rows = rows.toarray()
    return dense(rows.T @ rows)


def scaled_rows(rows: Matrix, factors: np.ndarray) -> Matrix:
    if not sparse.issparse(rows):
        return rows * factors[:, None]
    return sparse.csr_array((rows.data * factors.repeat(np.diff(rows.indptr)), rows.indices, rows.indptr), rows.shape)


class HostBlock(NamedTuple):
    """Like `core.matrix.Block`, but X has no column of ones. The other arrays are padded to a fixed shape."""

    X: Matrix
    observed: Observed
    weights: np.ndarray
    has_intercept: bool

    def logits(self, theta: np.ndarray) -> np.ndarray:
        stacked = unpack(theta.reshape(-1, theta.shape[-1]))
        return np.reshape(model.linear_logits(stacked, self.X), (*theta.shape[:-1], self.X.shape[0]))

    def pull_back(self, slopes: np.ndarray) -> np.ndarray:
        stacked = derivatives.pull_back(slopes.reshape(-1, self.X.shape[0]), self.X)
        stacked = stacked if self.has_intercept else stacked._replace(intercept=np.zeros_like(stacked.intercept))
        return pack(stacked).reshape(*slopes.shape[:-1], -1)

    def grams(self, weights: np.ndarray) -> np.ndarray:
        rows = as_terms(self.X, self.has_intercept)
        found = [gram(scaled_rows(rows, np.sqrt(each))) for each in weights]
        return found[0][None] if len(found) == 1 else np.stack(found)

    def squared(self) -> "HostBlock":
        return self._replace(X=self.X**2)

    def by_trial(self, function: Callable[..., Any], *logits: np.ndarray) -> Any:
        rows, room = self.X.shape[0], self.weights.shape[1]
        filled = (z if rows == room else padded(z, room, axis=-1) for z in logits)
        with jax.enable_x64(True), on_the_host():
            found = compiled(matrix.by_trial, function)(self.observed, self.weights, *filled)
        return jax.tree.map(lambda each: np.asarray(each)[..., :rows] if each.ndim > 1 else np.asarray(each), found)


@dataclass(frozen=True, eq=False)
class HostMatrix:
    design: Design
    observed: Observed
    weights: np.ndarray
    totals: np.ndarray
    logits_a_row: int  # the most that a pass holds
    _by_row: dict[tuple[int, int], tuple[Observed, np.ndarray]] = field(default_factory=dict, init=False)

    @property
    def driver(self) -> Driver:
        return BRIEF_HOST_DRIVER if self.logits_a_row * self.design.width <= plan.SMALL_STATE else HOST_DRIVER

    @property
    def has_intercept(self) -> bool:
        return self.design.has_intercept

    @property
    def weightings(self) -> int:
        return len(self.weights)

    def reduce(self, kind: Pass, *arguments: Any, dtype: Any = None, stride: Any = 1) -> Any:
        """Every pass is in float64, and reads all the rows."""
        design, arguments = self.design, tuple(map(np.asarray, arguments))
        pairs_a_logit = arguments[0].shape[1] // 2 + 1 if kind.forms_grams else 1
        size = plan.host_block_rows(len(design.held), design.block_rows, self.logits_a_row * pairs_a_logit)
        structure = []

        def visit(span: slice) -> tuple[Any, ...]:
            with np.errstate(over="ignore", invalid="ignore"):  # of a wild step
                leaves, found = jax.tree.flatten(kind.visit(self.block(span, size), *arguments))
            structure.append(found)
            return tuple(leaves)

        # Each thread holds a sum of its own.
        threads = 1 if kind.forms_grams and arguments[0].size > plan.MODEST_COEFFICIENTS else None
        totals = design.fold(visit, kind.combine, size, threads)
        return jax.tree.unflatten(structure[0], totals)

    def block(self, span: slice, room: int) -> HostBlock:
        """What takes little memory is kept: the rows with the design, so that all its weightings share them."""
        design, key = self.design, (span.start, room)
        if (rows := design.cache.get(("centred", *key))) is None:
            rows = design.block(span)
        if (by_row := self._by_row.get(key)) is None:
            observed = jax.tree.map(lambda values: padded(values[span], room), self.observed)
            by_row = observed, padded(self.weights[:, span] / self.totals[:, None], room, axis=1)
        is_half_precision = design.matrix.dtype.itemsize <= 2  # which is never widened whole
        if 8 * len(design.held) * design.width <= plan.CPU_COPY_BYTES and not is_half_precision:
            design.cache["centred", *key] = rows
        if 8 * len(design.held) * self.weightings <= plan.CPU_COPY_BYTES:
            self._by_row[key] = by_row
        return HostBlock(rows, *by_row, design.has_intercept)
