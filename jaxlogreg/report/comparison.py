"""Figures that set the best curves of several runs side by side."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.report import curves
from jaxlogreg.report.picture import Drawn, Picture

FIGURES = {"gap": ("The gap to the optimum", curves.GAP_LABEL), "objective": ("The objective", "objective")}


class SavedTrial(NamedTuple):
    """The curves of one run. The gap is NaN where it is not known."""

    name: str
    step: np.ndarray
    objective: np.ndarray
    gap: np.ndarray


def pictures(trials: list[SavedTrial]) -> Iterator[Picture]:
    for name, (title, label) in FIGURES.items():
        every = [curves.Curve(each.name, each.step, getattr(each, name), look) for look, each in enumerate(trials)]
        known = [curve for curve in every if np.isfinite(curve.y).any()]
        missing = [curve.name for curve in every if not np.isfinite(curve.y).any()]
        if known:
            yield Picture(name, title, partial(_draw, known, label, missing))


def _draw(known: list[curves.Curve], label: str, missing: list[str], axes: Axes) -> Drawn:
    cut_off = curves.draw_by_step(axes, known, label)
    absent = f"There is none to draw for {', '.join(missing)}." if missing else ""
    return Drawn("The saved trial of each sweep.", [*cut_off, absent])
