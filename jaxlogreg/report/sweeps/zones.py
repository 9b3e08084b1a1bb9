"""The answer of a sweep as a figure: the zones of the rate axis, for each optimizer."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn
from jaxlogreg.studies.sweeps.findings import Findings, Line
from jaxlogreg.studies.sweeps.rates import LARGEST, SMALLEST, Zone
from jaxlogreg.studies.sweeps.status import CONVERGED

MOST_LINES = 12
MOST_MARKED_RATES = 40
LABEL_WIDTH = 18
ROW_HEIGHT = 0.5  # inches, for a label of up to two lines
BAND = 0.72  # of a row
NEAR = 1.5  # the ratio of rates within which one speaks for its neighbours
NEAR_A_SAFE_RATE = 1.1  # just enough for a lone safe rate to be seen: no untried one is called safe


class Shading(NamedTuple):
    colour: str
    hatch: str
    meaning: str


SHADINGS = {
    Zone.TOO_SMALL: Shading("#bfdcf0", "", "It misses the target, and a larger rate does better."),
    Zone.SAFE: Shading("#2fae87", "", "It reaches the target, or does about as well as the best rate."),
    Zone.NO_GAIN: Shading("#d1d5db", "", "It is steady, but no setting's log-loss beats guessing."),
    Zone.TOO_LARGE: Shading("#f3e9a9", "..", "It is steady, but a smaller rate does clearly better."),
    Zone.UNSTABLE: Shading("#f6c56a", "//", "It is above the best rate, and misses the target."),
    Zone.DIVERGED: Shading("#e58a63", "xx", "It ends above where it began, or overflows."),
}
RARE_ZONES = (Zone.NO_GAIN, Zone.TOO_LARGE)


def shown_lines(findings: Findings) -> list[Line]:
    """Every combination of the other settings or, if those are many, the one that suits each optimizer best."""
    return [line for line in findings.lines if len(findings.lines) <= MOST_LINES or line.suits_its_optimizer]


def scope_of_lines(findings: Findings) -> str:
    if len(findings.lines) <= MOST_LINES:
        return ""
    return f"Of {len(findings.lines):,} combinations of the other settings, this shows each optimizer's best."


def glossary(findings: Findings) -> dict[Zone, Shading]:
    """The four usual zones, and the rare ones where they occur."""
    occurring = {each.zone for line in shown_lines(findings) for each in findings.along(line)}
    return {zone: look for zone, look in SHADINGS.items() if zone in occurring or zone not in RARE_ZONES}


def draw(findings: Findings, axes: Axes) -> Drawn:
    lines = shown_lines(findings)
    style.label_axes(axes, "learning rate", "")
    axes.grid(False, axis="y")
    entries: list[style.Entry] = [
        (Patch(facecolor=look.colour, hatch=look.hatch, edgecolor="white"), zone.value)
        for zone, look in glossary(findings).items()
    ]
    stars = []
    for row, line in enumerate(lines):
        zones = {each.rate: each.zone for each in findings.along(line)}
        rates = np.array(list(zones))
        _draw_bands(axes, row, zones)
        if len(rates) <= MOST_MARKED_RATES:
            axes.plot(
                rates, np.full(len(rates), row + BAND / 2), marker=2, linestyle="", color=style.GREY, markersize=4
            )
        if line.best is not None:
            stars.append(style.stars(axes, findings.settings[line.best].rate, row, size=12))

    names = labels.wrapped([labels.settings(line.values) for line in lines], LABEL_WIDTH)
    axes.set_yticks(range(len(lines)), names)
    axes.set_ylim(len(lines) - 0.5, -0.5)
    tried = [each.rate for line in lines for each in findings.along(line)]
    style.logarithmic(axes, "x", min(tried) / NEAR, max(tried) * NEAR)
    style.legend(axes, entries + [(star, "best rate") for star in stars[:1]])
    tallest = max(2, *(name.count("\n") + 1 for name in names))
    caption = (
        "The mean over each rate's seeds decides, unless one of them diverges. "
        "The axis is blank where no rate near it was tried."
    )
    scope = [scope_of_lines(findings), _about_falling_short(findings, lines)]
    return Drawn(caption, scope, max(0.8, ROW_HEIGHT * tallest / 2 * len(lines)))


def _draw_bands(axes: Axes, row: int, zones: dict[float, Zone]) -> None:
    """A band for each run of nearby rates in one zone. It reaches halfway to the next rate, if that is near."""
    rates = np.array(list(zones))
    halfway = np.r_[0, np.sqrt(rates[:-1] * rates[1:]), np.inf]
    lefts, rights = np.maximum(halfway[:-1], rates / NEAR), np.minimum(halfway[1:], rates * NEAR)
    blanks_before = np.r_[0, lefts[1:] > rights[:-1]].cumsum()
    start = 0
    for (zone, _), run in groupby(zip(zones.values(), blanks_before, strict=True)):
        stop, look = start + len(list(run)), SHADINGS[zone]
        left, right = lefts[start], rights[stop - 1]
        if zone is Zone.SAFE:
            left = max(left, rates[start] / NEAR_A_SAFE_RATE)
            right = min(right, rates[stop - 1] * NEAR_A_SAFE_RATE)
        axes.barh(
            row, right - left, BAND, left,
            color=look.colour, hatch=look.hatch, edgecolor="white", linewidth=0, label=f"_{zone.value}",
        )  # fmt: skip
        start = stop


def _about_falling_short(findings: Findings, lines: list[Line]) -> str:
    """Where the grid has missed, and where a safe band lies around a best rate that is short of the target."""

    def where(some: list[Line]) -> str:
        return "" if len(some) == len(lines) else f" in {len(some)} of the rows"

    def is_safe_but_short(line: Line) -> bool:
        along = findings.along(line)
        return any(each.zone is Zone.SAFE for each in along) and all(each.status != CONVERGED for each in along)

    said = []
    for edge, way in ((LARGEST, "larger"), (SMALLEST, "smaller"), (None, "more closely spaced")):
        if missed := [line for line in lines if line.has_missed and line.edge == edge]:
            said.append(f"The grid missed{where(missed)}: try {way} rates.")
    if short := list(filter(is_safe_but_short, lines)):
        said.append(f"No rate converged{where(short)}, so safe means only as good as the best that was tried.")
    return " ".join(said)
