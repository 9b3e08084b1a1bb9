"""Spreadsheet workbooks. A sheet is turned into CSV, and read by the rules of text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxlogreg.data.readers import delimited
from jaxlogreg.data.readers.header import SAMPLE_LINES, find_layout
from jaxlogreg.data.readers.reading import Reading
from jaxlogreg.data.table import Table
from jaxlogreg.errors import InputError


def stream(path: Path, reading: Reading) -> Iterator[Table]:
    """The first visible sheet that has a wanted column."""
    reading = replace(reading, data=reading.data.model_copy(update={"encoding": "utf-8"}), trained_mark=None)
    sheets = {name: _as_csv(rows, reading.data.decimal) for name, rows in _visible_sheets(path, reading).items()}
    chosen = next((name for name, text in sheets.items() if _has_a_table(text, reading)), next(iter(sheets)))
    for table in delimited.stream(partial(pa.BufferReader, sheets[chosen].encode()), reading):
        yield replace(table, provenance=replace(table.provenance, sheet=chosen, sheets=len(sheets)))


def _visible_sheets(path: Path, reading: Reading) -> dict[str, list[list[Any]]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError:
        raise InputError("Reading workbooks needs the xlsx extra: pip install python-calamine") from None
    try:
        book = CalamineWorkbook.from_path(path)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        keeps_errors = reading.conventions.refuses_errors
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False, preserve_errors=keeps_errors)
            for name in names
        }
    except CalamineError as error:
        raise OSError(error) from None
    if not sheets:
        raise InputError(f"{path.name} has no visible sheet. Unhide the one that holds the data.")
    return sheets


def _as_csv(rows: list[list[Any]], decimal: str | None) -> str:
    """A numeric cell is written with the decimal mark that the text cells are said to have."""

    def as_text(cell: Any) -> Any:
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal or ".")
        return getattr(cell, "value", cell)  # an error cell has its text as `value`

    csv.writer(text := io.StringIO()).writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def _has_a_table(text: str, reading: Reading) -> bool:
    with suppress(InputError):
        return len(find_layout(text.splitlines(True)[:SAMPLE_LINES], reading).names) > 1 or bool(reading.wanted)
    return False
