"""What a sweep found, as plain data. Its figures are drawn from this, and a run folder keeps it as findings.json."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial, plain
from jaxlogreg.results.metrics import WORDS
from jaxlogreg.studies.sweeps.analysis import Analysis
from jaxlogreg.studies.sweeps.ranking import Candidate, Ranking, Reason
from jaxlogreg.studies.sweeps.rates import Zone
from jaxlogreg.studies.sweeps.status import CONVERGED, SLOW


@dataclass(frozen=True, eq=False)
class Setting:
    """The trials that differ only in their seed. A figure is None where there is none."""

    values: dict[str, Any]  # None for a key that it ignores
    trials: list[int]
    status: str
    zone: Zone
    score: float | None  # what the order goes by
    least: float | None  # this and the next bound that score over the seeds
    greatest: float | None
    accuracy: float | None
    critical_rate: float | None

    @property
    def rate(self) -> float:
        return float(self.values["learning_rate"])

    @property
    def is_stable(self) -> bool:
        return self.status in (CONVERGED, SLOW)


@dataclass(frozen=True, eq=False)
class Line:
    """The settings that differ only in their rate, by their numbers."""

    values: dict[str, Any]
    members: list[int]  # by ascending rate
    best: int | None
    suits_its_optimizer: bool  # best of all that optimizer's lines
    has_missed: bool
    edge: str | None


@dataclass(frozen=True, eq=False)
class Findings:
    settings: list[Setting]
    order: list[int]  # of the settings, best first
    chosen: int | None
    lines: list[Line]
    score_name: str
    is_by_gap: bool
    has_gap: bool  # whether the chosen setting has one
    metric: str
    has_validation_rows: bool
    has_seeds: bool
    is_one_grid: bool  # and so has every combination of its values
    version: Literal[1] = 1

    @classmethod
    def from_json(cls, text: bytes) -> "Findings":
        return TypeAdapter(cls).validate_json(text)

    def to_json(self) -> bytes:
        return TypeAdapter(Findings).dump_json(self)

    @property
    def best(self) -> Setting | None:
        return None if self.chosen is None else self.settings[self.chosen]

    @property
    def ranked(self) -> list[Setting]:
        return [self.settings[number] for number in self.order]

    @property
    def optimizers(self) -> list[str]:
        return list(dict.fromkeys(each.values["optimizer"] for each in self.settings))

    @property
    def best_by_optimizer(self) -> list[int]:
        """The number of each optimizer's best setting or, if none is usable, of the one with its smallest rate."""
        return [line.members[0] if line.best is None else line.best for line in self.lines if line.suits_its_optimizer]

    @property
    def compares_rates(self) -> bool:
        return any(len(line.members) > 1 for line in self.lines)

    def along(self, line: Line) -> list[Setting]:
        return [self.settings[number] for number in line.members]

    def values_of(self, key: str) -> list[Any]:
        return list(dict.fromkeys(each.values[key] for each in self.settings if each.values[key] is not None))


def findings_of(found: Analysis, settings: Settings, trials: list[Trial]) -> Findings:
    ranking, suiting = found.ranking, {id(line) for line in found.by_optimizer.values()}
    zones = {each.number: line.zone(each) for line in found.advice for each in line.candidates}

    def setting(each: Candidate) -> Setting:
        scores = (ranking.scores[each.number], *ranking.ranges[each.number]) if each.is_usable else [np.nan] * 3
        figures = *scores, each.accuracy, found.optimum.critical_rates[each.trials[0]]
        finite = (float(figure) if np.isfinite(figure) else None for figure in figures)
        return Setting(plain(each.values), each.trials, each.status, zones[each.number], *finite)

    lines = [
        Line(
            values=plain(line.settings),
            members=[each.number for each in line.candidates],
            best=line.best.number if line.best else None,
            suits_its_optimizer=id(line) in suiting,
            has_missed=bool(line.has_missed),
            edge=line.edge,
        )
        for line in found.advice
    ]
    return Findings(
        settings=list(map(setting, ranking.candidates)),
        order=[each.number for each in ranking.order],
        chosen=ranking.best.number if ranking.best else None,
        lines=lines,
        score_name=_score_name(ranking),
        is_by_gap=ranking.reason is Reason.GAP,
        has_gap=bool(found.saved and np.isfinite(found.final_gaps[found.saved.trial])),
        metric=settings.metric,
        has_validation_rows="validation_loss" in found.finals,
        has_seeds=any(len({trials[number]["seed"] for number in each.trials}) > 1 for each in ranking.candidates),
        is_one_grid=len(settings.grids) <= 1,
    )


def _score_name(ranking: Ranking) -> str:
    if ranking.reason is Reason.HELD_OUT:
        return f"{'1 − ' * (ranking.metric != 'log_loss')}{ranking.held_out_name} {WORDS[ranking.metric]}"
    return f"mean {'gap' if ranking.reason is Reason.GAP else 'objective'}, last quarter"
