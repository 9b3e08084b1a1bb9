"""The figure of a gradient check: how finite differences come to agree with a gradient as their step shrinks."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.report import curves, style
from jaxlogreg.report.picture import Drawn, Picture
from jaxlogreg.verification.step_sizes import STEPS

LEAST_ERROR = 1e-16
CAPTION = (
    "A right gradient makes a V: the error falls with the square of the step, until rounding takes over. "
    "A wrong one levels off at the size of its mistake."
)


def picture(errors: dict[str, np.ndarray]) -> Picture:
    return Picture("step_sizes", "Finite differences against the gradient", partial(_draw, errors))


def _draw(errors: dict[str, np.ndarray], axes: Axes) -> Drawn:
    style.label_axes(axes, "step size", "relative error")
    drawn = [
        curves.Curve(name, STEPS, np.maximum(values, LEAST_ERROR), look)
        for look, (name, values) in enumerate(errors.items())
    ]
    curves.draw(axes, drawn)
    finite = np.concatenate([curve.y[np.isfinite(curve.y)] for curve in drawn])
    style.logarithmic(axes, "x", STEPS.min() / 2, STEPS.max() * 2)
    style.logarithmic(axes, "y", finite.min(initial=1e-8) / 5, finite.max(initial=1e-2) * 5)
    is_whole = len(finite) == len(drawn) * len(STEPS)
    return Drawn(CAPTION, [] if is_whole else ["Errors that are not finite are left out."])
