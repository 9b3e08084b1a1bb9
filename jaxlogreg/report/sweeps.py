"""Figures of a sweep. They zoom on the useful range, and mark failed trials instead of plotting them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jaxlogreg.report import style
from jaxlogreg.report.style import Picture
from jaxlogreg.results.display import show
from jaxlogreg.studies.ranking import Candidate
from jaxlogreg.studies.sweep import Sweep

BACKGROUND_CURVES = 60
CURVE_POINTS = 200


def pictures(sweep: Sweep, critical_rate: float | None) -> Iterator[Picture]:
    yield _learning_rates(sweep, critical_rate)
    varied = [key for key in sweep.settings.axes if key != "seed" and len(sweep.settings.axes[key]) > 1]
    if len(varied) > 1 and sweep.usable:
        yield _heat_map(sweep, *sorted(varied, key=lambda key: -len(sweep.settings.axes[key]))[:2])
    if sweep.usable:
        yield _learning_curves(sweep)
    if np.isfinite(sweep.optimum.gap).any() and sweep.usable:
        yield _gaps(sweep)


def _useful_range(sweep: Sweep) -> tuple[float, float]:
    """From just under the best score to a few times it, or to the worst usable one if that is less."""
    scores = [sweep.scores[setting.trials] for setting in sweep.ranked if setting.usable] or [np.array([0.0, 1.0])]
    low, high = float(min(map(np.min, scores))), float(max(map(np.max, scores)))
    high = max(min(high, max(4 * low, low + 0.1), low + 0.35), low + 1e-3)
    return low - 0.07 * (high - low), high + 0.07 * (high - low)


def _best_by(sweep: Sweep, *keys: str) -> dict[tuple[Any, ...], Candidate]:
    """The best setting for each combination of these keys, the best combination first."""
    best: dict[tuple[Any, ...], Candidate] = {}
    for setting in sweep.ranked:
        best.setdefault(tuple(setting.values[key] for key in keys), setting)
    return best


def _optimizer_style(sweep: Sweep, optimizer: Any) -> dict[str, Any]:
    return style.series(sweep.settings.values("optimizer").index(optimizer))


def _learning_rates(sweep: Sweep, critical_rate: float | None) -> Picture:
    axes = style.new_axes("learning rate", f"{sweep.criterion} log-loss")
    lines, entries = defaultdict(list), []
    for (optimizer, rate), setting in _best_by(sweep, "optimizer", "learning_rate").items():
        scores = sweep.scores[setting.trials] if setting.usable else np.array([np.nan])
        lines[optimizer].append((rate, scores.mean(), scores.min(), scores.max()))
    for row, optimizer in enumerate(dict.fromkeys(sweep.settings.values("optimizer"))):
        rate, mean, low, high = np.array(sorted(lines[optimizer])).T
        look = _optimizer_style(sweep, optimizer)
        (line,) = axes.plot(rate, mean, markersize=3.5, linewidth=1.4, markevery=-(-len(rate) // 40), **look)
        axes.fill_between(rate, low, high, color=look["color"], alpha=0.18, linewidth=0)
        failed = rate[np.isnan(mean)][:: -(-len(rate) // 60)]
        axes.plot(
            failed,
            np.full(len(failed), 0.975 - 0.035 * row),
            "x",
            color=look["color"],
            markersize=5,
            transform=axes.get_xaxis_transform(),
        )
        entries.append((line, style.short(optimizer)))
    rates = sweep.settings.values("learning_rate")
    if sweep.usable:
        best = sweep.ranked[0]
        entries.append((axes.plot(best.values["learning_rate"], best.score, "k*", markersize=13)[0], "best"))
    if critical_rate:
        entries.append((axes.axvline(critical_rate, color=style.GREY, linestyle=":"), "2/λmax"))
        rates = [*rates, critical_rate]
    style.logarithmic(axes, "x", min(rates) / 1.5, max(rates) * 1.5)
    axes.set_ylim(_useful_range(sweep))
    style.legend(axes, entries)
    caption = "Lines are means over seeds, and bands span the seeds. A cross at the top marks a rate that diverged."
    if len(sweep.ranked) > sum(map(len, lines.values())):
        caption += " Each point uses the best of the other swept settings."
    return Picture("learning_rates", "Loss against learning rate", caption, axes.figure)


def _heat_map(sweep: Sweep, across: str, down: str) -> Picture:
    columns, rows = (list(dict.fromkeys(sweep.settings.axes[key])) for key in (across, down))
    cells = _best_by(sweep, across, down)
    scores = np.array([[cells[x, y].score if cells[x, y].usable else np.nan for x in columns] for y in rows])
    axes = style.new_axes(across, "", left=0.19, right=0.83)
    axes.grid(False)
    low, high = _useful_range(sweep)
    colours = colormaps["viridis_r"].with_extremes(bad="#d1d5db")
    image = axes.imshow(
        scores,
        colours,
        vmin=np.nanmin(scores),
        vmax=(np.nanmin(scores) + high) / 2 if high > 2 * low else high,
        aspect="auto",
        interpolation="none",
    )
    if scores.size <= 600:
        axes.plot(*np.nonzero(np.isnan(scores))[::-1], "x", color=style.GREY, markersize=4)
    best = next(iter(cells))
    axes.plot(
        columns.index(best[0]), rows.index(best[1]), "k*", markersize=12, markeredgecolor="white", markeredgewidth=0.6
    )
    for axis, values, most in ((axes.xaxis, columns, 7), (axes.yaxis, rows, 10)):
        places = range(0, len(values), -(-len(values) // most))
        axis.set_ticks(
            places,
            [
                style.short(float(f"{values[at]:.2g}") if isinstance(values[at], float) else values[at], 13)
                for at in places
            ],
        )
    axes.set_title(f"{down}, down the side", loc="left", fontsize=9.5)
    axes.figure.colorbar(image, axes.figure.add_axes((0.85, 0.1375, 0.025, 0.7625)), extend="max")
    caption = f"Mean {sweep.criterion} log-loss: brighter is better. The star is the best; grey cells diverged."
    return Picture("heat_map", f"{across} against {down}", caption, axes.figure)


def _draw_curves(axes: Axes, sweep: Sweep, curves: np.ndarray) -> list[tuple[Any, str]]:
    """The best setting of each optimizer in colour, over a sample of the other usable ones in grey."""
    epochs = np.unique(np.linspace(0, curves.shape[1] - 1, CURVE_POINTS).astype(int))
    usable = [setting.trials[0] for setting in sweep.ranked if setting.usable]
    others = [
        np.column_stack([epochs + 1, curves[trial, epochs]])
        for trial in usable[:: -(-len(usable) // BACKGROUND_CURVES)]
    ]
    axes.add_collection(LineCollection(others, colors="#c5cad3", linewidths=0.5, zorder=1))
    entries = []
    for (optimizer,), setting in _best_by(sweep, "optimizer").items():
        if setting.usable:
            trial = min(setting.trials, key=sweep.scores.__getitem__)
            (line,) = axes.plot(
                epochs + 1, curves[trial, epochs], markevery=0.12, markersize=4, **_optimizer_style(sweep, optimizer)
            )
            entries.append((line, f"{style.short(optimizer)} {setting.values['learning_rate']:.2g}"))
    axes.set_xlim(0, curves.shape[1] + 0.5)
    return entries


def _learning_curves(sweep: Sweep) -> Picture:
    name = "validation_loss" if sweep.criterion == "validation" else "train_loss"
    axes = style.new_axes("epoch", f"{sweep.criterion} log-loss")
    style.legend(axes, _draw_curves(axes, sweep, getattr(sweep.trained, name)))
    (low, high), curve = _useful_range(sweep), getattr(sweep.trained, name)[sweep.best_trial]
    axes.set_ylim(min(low, np.nanmin(curve) - 0.03 * (high - low)), max(high, np.nanquantile(curve, 0.97)))
    caption = "The best rate of each optimizer, over other settings in grey."
    return Picture("learning_curves", "Learning curves", caption, axes.figure)


def _gaps(sweep: Sweep) -> Picture:
    floor = 1e-7 if "float32" in sweep.settings.values("dtype") else 1e-15
    gaps = np.maximum(sweep.optimum.gap_curves, floor)
    axes = style.new_axes("epoch", "objective − exact minimum")
    style.legend(axes, _draw_curves(axes, sweep, gaps))
    shown = gaps[[setting.trials[0] for setting in sweep.ranked if setting.usable]]
    shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else np.ones(1)
    style.logarithmic(axes, "y", shown.min() / 2, max(min(shown.max() * 2, 10), shown.min() * 20))
    caption = f"The same trials, down to rounding at {show(floor)}. The best on held-out rows may not be nearest."
    return Picture("gap", "The gap to the optimum", caption, axes.figure)
