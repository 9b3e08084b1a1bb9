"""Figures of the score that chose a sweep's answer, against one setting or two. Diverged trials are marked apart."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from jaxlogreg.report import labels, style
from jaxlogreg.report.curves import LABEL_WIDTH
from jaxlogreg.report.picture import Drawn
from jaxlogreg.report.style import Look, plain_number
from jaxlogreg.report.sweeps import zones
from jaxlogreg.report.sweeps.view import View
from jaxlogreg.studies.sweeps.findings import Findings, Setting

MARGIN = 0.07  # of the range of a linear axis
CROSS_ROW = 0.035  # of the axes' height
MOST_CROSS_ROWS = 8
STRIP_ORDER = 3  # over the lines
MOST_MARKERS = 40
MOST_CROSSED_CELLS = 600
MOST_TICKS = {"x": 7, "y": 10}
TICKS_WIDTH = 32  # characters, for all the labels along the x axis
TICK_WIDTH = 12  # characters, of each line of one label
MEAN_OF_SEEDS = "Each point is a mean over the seeds."
FIRST_LOOK = Look(0)
STAR = {"size": 13, "edge_width": 1}


@dataclass(frozen=True)
class Scale:
    """The score that orders a sweep's settings, and the part of its range that is worth drawing."""

    findings: Findings

    @property
    def is_gap(self) -> bool:
        return self.findings.is_by_gap

    @property
    def label(self) -> str:
        return self.findings.score_name

    @property
    def chosen(self) -> Setting:
        assert self.findings.best is not None
        return self.findings.best

    @property
    def caution(self) -> str:
        """Why the chosen setting does not have the least score, if it does not."""
        least = min(filter(np.isfinite, map(self.of, self.findings.settings)), default=np.nan)
        if not least < self.of(self.chosen):
            return ""
        return " A lower score loses if it is unstable, further from its minimum than a rival, or only just lower."

    def of(self, setting: Setting) -> float:
        """NaN if it diverged."""
        return np.nan if setting.score is None else setting.score

    def limits(self, scores: np.ndarray) -> tuple[float, float]:
        finite = np.append(scores[np.isfinite(scores)], self.of(self.chosen))
        return (np.nanmin(finite) / 2, np.nanmax(finite) * 2) if self.is_gap else useful_range(finite)

    def set_y_axis(self, axes: Axes, scores: np.ndarray, rows_of_crosses: int) -> str:
        """Return a statement of whatever is cut off."""
        low, high = self.limits(scores)
        share = 0.0  # of the height, for the crosses
        if np.isnan(scores).any():
            share = CROSS_ROW * (min(rows_of_crosses, MOST_CROSS_ROWS) + 0.5)
        if self.is_gap:
            style.logarithmic(axes, "y", low, low * (high / low) ** (1 / (1 - share)))
        else:
            axes.set_ylim(low, low + (high - low) / (1 - share))
        if share:  # the crosses lie in a strip beyond the scale, so that their height cannot be read as a score
            axes.axhspan(high, axes.get_ylim()[1], color=style.GRID_GREY, linewidth=0, zorder=STRIP_ORDER)
            axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
            axes.spines.left.set_bounds(low, high)
        return f"Scores above {plain_number(high)} are cut off." if (scores > high).any() else ""


def useful_range(losses: np.ndarray) -> tuple[float, float]:
    """From just under the least loss to a few times it, or to the greatest if that is less."""
    low, high = float(np.nanmin(losses)), float(np.nanmax(losses))
    ceiling = min(max(4 * low, low + 0.1), low + 0.35)
    high = max(min(high, ceiling), low + 1e-3)
    return low - MARGIN * (high - low), high + MARGIN * (high - low)


def swept_settings(findings: Findings) -> list[str]:
    """Those that take several values, without the seed. The one with the most values comes first."""
    counts = {key: len(findings.values_of(key)) for key in findings.settings[0].values}
    return sorted((key for key, count in counts.items() if count > 1), key=lambda key: -counts[key])


