"""A figure that has yet to be drawn, and the ways to draw it: on a user's axes, as a new figure, or as a file."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxlogreg.report import labels, style

WIDTH = 4.8  # inches. On a phone of 390 px, text of 11 points then has over 11 px.
MARGIN = 0.08  # inches
TEXT_WIDTH = 56  # characters
PANEL_WIDTH = 2.7  # inches, of its plotting area
PANEL_TEXT_WIDTH = 34  # characters
PANELS_A_ROW = 3
ABSENT = "This data set has\nno such figure."
PNG_DPI = 180
VARYING_METADATA = {"svg": ("Date", "Creator"), "png": ("Software",), "pdf": ("CreationDate", "Creator", "Producer")}
SETTINGS: dict[Any, Any] = {
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "jaxlogreg",
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": style.GREY,
    "axes.formatter.useoffset": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}

_settings_lock = threading.RLock()


class Drawn(NamedTuple):
    """What there is to say about a figure once it is drawn."""

    caption: str  # how to read it
    scope: Sequence[str] = ()  # sentences on what it chooses, leaves out or cuts off. Any may be empty.
    height: float = 2.7  # of the plotting area, in inches

    @property
    def statement(self) -> str:
        """The scope, which is written in the figure itself."""
        return " ".join(filter(None, self.scope))


Draw = Callable[[Axes], Drawn]


class Panel(NamedTuple):
    title: str
    draw: Draw | None  # None if its data set has no such figure


class Picture(NamedTuple):
    name: str
    title: str
    draw: Draw
    panels: Sequence[Panel] = ()  # side by side, in place of `draw`


class Rendered(NamedTuple):
    caption: str
    scope: str
    files: dict[str, bytes]  # by format


def draw_on(picture: Picture, all_axes: Sequence[Axes]) -> Drawn:
    """A lone figure has its scope written above it. That of panels is left for their caption."""
    if picture.panels:
        drawn = _draw_panels(picture.panels, all_axes)
    else:
        (axes,) = all_axes
        drawn = picture.draw(axes)
        if drawn.statement:
            lines = [*filter(None, [axes.get_title()]), textwrap.fill(drawn.statement, TEXT_WIDTH)]
            axes.set_title("\n".join(lines), x=0, y=1, ha="left", fontsize="medium", color="#4b5563")
    for axes in all_axes:
        _keep_as_text(axes)
    return drawn


def _draw_panels(panels: Sequence[Panel], all_axes: Sequence[Axes]) -> Drawn:
    drawn, titles = {}, labels.wrapped([panel.title for panel in panels], PANEL_TEXT_WIDTH)
    for panel, axes, title in zip(panels, all_axes, titles, strict=True):
        axes.set_title(title, y=1, fontsize="medium", weight="bold")
        if panel.draw:
            drawn[panel.title] = panel.draw(axes)
            style.legend(axes, [], PANEL_TEXT_WIDTH)
        else:
            axes.set(xticks=[], yticks=[])
            axes.text(0.5, 0.5, ABSENT, ha="center", va="center", color=style.GREY)
    sentences = []
    for sentence in dict.fromkeys(sentence for each in drawn.values() for sentence in each.scope if sentence):
        about = [title for title, each in drawn.items() if sentence in each.scope]
        sentences.append(sentence if len(about) == len(drawn) else f"({', '.join(about)}) {sentence}")
    caption = max((each.caption for each in drawn.values()), key=len)
    return Drawn(" ".join([caption, *sentences]), (), max(each.height for each in drawn.values()))


def as_figure(picture: Picture) -> Figure:
    """A figure of pyplot's, so that `plt.show()` shows it, with its title and caption."""
    from matplotlib import pyplot  # which chooses a backend, so a report does without it

    with _own_settings():
        figure = pyplot.figure()
        all_axes = _new_axes(figure, picture)
        drawn = draw_on(picture, all_axes)
        width = max(TEXT_WIDTH, PANEL_TEXT_WIDTH * min(len(all_axes), PANELS_A_ROW))
        title = figure.suptitle(textwrap.fill(picture.title, width - 12), weight="bold")
        caption = figure.supxlabel(textwrap.fill(drawn.caption, width + 4), fontsize="small", color=style.GREY)
        _keep_as_text(figure)
        above, below = (text.get_window_extent().height / figure.dpi + MARGIN for text in (title, caption))
        _fit_figure_around(figure, all_axes, drawn.height, above, below)
        left, edge = MARGIN / figure.get_figwidth(), MARGIN / figure.get_figheight()
        title.set(x=left, y=1 - edge, ha="left")
        caption.set(x=left, y=edge, ha="left")
    return figure


