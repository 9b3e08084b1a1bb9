"""Figures of a sweep. They show the score that chose its answer, and mark failed trials instead of plotting them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from jaxlogreg.report import style
from jaxlogreg.report.style import Picture
from jaxlogreg.studies.sweeps.ranking import Candidate, Reason
from jaxlogreg.studies.sweeps.result import Sweep

BACKGROUND_CURVES = 60
CURVE_POINTS = 200
MARGIN = 0.07  # of the range of a linear axis
GAP_LABEL = "objective − exact minimum"


@dataclass(frozen=True)
class Scale:
    """The score that orders a sweep's candidates, and the part of its range that is worth drawing."""

    sweep: Sweep

    @property
    def is_gap(self) -> bool:
        return self.sweep.ranking.reason is Reason.GAP

    @property
    def label(self) -> str:
        ranking = self.sweep.ranking
        if ranking.reason is Reason.HELD_OUT:
            return f"{ranking.held_out.name} log-loss"
        return GAP_LABEL if self.is_gap else "objective"

    def of(self, candidate: Candidate) -> float:
        return self.sweep.ranking.score(candidate, self.sweep.ranking.reason) if candidate.is_usable else np.nan

    @property
    def limits(self) -> tuple[float, float]:
        scores = np.array([self.of(candidate) for candidate in self.sweep.ranking.order])
        scores = scores[np.isfinite(scores)] if np.isfinite(scores).any() else np.array([0.1, 1.0])
        return (scores.min() / 2, scores.max() * 2) if self.is_gap else _useful_range(scores)


def pictures(sweep: Sweep, critical_rate: float | None) -> Iterator[Picture]:
    yield _learning_rates(sweep, critical_rate)
    if not sweep.usable:
        return
    varied = [key for key in sweep.settings.axes if key != "seed" and len(sweep.settings.axes[key]) > 1]
    if len(varied) > 1:
        yield _heat_map(sweep, *sorted(varied, key=lambda key: -len(sweep.settings.axes[key]))[:2])
    yield _learning_curves(sweep)
    if np.isfinite(sweep.final_gaps).any():
        yield _gaps(sweep)


def _useful_range(losses: np.ndarray) -> tuple[float, float]:
    """From just under the least loss to a few times it, or to the greatest if that is less."""
    low, high = float(losses.min()), float(losses.max())
    high = max(min(high, max(4 * low, low + 0.1), low + 0.35), low + 1e-3)
    return low - MARGIN * (high - low), high + MARGIN * (high - low)


def _best_by(sweep: Sweep, *keys: str) -> dict[tuple[Any, ...], Candidate]:
    """The best setting for each combination of these keys, the best combination first."""
    best: dict[tuple[Any, ...], Candidate] = {}
    for candidate in sweep.ranking.order:
        best.setdefault(tuple(candidate.values[key] for key in keys), candidate)
    return best


def _optimizer_style(sweep: Sweep, optimizer: Any) -> dict[str, Any]:
    return style.series(sweep.settings.values("optimizer").index(optimizer))


