"""A ridge fit in the span of its rows. Outside that span no row has a logit, so the ridge leaves nothing there."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlogreg.core import linear
from jaxlogreg.core.arguments import Inputs
from jaxlogreg.core.penalties import Penalty

Theta = Float[Array, "outputs terms"]


class Span(NamedTuple):
    """A fit whose columns are coordinates in an orthonormal `basis`. With none, it is the fit on its own columns."""

    inputs: Inputs
    basis: Float[Array, "columns rows"] | None = None

    @classmethod
    def of_rows(cls, inputs: Inputs) -> "Span":
        """For fewer rows than columns, and one ridge for them all."""
        X = inputs.rows.X
        # With the largest columns first, Householder's QR keeps the digits of the smaller ones.
        order = jnp.argsort(-jnp.abs(X).max(0))
        basis, triangle = linear.qr(X[:, order].T)
        ridge = Penalty(None, inputs.penalty.l2[:, : 1 + len(X)])
        return cls(Inputs(inputs.rows._replace(X=triangle.T), ridge), basis[jnp.argsort(order)])

    def to_columns(self, theta: Theta) -> Theta:
        return theta if self.basis is None else _with_slopes_times(theta, self.basis.T)

    def from_columns(self, theta: Theta) -> Theta:
        return theta if self.basis is None else _with_slopes_times(theta, self.basis)


def _with_slopes_times(theta: Theta, matrix: Array) -> Theta:
    return jnp.concatenate([theta[:, :1], jnp.matmul(theta[:, 1:], matrix, precision="highest")], 1)
