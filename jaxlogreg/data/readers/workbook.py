"""Spreadsheet workbooks. A sheet is turned into CSV, and read by the rules of text."""

import csv
import io
from pathlib import Path

from jaxlogreg.data.readers.header import TITLE_ROWS, find_header
from jaxlogreg.errors import InputError


def sheet_as_csv(path: Path, wanted: list[str]) -> bytes:
    """As CSV, the first sheet that has a wanted column."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError("Reading workbooks needs the xlsx extra: pip install python-calamine") from None
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    except CalamineError as error:
        raise OSError(error) from None
    texts = []
    for rows in sheets:
        csv.writer(text := io.StringIO()).writerows(rows)
        texts.append(text.getvalue())
        try:
            find_header(texts[-1].splitlines(True)[:TITLE_ROWS], wanted)
        except InputError:
            continue
        return texts[-1].encode()
    return texts[0].encode()
