"""Recognising the totals row that spreadsheets put under a table."""

import numpy as np

from jaxlogreg.data.table import Table
from jaxlogreg.errors import InputError

WATCHED_COLUMNS = 30
TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|gesamt|summe)\W*(\(.*\))?$"
AVERAGE = r"(?i)^(average|mean)\W*$"


class TotalsRow:
    """Watches a file's batches go by, then judges its last rows."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._rows = 0

    def watch(self, table: Table) -> None:
        for name in list(self._sums) if self._rows else table.names[:WATCHED_COLUMNS]:
            try:
                self._sums[name] = self._sums.get(name, 0) + np.nansum(table.cells(name).numbers())
            except InputError:
                self._sums.pop(name, None)
        self._rows += table.rows

    def refuse(self, table: Table) -> None:
        """Raise if `table`, the last batch, ends with a totals row."""
        if self._rows < 4:
            return
        last = table.take(slice(-1, None))
        values = {name: last.cells(name).numbers()[0] for name in self._sums}
        summed = sum(abs(v) > 1 and abs(self._sums[name] - 2 * v) < 1e-5 * abs(v) for name, v in values.items())
        gappy = any(last.cells(name).gaps[0] for name in table.names[:WATCHED_COLUMNS])
        totals = np.zeros(table.rows, bool)
        # One sum may be chance. So may two, in a handful of rows.
        totals[-1] = summed + gappy >= 2 and self._rows >= 10
        for name in table.names[:WATCHED_COLUMNS]:
            if name not in self._sums:
                column = table.cells(name)
                worded = column.matches(TOTAL) | (column.matches(AVERAGE) & gappy)
                # A word that is also in the body of its column is a level, as it may be in a short file.
                if not worded[:-3].any() and (summed or gappy or name == table.names[0]):
                    totals |= worded
        if totals.any():
            raise InputError(f"The file's {table.where(int(totals.argmax()))} looks like a totals row. Remove it.")
