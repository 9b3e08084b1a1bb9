"""Figures of an exact fit: intervals, the path and the cross-validation curve."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jaxlogreg.report import style
from jaxlogreg.report.style import Picture
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import show
from jaxlogreg.studies.paths import CrossValidation
from jaxlogreg.studies.study import Study

MOST_TERMS = 25
MOST_PATHS = 200


def pictures(study: Study, model: Classifier) -> Iterator[Picture]:
    if (validation := study.cross_validation) and (np.ptp(validation.l1) or np.ptp(validation.l2)):
        yield from _along_the_path(validation, study.spreads)
    yield _intervals(study, model)


def _intervals(study: Study, model: Classifier) -> Picture:
    table = (study.bootstrap or model).summary()
    spreads = np.asarray(model.table(spread=np.broadcast_to(np.r_[0, study.spreads], model.theta.shape))["spread"])
    has_bounds = "lower" in table.column_names
    value, lower, upper = (
        np.asarray(table[name if has_bounds else "coefficient"]) * spreads for name in ("coefficient", "lower", "upper")
    )
    shown = [at for at in np.argsort(-np.abs(value), kind="stable") if spreads[at]][:MOST_TERMS]
    rows = table.take(np.array(shown, int)).to_pylist()
    names = [style.short(f"{row['class']}: {row['term']}" if "class" in row else row["term"]) for row in rows]

    axes = style.new_axes(
        "change in log-odds per standard deviation", "", left=0.33, height=max(2.4, 1.1 + 0.22 * len(shown))
    )
    axes.axvline(0, color=style.GREY, linewidth=1)
    axes.hlines(range(len(shown)), lower[shown], upper[shown], style.COLOURS[0])
    axes.plot(value[shown], range(len(shown)), "o", color=style.COLOURS[0], markersize=5)
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    kind = "bootstrap" if study.bootstrap else "profile" if "bounds" in model.details else "Wald"
    bars = f" Bars are 95% {kind} intervals." * has_bounds
    caption = f"The largest {len(shown)} coefficients, each times its column's standard deviation.{bars}"
    return Picture("coefficients", "Coefficients", caption, axes.figure)


def _along_the_path(validation: CrossValidation, spreads: np.ndarray) -> Iterator[Picture]:
    """With two axes, the path along the longer one, through the best point."""
    strengths = {"l1": validation.l1, "l2": validation.l2}
    other, name = sorted(strengths, key=lambda key: len(set(strengths[key])))
    order = np.argsort(strengths[name])
    order = order[strengths[other][order] == strengths[other][validation.best_index]]
    smallest = strengths[name][strengths[name] > 0].min()
    place = np.where(strengths[name] > 0, strengths[name], smallest / 10)
    x = place[order]

    def new_axes(label: str) -> tuple[Axes, list[tuple[object, str]]]:
        axes = style.new_axes(name + f" (0 is drawn at {show(smallest / 10)})" * (not strengths[name].all()), label)
        style.logarithmic(axes, "x", x[0] / 1.3, x[-1] * 1.3)
        minimum = axes.axvline(place[validation.best_index], color="black", linewidth=1)
        simplest = axes.axvline(place[validation.simplest_index], color="black", linewidth=1, linestyle=":")
        return axes, [(minimum, "minimum"), (simplest, "one standard error")]

    axes, entries = new_axes("held-out log-loss")
    mean, error = (np.asarray(validation.summary()[column])[order] for column in ("log_loss", "std_error"))
    axes.fill_between(x, mean - error, mean + error, color=style.COLOURS[0], alpha=0.18, linewidth=0)
    axes.plot(x, mean, markersize=3, markevery=-(-len(x) // 60), **style.series(0))
    style.legend(axes, entries)
    yield Picture(
        "cross_validation",
        "Cross-validation",
        "The mean over the folds, with a band of one standard error.",
        axes.figure,
    )

    axes, _ = new_axes("coefficient × standard deviation")
    paths = (validation.coef.mean(1) * spreads).reshape(len(place), -1)
    ranked = np.argsort(-np.abs(paths[validation.best_index]), kind="stable")[:MOST_PATHS]
    axes.add_collection(
        LineCollection([np.column_stack([x, paths[order, at]]) for at in ranked[6:]], colors="#c5cad3", linewidths=0.6)
    )
    terms, classes = validation.best.schema.terms[1:], validation.best.schema.classes
    entries = []
    for number, at in enumerate(ranked[:6]):
        label = f"{classes[at // len(terms)]}: " * (len(classes) > 2) + terms[at % len(terms)]
        entries.append(
            (
                axes.plot(x, paths[order, at], markevery=0.15, markersize=4, **style.series(number))[0],
                style.short(label),
            )
        )
    limit = 3 * np.abs(paths[validation.best_index]).max() or np.inf
    axes.set_ylim(1.05 * max(-limit, min(paths.min(), -1e-3)), 1.05 * min(limit, max(paths.max(), 1e-3)))
    style.legend(axes, entries)
    yield Picture(
        "path",
        "The path",
        "Coefficients averaged over the folds. The upright lines are the two choices of strength.",
        axes.figure,
    )
