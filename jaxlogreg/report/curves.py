"""Named curves of training, by step or by epoch: those of a sweep, or of runs that are compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxlogreg.report import labels, style
from jaxlogreg.report.style import plain_number

GAP_LABEL = "objective − exact minimum"
SMALLEST_GAP = 1e-16
LARGEST_HEIGHT = 1e100
HEADROOM = 30  # times the highest start: beyond that, a blow-up would flatten the other curves
LABEL_WIDTH = 48
MOST_MARKERS = 8


class Curve(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    look: int  # the number of its colour, marker and dashes
    band: tuple[np.ndarray, np.ndarray] | None = None  # the least and the greatest of several seeds
    variant: int = 0  # of its look, in the same colour


def draw(axes: Axes, curves: Sequence[Curve]) -> list[Line2D]:
    entries, taken = [], len(style.earlier_entries(axes))
    for curve, name in zip(curves, labels.wrapped([curve.name for curve in curves], LABEL_WIDTH), strict=True):
        marked = list(style.spaced(len(curve.x), MOST_MARKERS))
        look = style.series(taken + curve.look, curve.variant)
        (line,) = axes.plot(curve.x, curve.y, markevery=marked, markersize=4, **look)
        entries.append((line, name))
        if curve.band:
            low, high = np.minimum(curve.band, LARGEST_HEIGHT)
            style.band(axes, curve.x, low, high, line.get_color())
    style.legend(axes, entries)
    return [line for line, _ in entries]


def draw_by_step(axes: Axes, curves: Sequence[Curve], label: str) -> list[str]:
    """Draw them on log scales, and return statements of whatever is cut off."""
    style.label_axes(axes, "step", label)
    is_gap = label == GAP_LABEL
    scope = []
    if is_gap and any((curve.y < SMALLEST_GAP).any() for curve in curves):
        curves = [curve._replace(y=np.maximum(curve.y, SMALLEST_GAP)) for curve in curves]
        scope.append(f"Gaps under {plain_number(SMALLEST_GAP)} are drawn at that.")
    heights = finite_heights(curves)
    if is_gap:
        heights = np.maximum(heights, SMALLEST_GAP)
    ceiling = _ceiling(curves)
    if heights.max() > ceiling:
        scope.append(f"Values above {plain_number(ceiling)} are cut off.")

    lines = draw(axes, [curve._replace(y=np.minimum(curve.y, 10 * ceiling)) for curve in curves])
    style.logarithmic_from_zero(axes, max(curve.x.max() for curve in curves))
    if heights.min() > 0:
        style.logarithmic(axes, "y", heights.min() / 1.3, min(heights.max() * 1.3, ceiling))
    else:  # a loss of the user's own may be negative
        axes.set_ylim(top=min(axes.get_ylim()[1], ceiling))
    if _mark_overflows(axes, curves, lines):
        scope.append("A cross marks where a curve ceases to be finite.")
    return scope


def finite_heights(curves: Sequence[Curve]) -> np.ndarray:
    """Those of the curves and of both edges of their bands, or 1 if there is none."""
    edges = [edge for curve in curves for edge in curve.band or ()]
    heights = np.concatenate([curve.y for curve in curves] + edges)
    finite = heights[np.isfinite(heights)]
    return finite if len(finite) else np.ones(1)


def _ceiling(curves: Sequence[Curve]) -> float:
    """If no curve ends below its start, the blow-up is what there is to see."""
    starts = [abs(curve.y[0]) for curve in curves if np.isfinite(curve.y[0])]
    any_falls = any(curve.y[-1] < curve.y[0] for curve in curves)
    return HEADROOM * float(max(starts)) if any_falls and any(starts) else LARGEST_HEIGHT


def _mark_overflows(axes: Axes, curves: Sequence[Curve], lines: Sequence[Line2D]) -> bool:
    overflowed = [(curve, line) for curve, line in zip(curves, lines, strict=True) if not np.isfinite(curve.y).all()]
    for curve, line in overflowed:
        step = curve.x[np.isfinite(curve.y).argmin()]
        axes.plot(step, 0.97, "x", color=line.get_color(), transform=axes.get_xaxis_transform())
    return bool(overflowed)
