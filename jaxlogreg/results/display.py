"""Text for people. Whatever a user wrote stays text: in a terminal, a page or a spreadsheet."""

import html
import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_ROWS = 60
ON_TEST_ROWS = "On the test rows:"  # opens the part of an answer that gives them
FORMULA = r"\s*[=+\-@]|[\t\r]"  # the starts of text that a spreadsheet would run
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that none can steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text)


def show(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.4g}"
    return printable(str(value))


def show_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {show(value)}" for key, value in settings.items())


def column(values: list[Any]) -> pa.Array:
    """Values that Arrow can hold: functions, and numbers beside words, as text."""
    if all(value is None for value in values):
        return pa.array(values, pa.float64())
    are_numbers = all(isinstance(value, int | float | None) for value in values)
    are_alike = len({isinstance(value, bool) for value in values if value is not None}) == 1
    return pa.array(values if are_numbers and are_alike else [show(value) for value in values])


def cell_width(text: str) -> int:
    """In a terminal, where a Chinese, Japanese or Korean character fills two cells, and an accent none."""
    spacing = [letter for letter in text if not unicodedata.combining(letter)]
    return len(spacing) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in spacing)


def text_table(table: pa.Table, most: int = SHOWN_ROWS) -> str:
    """Aligned columns: words to the left, numbers to the right."""
    columns = []
    for name, values in zip(table.column_names, table[:most].columns, strict=True):
        cells = [show(name), *map(show, values.to_pylist())]
        align = str.ljust if pa.types.is_string(values.type) else str.rjust
        widest = max(map(cell_width, cells))
        columns.append([align(cell, len(cell) + widest - cell_width(cell)) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join(lines + [f"… and {len(table) - most:,} more rows"] * (len(table) > most))


def html_table(table: pa.Table, most: int = SHOWN_ROWS) -> str:
    sides = ["left" if pa.types.is_string(kind) else "right" for kind in table.schema.types]

    def row(tag: str, values: Any) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(show(value))}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", values.values()) for values in table[:most].to_pylist())
    more = f"<p>… and {len(table) - most:,} more rows</p>" * (len(table) > most)
    return f"<table><thead>{row('th', table.column_names)}</thead><tbody>{body}</tbody></table>{more}"


class Displayed:
    """A result that shows itself, in a terminal or in Jupyter, as its answer, a table and any notes.

    Saving and plotting are built on the results, so those layers are imported only when they are used.
    """

    @property
    def answer(self) -> str:
        raise NotImplementedError

    @property
    def answer_parts(self) -> tuple[str, str]:
        """The answer for a page: its headline, and the rest."""
        headline, opening, scores = self.answer.partition(ON_TEST_ROWS)
        return headline.rstrip(), opening + scores

    @property
    def notes(self) -> list[str]:
        return []

    def summary(self) -> pa.Table:
        raise NotImplementedError

    def tables(self) -> list[pa.Table]:
        """What is shown between the answer and the notes."""
        return [self.summary()]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write this result's run folder, with its report, and return the folder's path.

        Args:
            folder: Where to write. It is refused if it holds a different run, or a file that would be overwritten.

        >>> (jaxlogreg.path("two_clusters", l2=[1, 0.1]).save("ridge") / "report.html").exists()
        True
        """
        from jaxlogreg.runs import saving

        return saving.save(self, folder)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes. The first is that of the main figure."""
        from jaxlogreg.runs import plotting

        return [picture.name for picture in plotting.pictures(self)]

    def plot(self, name: str | None = None, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """Draw one of the report's figures, and return the matplotlib figure that holds it.

        Args:
            name: One of `figures`. By default, the first.
            ax: Axes of your own to draw on, or one for each data set. By default, a new figure is made, with a
                title and a caption.

        >>> jaxlogreg.fit("two_clusters").plot("roc").axes[0].get_xlabel()
        'false positive rate'
        """
        from jaxlogreg.runs import plotting

        return plotting.plot(self, name, ax)

    def __repr__(self) -> str:
        return "\n\n".join([printable(self.answer), *map(text_table, self.tables()), *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        from jaxlogreg.runs import plotting

        figure = plotting.main_figure_as_html(self)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        tables = "".join(map(html_table, self.tables()))
        # The classes stop Jupyter from reading $…$ in a name as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        headline, rest = map(html.escape, self.answer_parts)
        return f"{opening}<p><b>{headline}</b> {rest}</p>{figure}{tables}{notes}</div>"


def csv_bytes(table: pa.Table, header: bool = True) -> bytes:
    """CSV in which an apostrophe precedes any text that a spreadsheet would run as a formula."""

    def inert(text: Any) -> Any:
        return pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1")

    columns = [inert(values) if pa.types.is_string(values.type) else values for values in table.columns]
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header)
    pyarrow.csv.write_csv(pa.table(columns, inert(pa.array(table.column_names)).to_pylist()), sink, options)
    return bytes(sink.getvalue())
