"""CSV and its relatives. Arrow types the columns of plain numbers, and the others stay text for the cell rules."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.data import cells
from jaxlogreg.data.readers.header import ROW_NAMES, SPACES, Layout, find_layout, sample_lines, split_on_spaces
from jaxlogreg.data.readers.reading import Reading
from jaxlogreg.data.readers.totals import TotalsRows
from jaxlogreg.data.table import Provenance, Table, batch_rows, refuse_duplicates
from jaxlogreg.errors import InputError

BLOCK_BYTES, MOST_BLOCK_BYTES = 2**22, 2**28
LEAST_BLOCK_ROWS = 32  # a row must fit in a block, and each block costs some work for every column
SPARE = " "  # the name of a field beyond the header's last. No real name is blank.
MOST_RETYPINGS = 3  # each reads the file again from its start, so after these every column is text
DECIMAL_ROWS, DECIMAL_COLUMNS = 2000, 1000  # that vote on the decimal mark

OpenBytes = Callable[[], Any]


class _NotNumbersError(Exception):
    """A column that was typed as numbers has met something else. With no name, it may be any of them."""


class _OddRowError(Exception):
    """Threads have met a row that must be mended or refused, and they cannot tell its number."""


class _Pass(NamedTuple):
    """One attempt to read the file."""

    encoding: str
    block_bytes: int
    typed: frozenset[str] = frozenset()  # the columns to read as numbers
    is_at_once: bool = False  # whether all cores parse it into one batch


def stream(open_bytes: OpenBytes, reading: Reading) -> Iterator[Table]:
    """The file's rows, a batch at a time. There is always at least one batch."""
    with io.TextIOWrapper(open_bytes(), reading.data.encoding) as text:
        lines = sample_lines(text)
    layout = find_layout(lines, reading)
    refuse_duplicates(layout.names)
    provenance = Provenance(
        target=None if layout.has_header else layout.names[-1],
        title_rows=layout.title_rows,
        has_header=layout.has_header,
        notes=("The header has one name fewer than the rows, so their first field is taken for a row name.",)
        * (layout.names[0] == ROW_NAMES),
    )
    totals, waiting = TotalsRows(), _table(layout.names, {})
    block_bytes = min(max(BLOCK_BYTES, LEAST_BLOCK_ROWS * max(map(len, lines))), MOST_BLOCK_BYTES)
    for batch in _typed_batches(open_bytes, layout, reading, block_bytes) if lines[layout.skipped_lines :] else ():
        _refuse_open_quotes(batch, layout)
        _refuse_repeated_header(batch)
        if waiting.rows:
            yield waiting
        waiting = replace(batch, from_text=True, provenance=provenance)
        totals.watch(waiting)
    totals.refuse()
    yield replace(waiting, provenance=provenance).take(slice(np.r_[-1, np.flatnonzero(~_empty_rows(waiting))][-1] + 1))


def _typed_batches(open_bytes: OpenBytes, layout: Layout, reading: Reading, block_bytes: int) -> Iterator[Table]:
    """A first batch of text shows the decimal mark and the numeric columns. A later word turns one back into text."""
    first = next(_filled_batches(open_bytes, layout, _Pass(reading.data.encoding, block_bytes)), None)
    if first is None:
        return
    decimal = reading.data.decimal or _decimal_mark(first, layout.separator, reading.trained_mark)
    typed = _plain_numeric(first, reading) if decimal == "." and layout.separator != SPACES else frozenset()
    how = _Pass(reading.data.encoding, block_bytes, typed, is_at_once=reading.is_for_training)
    done = 0
    for attempt in itertools.count(1):
        try:
            for batch in _filled_batches(open_bytes, layout, how):
                if batch.lines[-1] > done:
                    yield replace(batch if batch.lines[0] > done else batch.take(batch.lines > done), decimal=decimal)
                    done = batch.lines[-1]
            return
        except _OddRowError:
            how = how._replace(is_at_once=False)
        except _NotNumbersError as error:
            is_known = error.args and attempt < MOST_RETYPINGS
            how = how._replace(typed=how.typed - set(error.args) if is_known else frozenset())


