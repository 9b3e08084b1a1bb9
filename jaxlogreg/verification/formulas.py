"""The answers that gradients are checked against. The formulas are NumPy, and share no code with the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.errors import InputError

Derivative = Callable[[np.ndarray, np.ndarray], np.ndarray]  # logits (rows, outputs) and classes to (rows, outputs)

RESEMBLANCE = 0.02


class Reference(NamedTuple):
    name: str
    derivative: Derivative
    accuracy: float = 0.0


def _h_and_y(z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if z.shape[1] == 1:
        return (1 + np.tanh(z / 2)) / 2, y[:, None]
    powers = np.exp(z - z.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True), np.eye(z.shape[1])[y]


def cross_entropy(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    h, y = _h_and_y(z, y)
    return h - y


def squared_error(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    h, y = _h_and_y(z, y)
    return (h - y) * h * (1 - h) if z.shape[1] == 1 else h * (h - y - np.sum(h * (h - y), 1, keepdims=True))


BUILT_IN = {
    "cross_entropy": Reference("(h − y)·x", cross_entropy),
    "squared_error": Reference("(h − y)·h′·x", squared_error),
}


def gradient(
    derivative: Derivative, point: np.ndarray, X: np.ndarray, y: np.ndarray, weights: np.ndarray, l1: float, l2: float
) -> np.ndarray:
    """The objective's gradient at a point (outputs, terms)."""
    rows = np.column_stack([np.ones(len(X)), X])
    penalty = l1 * np.sign(point) + l2 * point
    penalty[:, 0] = 0
    return (derivative(rows @ point.T, y) * weights[:, None]).T @ rows / weights.sum() + penalty


def central_differences(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, step: float) -> np.ndarray:
    """The derivative of `function` along each component of the point, components first."""
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges])


def reference(loss: Any, derivative: Callable[..., Any] | None, classes: int) -> Reference:
    """What the derivative of `loss` ought to be."""
    if derivative is not None:
        return Reference("your derivative", lambda z, y: _row_by_row(derivative, z, y).reshape(z.shape))
    if isinstance(loss, str):
        return BUILT_IN[loss]

    def differenced(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return central_differences(lambda shift: _row_by_row(loss, z + shift, y), np.zeros(z.shape[1]), 1e-6).T

    z, y = (np.random.default_rng(0).uniform(-3, 3, (32, 1 if classes == 2 else classes)), np.arange(32) % classes)
    if _row_by_row(loss, z, y).shape != y.shape:
        raise InputError("loss(logit, y) sees one row, and must return one number.")
    for candidate in BUILT_IN.values():
        # A loss that is a built-in one times 1.001, or clipped, agrees perfectly with its own differences.
        if np.allclose(differenced(z, y), candidate.derivative(z, y), rtol=RESEMBLANCE, atol=1e-6):
            return candidate
    return Reference("finite differences", differenced, accuracy=1e-4)


def _row_by_row(function: Callable[..., Any], z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A user's function of each row in float64. It may be written in JAX or in NumPy."""
    rows = (z[:, 0], y.astype(float)) if z.shape[1] == 1 else (z, y)
    with jax.enable_x64(True), np.errstate(over="ignore"):
        try:
            return np.asarray(jax.vmap(function)(*rows), float)
        except jax.errors.JAXTypeError:
            return np.array([function(*row) for row in zip(*rows, strict=True)], float)
