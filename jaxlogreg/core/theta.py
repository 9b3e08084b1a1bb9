"""Parameters packed as one array, θ, for linear algebra: a row for each output, with the intercept first."""

from typing import Any

from jaxlogreg.model import Params


def outputs_of(classes: int) -> int:
    """The number of logits of a row: one for two classes, and otherwise one a class."""
    return 1 if classes == 2 else classes


def pack(params: Params) -> Any:
    """θ (outputs, 1 + columns) from one model's parameters. NumPy arrays stay NumPy, and JAX arrays JAX."""
    intercept = params.intercept.reshape(-1, 1)
    coef = params.coef.reshape(len(intercept), params.coef.shape[-1])
    return coef.__array_namespace__().concat([intercept, coef], axis=1)


def unpack(theta: Any) -> Params:
    """The parameters in θ (..., outputs, 1 + columns). Two classes lose their axis of one output."""
    theta = theta[..., 0, :] if theta.shape[-2] == 1 else theta
    return Params(theta[..., 1:], theta[..., 0][()])