def _plain_numeric(batch: Table, reading: Reading) -> frozenset[str]:
    """The columns in which Arrow finds only finite numbers and blanks, and whose spelling is of no account."""

    def is_plain(values: pa.ChunkedArray) -> bool:
        try:
            numbers = pc.if_else(pc.equal(values, ""), None, values).cast(pa.float64())
        except pa.ArrowInvalid:
            return False
        return bool(pc.all(pc.is_finite(numbers)).as_py())

    if reading.as_text is None:
        return frozenset()
    spelt = {batch.find(name) for name in reading.as_text if batch.has(name)}
    return frozenset(name for name in batch.names if name not in spelt and is_plain(batch.data[name]))


def _filled_batches(open_bytes: OpenBytes, layout: Layout, how: _Pass) -> Iterator[Table]:
    """Batches that have rows, without the empty rows or any spare field."""
    names = layout.names + [SPARE] * layout.has_spare_field
    parse = _split_on_spaces if layout.separator == SPACES else _parse
    for batch in parse(open_bytes, layout._replace(names=names), how):
        if layout.has_spare_field:
            for at in np.flatnonzero(pc.not_equal(pc.utf8_trim_whitespace(batch.data[SPARE]), ""))[:1]:
                raise _ragged(batch.lines[at], len(names), layout, batch.data[SPARE][at].as_py())
            batch = replace(batch, data=batch.data.drop_columns(SPARE))
        # In a file of one column, a blank line is how a gap is written.
        batch = batch.take(~empty) if len(layout.names) > 1 and (empty := _empty_rows(batch)).any() else batch
        if batch.rows:
            yield batch


def _table(names: list[str], rows: dict[int, list[str]], typed: Collection[str] = ()) -> Table:
    """Rows of text by their numbers. Only a blank one can join typed columns."""
    if typed and any(map(any, rows.values())):
        raise _NotNumbersError
    columns = [
        pa.nulls(len(rows), pa.float64())
        if name in typed
        else pa.array([row[at] for row in rows.values()], pa.string())
        for at, name in enumerate(names)
    ]
    return Table(pa.table(columns, names), lines=np.array(list(rows), int))


def _ragged(number: int, fields: int, layout: Layout, text: str) -> InputError:
    is_open = text.count('"') % 2 and "\n" in text.strip()
    remedy = f"Correct or remove it, and quote any value that contains {layout.separator!r}."
    return InputError(
        f"Ragged row {number}: it has {fields} fields, but the {'header' if layout.has_header else 'first row'} has "
        f"{len(layout.names)}: {text!r:.80}. {'A quote is not closed. Close it.' if is_open else remedy}"
    )


def _split_on_spaces(open_bytes: OpenBytes, layout: Layout, how: _Pass) -> Iterator[Table]:
    """Arrow takes only a single character for a separator."""
    with io.TextIOWrapper(open_bytes(), how.encoding) as text:
        lines = itertools.islice(enumerate(text, 1), layout.skipped_lines, None)
        while batch := dict(itertools.islice(lines, batch_rows(len(layout.names)))):
            rows = {number: split_on_spaces(line.lstrip("\ufeff")) for number, line in batch.items() if line.strip()}
            for number in (number for number, fields in rows.items() if len(fields) != len(layout.names)):
                raise _ragged(number, len(rows[number]), layout, batch[number].strip())
            yield _table(layout.names, rows)