def _learning_rates(sweep: Sweep, critical_rate: float | None) -> Picture:
    scale, entries = Scale(sweep), []
    axes, best = style.new_axes("learning rate", scale.label), _best_by(sweep, "optimizer", "learning_rate")
    rates = sorted(set(sweep.settings.values("learning_rate")))
    for row, optimizer in enumerate(dict.fromkeys(sweep.settings.values("optimizer"))):
        look, advice = _optimizer_style(sweep, optimizer), sweep.optimizers[str(optimizer)]
        scores = np.array([scale.of(best[optimizer, rate]) for rate in rates])
        (line,) = axes.plot(rates, scores, markersize=3.5, linewidth=1.4, markevery=-(-len(rates) // 40), **look)
        entries.append((line, style.short(optimizer)))
        along_top = {"color": look["color"], "transform": axes.get_xaxis_transform()}
        height, failed = 0.975 - 0.035 * row, np.array(rates)[np.isnan(scores)][:: -(-len(rates) // 60)]
        axes.plot(failed, np.full(len(failed), height), "x", markersize=5, **along_top)
        if advice["low"] is not None:
            axes.plot([advice["low"], advice["high"]], [height] * 2, "|-", linewidth=3, **along_top)
    entries.append((Line2D([], [], color=style.GREY, marker="|", linewidth=3), "safe range"))
    if sweep.usable:
        (star,) = axes.plot(sweep.chosen.values["learning_rate"], scale.of(sweep.chosen), "k*", markersize=13)
        entries.append((star, "chosen"))
    if critical_rate:
        entries.append((axes.axvline(critical_rate, color=style.GREY, linestyle=":"), "2/λmax"))
    shown = [*rates, critical_rate or rates[0]]
    style.logarithmic(axes, "x", min(shown) / 1.5, max(shown) * 1.5)
    low, high = scale.limits
    if scale.is_gap:
        style.logarithmic(axes, "y", low, high * (high / low) ** 0.15)  # with room for the marks along the top
    else:
        axes.set_ylim(low, high)
    style.legend(axes, entries)
    caption = "Lines are means over seeds. At the top, a bar marks the safe range, and a cross a rate that diverged."
    if len(sweep.ranking.order) > len(best):
        caption += " Each point uses the best of the other swept settings."
    return Picture("learning_rates", "The score of each learning rate", caption, axes.figure)


def _heat_map(sweep: Sweep, across: str, down: str) -> Picture:
    columns, rows = (list(dict.fromkeys(sweep.settings.axes[key])) for key in (across, down))
    scale, cells = Scale(sweep), _best_by(sweep, across, down)

    def cell(x: Any, y: Any) -> Candidate:
        """A candidate that ignores a setting fills every cell along it."""
        return next(cells[place] for place in ((x, y), (None, y), (x, None), (None, None)) if place in cells)

    scores = np.array([[scale.of(cell(x, y)) for x in columns] for y in rows])
    axes = style.new_axes(across, "", left=0.19, right=0.83)
    axes.grid(False)
    shades = (LogNorm if scale.is_gap else Normalize)(*scale.limits)
    colours = colormaps["viridis_r"].with_extremes(bad="#d1d5db")
    image = axes.imshow(scores, colours, shades, aspect="auto", interpolation="none")
    if scores.size <= 600:
        axes.plot(*np.nonzero(np.isnan(scores))[::-1], "x", color=style.GREY, markersize=4)
    x, y = (
        0 if value is None else values.index(value)
        for value, values in zip(next(iter(cells)), (columns, rows), strict=True)
    )
    axes.plot(x, y, "k*", markersize=12, markeredgecolor="white", markeredgewidth=0.6)
    for axis, values, most in ((axes.xaxis, columns, 7), (axes.yaxis, rows, 10)):
        places = range(0, len(values), -(-len(values) // most))
        rounded = [float(f"{values[at]:.3g}") if isinstance(values[at], float) else values[at] for at in places]
        axis.set_ticks(places, [style.short(value, 13) for value in rounded])
    axes.set_title(f"{down}, down the side", loc="left", fontsize=9.5)
    bar = axes.figure.colorbar(image, axes.figure.add_axes((0.85, 0.1375, 0.025, 0.7625)), extend="max", format="%.3g")
    bar.minorformatter = LogFormatter()  # the default writes mathematics, which is switched off to keep text as text
    caption = f"The mean {scale.label}: brighter is better. The star is the chosen setting; grey cells diverged."
    return Picture("heat_map", f"{across} against {down}", caption, axes.figure)


def _draw_curves(axes: Axes, sweep: Sweep, x: np.ndarray, y: np.ndarray) -> list[tuple[Any, str]]:
    """The best setting of each optimizer in colour, over a sample of the other usable ones in grey."""
    usable = [candidate.trials[0] for candidate in sweep.ranking.order if candidate.is_usable]
    others = [np.column_stack([x[trial], y[trial]]) for trial in usable[:: -(-len(usable) // BACKGROUND_CURVES)]]
    axes.add_collection(LineCollection(others, colors="#c5cad3", linewidths=0.5, zorder=1))
    entries = []
    for line in sweep.by_optimizer.values():
        if line.best:
            optimizer, trial = line.settings["optimizer"], line.best.trials[0]
            (drawn,) = axes.plot(x[trial], y[trial], markevery=0.12, markersize=4, **_optimizer_style(sweep, optimizer))
            entries.append((drawn, f"{style.short(optimizer)} {line.learning_rate:.2g}"))
    return entries


def _learning_curves(sweep: Sweep) -> Picture:
    has_validation = len(sweep.data.split.validation) > 0
    curves = sweep.trained.validation_loss if has_validation else sweep.trained.train_loss
    axes = style.new_axes("epoch", f"{'validation' if has_validation else 'training'} log-loss")
    epochs = np.unique(np.linspace(0, curves.shape[1] - 1, CURVE_POINTS).astype(int))
    style.legend(axes, _draw_curves(axes, sweep, np.tile(epochs + 1, (len(curves), 1)), curves[:, epochs]))
    usable = np.concatenate([each.trials for each in sweep.ranking.order if each.is_usable])
    (low, high), curve = _useful_range(sweep.scores[usable]), curves[sweep.best_trial]
    axes.set_xlim(0, curves.shape[1] + 0.5)
    axes.set_ylim(min(low, np.nanmin(curve) - 0.03 * (high - low)), max(high, np.nanquantile(curve, 0.97)))
    caption = "The first seed of each optimizer's best rate, over other settings in grey."
    return Picture("learning_curves", "Learning curves", caption, axes.figure)


def _gaps(sweep: Sweep) -> Picture:
    steps, gaps = sweep.measured.steps[:, 1:], sweep.measured.gap[:, 1:]
    axes = style.new_axes("step", GAP_LABEL)
    style.legend(axes, _draw_curves(axes, sweep, steps, gaps))
    shown = gaps[[candidate.trials[0] for candidate in sweep.ranking.order if candidate.is_usable]]
    shown = shown[shown > 0] if (shown > 0).any() else np.ones(1)
    style.logarithmic(axes, "x", 0.9, 1.2 * np.nanmax(steps))
    style.logarithmic(axes, "y", shown.min() / 2, max(min(shown.max() * 2, 10), shown.min() * 20))
    return Picture("gap", "The gap to the optimum", "The same trials, by step.", axes.figure)
