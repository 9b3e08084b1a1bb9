"""Reading a figure as a person would."""

from itertools import pairwise

import numpy as np
from matplotlib.text import Text


def axes_of(result, name=None):
    return result.plot(name).axes[0]


def scope(axes):
    return axes.get_title().replace("\n", " ")


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def overprinted(axis):
    axis.figure.draw_without_rendering()
    return any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(axis.get_ticklabels()))


def words(figure):
    return " ".join(text.get_text().replace("\n", " ") for text in figure.texts)


def clipped(figure):
    """The texts that reach beyond the figure's edge."""
    figure.draw_without_rendering()
    ticks_out_of_range = {
        label
        for axes in figure.findobj(lambda each: hasattr(each, "xaxis"))
        for axis in (axes.xaxis, axes.yaxis)
        for tick in axis.majorTicks + axis.minorTicks
        if tick.get_loc() is None
        or not min(axis.get_view_interval()) <= tick.get_loc() <= max(axis.get_view_interval())
        for label in (tick.label1, tick.label2)
    }
    texts = [each for each in figure.findobj(Text) if each.get_visible() and each.get_text()]
    return [
        text.get_text()
        for text in texts
        if text not in ticks_out_of_range
        and not np.all([figure.bbox.padded(1).contains(*corner) for corner in text.get_window_extent().corners()])
    ]
