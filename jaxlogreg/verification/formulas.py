"""The answers that gradients are checked against. The formulas are NumPy, and share no code with the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.verification.samples import Sample

Derivative = Callable[[np.ndarray, np.ndarray], np.ndarray]  # logits (rows, outputs) and classes to (rows, outputs)

STEP = 1e-6  # of a central difference, whose error is then about 1e-10
DIFFERENCE_ACCURACY = 1e-4  # beside a logit of 1e4, rounding takes that many digits
IDENTICAL = 1e-8


class Reference(NamedTuple):
    name: str
    derivative: Derivative
    accuracy: float = 0.0


def sigmoid(z: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(z / 2)) / 2)


def _h_and_y(z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if z.shape[1] == 1:
        return sigmoid(z), y[:, None]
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


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def coefficients_of(theta: np.ndarray) -> np.ndarray:
    """θ with zeros for its intercepts, which no penalty touches."""
    return np.asarray(theta * (np.arange(theta.shape[-1]) > 0))


def gradient(
    derivative: Derivative, theta: np.ndarray, sample: Sample, l2: float, rows: Any = slice(None)
) -> np.ndarray:
    """The mean of weight·derivative·x over the rows, plus the ridge's gradient, at θ (outputs, terms)."""
    X, weights = with_ones(sample.X[rows]), sample.weights[rows, None]
    return (weights * derivative(X @ theta.T, sample.y[rows])).T @ X / len(X) + l2 * coefficients_of(theta)


def hessian(derivative: Derivative, theta: np.ndarray, sample: Sample, l2: float) -> np.ndarray:
    """Differences of `gradient`, over the flattened θ."""
    return central_differences(lambda at: gradient(derivative, at, sample, l2).ravel(), theta, 10 * STEP)


def proximal_step(theta: np.ndarray, slope: np.ndarray, rate: float, l1: float) -> np.ndarray:
    """θ after a step of plain descent, with its coefficients then shrunk toward zero."""
    moved = theta - rate * slope
    return moved - coefficients_of(np.clip(moved, -rate * l1, rate * l1))


def central_differences(function: Callable[[np.ndarray], Any], point: np.ndarray, step: float = STEP) -> np.ndarray:
    """The derivative of `function` along each component of the point, components first."""
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges])


def reference(loss: Any, derivative: Callable[..., Any] | None, classes: int) -> Reference:
    """What the derivative of `loss` ought to be."""
    if derivative is not None:
        claimed = _row_by_row(derivative)
        return Reference("your derivative", lambda z, y: claimed(z, y).reshape(z.shape))
    if isinstance(loss, str):
        return BUILT_IN[loss]
    values = _row_by_row(loss)

    def differenced(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return central_differences(lambda shift: values(z + shift, y), np.zeros(z.shape[1])).T

    z, y = np.random.default_rng(0).uniform(-3, 3, (32, 1 if classes == 2 else classes)), np.arange(32) % classes
    for candidate in BUILT_IN.values():
        # Clipping spoils a built-in loss only in its tails, and there it agrees perfectly with its own differences.
        if np.allclose(differenced(z, y), candidate.derivative(z, y), rtol=0, atol=IDENTICAL):
            return candidate._replace(accuracy=DIFFERENCE_ACCURACY)
    return Reference("finite differences", differenced, DIFFERENCE_ACCURACY)


def grows_exponentially(reference: Reference, logit: float, classes: int) -> bool:
    """Whether a loss is so steep at this logit that it must overflow at larger ones, through no fault of its own."""
    z, y = _each_class_at(classes, [logit, -logit])
    slopes = np.abs(reference.derivative(z, y))
    return bool(np.isfinite(slopes).all() and slopes.max() > logit**4)


def labels_it_fails_to_favour(reference: Reference, classes: int) -> np.ndarray:
    """For each label, whether the loss does not fall as the logits move from zero toward that label."""
    z, y = _each_class_at(classes, [0.0])
    slopes = reference.derivative(z, y)
    return np.asarray(~((slopes[:, 0] * (2 * y - 1) if classes == 2 else slopes[y, y]) < 0))


def _each_class_at(classes: int, logits: list[float]) -> tuple[np.ndarray, np.ndarray]:
    z = np.zeros((classes * len(logits), 1 if classes == 2 else classes))
    z[:, -1] = np.repeat(logits, classes)
    return z, np.tile(np.arange(classes), len(logits))


def _row_by_row(function: Callable[..., Any]) -> Derivative:
    """A user's function of each row in float64. It may be written in JAX or in NumPy."""
    mapped = jax.jit(jax.vmap(function))

    def of_rows(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows = (z[:, 0], y.astype(float)) if z.shape[1] == 1 else (z, y)
        with jax.enable_x64(True), np.errstate(all="ignore"):
            try:
                return np.asarray(mapped(*rows), float)
            except jax.errors.JAXTypeError:
                return np.array([function(*row) for row in zip(*rows, strict=True)], float)

    return of_rows
