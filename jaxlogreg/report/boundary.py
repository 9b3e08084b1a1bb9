"""The figure of a model of one or two columns: its probabilities or its regions, under the rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn
from jaxlogreg.results import prediction
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.runtime.design import Design
from jaxlogreg.studies.study import Scored

GRID_POINTS = {1: 400, 2: 200}  # along each side, by the number of columns
LABEL_WIDTH = 34
RUG_HEIGHT = 0.3  # for the rows of all the classes, under a probability axis
SHADE = 0.25
CROWDED = 0.8  # with fewer distinct places a row, marks would hide one another
SMALLEST_MARK, LARGEST_MARK = 4, 500  # square points


def draw(model: Classifier, scored: Scored, axes: Axes) -> Drawn:
    assert scored.columns is not None
    columns, classes = scored.columns, model.schema.classes
    y, distinct = scored.y[: len(columns)], len(np.unique(columns, axis=0))
    commonest = np.argsort(-np.bincount(y, minlength=len(classes)), kind="stable")
    shown = np.sort(commonest[: len(style.COLOURS)])
    names = labels.wrapped(model.schema.terms[1:], LABEL_WIDTH)
    style.label_axes(axes, names[0], names[1] if len(names) == 2 else "probability")

    margin = 0.08 * np.where(np.ptp(columns, 0) > 0, np.ptp(columns, 0), 1)
    sides = np.linspace(columns.min(0) - margin, columns.max(0) + margin, GRID_POINTS[len(names)]).T
    places = np.stack(np.meshgrid(*sides), -1).reshape(-1, len(names))
    logits = prediction.logits(Design.of(places), model.theta, np.arange(len(places)))
    if len(names) == 1:
        _draw_probabilities(axes, model, sides[0], logits, shown)
        rug = -RUG_HEIGHT * (1 + np.searchsorted(shown, y)) / max(len(shown), 6)
        columns = np.column_stack([columns, y if len(classes) == 2 else rug])
    else:
        _draw_regions(axes, model, sides, logits, shown)

    are_sized = bool(np.ptp(scored.weights[: len(y)]) or distinct < CROWDED * len(y))
    marks = _draw_rows(axes, columns, y, scored.weights[: len(y)] if are_sized else None, shown)
    style.legend(axes, list(zip(marks, labels.wrapped([classes[at] for at in shown], LABEL_WIDTH), strict=True)))
    scope = ["A mark's area shows how many of its class lie there."] if are_sized else []
    if len(y) < len(scored.y):
        scope.append(f"The points are a sample of {len(y):,} rows, with extra rows of any rare class.")
    if len(shown) < len(classes):
        scope.append(f"These are the {len(shown)} commonest of {len(classes)} classes.")
    return Drawn(f"The points are from {scored.name}.", scope)


def _draw_rows(
    axes: Axes, places: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shown: np.ndarray
) -> list[Line2D]:
    """A mark for each row or, given weights, a hollow one for each place and class. Returns those for the legend."""
    if weights is not None:
        rows, place_of_row = np.unique(np.column_stack([places, y]), axis=0, return_inverse=True)
        places, y, totals = rows[:, :2], rows[:, 2], np.bincount(place_of_row, weights)
        areas = np.maximum(LARGEST_MARK * totals / totals.max(), SMALLEST_MARK)
    keys = []
    for number, label in enumerate(shown):
        look: dict[str, Any] = style.series(number) | {"linestyle": "none"}
        if weights is None:
            axes.plot(*places[y == label].T, markersize=3.5, alpha=0.75, **look)
        else:
            hollow = MarkerStyle(look["marker"], fillstyle="none")
            across, up = places[y == label].T
            axes.scatter(across, up, areas[y == label], look["color"], marker=hollow, clip_on=False)
        keys.append(Line2D([], [], fillstyle="full" if weights is None else "none", **look))
    return keys


def _draw_probabilities(axes: Axes, model: Classifier, x: np.ndarray, logits: np.ndarray, shown: np.ndarray) -> None:
    probabilities = prediction.probabilities(logits)
    for look, label in enumerate(shown):
        if len(shown) > 2 or label == 1:
            axes.plot(x, probabilities[:, label], color=style.COLOURS[look])
    for edge in x[1:][np.diff(prediction.decide(logits, model.threshold)) != 0]:
        axes.axvline(edge, color="black", linewidth=1)
    axes.set_yticks(np.linspace(0, 1, 5))
    axes.set_ylim(-0.08 if len(shown) == 2 else -RUG_HEIGHT - 0.05, 1.08)


def _draw_regions(axes: Axes, model: Classifier, sides: np.ndarray, logits: np.ndarray, shown: np.ndarray) -> None:
    shape, decided = (sides.shape[1],) * 2, prediction.decide(logits, model.threshold)
    if len(shown) == 2:
        shades = LinearSegmentedColormap.from_list("", [style.COLOURS[0], "white", style.COLOURS[1]])
        colours = shades(prediction.probabilities(logits)[:, 1])
        if np.ptp(decided):
            at_threshold = np.log(model.threshold / (1 - model.threshold))
            axes.contour(*sides, logits.reshape(shape), [at_threshold], colors="black", linewidths=1.2, linestyles="-")
    else:
        palette = np.ones((len(model.schema.classes), 4))  # white, for a class that is not shown
        palette[shown] = to_rgba_array(style.COLOURS[: len(shown)])
        colours = palette[decided]
    image, extent = colours.reshape(*shape, 4), tuple(sides[:, [0, -1]].ravel())
    axes.imshow(image, alpha=SHADE, origin="lower", aspect="auto", interpolation="none", extent=extent)
