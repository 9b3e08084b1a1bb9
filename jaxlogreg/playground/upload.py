"""A user's CSV as the page needs it: the columns that can be plotted, those of two classes, and which to open with."""

import codecs
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.data import kinds
from jaxlogreg.data.cells import TRUTH, Cells, key
from jaxlogreg.data.readers import Reading, delimited
from jaxlogreg.data.readers.header import NO_HEADER
from jaxlogreg.data.table import Table, explained
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import Data
from jaxlogreg.playground.forms import MAX_POINTS

MAX_COLUMNS = 200
MOST_FAULTS_TOLD = 3
FEW_SLIPS, SHARE_OF_SLIPS = 3, 0.02  # labels beyond two classes are slips if they are within either of these
FEW_VALUES = 10  # a column with no more than these piles its points on a few lines
OUTCOME_NAME = re.compile(r"y|class|label|target|outcome|response|result|survived|diagnosis|churn(ed)?|default")

# The readers' remedies that name a setting, which the page does not have.
OWN_REMEDIES = {
    " If the column holds categories, list it in data.categorical. Or set data.decimal.": "",
    "Set data.decimal to '.' or ','.": "Save the file with commas between its fields and points in its numbers.",
    "list the word in data.gaps": "leave the cell blank",
}


def read(content: bytes, header: bool | None = None) -> dict[str, Any]:
    """Values are null in the gaps. The notes tell of what was assumed, and of columns that a fault keeps out."""
    text, notes = _decoded(content)
    table = _table(text, header)
    features, targets, faults = _sort_columns(table)
    choice = _first_choice(features, targets, table.names)
    if choice is None:
        causes = faults[:MOST_FAULTS_TOLD] or [_what_is_missing(table, features, targets)]
        hint = ["If the first row holds names, untick “No header”."] if header is False else []
        raise InputError(" ".join(causes + hint))
    notes += table.provenance.decisions()
    notes += faults[:MOST_FAULTS_TOLD]
    if untold := len(faults[MOST_FAULTS_TOLD:]):
        notes.append(f"Faults keep out {untold} more of the columns.")
    return {
        "features": [{"name": column.name, "values": _with_nulls(column.numbers(), column)} for column in features],
        "targets": [
            {"name": column.name, "labels": column.levels.names, "values": _with_nulls(column.levels.codes, column)}
            for column in targets
        ],
        "choice": choice,
        "notes": notes,
    }


def _decoded(content: bytes) -> tuple[str, list[str]]:
    """The text in one of the encodings that spreadsheets write, and a note if that had to be guessed."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace"), []
    if b"\0" in content:
        raise InputError("It is not a text file. Unpack it, or save it from your spreadsheet as CSV in UTF-8.")
    try:
        return content.decode("utf-8-sig"), []
    except UnicodeError:
        note = "The file was read as Western European text. If its names look wrong, save it as UTF-8."
        return content.decode("cp1252", errors="replace"), [note]


def _table(text: str, header: bool | None) -> Table:
    open_bytes = partial(pa.BufferReader, text.encode())
    try:
        with explained(Path("The file")):
            table = Table.concatenate(list(delimited.stream(open_bytes, Reading(Data(header=header)))))
    except InputError as error:
        raise InputError(_reworded(error)) from None
    if table.rows < 2:
        raise InputError("It has fewer than two rows. Add a row of each class.")
    if table.rows > MAX_POINTS or len(table.names) > MAX_COLUMNS:
        raise InputError(
            f"It has {table.rows:,} rows of {len(table.names):,} columns, and the playground takes up to "
            f"{MAX_POINTS:,} rows of {MAX_COLUMNS}. Shorten it, or use `jaxlogreg fit`."
        )
    return table


def _reworded(error: InputError) -> str:
    message = str(error)
    if NO_HEADER in message:
        return "The first row looks like data. If it is, tick “No header”. If not, give it words for names."
    for theirs, ours in OWN_REMEDIES.items():
        message = message.replace(theirs, ours)
    return message


def _sort_columns(table: Table) -> tuple[list[Cells], list[Cells], list[str]]:
    """The numeric columns, those of two classes, and the first fault of each column that has one."""
    features: list[Cells] = []
    targets: list[Cells] = []
    faults = []
    for column in map(table.cells, table.names):
        errors = []
        for fits, chosen in ((_has_two_classes, targets), (_is_numeric, features)):
            try:
                if fits(column):
                    chosen.append(column)
            except InputError as error:
                errors.append(_reworded(error))
        faults += errors[:1]
    return features, targets, faults


def _is_numeric(column: Cells) -> bool:
    return kinds.kind_of(column) == ("number", None)


def _has_two_classes(column: Cells) -> bool:
    """A column that would have two, but for a few cells, is refused at the first of those."""
    codes, levels, _ = column.levels
    if len(levels) <= 2:
        return len(levels) == 2
    counts = np.bincount(codes[codes >= 0])
    commonest = np.sort(np.argsort(-counts, kind="stable")[:2])
    is_slip = (codes >= 0) & ~np.isin(codes, commonest)
    are_few = is_slip.sum() <= max(FEW_SLIPS, SHARE_OF_SLIPS * counts.sum())
    if are_few and is_slip.sum() < counts[commonest].min():
        first, second = (levels[at] for at in commonest)
        column.refuse(
            is_slip, f"is neither {first!r:.60} nor {second!r:.60}. Correct it to use the column as the class."
        )
    return False


def _first_choice(features: list[Cells], targets: list[Cells], names: list[str]) -> dict[str, str] | None:
    """Three different columns: the likeliest outcome, and the first two others that spread their points out."""

    def likeness_to_an_outcome(column: Cells) -> tuple[bool, bool, bool, int]:
        is_named_so = OUTCOME_NAME.fullmatch(key(column.name)) is not None
        is_yes_or_no = all(key(level) in TRUTH for level in column.levels.names)
        return is_named_so, column.name == names[-1], is_yes_or_no, names.index(column.name)

    if not targets:
        return None
    target = max(targets, key=likeness_to_an_outcome)
    others = [column for column in features if column.name != target.name]
    if len(others) < 2:
        return None
    others.sort(key=lambda column: len(column.levels.names) <= FEW_VALUES)
    x, y = sorted((column.name for column in others[:2]), key=names.index)
    return {"x": x, "y": y, "target": target.name}


def _what_is_missing(table: Table, features: list[Cells], targets: list[Cells]) -> str:
    if not targets:
        last = table.cells(table.names[-1])
        values = last.levels.names
        found = f"holds {listing(values, 4)}" if values else "is empty"
        return f"No column has exactly two classes: the last, {last.name!r}, {found}. Add one, or keep the rows of two."
    numeric = listing([column.name for column in features]) or "none"
    return (
        f"It needs two numeric columns besides the class, and its numeric columns are: {numeric}. Add what is missing."
    )


def _with_nulls(values: np.ndarray, column: Cells) -> list[Any]:
    return [None if gap else value for value, gap in zip(values.tolist(), column.gaps, strict=True)]
