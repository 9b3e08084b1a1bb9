"""The scaled columns on which penalties, starts and tolerances are defined."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core import passes, plan
from jaxlogreg.core.plan import Family, Shape
from jaxlogreg.core.rows import Observed
from jaxlogreg.plan.sections import GivenScaling, Scale
from jaxlogreg.runtime.design import Design
from jaxlogreg.runtime.placed_matrix import PlacedMatrix
from jaxlogreg.runtime.placement import Placement

VARIANCE_ROUNDING = 1e-14  # of the mean square: a smaller variance is what rounding leaves of a constant column
LEAST_EMBEDDING = (16, 64)  # columns: in float32 or less, and in float64, which seldom comes from a network
ALIKE, NEARLY_ALL = 10, 0.8  # a factor between spreads, and a share of the columns
EMBEDDING_ROUNDING = 1e-5  # of the typical spread


class Scaling(NamedTuple):
    """The scaled columns are (a design's columns − origin) / unit. Each array is (weightings, columns)."""

    origin: np.ndarray
    unit: np.ndarray


def moments(design: Design, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the mean square (weightings, columns) of the columns under each weighting of the rows."""

    def visit(span: slice) -> tuple[np.ndarray, np.ndarray]:
        block = design.block(span)
        return weights[:, span] @ block, weights[:, span] @ block**2

    totals = np.asarray(weights.sum(1), float)
    if not design.is_on_device or not (placement := Placement.current()).has_float64:
        sums, squares = design.fold(visit)
        return sums / totals[:, None], squares / totals[:, None]
    shape = Shape(Family.RIDGE, design.rows, design.width + 1, outputs=1, weightings=len(weights))
    matrix = PlacedMatrix(design, Observed(None), weights, totals, plan.block_rows(shape, placement.limits), placement)
    with jax.enable_x64(True):
        means, squares = jax.device_get(matrix.reduce(passes.MOMENTS))
    return means[:, 1:], squares[:, 1:]


def spreads_of(design: Design) -> np.ndarray:
    """The root mean square of each term, from a sample of the rows. The largest value speaks for any that it missed."""
    if "spreads" not in design.cache:
        sample = design.subsample(np.unique(np.linspace(0, design.rows - 1, plan.SPREAD_ROWS).astype(int)))
        squares = np.append(1, (sample.block(slice(0, sample.rows)) ** 2).mean(0))
        design.cache["spreads"] = np.sqrt(np.maximum(squares, design.largest**2 / design.rows))
    return np.asarray(design.cache["spreads"])


def scaling_of(design: Design, weights: np.ndarray, scale: Scale) -> Scaling:
    """The scaling that the setting `scale` asks for, under each weighting. A constant column keeps its unit."""
    if isinstance(scale, dict):
        return _as_given(design, len(weights), scale)
    if scale != "standard":
        shape, factor = (len(weights), design.width), 1.0 if scale == "none" else float(scale)
        return Scaling(np.broadcast_to(-design.centre, shape), np.broadcast_to(1 / factor, shape))
    mean, square = moments(design, weights)
    variance = square - mean**2
    varies = variance > VARIANCE_ROUNDING * square + design.rounding**2
    spread = np.sqrt(np.where(varies, variance, 1.0))
    origin = mean if design.has_intercept else np.zeros_like(mean)
    return Scaling(origin, np.where(varies & _are_dead(design, mean, spread, varies), np.maximum(spread, 1), spread))


def _as_given(design: Design, weightings: int, given: GivenScaling) -> Scaling:
    mean, unit = np.array(given["mean"]), np.array(given["scale"])
    return Scaling._make(np.broadcast_to(each, (weightings, design.width)) for each in (mean - design.centre, unit))


@np.errstate(over="ignore")
def _are_dead(design: Design, mean: np.ndarray, spread: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Whether each column's spread is only rounding: of its own values, or of the sums that made an embedding.

    Nothing but its look tells an embedding from a table whose columns have units of their own. It has many columns,
    nearly all of a like spread.
    """
    dtype = design.matrix.dtype if design.training_type is None else design.training_type
    is_narrow = bool(jnp.issubdtype(dtype, jnp.floating)) and dtype.itemsize < np.float64().itemsize
    are_dead = np.zeros(spread.shape, bool)
    if is_narrow:
        precision = jnp.finfo(dtype)
        are_dead = spread <= float(precision.eps) * np.abs(mean + design.centre) + float(precision.smallest_subnormal)
    was_narrow = is_narrow or (design.centre.any() and np.array_equal(design.centre, design.centre.astype(np.float32)))
    if design.width < LEAST_EMBEDDING[not was_narrow] or design.is_sparse:
        return are_dead
    spread = np.where(varies, spread, 0)
    typical = np.median(spread, 1, keepdims=True)
    are_alike = np.mean((spread > typical / ALIKE) & (spread < typical * ALIKE), 1, keepdims=True) >= NEARLY_ALL
    return np.asarray(are_dead | (are_alike & (spread < EMBEDDING_ROUNDING * typical)))
