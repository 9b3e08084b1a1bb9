"""The error of central differences as their step shrinks, which shows a right gradient apart from a wrong one."""

import numpy as np

from jaxlogreg.verification.report import LEAST_SIZE

STEPS = np.geomspace(1e-12, 1e-1, 12)
DIRECTIONS = 4


def nudged(point: np.ndarray) -> np.ndarray:
    """The points at which the objective is needed: a step ahead and a step behind, along a few directions."""
    nudges = np.multiply.outer(np.outer([1, -1], STEPS), _directions(point.shape))
    return np.asarray(point + nudges.reshape(-1, *point.shape))


def errors(values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The relative error at each of `STEPS`, from the objective's values at the `nudged` points."""
    ahead, behind = values.reshape(2, len(STEPS), DIRECTIONS)
    slopes = _directions(gradient.shape).reshape(DIRECTIONS, -1) @ gradient.ravel()
    with np.errstate(invalid="ignore"):
        differences = (ahead - behind) / (2 * STEPS[:, None])
        return np.asarray(np.abs(differences - slopes).max(1) / max(np.abs(slopes).max(), LEAST_SIZE))


def _directions(shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.random.default_rng(2).standard_normal((DIRECTIONS, *shape)) / np.sqrt(np.prod(shape)))
