"""The answer to "which learning rate?", for each optimizer and each value of the other swept settings."""

from enum import Enum
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.plan.trials import grouped
from jaxlogreg.studies.sweeps.ranking import Candidate, Ranking, Reason
from jaxlogreg.studies.sweeps.status import CONVERGED, SAME, SLOW

FIGURES = ("learning_rate", "low", "high", "unstable_from", "steps_to_target")


class Zone(Enum):
    """What is to be said of one rate, beside the others."""

    TOO_SMALL = "too small"
    SAFE = "safe"
    TOO_LARGE = "too large"  # stable, but clearly worse than a smaller rate
    UNSTABLE = "unstable"
    DIVERGED = "diverged"


class RateAdvice(NamedTuple):
    """For the candidates that differ only in their rate. A figure is None where there is none."""

    settings: dict[str, Any]
    candidates: list[Candidate]  # by ascending rate
    best: Candidate | None
    learning_rate: float | None
    low: float | None  # this and the next bound the safe range
    high: float | None
    unstable_from: float | None
    steps_to_target: int | None  # at the best rate
    edge: str | None  # "smallest" or "largest", if a better rate may lie beyond that end of the grid

    @property
    def figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIGURES}

    @property
    def zones(self) -> dict[float, Zone]:
        return {_rate(candidate): self._zone(candidate) for candidate in self.candidates}

    def _zone(self, candidate: Candidate) -> Zone:
        if not candidate.is_stable:
            return Zone(candidate.status)
        if self.low and self.high and self.low <= _rate(candidate) <= self.high:
            return Zone.SAFE
        return Zone.TOO_SMALL if _rate(candidate) < (self.learning_rate or 0) else Zone.TOO_LARGE


def advise(ranking: Ranking) -> list[RateAdvice]:
    values = [candidate.values for candidate in ranking.candidates]
    lines = grouped(values, [key for key in values[0] if key != "learning_rate"])
    return [_along(ranking, sorted((ranking.candidates[at] for at in line), key=_rate)) for line in lines]


def advice_by_optimizer(ranking: Ranking, advice: list[RateAdvice]) -> dict[str, RateAdvice]:
    """For each optimizer, the advice for the other settings under which it does best."""
    chosen = {}
    for numbers in grouped([line.settings for line in advice], ["optimizer"]):
        lines = [advice[number] for number in numbers]
        best = ranking.best_of(line.best for line in lines if line.best)
        chosen[str(lines[0].settings["optimizer"])] = next(line for line in lines if line.best is best)
    return chosen


def _rate(candidate: Candidate) -> float:
    return float(candidate.values["learning_rate"])


def _along(ranking: Ranking, line: list[Candidate]) -> RateAdvice:
    settings = {key: value for key, value in line[0].values.items() if key != "learning_rate"}
    best = ranking.best_of(line)
    if best is None:
        return RateAdvice(settings, line, None, None, None, None, _rate(line[0]), None, None)
    place, safe = line.index(best), _safe_range(ranking, line, best)
    unstable = [_rate(candidate) for candidate in line[place:] if not candidate.is_stable]
    return RateAdvice(
        settings=settings,
        candidates=line,
        best=best,
        learning_rate=_rate(best),
        low=min(safe, default=None),
        high=max(safe, default=None),
        unstable_from=min(unstable, default=None),
        steps_to_target=int(best.steps_to_target) if np.isfinite(best.steps_to_target) else None,
        edge=_edge(ranking, line, best),
    )


def _edge(ranking: Ranking, line: list[Candidate], best: Candidate) -> str | None:
    reason = ranking.reason_within(best)
    if len(line) == 1 or np.allclose(
        [ranking.score(each, reason) for each in line], ranking.score(best, reason), SAME, 0
    ):
        return None
    if not best.is_stable:
        return "smallest" if best is line[0] else None
    # Between a slow rate and an unstable one, the better rate lies inside the grid.
    is_bracketed = best.status == SLOW and reason is not Reason.HELD_OUT and not line[1].is_stable
    return "largest" if best is line[-1] else "smallest" if best is line[0] and not is_bracketed else None


def _safe_range(ranking: Ranking, line: list[Candidate], best: Candidate) -> list[float]:
    """The unbroken run of stable rates around the best that reach the target, or do about as well as it does."""
    if not best.is_stable:
        return []
    reason, place = ranking.reason_within(best), line.index(best)
    is_close = ranking.as_good_as(best, reason) if len(line) > 1 else None

    def is_safe(candidate: Candidate) -> bool:
        has_arrived = reason is Reason.GAP and candidate.status == CONVERGED
        return candidate.is_stable and (has_arrived or bool(is_close is not None and is_close[candidate.number]))

    around = [*takewhile(is_safe, line[:place][::-1]), best, *takewhile(is_safe, line[place + 1 :])]
    return list(map(_rate, around))
