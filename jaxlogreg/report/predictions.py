"""Figures of how well a model predicts: ROC, calibration, confusion and the decision boundary."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from jaxlogreg.report import style
from jaxlogreg.report.style import Picture
from jaxlogreg.results import metrics, prediction
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.runtime.design import Design
from jaxlogreg.studies.study import Scored

MOST_CLASSES = 7
CONFUSION_CLASSES = 12


def pictures(model: Classifier, scored: Scored) -> Iterator[Picture]:
    probabilities = prediction.probabilities(scored.logits)
    if scored.columns is not None:
        yield _boundary(model, scored, scored.columns)
    yield _roc(model, scored)
    yield _calibration(scored, probabilities)
    yield _confusion(model, scored)


def _unit_square(x: str, y: str) -> Axes:
    axes = style.new_axes(x, y)
    axes.plot([0, 1], [0, 1], color=style.GREY, linewidth=1, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _roc(model: Classifier, scored: Scored) -> Picture:
    axes, entries = _unit_square("false positive rate", "true positive rate"), []
    curves = metrics.one_against_rest(scored.logits, scored.y, scored.weights)
    for number, (label, (false, true)) in enumerate(list(curves.items())[:MOST_CLASSES]):
        (line,) = axes.plot(false, true, markevery=0.2 if len(curves) > 1 else [], **style.series(number))
        entries.append((line, f"{style.short(model.schema.classes[label], 14)}: AUC {np.trapezoid(true, false):.3f}"))
    style.legend(axes, entries)
    return Picture("roc", "ROC", f"On {scored.name}. The dotted line is chance.", axes.figure)


def _calibration(scored: Scored, probabilities: np.ndarray) -> Picture:
    binary = probabilities.shape[1] == 2
    claimed = probabilities[:, 1] if binary else probabilities.max(1)
    happened = scored.y == (1 if binary else probabilities.argmax(1))
    bins = np.array_split(np.argsort(claimed, kind="stable"), np.clip(len(claimed) // 15, 1, 10))
    means = [
        [np.average(values[rows], weights=scored.weights[rows]) for rows in bins] for values in (claimed, happened)
    ]
    axes = _unit_square("predicted probability" + " of the likeliest class" * (not binary), "observed share")
    axes.plot(*means, **style.series(0))
    return Picture(
        "calibration",
        "Calibration",
        f"On {scored.name}, in bins of equal size. The dotted line is perfect.",
        axes.figure,
    )


def _confusion(model: Classifier, scored: Scored) -> Picture:
    counts = np.array(metrics.score(scored.logits, scored.y, scored.weights, model.threshold)["confusion"])
    axes = style.new_axes("predicted", "", left=0.24)
    axes.grid(False)
    axes.set_title("true class, down the side", loc="left", fontsize=9.5)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    places = range(0, len(counts), -(-len(counts) // CONFUSION_CLASSES))
    axes.set_xticks(places, [style.short(model.schema.classes[at], max(4, 44 // len(places))) for at in places])
    axes.set_yticks(places, [style.short(model.schema.classes[at], 14) for at in places])
    for (row, column), count in np.ndenumerate(counts) if len(counts) <= CONFUSION_CLASSES else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(
            column, row, f"{count:.6g}", ha="center", va="center", color=colour, fontsize=13 if len(counts) < 5 else 8
        )
    return Picture(
        "confusion", "Confusion matrix", f"On {scored.name}, shaded by the share of each true class.", axes.figure
    )


def _boundary(model: Classifier, scored: Scored, columns: np.ndarray) -> Picture:
    names, y = [style.short(term, 30) for term in model.schema.terms[1:]], scored.y[: len(columns)]
    margin = 0.05 * np.where(np.ptp(columns, 0) > 0, np.ptp(columns, 0), 1)
    sides = np.linspace(columns.min(0) - margin, columns.max(0) + margin, 400 if len(names) == 1 else 150).T
    grid = np.meshgrid(*sides)
    places = np.stack(grid, -1).reshape(-1, len(names))
    flat = prediction.logits(Design.of(places), model.theta, np.arange(len(places)))
    logits, h = (values.reshape(*grid[0].shape, -1) for values in (flat, prediction.probabilities(flat)))
    decided = prediction.decide(flat, model.threshold).reshape(grid[0].shape)
    axes = style.new_axes(names[0], names[1] if len(names) == 2 else "probability")
    shown = range(min(h.shape[-1], MOST_CLASSES))

    if len(names) == 1:
        for label in shown[1:] if len(shown) == 2 else shown:
            axes.plot(sides[0], h[:, label], color=style.COLOURS[label])
        for edge in sides[0][1:][np.diff(decided) != 0]:
            axes.axvline(edge, color="black", linewidth=1)
        columns = np.column_stack([columns, y if len(shown) == 2 else -0.04 * (y + 1)])
    elif len(shown) == 2:
        shades = LinearSegmentedColormap.from_list("", [style.COLOURS[0], "white", style.COLOURS[1]])
        axes.imshow(
            h[..., 1],
            shades,
            alpha=0.3,
            vmin=0,
            vmax=1,
            origin="lower",
            aspect="auto",
            interpolation="none",
            extent=tuple(sides[:, [0, -1]].ravel()),
        )
        if np.ptp(decided):
            axes.contour(
                *grid, logits[..., 0], [np.log(model.threshold / (1 - model.threshold))], colors="black", linewidths=1.2
            )
    else:
        axes.contourf(*grid, decided, np.arange(h.shape[-1] + 1) - 0.5, colors=style.COLOURS, alpha=0.2)
    entries: list[tuple[Any, str]] = []
    for label in shown:
        look: dict[str, Any] = style.series(label) | {"linestyle": "", "markersize": 3.5, "alpha": 0.75}
        entries.append((axes.plot(*columns[y == label].T, **look)[0], style.short(model.schema.classes[label])))
    style.legend(axes, entries)
    return Picture("boundary", "The decision boundary", f"The points are from {scored.name}.", axes.figure)
