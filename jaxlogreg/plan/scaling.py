"""The scaled columns on which penalties, starts and tolerances are defined."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.runtime.design import Design

VARIANCE_ROUNDING = 1e-14  # of the mean square: a smaller variance is what rounding leaves of a constant column


class Scaling(NamedTuple):
    """The scaled columns are (a design's columns − origin) / unit. Each array is (weightings, columns)."""

    origin: np.ndarray
    unit: np.ndarray


def moments(design: Design, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the mean square (weightings, columns) of the columns under each weighting of the rows."""

    def visit(span: slice) -> tuple[np.ndarray, np.ndarray]:
        block = design.block(span)
        return weights[:, span] @ block, weights[:, span] @ design.squared(block)

    total = weights.sum(1, keepdims=True)
    sums, squares = design.fold(visit)
    return sums / total, squares / total


def scaling_of(design: Design, weights: np.ndarray, scale: str | float) -> Scaling:
    """The scaling that the setting `scale` asks for, under each weighting. A constant column keeps its unit."""
    if scale != "standard":
        shape, factor = (len(weights), design.width), 1.0 if scale == "none" else float(scale)
        return Scaling(np.broadcast_to(-design.centre, shape), np.broadcast_to(1 / factor, shape))
    mean, square = moments(design, weights)
    variance = square - mean**2
    varies = variance > VARIANCE_ROUNDING * square + design.rounding**2
    return Scaling(mean, np.sqrt(np.where(varies, variance, 1.0)))