def render(picture: Picture, formats: Sequence[str] = ("svg",)) -> Rendered:
    """A PDF is for a paper, whose own caption gives the scope."""
    with _own_settings():
        figure = Figure((WIDTH, WIDTH))
        all_axes = _new_axes(figure, picture)
        drawn = draw_on(picture, all_axes)
        _fit_figure_around(figure, all_axes, drawn.height)
        files = {kind: _saved(figure, kind) for kind in formats if kind != "pdf"}
        if "pdf" in formats:
            if not picture.panels:
                _without_title(figure, all_axes[0], drawn.height)
            files["pdf"] = _saved(figure, "pdf")
        return Rendered(drawn.caption, drawn.statement, files)


def _without_title(figure: Figure, axes: Axes, height: float) -> None:
    axes.set_title("")
    _fit_figure_around(figure, [axes], height)


def _new_axes(figure: Figure, picture: Picture) -> list[Axes]:
    return [figure.add_axes((0.2, 0.2, 0.7, 0.7)) for _ in range(max(len(picture.panels), 1))]


@contextmanager
def _own_settings() -> Iterator[None]:
    """Matplotlib's settings belong to the process, so only one thread at a time may borrow them."""
    with _settings_lock, matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's own fonts draw an SVG's text
        yield


def _keep_as_text(within: Axes | Figure) -> None:
    for text in within.findobj(Text):
        text.set(parse_math=False, usetex=False)


class _Room(NamedTuple):
    """What the labels around an axes need, in inches."""

    left: float
    right: float
    bottom: float
    top: float
    legend_width: float
    legend_height: float

    @classmethod
    def around(cls, axes: Axes) -> "_Room":
        to_inches, legend = axes.figure.dpi_scale_trans.inverted(), axes.get_legend()
        inner = axes.get_window_extent().transformed(to_inches)
        outer = axes.get_tightbbox(bbox_extra_artists=axes.child_axes, for_layout_only=True).transformed(to_inches)  # type: ignore[union-attr]
        of_legend = np.add(legend.get_window_extent().transformed(to_inches).size, MARGIN) if legend else (0, 0)
        return cls(inner.x0 - outer.x0, outer.x1 - inner.x1, inner.y0 - outer.y0, outer.y1 - inner.y1, *of_legend)


def _fit_figure_around(figure: Figure, all_axes: list[Axes], height: float, above: float = 0, below: float = 0) -> None:
    """Give the axes their height and the labels the room that they need, in cells of a standard width.

    Matplotlib's layout engines take twice as long, and would shrink the axes where this lets the figure grow.
    """
    is_alone, columns = len(all_axes) == 1, min(len(all_axes), PANELS_A_ROW)
    figure.set_size_inches(WIDTH, height / all_axes[0].get_position().height)
    room = _Room(*np.max(list(map(_Room.around, all_axes)), 0))
    left, right = MARGIN + room.left, 2 * MARGIN + room.right
    bottom, top = MARGIN + room.legend_height + room.bottom, MARGIN + room.top
    cell_width = WIDTH if is_alone else max(left + PANEL_WIDTH + right, room.legend_width + MARGIN)
    cell_height, rows = bottom + height + top, math.ceil(len(all_axes) / columns)
    size = np.array([columns * cell_width, below + rows * cell_height + above])
    figure.set_size_inches(*size)
    for number, axes in enumerate(all_axes):
        row, column = divmod(number, columns)
        corner = np.array([column * cell_width, below + (rows - 1 - row) * cell_height])
        width = cell_width - left - right
        origin, extent = (corner + np.array([left, bottom])) / size, np.array([width, height]) / size
        axes.set_position((*origin, *extent))
        if axes.title.get_horizontalalignment() == "left":
            axes.title.set_x((MARGIN - left) / width)
        if legend := axes.get_legend():
            anchor = corner + np.array([MARGIN, MARGIN / 2 + room.legend_height])
            legend.set_bbox_to_anchor(tuple(anchor / size), figure.transFigure)


def _saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=PNG_DPI, metadata=dict.fromkeys(VARYING_METADATA[kind]))
    return buffer.getvalue()
