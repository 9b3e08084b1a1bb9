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
from jaxlogreg.studies.sweeps.status import CONVERGED

MOST_LINES = 12
MOST_MARKED_RATES = 40
LABEL_WIDTH = 18
ROW_HEIGHT = 0.5  # inches, for a label of up to two lines
BAND = 0.72  # of a row
REACH = 1.5  # the ratio of rates within which one speaks for its neighbours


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
    style.label_axes(axes, "learning rate", "")
    axes.grid(False, axis="y")
    entries: list[style.Entry] = [
        (Patch(facecolor=look.colour, hatch=look.hatch, edgecolor="white"), zone.value)
        for zone, look in glossary(sweep).items()
    ]
    stars = []
    for row, line in enumerate(lines):
        _draw_bands(axes, row, line.zones)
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
    style.logarithmic(axes, "x", rates[0] / REACH, rates[-1] * REACH)
    style.legend(axes, entries + [(star, "best rate") for star in stars[:1]])
    tallest = max(2, *(name.count("\n") + 1 for name in names))
    caption = "The worst seed of each rate decides. The axis is blank where no rate near it was tried."
    scope = [scope_of_lines(sweep), _about_falling_short(lines)]
    return Drawn(caption, scope, max(0.8, ROW_HEIGHT * tallest / 2 * len(lines)))


def _draw_bands(axes: Axes, row: int, zones: dict[float, Zone]) -> None:
    """A band for each run of rates in one zone. It reaches halfway to the next rate, but never far beyond its own."""
    rates = np.array(list(zones))
    halfway = np.r_[0, np.sqrt(rates[:-1] * rates[1:]), np.inf]
    start = 0
    for zone, run in groupby(zones.values()):
        stop, look = start + len(list(run)), LOOKS[zone]
        left, right = max(halfway[start], rates[start] / REACH), min(halfway[stop], rates[stop - 1] * REACH)
        axes.barh(
            row, right - left, BAND, left,
            color=look.colour, hatch=look.hatch, edgecolor="white", linewidth=0, label=f"_{zone.value}",
        )  # fmt: skip
        start = stop


def _about_falling_short(lines: list[RateAdvice]) -> str:
    """A safe band lies around the best rate, even if that is far from good."""
    short = [line for line in lines if line.low and all(each.status != CONVERGED for each in line.candidates)]
    if not short:
        return ""
    where = "" if len(short) == len(lines) else f" in {len(short)} of the rows"
    remedy = " Try larger rates." if all(line.edge == "largest" for line in short) else ""
    return f"No rate converged{where}, so safe means only as good as the best that was tried.{remedy}"
