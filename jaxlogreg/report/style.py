"""What all figures share: colours that the colour-blind can tell apart, axes with plain numbers, and legends."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from jaxlogreg.report.labels import can_wrap, widest, wrapped

# The first seven are Okabe and Ito's, and most of the rest are Paul Tol's.
COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933", "#332288",
    "#EE3377", "#117733", "#8C510A", "#AA4499", "#44AA99", "#CC6677", "#777777", "#CC3311", "#6699CC", "#BBAA00",
)  # fmt: skip
MARKERS = "os^Dv<>PXph"
DASHES = ("-", "--", "-.", ":")
GREY = "#6b7280"
PALE_GREY = "#c5cad3"
GRID_GREY = "#e5e7eb"

LEGEND_WIDTH = 54  # characters
LEGEND_KEY_WIDTH = 6  # characters: the sample of a line, and the gap after its label
LEGEND_DROP = 36  # points below the axes, which leaves room for their ticks and label
LINE_HEIGHT = 13  # points
LOG_RANGE_WITH_2_AND_5 = 100
ROUND_STEPS = (1, 2, 5, 10)
BAND_OPACITY = 0.18
UPRIGHT_WIDTH = 30  # characters, of a name that stands upright under the x axis

Entry = tuple[Any, str]  # of a legend


class Look(NamedTuple):
    """A line's colour, by number. Variants of one colour differ in their markers and dashes."""

    colour: int
    variant: int = 0


def series(number: int, variant: int = 0) -> dict[str, Any]:
    """Colour, marker and dashes together, so that colour is never the only cue."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[(number + variant) % len(MARKERS)],
        "linestyle": DASHES[(number + variant) % len(DASHES)],
    }


def band(axes: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: Any) -> None:
    axes.fill_between(x, low, high, color=colour, alpha=BAND_OPACITY, linewidth=0)


def stars(axes: Axes, x: ArrayLike, y: ArrayLike, size: float, edge_width: float = 0.5) -> Line2D:
    """The mark of whatever was chosen."""
    (line,) = axes.plot(x, y, "k*", markersize=size, markeredgecolor="white", markeredgewidth=edge_width)
    return line


def label_axes(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=ROUND_STEPS))
    axes.set_axisbelow(True)
    axes.grid(True, color=GRID_GREY)


def plain_number(value: float, _position: Any = None) -> str:
    """Three digits, and an exponent from where the zeros would have to be counted."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{float(f'{value:.3g}'):g}"
    digits, exponent = f"{value:.2e}".split("e")
    return f"{float(digits):g}e{int(exponent)}"


def logarithmic(axes: Axes, side: str, low: float, high: float) -> None:
    """A log scale between these limits on the side "x" or "y"."""
    axes.set(**{f"{side}scale": "log", f"{side}lim": (low, high)})
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_minor_locator(NullLocator())
    multiples = (1, 2, 5) if high / low < LOG_RANGE_WITH_2_AND_5 else (1,)
    axis.set_major_locator(LogLocator(subs=multiples, numticks=6) if high / low > 5 else MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(plain_number))


def logarithmic_from_zero(axes: Axes, last: float) -> None:
    """An x axis of steps: a log scale that has a place for step 0."""
    axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    axes.set_xlim(0, 1.15 * max(last, 1))
    decades = np.arange(int(np.log10(max(last, 1))) + 1)
    stride = 1 + len(decades) // 6
    axes.set_xticks([0, *10.0 ** decades[::stride]])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(plain_number))


def name_along_x(axes: Axes, places: Sequence[int], names: Sequence[Any], room: int) -> None:
    """The names lie level if they can share `room` characters, and otherwise stand upright."""
    if can_wrap(names, width := room // len(names)):
        axes.set_xticks(places, wrapped(names, width))
    else:
        axes.set_xticks(places, wrapped(names, UPRIGHT_WIDTH, lines=1), rotation=90)


def spaced(count: int, most: int) -> range:
    """At most `most` of `count` places, evenly spaced from the first."""
    return range(0, count, max(1, math.ceil(count / most)))


def earlier_entries(axes: Axes) -> list[Entry]:
    """What the legend already has, if a user draws several results on the same axes."""
    if not (earlier := axes.get_legend()):
        return []
    labels = [text.get_text() for text in earlier.get_texts()]
    return list(zip(earlier.legend_handles, labels, strict=True))


def legend(axes: Axes, entries: Sequence[Entry], width: int = LEGEND_WIDTH) -> None:
    """A legend under the axes. Labels are set afterwards, as matplotlib hides those that begin with _."""
    if not (entries := [*earlier_entries(axes), *entries]):
        return
    handles, labels = zip(*entries, strict=True)
    widths = [widest(label.split("\n")) + LEGEND_KEY_WIDTH for label in labels]
    columns = len(labels) if sum(widths) <= width else max(1, int(width // max(widths)))
    drop = LEGEND_DROP + LINE_HEIGHT * axes.get_xlabel().count("\n")
    under_the_axes = offset_copy(axes.transAxes, axes.figure.figure, y=-drop, units="points")
    drawn = axes.legend(
        handles,
        ["label"] * len(labels),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=under_the_axes,
        ncols=columns,
        columnspacing=1,
        handletextpad=0.4,
        borderaxespad=0.2,
        borderpad=0.1,
        frameon=False,
    )
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(label)
