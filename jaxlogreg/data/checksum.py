"""A caller's matrix is read where it lies, and results read it again later. This notices if it has changed."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxlogreg.core.plan import HOST_BLOCK_ROWS
from jaxlogreg.errors import InputError
from jaxlogreg.runtime.design import Design, Matrix

# A weight for each row of a block. They all differ, so rows that change places change the sums.
ROW_FACTORS = np.random.default_rng(0).uniform(1, 2, max(HOST_BLOCK_ROWS))
COARSE_SUM = 1e8  # the rounding of a larger one could hide a change, so its column is checked byte by byte
ORDINARY_SUM = 1e100  # a value near the limit of size gives a larger one, even after cancelling

_checked: ContextVar[Any] = ContextVar("checked", default=None)


@dataclass(frozen=True, eq=False)
class InputChecksum:
    """A matrix and its fingerprint, which is a checksum of weighted column sums for each block of rows."""

    matrix: Matrix = None  # None if the data were copied
    fingerprint: tuple[int, ...] = ()
    is_ordinary: bool = True  # if so, every value is finite and far from the limit of size

    @classmethod
    def of(cls, matrix: Matrix) -> "InputChecksum":
        """This costs one pass, at the speed of memory."""
        if isinstance(matrix, jax.Array):  # which cannot change
            return cls(is_ordinary=bool(Design.of(matrix).largest.max() < ORDINARY_SUM))

        def visit(block: Matrix) -> tuple[np.ndarray, np.ndarray]:
            with np.errstate(all="ignore"):
                if sparse.issparse(block):
                    sums = np.resize(ROW_FACTORS, block.shape[0]) @ block
                else:  # not by BLAS, whose last bits depend on its number of threads
                    sums = np.einsum("i,ij->j", ROW_FACTORS[: len(block)], block)
            checksum = zlib.crc32(sums)
            if (is_coarse := np.abs(sums) > COARSE_SUM).any():
                values = block[:, is_coarse]
                checksum = zlib.crc32(values.data if sparse.issparse(values) else values.tobytes(), checksum)
            return np.array([checksum]), np.array([np.all(np.abs(sums) < ORDINARY_SUM)])

        if sparse.issparse(matrix) or len(matrix) <= len(ROW_FACTORS):
            checksums, are_ordinary = visit(matrix)
        else:
            checksums, are_ordinary = Design.of(matrix).fold(lambda span: visit(matrix[span]), np.append)
        return cls(matrix, tuple(checksums.tolist()), bool(are_ordinary.all()))

    @contextmanager
    def intact(self) -> Iterator[None]:
        """Raise on entry if the matrix has changed. Entering again from within costs nothing."""
        needs_checking = self.matrix is not None and _checked.get() is not self
        if needs_checking and self.fingerprint != InputChecksum.of(self.matrix).fingerprint:
            raise InputError(
                "X has changed since this result was made from it, so its figures, its report and any scores not yet "
                "computed would be wrong. Make it again from X.copy() if you go on to change X."
            )
        token = _checked.set(self)
        try:
            yield
        finally:
            _checked.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result has a matrix of its own, which nobody else can change."""
        with self.intact():
            return InputChecksum, ()
