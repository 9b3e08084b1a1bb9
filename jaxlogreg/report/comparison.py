"""Figures that set the best curves of several runs side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxlogreg.report import style
from jaxlogreg.report.style import Picture

FIGURES = {"gap": ("The gap to the optimum", "objective − exact minimum"), "objective": ("The objective", "objective")}


class Curve(NamedTuple):
    """One run's saved trial. The gap is NaN where it is not known."""

    name: str
    step: np.ndarray
    objective: np.ndarray
    gap: np.ndarray


def pictures(curves: list[Curve]) -> Iterator[Picture]:
    for name, (title, label) in FIGURES.items():
        # A log scale has no place for step 0.
        shown = {number: (curve.step > 0) & (getattr(curve, name) > 0) for number, curve in enumerate(curves)}
        shown = {number: points for number, points in shown.items() if points.any()}
        if not shown:
            continue
        axes, entries, heights = style.new_axes("step", label), [], []
        for number, points in shown.items():
            curve = curves[number]
            heights.append(getattr(curve, name)[points])
            (line,) = axes.plot(curve.step[points], heights[-1], markevery=0.15, markersize=4, **style.series(number))
            entries.append((line, style.short(curve.name, 30)))
        style.logarithmic(axes, "x", 0.9, 1.2 * max(curve.step.max() for curve in curves))
        style.logarithmic(axes, "y", np.concatenate(heights).min() / 1.3, np.concatenate(heights).max() * 1.3)
        style.legend(axes, entries)
        missing = [curve.name for number, curve in enumerate(curves) if number not in shown]
        caption = "The saved trial of each sweep." + f" There is none to draw for {', '.join(missing)}." * bool(missing)
        yield Picture(name, title, caption, axes.figure)
