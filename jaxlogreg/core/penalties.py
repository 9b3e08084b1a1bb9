"""The elastic net, Σ l1·|θ| + Σ (l2/2)·θ², and what its kink at zero asks of a solver."""

from typing import Any, NamedTuple

from jax import Array

from jaxlogreg import model


class Penalty(NamedTuple):
    """The two strengths, which broadcast against what they penalise. Where `l1` is None, no lasso code is compiled."""

    l1: Any
    l2: Any

    def value(self, theta: Array) -> Array:
        return model.penalty(theta, 0.0 if self.l1 is None else self.l1, self.l2)

    def add_ridge(self, gradient: Array, theta: Array) -> Array:
        """The gradient of the smooth part of the objective, from that of the loss."""
        return gradient + self.l2 * theta

    def least_subgradient(self, gradient: Any, theta: Any) -> Any:
        """The objective's subgradient of least norm, from its smooth part's gradient. It is zero at the optimum.

        NumPy arrays stay NumPy, for the active set on the host.
        """
        if self.l1 is None:
            return gradient
        arrays = gradient.__array_namespace__()
        at_zero = gradient - arrays.minimum(arrays.maximum(gradient, -self.l1), self.l1)
        return arrays.where(theta == 0, at_zero, gradient + self.l1 * arrays.sign(theta))

    def orthant(self, slope: Any, theta: Any) -> Any:
        """The sign that each term under the lasso has, or would take on leaving zero. It is 0 for the others."""
        arrays = slope.__array_namespace__()
        signs = arrays.where(theta == 0, -arrays.sign(slope), arrays.sign(theta))
        return arrays.where(self.l1 > 0, signs, 0)


def centre_classes(theta: Any, penalty: Penalty) -> Any:
    """Of the optima θ (..., classes, terms) that predict as this one does, the one of least norm.

    Softmax ignores a shift of one term in every class. A lasso confines that shift to the span between the two
    middle values, and with a ridge beside it, leaves none.
    """
    arrays = theta.__array_namespace__()
    mean = theta.mean(-2, keepdims=True)
    if penalty.l1 is None:
        return theta - mean
    ordered, classes = arrays.sort(theta, axis=-2), theta.shape[-2]
    lower, upper = ordered[..., (classes - 1) // 2, None, :], ordered[..., classes // 2, None, :]
    under_lasso = arrays.where(penalty.l2 > 0, 0, arrays.clip(mean, lower, upper))
    return theta - arrays.where(penalty.l1 > 0, under_lasso, mean)