def _parse(open_bytes: OpenBytes, layout: Layout, how: _Pass) -> Iterator[Table]:
    names, separator, typed = layout.names, layout.separator, how.typed
    mended: dict[int, list[str]] = {}  # by row number, those that Arrow skips
    ragged = []

    def on_odd_row(row: Any) -> str:
        is_blank = not row.text.strip(f" \t\r\n\x1a{separator}")
        try:  # Arrow does not see a quote that follows a space
            fields = next(csv.reader(io.StringIO(row.text, None), delimiter=separator, skipinitialspace=True), [])
        except csv.Error:  # an open quote has made a field of the rest of the file
            fields = []
        if not is_blank and len(fields) != len(names):
            ragged.append(row)
            return "error"
        mended[row.number] = [""] * len(names) if is_blank else fields
        return "skip"

    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        skip_rows=layout.skipped_lines,
        encoding=how.encoding,
        block_size=how.block_bytes,
        use_threads=how.is_at_once,
    )
    handler = None if how.is_at_once else on_odd_row
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=handler
    )
    types = {name: pa.float64() if name in typed else pa.string() for name in names}
    converting = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""])
    first = layout.skipped_lines + 1
    options = reading, parsing, converting
    try:
        file = open_bytes()
        batches = [pyarrow.csv.read_csv(file, *options)] if how.is_at_once else pyarrow.csv.open_csv(file, *options)
        for batch in batches:
            numbers = np.arange(first, first + len(batch) + len(mended) + 1)
            numbers = np.setdiff1d(numbers, list(mended), assume_unique=True) if mended else numbers
            table, first = Table(pa.table(batch), lines=numbers[: len(batch)]), numbers[len(batch)]
            if among := {number: mended.pop(number) for number in list(mended) if number < first}:
                table = Table.concatenate([table, _table(names, among, typed)])
                table = table.take(np.argsort(table.lines))
            yield table
        yield _table(names, mended, typed)
    except pa.ArrowInvalid as error:
        for row in ragged[:1]:
            raise _ragged(row.number, row.actual_columns, layout, row.text) from None
        if failed := re.match(r"In CSV column #(\d+).*conversion error to double", str(error)):
            raise _NotNumbersError(names[int(failed[1])]) from None
        if "UTF8" in str(error):
            raise UnicodeError(str(error)) from None
        if how.is_at_once:
            raise _OddRowError from None
        if "straddl" in str(error):
            raise InputError(
                f"Row {first}, or one soon after it, runs on for over {how.block_bytes:,} bytes, so a quote is "
                "probably not closed. Close it."
            ) from None
        raise


def _text_columns(table: Table) -> list[str]:
    return [described.name for described in table.data.schema if described.type == pa.string()]


def _empty_rows(table: Table) -> np.ndarray:
    empty = np.ones(table.rows, bool)
    for column in table.data.itercolumns():
        is_blank = pc.equal(pc.utf8_trim_whitespace(column), "") if column.type == pa.string() else column.is_null()
        empty &= is_blank.to_numpy()
        if not empty.any():
            break
    return empty


def _refuse_open_quotes(table: Table, layout: Layout) -> None:
    """A stray quote swallows whole rows, up to the next one in its column, and leaves no row ragged."""
    for column in map(table.cells, _text_columns(table)):
        if pc.any(pc.match_substring(column.values, "\n")).as_py():
            breaks = pc.count_substring_regex(pc.utf8_rtrim(column.values, "\r\n"), "[\r\n]+").to_numpy()
            separators = pc.count_substring(column.values, layout.separator).to_numpy()
            if (swallowed := (breaks > 0) & (separators == breaks * (len(layout.names) - 1))).any():
                column.refuse(swallowed, "runs over several rows, so a quote is probably not closed. Close it.")


def _refuse_repeated_header(table: Table) -> None:
    last = table.names[-3:]
    if len(last) < 2 or not set(last) <= set(_text_columns(table)):
        return
    repeats = np.ones(table.rows, bool)
    for name in last:
        repeats &= pc.equal(pc.utf8_trim_whitespace(table.data[name]), name).to_numpy()
    if repeats.any():
        raise InputError(f"The file's {table.where(int(repeats.argmax()))} repeats the header. Remove it.")


def _decimal_mark(table: Table, separator: str, trained_mark: str | None) -> str | None:
    """The mark that the file's numbers show, or else that all other signs agree on, or else None."""
    votes, commas, bare_points = {".": 0, ",": 0}, False, False
    sample = table.take(slice(DECIMAL_ROWS))
    for column in map(sample.raw_cells, table.names[:DECIMAL_COLUMNS]):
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
