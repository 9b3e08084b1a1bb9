"""What a sweep's figures are drawn from, whether it was just trained or read from its folder."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from jaxlogreg.report.style import Look
from jaxlogreg.studies.sweeps.findings import Findings


class Charted(Protocol):
    @property
    def curves(self) -> pa.Table: ...

    @property
    def history(self) -> pa.Table: ...


@dataclass(frozen=True)
class View:
    findings: Findings
    tables: Charted  # which may measure its curves only when they are read
    optimizers: list[str]  # of the whole experiment, in the order of their colours

    def looks(self, shown: Iterable[Mapping[str, Any]]) -> list[Look]:
        """For each choice of settings. Of several optimizers, each keeps one colour, and its dashes vary."""
        if len(self.optimizers) == 1:
            return [Look(number) for number, _ in enumerate(shown)]
        looks, earlier = [], Counter[str]()
        for values in shown:
            looks.append(Look(self.optimizers.index(values["optimizer"]), earlier[values["optimizer"]]))
            earlier[values["optimizer"]] += 1
        return looks


def of_trials(table: pa.Table, trials: list[int], x: str, y: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Two columns of a table that is in the order of its trials, for each of these."""
    owners = table["trial"].to_numpy()
    starts, stops = np.searchsorted(owners, trials, "left"), np.searchsorted(owners, trials, "right")
    parts = (table[start:stop] for start, stop in zip(starts, stops, strict=True))
    return [(part[x].to_numpy().astype(float), part[y].to_numpy().astype(float)) for part in parts]
