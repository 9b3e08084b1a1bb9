"""CSV and its relatives. Every cell is read as text, so that the schema alone decides what it means."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.data import cells
from jaxlogreg.data.table import Table, refuse_duplicates
from jaxlogreg.data.totals import TotalsRow
from jaxlogreg.errors import InputError, suggestion

SEPARATORS = ",;\t|"
TITLE_ROWS = 100
BLOCK_BYTES = 2**23


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_header(lines: list[str], wanted: list[str]) -> Header:
    """The first line with the most `wanted` names among its fields. That line shows the separator too."""
    keys = {cells.key(name) for name in wanted}
    options = [
        Header(number, separator, [" ".join(name.split()) for name in _fields(line, separator)])
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    if not any(any(header.names) for header in options):
        raise InputError("The file is empty. It needs a header line and rows.")
    widths = Counter((header.separator, len(header.names)) for header in options)

    def merit(header: Header) -> tuple[int, bool, bool, bool]:
        # A title may hold the target's name too, but it has one field, or fewer than most lines.
        usual = widths[header.separator, len(header.names)] if len(header.names) > 1 else 0
        matches = len(keys.intersection(map(cells.key, header.names)))
        return (matches, any(header.names), sum(map(bool, header.names)) > 1, usual > 1 and 3 * usual > len(lines))

    best = max(options, key=merit)
    if wanted and not merit(best)[0]:
        raise InputError(f"No header line has a column {wanted[0]!r}. {suggestion(wanted[0], best.names)}")
    return best._replace(names=[name or f"unnamed {at + 1}" for at, name in enumerate(best.names)])


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def stream(open_bytes: Callable[[], Any], wanted: list[str], encoding: str, decimal: str | None) -> Iterator[Table]:
    """The file's rows, a batch at a time. There is always at least one batch."""
    with io.TextIOWrapper(open_bytes(), encoding) as text:
        lines = [line.lstrip("\ufeff") for line in itertools.islice(text, TITLE_ROWS)]
    header = find_header(lines, wanted)
    refuse_duplicates(header.names)
    waiting = Table(pa.table({name: pa.array([], pa.string()) for name in header.names}))
    totals, seen = TotalsRow(), False
    for batch in _batches(open_bytes, header, encoding) if lines[header.line + 1 :] else ():
        if not seen:
            decimal = decimal or _decimal_mark(batch, header.separator)
        else:
            yield waiting
        waiting, seen = replace(batch, decimal=decimal), True
        totals.watch(waiting)
    totals.refuse(waiting)
    yield waiting


def _batches(open_bytes: Callable[[], Any], header: Header, encoding: str) -> Iterator[Table]:
    ragged: list[Any] = []
    blank: list[Any] = []

    def on_odd_row(row: Any) -> str:
        (ragged if row.text.strip(f" \t\r\n\x1a{header.separator}") else blank).append(row)
        return "error" if ragged else "skip"

    reading = pyarrow.csv.ReadOptions(
        column_names=header.names,
        skip_rows=header.line + 1,
        encoding=encoding,
        block_size=BLOCK_BYTES,
        use_threads=False,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string()))
    done = header.line + 1
    try:
        for batch in pyarrow.csv.open_csv(open_bytes(), reading, parsing, converting):
            lines = done + np.arange(1, len(batch) + 1)
            done += len(batch)
            for row in blank:
                lines += lines >= row.number
            table = _without_empty_rows(Table(pa.table(batch), lines=lines))
            _refuse_open_quote(table, header)
            if table.rows:
                yield table
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"Ragged row {row.number}: it has {row.actual_columns} fields, but the header has "
                f"{row.expected_columns}: {row.text!r:.80}. Correct or remove it, and quote any value "
                f"that contains {header.separator!r}."
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError(str(error)) from None
        raise


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(table.rows, bool)
    for column in table.data.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not empty.any():
            return table
    return table.take(~empty)


def _refuse_open_quote(table: Table, header: Header) -> None:
    """An open quote swallows the rows after it. In the last column, that leaves no row ragged."""
    next_row = rf"\n([^\n{header.separator}]*[{header.separator}]){{{min(len(header.names) - 1, 50)}}}"
    last = table.cells(table.names[-1])
    if (swallowed := last.matches(next_row, last.values)).any():
        last.refuse(swallowed, "runs over several rows, so a quote is probably not closed. Close it.")


def _decimal_mark(table: Table, separator: str) -> str | None:
    """The mark that the file's numbers show, or else that its separator implies, or else None."""
    votes, commas = {".": 0, ",": 0}, False
    for name in table.names[:1000]:
        column = table.take(slice(2000)).cells(name)
        text = cells.undressed(column.text)
        point, comma = (column.matches(cells.number_pattern(mark), text) for mark in ".,")
        if 2 * np.sum(point | comma) > np.sum(~column.gaps):
            votes["."] += np.sum(point & ~comma)
            votes[","] += np.sum(comma & ~point)
            commas |= bool(column.matches(",").any())
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if separator == ";":
        return "," if commas else None
    return "." if separator == "," or not commas else None
