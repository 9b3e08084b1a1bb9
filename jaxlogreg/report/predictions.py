"""Figures of how well a model predicts: ROC, calibration and the confusion matrix."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from jaxlogreg.report import boundary, labels, style
from jaxlogreg.report.picture import Drawn, Picture
from jaxlogreg.results import calibration, metrics, prediction
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import show
from jaxlogreg.studies.study import Scored

MOST_CLASSES = len(style.COLOURS)
MOST_COUNTED_CLASSES = 8  # whose cells have room for a number
NEAR_AN_END = 0.25  # if all the probabilities are this near to 0 or to 1, the axes close in on them
LABEL_WIDTH = 36
TICKS_WIDTH = 30  # characters, for all the labels along the x axis
CLASS_WIDTH = 14  # characters, of each of the two lines of a class's name beside its counts
CROWDED_CLASS_WIDTH = 22  # characters, of the one line that it has among many classes
SHORT_NAME = 3  # characters: many classes with longer names are numbered, as their columns have no room for them
MOST_NUMBERED_COLUMNS = 7
SCALE_DROP, SCALE_HEIGHT = 54, 0.035  # points below the matrix, and a share of its height


def pictures(model: Classifier, scored: Scored) -> Iterator[Picture]:
    if scored.columns is not None:
        yield Picture("boundary", "The decision boundary", partial(boundary.draw, model, scored))
    yield Picture("roc", "ROC", partial(_roc, model, scored))
    yield Picture("calibration", "Calibration", partial(_calibration, scored))
    if len(model.classes) <= metrics.MOST_COMPARED_CLASSES:
        yield Picture("confusion", "Confusion matrix", partial(_confusion, model, scored))


def _square(axes: Axes, x: str, y: str, low: float = 0, high: float = 1) -> None:
    style.label_axes(axes, x, y)
    axes.plot([low, high], [low, high], color=style.GREY, linewidth=1, linestyle=":", label="_diagonal")
    limits = low - 0.03 * (high - low), high + 0.03 * (high - low)
    axes.set(xlim=limits, ylim=limits)


def _roc(model: Classifier, scored: Scored, axes: Axes) -> Drawn:
    classes = model.schema.classes
    curves = metrics.one_against_rest(scored.logits, scored.y, scored.weights)
    areas = {label: np.trapezoid(true, false) for label, (false, true) in curves.items()}
    worst_first = sorted(areas, key=lambda label: areas[label])
    shown = sorted(worst_first[:MOST_CLASSES])
    _square(axes, "false positive rate", "true positive rate")
    entries, names = [], labels.wrapped([classes[at] for at in shown], LABEL_WIDTH)
    marker_spacing: Any = 0.25 if len(curves) > 1 else []  # a lone curve needs no markers
    for look, (label, name) in enumerate(zip(shown, names, strict=True), len(style.earlier_entries(axes))):
        (line,) = axes.plot(*curves[label], markevery=marker_spacing, markersize=4, **style.series(look))
        entries.append((line, f"{name}: AUC {areas[label]:.3f}"))
    style.legend(axes, entries)

    scope = []
    if len(shown) < len(curves):
        scope.append(f"These are the {len(shown)} of {len(curves)} classes with the least AUC.")
    if not curves:
        scope.append("These rows are all of one class, so there is no curve.")
    elif len(classes) > 2 and len(curves) < len(classes):
        scope.append(f"{len(classes) - len(curves)} of the classes have no rows here, and so no curve.")
    against = " Each class is set against the rest." if len(classes) > 2 else ""
    return Drawn(f"On {scored.name}.{against} The dotted line is chance.", scope)


def _calibration(scored: Scored, axes: Axes) -> Drawn:
    probabilities = prediction.probabilities(scored.logits)
    is_binary = probabilities.shape[1] == 2
    claimed = probabilities[:, 1] if is_binary else probabilities.max(1)
    happened = scored.y == (1 if is_binary else probabilities.argmax(1))
    points = calibration.points(claimed, happened, scored.weights)

    values = np.r_[points.claimed, points.observed]
    low, high = 0.0, 1.0
    if values.max() < NEAR_AN_END:
        high = float(values.max()) or high
    elif 1 - NEAR_AN_END < values.min() < 1:
        low = float(values.min())
    label = "predicted probability" if is_binary else "predicted probability of the likeliest class"
    _square(axes, label, "observed share", low, high)
    axes.plot(points.claimed, points.observed, **style.series(0))
    scope = "" if (low, high) == (0, 1) else "The axes cover only the range of the points."
    return Drawn(f"On {scored.name}. {points.method} The dotted line is perfect.", [scope])


def _confusion(model: Classifier, scored: Scored, axes: Axes) -> Drawn:
    tally = metrics.tally_of(scored.logits, scored.y, scored.weights, model.threshold)
    (counts,) = np.asarray(tally.confusion)
    totals = counts.sum(1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    image = axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.grid(False)
    places = style.spaced(len(counts), MOST_CLASSES)
    is_crowded = len(places) > MOST_COUNTED_CLASSES
    _name_classes(axes, places, [show(model.schema.classes[at]) for at in places], is_crowded)
    if is_crowded:
        below = offset_copy(axes.transAxes, axes.figure.figure, y=-SCALE_DROP, units="points")
        scale = axes.inset_axes((0, -SCALE_HEIGHT, 1, SCALE_HEIGHT), transform=below)
        axes.figure.colorbar(image, scale, orientation="horizontal", label="share of the true class")
    else:
        _write_counts(axes, counts, shares)
    scope = f"One in {places.step} of the {len(counts)} classes is named." if places.step > 1 else ""
    return Drawn(f"On {scored.name}, shaded by the share of each true class.", [scope], max(2.7, 0.19 * len(places)))


def _write_counts(axes: Axes, counts: np.ndarray, shares: np.ndarray) -> None:
    size = "medium" if len(counts) < 6 else "small"
    for (row, column), count in np.ndenumerate(counts):
        text = f"{count:.0f}" if count >= 100 else f"{count:.3g}"
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)


def _name_classes(axes: Axes, places: range, names: list[str], is_crowded: bool) -> None:
    if not is_crowded or labels.widest(names) <= SHORT_NAME:
        axes.set_yticks(places, labels.wrapped(names, CLASS_WIDTH, lines=2))
        style.name_along_x(axes, places, names, TICKS_WIDTH)
        return
    rows = zip(places, labels.wrapped(names, CROWDED_CLASS_WIDTH, lines=1), strict=True)
    axes.set_yticks(places, [f"{name} ({at + 1})" for at, name in rows])
    columns = [places[at] for at in style.spaced(len(places), MOST_NUMBERED_COLUMNS)]
    axes.set_xticks(columns, [str(at + 1) for at in columns])
    axes.set_xlabel("predicted class, by number")
