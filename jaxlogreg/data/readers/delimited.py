"""CSV and its relatives. Every cell is read as text, so that the schema alone decides what it means."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.data import cells
from jaxlogreg.data.readers.header import TITLE_ROWS, Header, find_header
from jaxlogreg.data.readers.totals import TotalsRows
from jaxlogreg.data.table import Table, refuse_duplicates
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import Data

BLOCK_BYTES = 2**22


def stream(
    open_bytes: Callable[[], Any], wanted: list[str], data: Data, trained_mark: str | None = None
) -> Iterator[Table]:
    """The file's rows, a batch at a time. There is always at least one batch.

    `trained_mark` is the decimal mark of the file that a model was trained on.
    """
    with io.TextIOWrapper(open_bytes(), data.encoding) as text:
        lines = [line.lstrip("\ufeff") for line in itertools.islice(text, TITLE_ROWS + 2)]
    header = find_header(lines, wanted)
    refuse_duplicates(header.names)
    totals, waiting, decimal = TotalsRows(), _table(header, {}), None
    for batch in _batches(open_bytes, header, data.encoding) if lines[header.lines :] else ():
        # In a file of one column, a blank line is how a gap is written.
        batch = batch.take(~empty) if len(header.names) > 1 and (empty := _empty_rows(batch)).any() else batch
        if not batch.rows:
            continue
        _refuse_open_quotes(batch, header)
        _refuse_repeated_header(batch)
        if waiting.rows:
            yield waiting
        else:
            decimal = data.decimal or _decimal_mark(batch, header.separator, trained_mark)
        waiting = replace(batch, decimal=decimal, from_text=True)
        totals.watch(waiting)
    totals.refuse()
    yield waiting.take(slice(np.r_[-1, np.flatnonzero(~_empty_rows(waiting))][-1] + 1))


def _table(header: Header, rows: dict[int, list[str]]) -> Table:
    columns = [pa.array([row[at] for row in rows.values()], pa.string()) for at in range(len(header.names))]
    return Table(pa.table(columns, header.names), lines=np.array(list(rows), int))


def _batches(open_bytes: Callable[[], Any], header: Header, encoding: str) -> Iterator[Table]:
    mended: dict[int, list[str]] = {}  # by row number, those that Arrow skips
    ragged = []

    def on_odd_row(row: Any) -> str:
        blank = not row.text.strip(f" \t\r\n\x1a{header.separator}")
        # Arrow does not see a quote that follows a space.
        fields = next(csv.reader(io.StringIO(row.text, None), delimiter=header.separator, skipinitialspace=True), [])
        if not blank and len(fields) != len(header.names):
            ragged.append(row)
            return "error"
        mended[row.number] = [""] * len(header.names) if blank else fields
        return "skip"

    reading = pyarrow.csv.ReadOptions(
        column_names=header.names, skip_rows=header.lines, encoding=encoding, block_size=BLOCK_BYTES, use_threads=False
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string()))
    first = header.lines + 1
    try:
        for batch in pyarrow.csv.open_csv(open_bytes(), reading, parsing, converting):
            numbers = np.setdiff1d(first + np.arange(len(batch) + len(mended) + 1), list(mended), assume_unique=True)
            table, first = Table(pa.table(batch), lines=numbers[: len(batch)]), numbers[len(batch)]
            if among := {number: mended.pop(number) for number in list(mended) if number < first}:
                table = Table.concatenate([table, _table(header, among)])
                table = table.take(np.argsort(table.lines))
            yield table
        yield _table(header, mended)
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


def _empty_rows(table: Table) -> np.ndarray:
    empty = np.ones(table.rows, bool)
    for column in table.data.columns:
        if empty.any():
            empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
    return empty


def _refuse_open_quotes(table: Table, header: Header) -> None:
    """A stray quote swallows whole rows, up to the next one in its column, and leaves no row ragged."""
    for column in map(table.cells, table.names):
        if pc.any(pc.match_substring(column.values, "\n")).as_py():
            breaks = pc.count_substring_regex(pc.utf8_rtrim(column.values, "\r\n"), "[\r\n]+").to_numpy()
            separators = pc.count_substring(column.values, header.separator).to_numpy()
            if (swallowed := (breaks > 0) & (separators == breaks * (len(header.names) - 1))).any():
                column.refuse(swallowed, "runs over several rows, so a quote is probably not closed. Close it.")


def _refuse_repeated_header(table: Table) -> None:
    repeats = np.full(table.rows, len(table.names) > 1)
    for name in table.names[-3:]:
        repeats &= pc.equal(pc.utf8_trim_whitespace(table.data[name]), name).to_numpy()
    if repeats.any():
        raise InputError(f"The file's {table.where(int(repeats.argmax()))} repeats the header. Remove it.")


def _decimal_mark(table: Table, separator: str, trained_mark: str | None) -> str | None:
    """The mark that the file's numbers show, or else that all other signs agree on, or else None."""
    votes, commas, bare_points = {".": 0, ",": 0}, False, False
    sample = table.take(slice(2000))
    for column in map(sample.cells, table.names[:1000]):
        text = cells.undressed(column.text)
        point, comma = (column.matches(cells.number_pattern(mark), text) for mark in ".,")
        if 2 * np.sum(point | comma) > np.sum(~column.gaps):
            votes["."] += np.sum(point & ~comma)
            votes[","] += np.sum(comma & ~point)
            has_commas = bool(column.matches(",").any())
            commas |= has_commas
            bare_points |= not has_commas and bool(column.matches(r"\.").any())
    if separator == "," and bare_points:
        return "."  # a column of lists such as "1,2" must not turn another's 6.301 into thousands
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    implied = {",": ".", ";": "," if commas else None}.get(separator, None if commas else ".")
    signs = {implied, trained_mark} - {None}
    return signs.pop() if len(signs) == 1 else None
