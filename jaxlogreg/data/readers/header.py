"""Finding the header of a delimited file, below any title rows."""

import csv
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from jaxlogreg.data.cells import key
from jaxlogreg.errors import InputError, suggestion

SEPARATORS = ",;\t|"
TITLE_ROWS = 100


class Header(NamedTuple):
    lines: int  # up to and including its own, of which a wrapped name makes several
    separator: str
    names: list[str]


def find_header(lines: list[str], wanted: list[str]) -> Header:
    """The first record with the most `wanted` names among its fields. It shows the separator too."""
    keys = set(map(key, wanted))
    options = sorted(
        (header for each in SEPARATORS for header in _records(lines, each)), key=lambda header: header.lines
    )
    if not options:
        raise InputError("The file is empty. It needs a header line and rows.")
    widths = Counter((header.separator, len(header.names)) for header in options)

    def merit(header: Header) -> tuple[int, bool, bool, int]:
        # A title may hold the target's name too, but it has fewer fields than most lines, or ends sooner.
        matches = len(keys.intersection(map(key, header.names)))
        usual = len(header.names) > 1 and widths[header.separator, len(header.names)] > max(1, len(lines) / 3)
        extent = max(at for at, name in enumerate(header.names) if name)
        return matches, sum(map(bool, header.names)) > 1, usual, extent if matches else 0

    best = max(options, key=merit)
    if wanted and not merit(best)[0]:
        raise InputError(f"No header line has a column {wanted[0]!r}. {suggestion(wanted[0], best.names)}")
    return best._replace(names=[name or f"unnamed {at + 1}" for at, name in enumerate(best.names)])


def _records(lines: list[str], separator: str) -> Iterator[Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for fields in reader:
            if any(names := [" ".join(field.split()) for field in fields]):
                yield Header(reader.line_num, separator, names)
    except csv.Error:  # under the wrong separator, a wide line is one field that is too long
        return
