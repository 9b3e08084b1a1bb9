"""What the derivative of a `loss(logit, y)` ought to be, and how that loss behaves."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxlogreg.verification.formulas import BUILT_IN, Derivative, Reference, central_differences

DIFFERENCE_ACCURACY = 1e-4  # beside a logit of 1e4, rounding takes that many digits
IDENTICAL = 1e-8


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

    z = np.random.default_rng(0).uniform(-3, 3, (32, 1 if classes == 2 else classes))
    y = np.arange(32) % classes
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
