"""Small dense linear algebra that is indifferent to the units of the terms."""

from contextlib import suppress

import numpy as np
from scipy.linalg import lapack

DAMPING = 1e-13


def equilibrate(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices with a unit diagonal, and the factor that each row and column was multiplied by."""
    diagonal = np.einsum("...ii->...i", matrices)
    factor = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1))
    return matrices * factor[..., None] * factor[..., None, :], factor


def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve a positive semi-definite system, damped as little as lets it be factorised."""
    damping, diagonal = DAMPING, matrix.diagonal()
    diagonal = np.where(diagonal > 1e-300, diagonal, 1)
    while damping < 10:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += damping * diagonal
        factor, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return lapack.dpotrs(factor, vector, lower=True)[0]
        damping *= 1e3
    return vector / diagonal


def solve_each(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`solve` for a stack of systems: in one call if they are so small that calls are what costs."""
    if len(matrices) > 8 and vectors.shape[1] <= 32:
        scaled, factor = equilibrate(matrices)
        with suppress(np.linalg.LinAlgError):
            damped = scaled + DAMPING * np.eye(vectors.shape[1])
            return factor * np.linalg.solve(damped, (factor * vectors)[..., None])[..., 0]
    return np.array(list(map(solve, matrices, vectors)))


def is_definite(matrices: np.ndarray, margin: float) -> np.ndarray:
    """For a matrix or each of a stack, whether every eigenvalue exceeds `margin` once it is equilibrated."""
    size = matrices.shape[-1]
    shifted = (equilibrate(matrices)[0] - margin * np.eye(size)).reshape(-1, size, size)
    factorised = np.array([lapack.dpotrf(each.T, overwrite_a=True)[1] == 0 for each in shifted], bool)
    return factorised.reshape(matrices.shape[:-2]) & np.isfinite(matrices).all((-2, -1))


def invert(matrix: np.ndarray) -> np.ndarray:
    scaled, factor = equilibrate(matrix)
    return np.linalg.inv(scaled) * factor[:, None] * factor
