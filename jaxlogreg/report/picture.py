"""A figure that has yet to be drawn, and the ways to draw it: on a user's axes, as a new figure, or as a file."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxlogreg.report import style

WIDTH = 4.8  # inches. On a phone of 390 px, text of 11 points then has over 11 px.
MARGIN = 0.08  # inches
TEXT_WIDTH = 56  # characters
PNG_DPI = 180
SETTINGS: dict[Any, Any] = {
    "text.usetex": False,
    "svg.fonttype": "none",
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


class Picture(NamedTuple):
    name: str
    title: str
    draw: Callable[[Axes], Drawn]


class Rendered(NamedTuple):
    caption: str
    scope: str
    files: dict[str, bytes]  # by format


def draw_on(picture: Picture, axes: Axes) -> Drawn:
    drawn = picture.draw(axes)
    if drawn.statement:
        lines = [*filter(None, [axes.get_title()]), textwrap.fill(drawn.statement, TEXT_WIDTH)]
        axes.set_title("\n".join(lines), x=0, y=1, ha="left", fontsize="medium", color="#4b5563")
    _keep_as_text(axes)
    return drawn


def as_figure(picture: Picture) -> Figure:
    """A figure of pyplot's, so that `plt.show()` shows it, with its title and caption."""
    from matplotlib import pyplot  # which chooses a backend, so a report does without it

    with _own_settings():
        figure = pyplot.figure()
        axes = figure.add_axes((0.2, 0.2, 0.7, 0.7))
        drawn = draw_on(picture, axes)
        title = figure.suptitle(textwrap.fill(picture.title, TEXT_WIDTH - 12), weight="bold")
        caption = figure.supxlabel(textwrap.fill(drawn.caption, TEXT_WIDTH + 4), fontsize="small", color=style.GREY)
        _keep_as_text(figure)
        above, below = (text.get_window_extent().height / figure.dpi + MARGIN for text in (title, caption))
        _fit_figure_around(figure, axes, drawn.height, above, below)
        left, edge = MARGIN / WIDTH, MARGIN / figure.get_figheight()
        title.set(x=left, y=1 - edge, ha="left")
        caption.set(x=left, y=edge, ha="left")
    return figure


def render(picture: Picture, formats: tuple[str, ...] = ("svg",)) -> Rendered:
    with _own_settings():
        figure = Figure((WIDTH, WIDTH))
        axes = figure.add_axes((0.2, 0.2, 0.7, 0.7))
        drawn = draw_on(picture, axes)
        _fit_figure_around(figure, axes, drawn.height)
        return Rendered(drawn.caption, drawn.statement, {kind: _saved(figure, kind) for kind in formats})


@contextmanager
def _own_settings() -> Iterator[None]:
    """Matplotlib's settings belong to the process, so only one thread at a time may borrow them."""
    with _settings_lock, matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's own fonts draw an SVG's text
        yield


def _keep_as_text(within: Axes | Figure) -> None:
    for text in within.findobj(Text):
        text.set(parse_math=False, usetex=False)


def _fit_figure_around(figure: Figure, axes: Axes, height: float, above: float = 0, below: float = 0) -> None:
    """Give the axes their height and the labels the room that they need, in a figure of the standard width.

    Matplotlib's layout engines take twice as long, and would shrink the axes where this lets the figure grow.
    """
    figure.set_size_inches(WIDTH, height / axes.get_position().height)
    to_inches, legend = figure.dpi_scale_trans.inverted(), axes.get_legend()
    inner = axes.get_window_extent().transformed(to_inches)
    outer = axes.get_tightbbox(bbox_extra_artists=axes.child_axes, for_layout_only=True).transformed(to_inches)  # type: ignore[union-attr]
    legend_height = legend.get_window_extent().height / figure.dpi + MARGIN if legend else 0
    left, right = MARGIN + inner.x0 - outer.x0, 2 * MARGIN + outer.x1 - inner.x1
    bottom, top = MARGIN + below + legend_height + inner.y0 - outer.y0, MARGIN + above + outer.y1 - inner.y1
    width, whole = WIDTH - left - right, bottom + height + top
    figure.set_size_inches(WIDTH, whole)
    axes.set_position((left / WIDTH, bottom / whole, width / WIDTH, height / whole))
    axes.title.set_x((MARGIN - left) / width)
    if legend:
        legend.set_bbox_to_anchor((MARGIN / WIDTH, (MARGIN / 2 + below + legend_height) / whole), figure.transFigure)


def _saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator") if kind == "svg" else ("Software",))
    figure.savefig(buffer, format=kind, dpi=PNG_DPI, metadata=metadata)
    return buffer.getvalue()