def by_rate(view: View, axes: Axes) -> Drawn:
    findings = view.findings
    scale, lines = Scale(findings), zones.shown_lines(findings)
    style.label_axes(axes, "learning rate", scale.label)
    names = labels.wrapped([labels.settings(line.values) for line in lines], LABEL_WIDTH)
    looks, entries, critical = view.looks(line.values for line in lines), [], {}
    for row, (line, name, look) in enumerate(zip(lines, names, looks, strict=True)):
        along = findings.along(line)
        rates = np.array([each.rate for each in along])
        entries.append((_draw_line(axes, rates, np.array(list(map(scale.of, along))), look, row), name))
        if findings.has_seeds:
            least, greatest = np.array([(each.least, each.greatest) for each in along], float).T
            style.band(axes, rates, least, greatest, style.series(*look)["color"])
        if along[0].critical_rate:
            critical[look] = along[0].critical_rate

    shown = [each for line in lines for each in findings.along(line)]
    scores = np.array(list(map(scale.of, shown)))
    entries += _mark_choice(axes, scale.chosen.rate, scale.of(scale.chosen), scores)
    for look, rate in critical.items():
        axes.axvline(rate, color=style.series(*look)["color"], linestyle=":", linewidth=1)
    if critical:
        entries.append((Line2D([], [], color=style.GREY, linestyle=":"), "2/λmax, in its line's colour"))
    marked = [*(each.rate for each in shown), *critical.values()]
    style.logarithmic(axes, "x", min(marked) / 1.5, max(marked) * 1.5)
    edges = np.array([(each.least, each.greatest) for each in shown], float)  # of the bands
    cut_off = scale.set_y_axis(axes, np.append(scores, edges[np.isfinite(edges)]), len(lines))
    style.legend(axes, entries)
    caption = f"{MEAN_OF_SEEDS} The band is their range." if findings.has_seeds else MEAN_OF_SEEDS
    return Drawn(caption + scale.caution, [zones.scope_of_lines(findings), cut_off])


def by_setting(findings: Findings, key: str, axes: Axes) -> Drawn:
    scale, values = Scale(findings), _ordered_values(findings, key)
    cut = Slice(findings, (key,))
    scores = np.array([scale.of(cut.at(value)) for value in values])
    style.label_axes(axes, key, scale.label)
    line = _draw_line(axes, np.arange(len(values)), scores)
    if all(isinstance(value, str) for value in values):
        line.set_linestyle("")
    style.legend(axes, _mark_choice(axes, cut.place_of_chosen(key, values), scale.of(scale.chosen), scores))
    _name_ticks(axes, "x", values)
    axes.set_xlim(-0.5, len(values) - 0.5)
    cut_off = scale.set_y_axis(axes, scores, 1)
    return Drawn(MEAN_OF_SEEDS + scale.caution, [cut.statement, cut_off])


def by_threshold(findings: Findings, axes: Axes) -> Drawn:
    """A threshold changes no loss, so accuracy is what chose it."""
    cut, thresholds = Slice(findings, ("threshold",)), _ordered_values(findings, "threshold")
    accuracies = np.array([cut.at(threshold).accuracy for threshold in thresholds], float)
    style.label_axes(axes, "threshold", f"{'validation' if findings.has_validation_rows else 'training'} accuracy")
    _draw_line(axes, np.array(thresholds), accuracies)
    style.legend(axes, _mark_choice(axes, cut.chosen.values["threshold"], cut.chosen.accuracy or 0, accuracies))
    return Drawn(MEAN_OF_SEEDS, [cut.statement])


def heat_map(findings: Findings, across: str, down: str, axes: Axes) -> Drawn:
    scale, cut = Scale(findings), Slice(findings, (across, down))
    columns, rows = _ordered_values(findings, across), _ordered_values(findings, down)
    scores = np.array([[scale.of(cut.at(x, y)) for x in columns] for y in rows])
    low, high = scale.limits(scores)
    colours = colormaps["viridis_r"].with_extremes(bad="#d1d5db")
    shades = (LogNorm if scale.is_gap else Normalize)(low, high)
    image = axes.imshow(scores, colours, shades, aspect="auto", interpolation="none", origin="lower")
    axes.set(xlabel=across, ylabel=down)
    axes.grid(False)
    if scores.size <= MOST_CROSSED_CELLS:
        diverged_rows, diverged_columns = np.nonzero(np.isnan(scores))
        axes.plot(diverged_columns, diverged_rows, "x", color=style.GREY, markersize=4)
    style.stars(axes, cut.place_of_chosen(across, columns), cut.place_of_chosen(down, rows), **STAR)
    _name_ticks(axes, "x", columns)
    _name_ticks(axes, "y", rows)

    is_capped = bool((scores > high).any())
    bar = axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)), extend="max" if is_capped else "neither")
    bar.formatter, bar.minorlocator = FuncFormatter(plain_number), NullLocator()
    bar.set_label(scale.label)
    if scale.is_gap:
        style.logarithmic(bar.ax, "y", low, high)
    caption = "Brighter is better. The star is the chosen setting, and grey cells diverged."
    capped = f"Scores above {plain_number(high)} share the darkest colour." if is_capped else ""
    return Drawn(caption + scale.caution, [cut.statement, capped])


