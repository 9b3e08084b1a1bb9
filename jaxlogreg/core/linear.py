"""Solving with a Hessian, whatever the units of its terms, and even where rounding has made it singular."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxlogreg.core.batching import in_turn_on_a_cpu

DAMPING = 8  # in units of the precision: about the rounding of a unit diagonal
DAMPING_GROWTH = 32  # after each failure to factorise


class Factor(NamedTuple):
    """The Cholesky factor of a matrix whose rows and columns were multiplied by `scale`, to a unit diagonal."""

    lower: Float[Array, "size size"]
    scale: Float[Array, " size"]

    def solve(self, vector: Float[Array, " size"]) -> Float[Array, " size"]:
        return self.scale * _cho_solve(self.lower, self.scale * vector)

    def inverse(self) -> Float[Array, "size size"]:
        return self.scale[:, None] * _cho_solve(self.lower, jnp.diag(self.scale))

    def log_determinant(self) -> Float[Array, ""]:
        return 2 * jnp.sum(jnp.log(jnp.diagonal(self.lower)) - jnp.log(self.scale))


def equilibrate(matrix: Float[Array, "size size"]) -> tuple[Float[Array, "size size"], Float[Array, " size"]]:
    """The matrix with a unit diagonal, and the factor that each row and column was multiplied by."""
    diagonal = jnp.sum(jnp.where(_on_diagonal(matrix), matrix, 0), 0)
    scale = jax.lax.rsqrt(jnp.where(diagonal > jnp.finfo(matrix.dtype).tiny, diagonal, 1))
    return matrix * scale[:, None] * scale[None, :], scale


def factorise(matrix: Float[Array, "size size"], damped: bool = True) -> Factor:
    """Factorise a positive semi-definite matrix, damped as little as allows it. Undamped, a singular one gives NaN."""
    scaled, scale = equilibrate(matrix)
    if not damped:
        return Factor(_cholesky(scaled), scale)

    def has_failed(attempt: tuple[Array, Array]) -> Array:
        lower, damping = attempt
        return jnp.isnan(lower[-1, -1]) & (damping < DAMPING_GROWTH)

    def try_again(attempt: tuple[Array, Array]) -> tuple[Array, Array]:
        _, damping = attempt
        return _cholesky(add_diagonal(scaled, damping)), damping * DAMPING_GROWTH

    least = jnp.asarray(DAMPING * jnp.finfo(matrix.dtype).eps, matrix.dtype)
    lower, _ = jax.lax.while_loop(has_failed, try_again, (jnp.full_like(scaled, jnp.nan), least))
    return Factor(lower, scale)


def is_definite(matrix: Float[Array, "size size"], margin: Array | float) -> Bool[Array, ""]:
    """Whether every eigenvalue of the equilibrated matrix exceeds `margin`."""
    scaled, _ = equilibrate(matrix)
    return jnp.isfinite(_cholesky(add_diagonal(scaled, -margin))[-1, -1])


@in_turn_on_a_cpu
def qr(matrix: Float[Array, "tall wide"]) -> tuple[Float[Array, "tall wide"], Float[Array, "wide wide"]]:
    basis, triangle = jnp.linalg.qr(matrix)
    return basis, triangle


def add_diagonal(matrix: Float[Array, "size size"], diagonal: Array | float) -> Float[Array, "size size"]:
    """The matrix with a scalar or a vector added to its diagonal."""
    return matrix + jnp.where(_on_diagonal(matrix), jnp.broadcast_to(diagonal, matrix.shape), 0)


def restrict(matrix: Float[Array, "size size"], free: Bool[Array, " size"]) -> Float[Array, "size size"]:
    """The matrix over the free terms, and the identity over the others, so that its shape stays fixed."""
    return jnp.where(free[:, None] & free[None, :], matrix, _on_diagonal(matrix).astype(matrix.dtype))


def _on_diagonal(matrix: Array) -> Array:
    return jnp.eye(len(matrix), dtype=bool)


# jaxlib shares a batch of LAPACK calls among XLA's threads, and waits on one of them. Two such batches at once can
# leave no thread free, and then both wait for ever.
@in_turn_on_a_cpu
def _cho_solve(lower: Array, right: Array) -> Array:
    return jax.scipy.linalg.cho_solve((lower, True), right)


@in_turn_on_a_cpu
def _cholesky(matrix: Array) -> Array:
    """The lower factor, or NaN if there is none."""
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
