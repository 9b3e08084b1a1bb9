"""A model's coefficients, as a figure and as a table. Where not all can be shown, the largest are."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from jaxlogreg.report import labels, style
from jaxlogreg.report.picture import Drawn, Picture
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.studies.bootstrap import Bootstrap

MOST_DRAWN = 25
MOST_LISTED = 200
MOST_INTERCEPTS = 50  # more would come before the terms that matter
LABEL_WIDTH = 22
LINE_HEIGHT = 0.185  # inches
ARROW = 0.15  # of the largest value: how far beyond the others an infinite bound is drawn
ROW_GAP = 0.35  # of a line
FIRST_COLUMNS = ("term", "class", "coefficient", "p", "lower", "upper")  # those that a phone shows without scrolling


class Listing(NamedTuple):
    table: pa.Table
    scope: str


@dataclass(frozen=True)
class Coefficients:
    model: Classifier
    spreads: np.ndarray | None = None  # each column's standard deviation, if the data are at hand
    bootstrap: Bootstrap | None = None
    simplest: Classifier | None = None  # the other choice of a cross-validation

    @property
    def picture(self) -> Picture:
        return Picture("coefficients", "Coefficients", self._draw)

    def listing(self, table: pa.Table, file: str) -> Listing:
        """`table` has the rows of the model's summary. They keep their order, unless some are left out."""
        if self.simplest and "std_error" not in table.column_names and "lower" not in table.column_names:
            table = self.model.table(minimum=self.model.theta, one_standard_error=self.simplest.theta)
        first = [name for name in FIRST_COLUMNS if name in table.column_names]
        table = table.select(first + [name for name in table.column_names if name not in first])
        is_term, is_kept = self._units > 0, self._sizes > 0
        if len(table) <= MOST_LISTED and is_kept[is_term].all():
            return Listing(table, "")
        rows, intercepts = self._ranked[:MOST_LISTED], np.flatnonzero(~is_term)
        sentences = [self._scope(MOST_LISTED) or f"The largest{self._measure} comes first."]
        if len(intercepts) <= MOST_INTERCEPTS:
            rows = np.concatenate([intercepts, rows])
        else:
            sentences.append(f"The {len(intercepts):,} intercepts are left out.")
        sentences.append(f"{file} has every term of the saved model.")
        return Listing(table.take(rows), " ".join(sentences))

    @property
    def _measure(self) -> str:
        """The words that follow "largest"."""
        return "" if self.spreads is None else " per standard deviation"

    @cached_property
    def _units(self) -> np.ndarray:
        """For each row of the summary, what its coefficient is multiplied by to be compared. An intercept has 0."""
        columns = np.ones(self.model.theta.shape[1] - 1) if self.spreads is None else self.spreads
        return self._by_row(np.broadcast_to(np.r_[0, columns], self.model.theta.shape))

    @cached_property
    def _sizes(self) -> np.ndarray:
        choices = [self.model, *filter(None, [self.simplest])]
        return np.asarray(np.max([np.abs(self._by_row(choice.theta)) for choice in choices], 0) * self._units)

    @cached_property
    def _ranked(self) -> np.ndarray:
        """The rows that are not zero, largest first."""
        return np.argsort(-self._sizes, kind="stable")[: np.count_nonzero(self._sizes)]

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.table(values=values)["values"])

    def _scope(self, most: int) -> str:
        terms, kept, by = np.count_nonzero(self._units), len(self._ranked), self._measure
        under = " under either choice" if self.simplest else ""
        if kept == terms:
            return f"Of {terms:,} coefficients, these are the largest {most}{by}." if kept > most else ""
        number = f"{kept:,}" if kept else "None"
        verb = "is" if kept < 2 else "are"
        count = f"{number} of {terms:,} coefficients {verb} other than zero{under}."
        if kept > most:
            return f"{count} These are the largest {most}{by}."
        return f"{count} The largest{by} comes first." if kept > 1 else count

    def _draw(self, axes: Axes) -> Drawn:
        shown = self._ranked[:MOST_DRAWN]
        table, units = (self.bootstrap or self.model).summary().take(shown), self._units[shown]
        terms = [f"{row['class']}: {row['term']}" if "class" in row else row["term"] for row in table.to_pylist()]
        names = labels.wrapped(terms, LABEL_WIDTH)
        heights = np.array([name.count("\n") + 1 + ROW_GAP for name in names])
        places = heights.cumsum() - heights / 2

        style.label_axes(axes, "log-odds per unit" if self.spreads is None else "log-odds per standard deviation", "")
        axes.xaxis.label.set(x=1, ha="right")  # long names leave the axes narrower than this label
        axes.locator_params("x", nbins=5)
        axes.axvline(0, color=style.GREY, linewidth=1)
        (dots,) = axes.plot(np.asarray(table["coefficient"]) * units, places, "o", color=style.COLOURS[0], markersize=5)
        if self.simplest:
            values = self._by_row(self.simplest.theta)[shown] * units
            (rings,) = axes.plot(values, places, "s", color=style.COLOURS[1], markersize=6, fillstyle="none")
            style.legend(axes, [(dots, "minimum"), (rings, "one standard error")])
        bars = self._draw_bars(axes, table, units, places) if "lower" in table.column_names else ""
        axes.set_yticks(places, names)
        axes.set_ylim(max(heights.sum(), 1), 0)

        meaning = "The change in log-odds when a column rises by one standard deviation."
        if self.spreads is None:
            meaning = "The change in log-odds when a column rises by 1. Their sizes depend on the columns' units."
        scope = [self._scope(MOST_DRAWN), self._about_failures()]
        return Drawn(meaning + bars, scope, max(0.7, LINE_HEIGHT * heights.sum()))

    def _about_failures(self) -> str:
        if not self.bootstrap or self.bootstrap.is_counted.all() or not self.bootstrap.is_counted.any():
            return ""
        is_counted = self.bootstrap.is_counted
        return f"{np.sum(~is_counted):,} of the {len(is_counted):,} replicates have no estimate, and are left out."

    def _draw_bars(self, axes: Axes, table: pa.Table, units: np.ndarray, places: np.ndarray) -> str:
        """Draw the intervals that exist, and say what they are."""
        lower, upper = (np.asarray(table[name]) * units for name in ("lower", "upper"))
        exists = ~np.isnan(lower) & ~np.isnan(upper)
        if not exists.any():
            return " No bootstrap replicate has an estimate, so there are no intervals." if self.bootstrap else ""
        finite = np.nan_to_num([lower, upper, np.asarray(table["coefficient"]) * units], posinf=0, neginf=0)
        beyond = ARROW * np.abs(finite).max()
        edges = min(finite.min(), 0) - beyond, max(finite.max(), 0) + beyond
        axes.hlines(places[exists], lower[exists].clip(*edges), upper[exists].clip(*edges), style.COLOURS[0])
        for bound, edge, head in zip((lower, upper), edges, "<>", strict=True):
            if (ends := places[np.isinf(bound)]).size:
                axes.plot(np.full(len(ends), edge), ends, head, color=style.COLOURS[0], markersize=5)
        kind = "bootstrap" if self.bootstrap else "profile" if "bounds" in self.model.details else "Wald"
        said = f" Bars are 95% {kind} intervals."
        if np.isinf([lower, upper]).any():
            said += " An arrow marks an infinite bound."
        if not exists.all():
            said += " A term with no bar has no interval."
        return said
