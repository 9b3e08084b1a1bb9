"""Recognising the totals rows that spreadsheets add to a table."""

from collections import Counter

import numpy as np

from jaxlogreg.data.table import Table
from jaxlogreg.errors import InputError

WATCHED_COLUMNS = 30
MOST_SUSPECTS = 20
TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|average|mean|gesamt|summe)\W*(\(.*\))?$"
ONLY_A_TOTAL = r"(?i)^(grand |sub-?)total"


class TotalsRows:
    """Watches a file's batches go by, then judges its last row and those with a word such as Total."""

    def __init__(self) -> None:
        self._sums: dict[str, np.ndarray] = {}  # for each numeric column: its sum, and how many cells are not 0
        self._worded: list[tuple[str, Table]] = []
        self._words: Counter[str] = Counter()
        self._last: Table | None = None
        self._rows = 0

    def watch(self, table: Table) -> None:
        for column in map(table.raw_cells, table.names[:WATCHED_COLUMNS]):
            if column.name in self._sums or not self._rows:
                try:
                    numbers = column.numbers()
                    numbers = np.nan_to_num(numbers) if np.isnan(numbers.sum()) else numbers
                    own = np.array([numbers.sum(), np.count_nonzero(numbers != 0)])
                    self._sums[column.name] = self._sums.get(column.name, 0) + own
                    continue
                except InputError:
                    self._sums.pop(column.name, None)
            rows = np.flatnonzero(column.matches(TOTAL))
            self._words[column.name] += len(rows)
            self._worded += [(column.name, table.take([row])) for row in rows[: MOST_SUSPECTS - len(self._worded)]]
        self._rows += table.rows
        self._last = table.take([table.rows - 1])

    def refuse(self) -> None:
        if self._last is None or self._rows < 4:
            return
        suspects = []
        for name, row in self._worded:
            # A word that its column has more than once is a level.
            alone = self._words[name] == 1 and self._has_gap(row)
            if self._summed(row) or alone or row.raw_cells(name).matches(ONLY_A_TOTAL)[0]:
                suspects.append(row)
        # One sum may be chance. So may two, in a handful of rows.
        if self._rows >= 10 and self._summed(self._last) + self._has_gap(self._last) >= 2:
            suspects.append(self._last)
        if suspects:
            raise InputError(f"The file's {suspects[0].where(0)} looks like a totals row. Remove it.")

    def _summed(self, row: Table) -> int:
        """The number of columns in which the row is the sum of several others."""
        values = [(row.raw_cells(name).numbers()[0], *self._sums[name]) for name in self._sums]
        return sum(
            count > 3 and abs(value) > 1 and abs(total - 2 * value) < 1e-5 * abs(value)
            for value, total, count in values
        )

    def _has_gap(self, row: Table) -> bool:
        return any(row.raw_cells(name).gaps[0] for name in row.names[:WATCHED_COLUMNS])
