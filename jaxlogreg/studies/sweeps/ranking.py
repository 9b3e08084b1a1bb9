"""Choosing among the settings of a sweep. docs/method.md gives the rule and its reasons."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.plan.trials import Trial, grouped
from jaxlogreg.studies.sweeps.held_out import HeldOut
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS
from jaxlogreg.studies.sweeps.status import CONVERGED, DIVERGED, SLOW, STATUSES

CLEARLY = 2  # standard errors
GROSSLY = 0.5  # of the better held-out loss
NEARLY_AS_GOOD = 2  # times the best gap: the gap of a single run varies by about that much
ROUNDING = {"float32": 1e-9, "float64": 1e-13}  # of the minimum: smaller gaps are all equal


class Reason(Enum):
    """What a choice was made by."""

    GAP = auto()
    OBJECTIVE = auto()
    HELD_OUT = auto()


@dataclass(frozen=True, eq=False)
class Candidate:
    """A choice of settings: the trials that differ only in their seed, or in what they ignore."""

    number: int
    values: dict[str, Any]  # None for a setting that it ignores
    trials: list[int]
    status: str
    objective_key: tuple[Any, ...]
    minimum: float  # NaN if there is none. The figures below are means over the trials.
    gap: float  # never under rounding
    objective: float
    accuracy: float  # on the validation rows, if there are any
    steps_to_target: float  # the median; infinite if it is not reached

    @property
    def is_usable(self) -> bool:
        return self.status != DIVERGED

    @property
    def is_stable(self) -> bool:
        return self.status in (CONVERGED, SLOW)

    @property
    def settings(self) -> dict[str, Any]:
        """The values that have an effect."""
        return {key: value for key, value in self.values.items() if value is not None}


def candidates(
    trials: list[Trial], keys: list[str], statuses: list[str], figures: dict[str, np.ndarray], target_gap: float
) -> list[Candidate]:
    """`figures` has each trial's minimum, gap, objective, accuracy and steps_to_target."""
    found = []
    for number, members in enumerate(grouped(trials, keys)):
        first = trials[members[0]]
        with np.errstate(all="ignore"):
            mean = {name: float(values[members].mean()) for name, values in figures.items()}
        worst = max((statuses[at] for at in members), key=STATUSES.index)
        steps = np.sort(np.nan_to_num(figures["steps_to_target"][members], nan=np.inf, posinf=np.inf))
        mean["steps_to_target"] = float(steps[(len(steps) - 1) // 2])
        mean["gap"] = float(np.maximum(mean["gap"], ROUNDING[first["dtype"]] * mean["minimum"]))
        status = CONVERGED if worst == SLOW and mean["gap"] <= target_gap * mean["minimum"] else worst
        objective_key = tuple(first[key] for key in OBJECTIVE_KEYS)
        found.append(Candidate(number, {key: first[key] for key in keys}, members, status, objective_key, **mean))
    return found


@dataclass(frozen=True, eq=False)
class Ranking:
    """The order of the candidates. Held-out losses may need more training, so they are fetched only when used."""

    candidates: list[Candidate]
    select: str
    target_gap: float
    has_held_out_rows: bool
    fetch_held_out: Callable[[], HeldOut]

    @cached_property
    def held_out(self) -> HeldOut:
        return self.fetch_held_out()

    @cached_property
    def losses(self) -> np.ndarray:
        """Each candidate's held-out log-loss."""
        return np.nan_to_num(self.held_out.losses(), nan=np.inf, posinf=np.inf)

    def reason_within(self, candidate: Candidate) -> Reason:
        """What compares this candidate with the others of its objective."""
        if self.select == "validation":
            return Reason.HELD_OUT
        if np.isfinite(candidate.minimum):
            return Reason.GAP
        return Reason.OBJECTIVE if self.select == "objective" else Reason.HELD_OUT

    def score(self, candidate: Candidate, reason: Reason) -> float:
        if reason is Reason.HELD_OUT:
            return float(self.losses[candidate.number])
        value = candidate.gap if reason is Reason.GAP else candidate.objective
        return value if np.isfinite(value) else np.inf

    def best_of(self, among: Iterable[Candidate], may_stop_short: bool = False) -> Candidate | None:
        """The best of each objective by its own measure, and the best of those by held-out loss."""
        eligible = [candidate for candidate in among if candidate.is_usable]
        if self.select != "validation":
            eligible = [candidate for candidate in eligible if candidate.is_stable] or eligible
        by_objective: dict[Any, list[Candidate]] = {}
        for candidate in eligible:
            by_objective.setdefault(candidate.objective_key, []).append(candidate)
        champions = []
        for group in by_objective.values():
            champion = self._first(group, self.reason_within(group[0]))
            champions.append(self._unless_overfitted(champion, group) if may_stop_short else champion)
        return self._first(champions, Reason.HELD_OUT) if champions else None

    def _first(self, among: list[Candidate], reason: Reason) -> Candidate:
        if len(among) == 1:
            return among[0]
        first = min(among, key=lambda candidate: (self.score(candidate, reason), candidate.steps_to_target))
        # A threshold changes no loss, so accuracy decides among the candidates that differ only in it.
        twins = [each for each in among if each.values | {"threshold": 0} == first.values | {"threshold": 0}]
        return max(twins, key=lambda twin: (twin.accuracy, -abs(twin.values.get("threshold", 0.5) - 0.5)))

    def _unless_overfitted(self, nearest: Candidate, group: list[Candidate]) -> Candidate:
        """A candidate that stopped short of the minimum, if held-out rows clearly prefer it."""
        short = [each for each in group if each.status == SLOW and each.gap > NEARLY_AS_GOOD * nearest.gap]
        if not short or self.select != "auto" or not self.has_held_out_rows:
            return nearest
        rival = self._first(short, Reason.HELD_OUT)
        gain = self.losses[nearest.number] - self.losses[rival.number]
        if not gain > self.target_gap * self.losses[nearest.number]:
            return nearest
        # A few hugely overconfident rows make both the gain and its error large, so a gross gain needs less proof.
        errors = 1 if gain > GROSSLY * self.losses[rival.number] else CLEARLY
        return rival if gain > errors * self.held_out.errors(nearest.number)[rival.number] else nearest

    @cached_property
    def best(self) -> Candidate | None:
        return self.best_of(self.candidates, may_stop_short=True)

    @cached_property
    def overfitted(self) -> Candidate | None:
        """The candidate nearest to the minimum, if the best is one that stopped short of it."""
        rivals = [each for each in self.candidates if self.best and each.objective_key == self.best.objective_key]
        nearest = self.best_of(rivals)
        return None if nearest is self.best else nearest

    @cached_property
    def has_several_objectives(self) -> bool:
        return len({candidate.objective_key for candidate in self.candidates}) > 1

    @cached_property
    def reason(self) -> Reason:
        """What the order of all the candidates goes by."""
        if self.has_several_objectives or self.overfitted:
            return Reason.HELD_OUT
        return self.reason_within(self.candidates[0])

    @cached_property
    def order(self) -> list[Candidate]:
        """The best, and then the others by their score. Those that diverged come last."""

        def place(candidate: Candidate) -> tuple[Any, ...]:
            return (
                candidate is not self.best,
                not candidate.is_usable,
                self.score(candidate, self.reason),
                -candidate.accuracy,
            )

        return sorted(self.candidates, key=place)

    def as_good_as(self, best: Candidate, reason: Reason) -> np.ndarray:
        """For each candidate, whether its score cannot be told from that of `best`."""
        scores = np.array([self.score(candidate, reason) for candidate in self.candidates])
        own = scores[best.number]
        if reason is Reason.HELD_OUT:
            return np.asarray(scores <= own + CLEARLY * self.held_out.errors(best.number))
        return np.asarray(
            scores <= (NEARLY_AS_GOOD * own if reason is Reason.GAP else own + self.target_gap * abs(own))
        )

    @cached_property
    def tied(self) -> np.ndarray:
        """For each place in the order, whether it ties with the best. The ties end at the first that does not."""
        if self.best is None:
            return np.zeros(len(self.order), bool)
        if len(self.order) == 1:
            return np.ones(1, bool)
        best, is_close = self.best, self.as_good_as(self.best, self.reason)

        def ties(other: Candidate) -> bool:
            decides_as_well = (
                other.values.get("threshold") == best.values.get("threshold") or other.accuracy >= best.accuracy
            )
            return other.is_usable and bool(is_close[other.number]) and decides_as_well

        return np.logical_and.accumulate(list(map(ties, self.order)))
