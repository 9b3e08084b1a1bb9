"""The numbers that a user's functions give at the textbook's points."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.verification import formulas
from jaxlogreg.verification.outputs import Positions
from jaxlogreg.verification.own_function import CallError, OwnFunction
from jaxlogreg.verification.textbook import STRENGTHS

TOLERANCE = 1e-6
FLOAT32_TOLERANCE = 1e-4
FLOAT32_STEP, FLOAT32_DIFFERENCE_TOLERANCE = 1e-2, 5e-4  # a shorter step would measure only rounding


class Gradients(NamedTuple):
    """A gradient at each point, and the relative error that its precision explains."""

    values: np.ndarray
    tolerance: float


class Objective(NamedTuple):
    """One output of a function: `objective=`, or the cost that a gradient returns."""

    function: OwnFunction
    position: int
    is_declared: bool  # it was given as `objective=`, so it may differ from the textbook on purpose

    def output(self, theta: Any, strength: float, y: np.ndarray | None = None) -> Any:
        return self.function(theta, strength, y)[self.position].value

    def value(self, theta: np.ndarray, strength: float, y: np.ndarray | None = None) -> float:
        return float(np.asarray(self.output(theta, strength, y)).item())

    def values(self) -> np.ndarray:
        return np.array(list(map(self.value, self.function.textbook.points, STRENGTHS)))

    def differences(self) -> Gradients:
        points = self.function.textbook.points
        is_rough = _is_float32(self.output(points[0], STRENGTHS[0]))
        step, tolerance = (FLOAT32_STEP, FLOAT32_DIFFERENCE_TOLERANCE) if is_rough else (formulas.STEP, TOLERANCE)
        slopes = [
            formulas.central_differences(partial(self.value, strength=strength), theta, step)
            for theta, strength in zip(points, STRENGTHS, strict=True)
        ]
        return Gradients(np.reshape(slopes, points.shape), tolerance)

    def toward_and_away(self) -> np.ndarray:
        """The values with the intercept moved toward each class, and away, when every row has that class as label."""
        sample = self.function.textbook.sample
        values = []
        for label in range(sample.classes):
            toward, y = np.zeros(sample.theta_shape), np.full(len(sample.y), label)
            if sample.classes == 2:
                toward[0, 0] = 2 * label - 1
            else:
                toward[label, 0] = 1
            try:
                values.append((self.value(toward, 0.0, y), self.value(-toward, 0.0, y)))
            except CallError:  # an objective that weighs the classes may need them all
                values.append((np.nan, np.nan))
        return np.array(values).T


def gradients(function: OwnFunction, positions: Positions) -> Gradients:
    found, tolerance = [], TOLERANCE
    for theta, strength in zip(function.textbook.points, STRENGTHS, strict=True):
        outputs = function(theta, strength)
        weights = outputs[positions.weights].value
        bias = None if positions.bias is None else np.asarray(outputs[positions.bias].value, float)
        found.append(function.convention.as_theta(np.asarray(weights, float), bias))
        if _is_float32(weights):
            tolerance = FLOAT32_TOLERANCE
    return Gradients(np.array(found), tolerance)


def _is_float32(value: Any) -> bool:
    return bool(np.asarray(value).dtype == np.float32)