class Slice:
    """The settings that differ from the chosen one only in some keys."""

    def __init__(self, findings: Findings, keys: tuple[str, ...]) -> None:
        self.keys, self.chosen = keys, Scale(findings).chosen
        # A key that the chosen one ignores is held at the value that suits the others best.
        self.held = {
            key: next((each.values[key] for each in findings.ranked if each.values[key] is not None), None)
            for key in swept_settings(findings)
            if key not in keys
        }
        self.members = {
            tuple(each.values[key] for key in keys): each
            for each in findings.ranked
            if all(each.values[key] in (value, None) for key, value in self.held.items())
        }

    @property
    def statement(self) -> str:
        return f"This is the slice at {labels.settings(self.held)}, through the chosen setting." if self.held else ""

    def at(self, *values: Any) -> Setting:
        """A setting that ignores a key stands for every value of it."""
        places = itertools.product(*((value, None) for value in values))
        return next(self.members[place] for place in places if place in self.members)

    def place_of_chosen(self, key: str, values: list[Any]) -> int:
        value = self.chosen.values[key]
        return 0 if value is None else values.index(value)


def _ordered_values(findings: Findings, key: str) -> list[Any]:
    """Numbers in ascending order, and then words as they were given."""
    values = findings.values_of(key)
    numbers = [value for value in values if isinstance(value, int | float)]
    return [*sorted(numbers), *(value for value in values if not isinstance(value, int | float))]


def _name_ticks(axes: Axes, side: str, values: list[Any]) -> None:
    """Numbers are named at intervals. Words cannot be guessed from their neighbours, so all are named."""
    words = sum(not isinstance(value, int | float) for value in values)
    places = list(range(len(values)) if words > 1 else style.spaced(len(values), MOST_TICKS[side]))
    if words == 1:  # it is the last, so count back from it
        places = [len(values) - 1 - at for at in reversed(places)]
    shown = [plain_number(values[at]) if isinstance(values[at], float) else values[at] for at in places]
    if len(set(shown)) < len(shown):
        shown = [repr(values[at]) for at in places]
    names = labels.wrapped(shown, TICK_WIDTH)
    if side == "y":
        axes.set_yticks(places, names)
    elif len(names) * max(map(labels.drawn_width, names)) > TICKS_WIDTH:
        axes.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, names)


def _draw_line(axes: Axes, x: np.ndarray, scores: np.ndarray, look: Look = FIRST_LOOK, row: int = 0) -> Line2D:
    """The scores, and in a row of its own along the top, a cross for each place that diverged."""
    series, marked = style.series(*look), list(style.spaced(len(x), MOST_MARKERS))
    (line,) = axes.plot(x, scores, markersize=4, linewidth=1.4, markevery=marked, **series)
    failed = x[np.isnan(scores)]
    if len(failed):
        failed = failed[style.spaced(len(failed), MOST_MARKERS)]
        heights = np.full(len(failed), 1 - CROSS_ROW * (row % MOST_CROSS_ROWS + 0.75))
        axes.plot(
            failed,
            heights,
            "x",
            markersize=5,
            color=series["color"],
            zorder=STRIP_ORDER + 1,
            transform=axes.get_xaxis_transform(),
        )
    return line


def _mark_choice(axes: Axes, x: float, score: float, scores: np.ndarray) -> list[style.Entry]:
    star = style.stars(axes, x, score, **STAR)
    cross = Line2D([], [], marker="x", linestyle="", color=style.GREY)
    return [(star, "chosen"), (cross, "diverged (off the scale)")] if np.isnan(scores).any() else [(star, "chosen")]
