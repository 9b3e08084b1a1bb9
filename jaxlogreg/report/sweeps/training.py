"""Figures of how a few settings of a sweep went, each named by the values in which it differs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxlogreg.report import curves, labels, style
from jaxlogreg.report.curves import Curve
from jaxlogreg.report.picture import Drawn
from jaxlogreg.report.style import plain_number
from jaxlogreg.report.sweeps.scores import useful_range
from jaxlogreg.report.sweeps.view import View, of_trials
from jaxlogreg.studies.sweeps.findings import Findings, Setting

MOST_CURVES = 7
UNEQUAL_LENGTHS = 4  # a ratio of lengths from which the shorter curve needs a log scale to be seen


class Featured(NamedTuple):
    settings: list[Setting]
    names: list[str]
    scope: list[str]


def featured(findings: Findings) -> Featured:
    """The settings to draw: all of them, each optimizer's best, or a spread."""
    every, chosen = findings.settings, findings.chosen
    if len(every) <= MOST_CURVES:
        numbers, which = list(range(len(every))), ""
    elif len(findings.best_by_optimizer) > 1:
        numbers, which = findings.best_by_optimizer, "each optimizer's best"
    else:
        line = next(line for line in findings.lines if chosen is None or chosen in line.members)
        among = line.members if len(line.members) > 1 else range(len(every))
        places = np.unique(np.linspace(0, len(among) - 1, MOST_CURVES - 1).round().astype(int))
        numbers, which = [among[at] for at in places], "a spread"
    if chosen is not None and chosen not in numbers:
        numbers = sorted([*numbers, chosen])

    shown = [every[number] for number in numbers]
    names, shared = labels.by_what_differs([each.values for each in shown])
    names = [name + _remark(each, findings.best, len(shown)) for name, each in zip(names, shown, strict=True)]
    scope = [f"Of {len(every):,} settings, this shows {which}."] if which else []
    scope += [f"All have {shared}."] if shared else []
    if findings.has_seeds:
        scope.append("Each curve is the median over the seeds, and its band is their range.")
    return Featured(shown, names, scope)


def gaps(view: View, axes: Axes) -> Drawn:
    shown = featured(view.findings)
    drawn = _over_seeds(view, shown, view.tables.curves, "step", "gap")
    known = [curve for curve in drawn if np.isfinite(curve.y[0])]
    cut_off = curves.draw_by_step(axes, known, curves.GAP_LABEL)
    unknown = "Settings whose objective has no minimum are left out." if len(known) < len(drawn) else ""
    caption = "How far each setting is above the exact minimum of its objective. Both scales are logarithmic."
    return Drawn(caption, [*shown.scope, unknown, *cut_off])


def objectives(view: View, axes: Axes) -> Drawn:
    shown = featured(view.findings)
    cut_off = curves.draw_by_step(axes, _over_seeds(view, shown, view.tables.curves, "step", "objective"), "objective")
    return Drawn("The objective on the training rows, from the start of training.", shown.scope + cut_off)


def loss_by_epoch(findings: Findings) -> tuple[str, str]:
    """The log-loss that the curves follow: its name, and its column of the history."""
    if findings.has_validation_rows:
        return "validation log-loss", "validation_loss"
    return "training log-loss", "train_loss"


def learning_curves(view: View, axes: Axes) -> Drawn:
    scope = _draw_history(view, axes, "epoch", *loss_by_epoch(view.findings))
    return Drawn("The log-loss after each epoch. A curve ends where its trial stopped.", scope)


def held_out(view: View, axes: Axes) -> Drawn:
    """Of the metrics, an epoch records only the log-loss and the accuracy."""
    is_by_loss = view.findings.metric in ("log_loss", "auc")
    score = loss_by_epoch(view.findings) if is_by_loss else ("validation accuracy", "validation_accuracy")
    scope = _draw_history(view, axes, "step", *score)
    return Drawn("The score of the validation rows at the end of each epoch, by the steps taken.", scope)


def _draw_history(view: View, axes: Axes, x: str, label: str, column: str) -> list[str]:
    shown = featured(view.findings)
    drawn = _over_seeds(view, shown, view.tables.history, x, column)
    first, last = min(curve.x[0] for curve in drawn), max(curve.x[-1] for curve in drawn)
    style.label_axes(axes, x, label)
    curves.draw(axes, drawn)
    own = next(curve for curve, each in zip(drawn, shown.settings, strict=True) if each is view.findings.best)
    if last > UNEQUAL_LENGTHS * own.x[-1]:
        style.logarithmic(axes, "x", 0.9 * first, 1.1 * last)
    else:
        axes.set_xlim(0, 1.02 * last + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=style.ROUND_STEPS, integer=True))
    if not column.endswith("loss"):
        return shown.scope

    every = curves.finite_heights(drawn)
    low, high = useful_range(every)
    high = max(high, float(own.y[np.isfinite(own.y)].max(initial=0)) + 0.03 * (high - low))
    axes.set_ylim(low, high)
    return [*shown.scope, f"Losses above {plain_number(high)} are cut off." if every.max() > high else ""]


def _remark(setting: Setting, chosen: Setting | None, shown: int) -> str:
    if setting is chosen and shown > 1:
        return " (chosen)"
    return "" if setting.is_stable else f" ({setting.status})"


def _over_seeds(view: View, shown: Featured, table: pa.Table, x: str, y: str) -> list[Curve]:
    """A seed that has stopped keeps its last value, and an overflow is infinite."""
    drawn, looks = [], view.looks(each.values for each in shown.settings)
    for setting, name, look in zip(shown.settings, shown.names, looks, strict=True):
        seeds = of_trials(table, setting.trials, x, y)
        longest = max((places for places, _ in seeds), key=lambda places: places[-1])
        by_seed = np.array([values[np.searchsorted(places, longest, "right") - 1] for places, values in seeds])
        by_seed = np.nan_to_num(by_seed, nan=np.inf, posinf=np.inf)
        band = (by_seed.min(0), by_seed.max(0)) if len(by_seed) > 1 else None
        drawn.append(Curve(name, longest, np.median(by_seed, 0), look.colour, band, look.variant))
    return drawn
