"""The answer of a sweep as a figure: the zones of the rate axis, for each optimizer."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn
from jaxlogreg.studies.sweeps.rates import RateAdvice, Zone
from jaxlogreg.studies.sweeps.result import Sweep

MOST_LINES = 12
MOST_MARKED_RATES = 40
LABEL_WIDTH = 18
ROW_HEIGHT = 0.5  # inches, for a label of up to two lines
BAND = 0.72  # of a row


class Look(NamedTuple):
    colour: str
    hatch: str
    meaning: str


LOOKS = {
    Zone.TOO_SMALL: Look("#bfdcf0", "", "It is steady, but has not come near the best result when training ends."),
    Zone.SAFE: Look("#2fae87", "", "It is steady, and reaches the target or does about as well as the best rate."),
    Zone.TOO_LARGE: Look("#f3e9a9", "..", "It is steady, but a smaller rate does clearly better."),
    Zone.UNSTABLE: Look("#f6c56a", "//", "It overshoots or keeps jumping about, so its result is a matter of luck."),
    Zone.DIVERGED: Look("#e58a63", "xx", "It ends above where it began, or overflows."),
}


def shown_lines(sweep: Sweep) -> list[RateAdvice]:
    """Every combination of the other settings or, if those are many, the one that suits each optimizer best."""
    return sweep.advice if len(sweep.advice) <= MOST_LINES else list(sweep.by_optimizer.values())


def scope_of_lines(sweep: Sweep) -> str:
    if len(sweep.advice) <= MOST_LINES:
        return ""
    return f"Of {len(sweep.advice):,} combinations of the other settings, this shows each optimizer's best."


def glossary(sweep: Sweep) -> dict[Zone, Look]:
    """The four usual zones, and the rare one where it occurs."""
    occurring = {zone for line in shown_lines(sweep) for zone in line.zones.values()}
    return {zone: look for zone, look in LOOKS.items() if zone is not Zone.TOO_LARGE or zone in occurring}


def draw(sweep: Sweep, axes: Axes) -> Drawn:
    lines = shown_lines(sweep)
    rates = np.array(list(lines[0].zones))
    edges = _edges(rates)
    style.label_axes(axes, "learning rate", "")
    axes.grid(False, axis="y")
    entries: list[style.Entry] = [
        (Patch(facecolor=look.colour, hatch=look.hatch, edgecolor="white"), zone.value)
        for zone, look in glossary(sweep).items()
    ]
    stars = []
    for row, line in enumerate(lines):
        start = 0
        for zone, run in groupby(line.zones.values()):
            stop, look = start + len(list(run)), LOOKS[zone]
            axes.barh(
                row, edges[stop] - edges[start], BAND, edges[start],
                color=look.colour, hatch=look.hatch, edgecolor="white", linewidth=0, label=f"_{zone.value}",
            )  # fmt: skip
            start = stop
        if len(rates) <= MOST_MARKED_RATES:
            axes.plot(
                rates, np.full(len(rates), row + BAND / 2), marker=2, linestyle="", color=style.GREY, markersize=4
            )
        if line.learning_rate:
            stars += axes.plot(
                line.learning_rate, row, "k*", markersize=12, markeredgecolor="white", markeredgewidth=0.5
            )

    names = labels.wrapped([labels.settings(line.settings) for line in lines], LABEL_WIDTH)
    axes.set_yticks(range(len(lines)), names)
    axes.set_ylim(len(lines) - 0.5, -0.5)
    style.logarithmic(axes, "x", edges[0], edges[-1])
    style.legend(axes, entries + [(star, "best rate") for star in stars[:1]])
    tallest = max(2, *(name.count("\n") + 1 for name in names))
    caption = "Each rate that was tried colours the axis halfway to its neighbours. Its worst seed decides."
    return Drawn(caption, [scope_of_lines(sweep)], max(0.8, ROW_HEIGHT * tallest / 2 * len(lines)))


def _edges(rates: np.ndarray) -> np.ndarray:
    """Halfway between neighbouring rates on a log scale, and as far again beyond the ends."""
    between = np.sqrt(rates[:-1] * rates[1:])
    return np.r_[rates[0] ** 2 / between[0], between, rates[-1] ** 2 / between[-1]]
