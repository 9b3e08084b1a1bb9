"""A probe's figures: its score against the shots, the sets of features, the targets and the strength."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn, Picture
from jaxlogreg.results.metrics import WORDS
from jaxlogreg.studies.probes.result import Fitted, Probe

MOST_LINES = 12
MOST_TICKS, TICKS_WIDTH = 24, 40  # and the characters of all the labels, beyond which they stand upright
LABEL_WIDTH = 44
NEAR_THE_BEST = 0.15  # of an accuracy: lower scores would flatten the part of the curve that matters
TITLES = {"shots": "By the number of shots", "features": "By the set of features", "target": "By the target"}


def pictures(probe: Probe) -> list[Picture]:
    varied = [name for name in TITLES if name in probe.differing]
    if not varied and len(probe.fitted) > 1:  # repeats of one number of shots
        varied = ["shots"]
    is_scored = any(each.test or each.curve for each in probe.fitted)
    found = [Picture(name, TITLES[name], partial(_against, probe, name)) for name in varied if is_scored]
    if any(each.curve and len(each.curve.l2) > 1 for each in probe.fitted):
        found.append(Picture("strength", "By the strength of the penalty", partial(_by_strength, probe)))
    return found


def _score(fitted: Fitted, metric: str) -> float:
    """On the test rows or, if there are none, the validation rows."""
    if fitted.test:
        return np.nan if fitted.test[metric] is None else float(fitted.test[metric])
    return float(fitted.curve.scores[fitted.curve.best]) if fitted.curve else np.nan


def _against(probe: Probe, name: str, axes: Axes) -> Drawn:
    metric, lines = probe.settings.metric, defaultdict(list)
    for draws in probe.repeats:
        lines[probe.name_of(draws[0], without=name)].append(draws)
    shown = list(lines.items())[:MOST_LINES]
    _, first_line = shown[0]
    values = [draws[0].labels[name] for draws in first_line]
    order = np.argsort([each or np.inf for each in values]) if name == "shots" else np.arange(len(values))
    if is_sorted := name == "target" and len(values) > MOST_TICKS:
        order = np.argsort([np.mean([_score(each, metric) for each in draws]) for draws in first_line])

    style.label_axes(axes, name, f"{'test' if probe.fitted[0].test else 'validation'} {WORDS[metric]}")
    entries: list[style.Entry] = []
    for number, (label, groups) in enumerate(shown):
        scores = [[_score(each, metric) for each in groups[at]] for at in order]
        spreads = np.array([np.std(each, ddof=1) if len(each) > 1 else np.nan for each in scores])
        look: dict[str, Any] = style.series(number) | ({"linestyle": ""} if name == "target" else {})
        bars = axes.errorbar(range(len(order)), list(map(np.mean, scores)), spreads, markersize=4, capsize=2, **look)
        entries.append((bars.lines[0], label))
    ticks = style.spaced(len(order), MOST_TICKS)
    names = ["all" if values[order[at]] is None else values[order[at]] for at in ticks]
    style.name_along_x(axes, ticks, names, TICKS_WIDTH)
    axes.set_xlim(-0.5, len(order) - 0.5)
    _legend(axes, entries)
    scope = [
        _about_lines(len(lines)),
        "The targets are in order of their score." if is_sorted else "",
        f"One in {ticks.step} is named." if ticks.step > 1 else "",
    ]
    over_draws = "Each point is a mean over the draws, and its bar is one standard deviation either way."
    return Drawn(over_draws if len(probe.fitted) > len(probe.repeats) else "Each point is one probe.", scope)


def _by_strength(probe: Probe, axes: Axes) -> Drawn:
    metric = probe.settings.metric
    style.label_axes(axes, "l2", f"validation {WORDS[metric]}")
    entries: list[style.Entry] = []
    choices: list[tuple[float, float]] = []
    for number, draws in enumerate(probe.repeats[:MOST_LINES]):
        curves = [each.curve for each in draws if each.curve]
        count = min(len(curve.l2) for curve in curves)
        l2 = curves[0].l2[:count]
        scores = np.array([curve.scores[:count] for curve in curves])
        look = style.series(number)
        mean, spread = scores.mean(0), scores.std(0, ddof=int(len(curves) > 1))
        style.band(axes, l2, mean - spread, mean + spread, look["color"])
        entries.append((axes.plot(l2, mean, markersize=3, **look)[0], probe.name_of(draws[0])))
        choices += [(curve.l2[curve.best], curve.scores[curve.best]) for curve in curves]
    chosen_l2, chosen_scores = np.transpose(choices)
    star = style.stars(axes, chosen_l2, chosen_scores, size=10)
    cut_off, strongest = "", axes.dataLim.x1
    if metric != "log_loss" and (floor := chosen_scores.min() - NEAR_THE_BEST) > axes.dataLim.y0:
        axes.set_ylim(floor, axes.dataLim.y1 + NEAR_THE_BEST / 10)
        cut_off = f"Scores under {floor:.2f} are cut off."
        strongest = _strongest_in_view(axes, floor)
    style.logarithmic(axes, "x", axes.dataLim.x0 / 1.5, strongest * 1.5)
    _legend(axes, entries, [(star, "chosen")])
    caption = "The search goes from right to left, and a line ends where it stopped."
    if len(probe.fitted) > len(probe.repeats):
        caption += " With several draws, that is where the first stopped, and the band is one standard deviation."
    return Drawn(caption, [_about_lines(len(probe.repeats)), cut_off])


def _strongest_in_view(axes: Axes, floor: float) -> float:
    """The strength from which every line stays under the floor. Beyond it, the figure would be blank."""
    l2, scores = np.concatenate([np.asarray(line.get_xydata()) for line in axes.lines]).T
    last_in_view = l2[scores >= floor].max()
    return float(l2[l2 > last_in_view].min(initial=l2.max()))


def _legend(axes: Axes, lines: list[style.Entry], others: list[style.Entry] | None = None) -> None:
    names = labels.wrapped([name for _, name in lines], LABEL_WIDTH)
    named = [(line, name) for (line, _), name in zip(lines, names, strict=True) if name]
    style.legend(axes, named + (others or []))


def _about_lines(count: int) -> str:
    return f"These are the first {MOST_LINES} of {count:,} lines." if count > MOST_LINES else ""
