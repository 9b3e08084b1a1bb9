"""What all figures share: one size, colours safe for the colour-blind, and text that is never markup."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from jaxlogreg.results.display import show

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
MARKERS = "os^Dv<>"
DASHES = ("-", "--", "-.", ":")
GREY = "#6b7280"

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxlogreg",
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": "#e5e7eb",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "xtick.labelsize": 9.5,
    "ytick.labelsize": 9.5,
}


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Any


def series(number: int) -> dict[str, Any]:
    """Colour, marker and dashes together, so that colour is never the only cue."""
    return {"color": COLOURS[number % 7], "marker": MARKERS[number % 7], "linestyle": DASHES[number % 4]}


def short(text: Any, most: int = 22) -> str:
    text = show(text).replace("\n", " ")
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def new_axes(x: str, y: str, left: float = 0.145, height: float = 4.0, right: float = 0.97) -> Axes:
    # Fixed margins: a layout engine would double the time that a figure takes.
    axes = Figure((5.6, height)).add_axes((left, 0.55 / height, right - left, 1 - 0.95 / height))
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.32 / (height - 0.95))
    axes.yaxis.set_label_coords(-0.1 / (right - left), 0.5)
    axes.locator_params(nbins=6)
    axes.grid()
    return axes


def logarithmic(axes: Axes, side: str, low: float, high: float) -> None:
    """A log scale between these limits, with plain numbers for labels."""
    axes.set(**{f"{side}scale": "log", f"{side}lim": (low, high)})
    axis = getattr(axes, f"{side}axis")
    axis.set_minor_locator(NullLocator())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,), numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}".replace("0.0001", "1e-04")))


def legend(axes: Axes, entries: list[tuple[Any, str]]) -> None:
    """A row above the plot. Labels are passed outright, as matplotlib hides those that begin with _."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        one_row = sum(len(label) + 6 for label in labels) <= 62
        columns = len(labels) if one_row else max(1, 58 // (max(map(len, labels)) + 5))
        rows = -(-len(labels) // columns)
        axes.legend(
            handles,
            labels,
            loc="lower left",
            bbox_to_anchor=(-0.02, 1),
            ncols=columns,
            columnspacing=1,
            handletextpad=0.4,
            borderaxespad=0.1,
        )
        box = axes.get_position()
        axes.set_position((box.x0, box.y0, box.width, box.height - 0.05 * (rows - 1)))
