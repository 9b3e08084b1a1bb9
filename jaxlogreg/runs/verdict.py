"""Which of several finished runs does best, by each figure that they share, and why the others are left out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

from jaxlogreg.results.metrics import WORDS
from jaxlogreg.runs import same_rows
from jaxlogreg.runs.finished import FinishedRun

TIED_LOSSES = 1e-6  # solvers and precisions differ by this much on one model
TIED_AICS = 1e-3
LEAST_DECIMALS = 2
LEAST_DIGITS = 4


@dataclass(frozen=True)
class Criterion:
    """A figure of which less is better, unless it `is_a_gain`."""

    name: str
    part: same_rows.Part
    basis: str  # what two runs must share, in words
    tolerance: float
    figure: Callable[[FinishedRun], float | str]  # or the reason why the run has none
    is_a_gain: bool = False

    def value(self, run: FinishedRun) -> float | None:
        figure = self.figure(run)
        return None if isinstance(figure, str) else figure

    def spellings(self, runs: Sequence[FinishedRun]) -> dict[str, str]:
        """The figure of each run that has one, in enough digits to tell apart any two that are not tied."""
        values = {run.name: value for run in runs if (value := self.value(run)) is not None}
        for extra in count():
            spelt = {name: _spelt(value, extra) for name, value in values.items()}
            alike = ((one, other) for one in values for other in values if spelt[one] == spelt[other])
            if all(values[one] - values[other] <= self.tolerance for one, other in alike):
                break
        return spelt


def _spelt(value: float, extra: int) -> str:
    is_large = value >= 10 ** (LEAST_DIGITS - LEAST_DECIMALS)
    return f"{value:.{LEAST_DECIMALS + extra}f}" if is_large else f"{value:.{LEAST_DIGITS + extra}g}"


def _test_loss(run: FinishedRun) -> float | str:
    if not run.test_scores:
        if run.results.get("best"):
            return "no rows were held out, as --test 0.2 would"
        if run.is_a_sweep:
            return "no trial is usable"
        return "it chooses no model" if "scores" in run.results else "a path chooses no model"
    loss = run.test_scores.get("log_loss")
    return "it is not finite" if loss is None else float(loss)


def _test_metric(metric: str, run: FinishedRun) -> float | str:
    """A model that was chosen by its accuracy may have a poor log-loss, and yet be the better one."""
    score = run.test_scores.get(metric) if run.settings.get("metric") == metric else None
    return "it was not chosen by that, or has no test rows" if score is None else float(score)


def _cross_validated_loss(run: FinishedRun) -> float | str:
    validation = run.results.get("cross_validation")
    return float(validation["minimum"]["log_loss"]) if validation else "no strengths were cross-validated"


def _aic(run: FinishedRun) -> float | str:
    best = run.results.get("best")
    if run.is_a_sweep:
        return "a sweep is not an exact fit"
    if not best:
        return "a path chooses no model"
    if run.settings.get("firth"):
        return "Firth's estimate is penalised, and does not maximise the likelihood"
    if best.get("l1") or best.get("l2"):
        return "the fit is penalised"
    if "sandwich" in run.results.get("std_error_kind", ""):
        return "a fit with sandwich errors has no likelihood"
    aic = run.results.get("aic")
    return "the folder records none" if aic is None else float(aic)


BY_LIKELIHOOD = (
    Criterion("test log-loss", "test", "test rows", TIED_LOSSES, _test_loss),
    Criterion("cross-validated log-loss", "folds", "folds", TIED_LOSSES, _cross_validated_loss),
    Criterion("AIC", "training", "rows", TIED_AICS, _aic),
)
BY_METRIC = tuple(
    Criterion(f"test {WORDS[metric]}", "test", "test rows", TIED_LOSSES, partial(_test_metric, metric), is_a_gain=True)
    for metric in ("accuracy", "balanced_accuracy", "macro_f1", "auc")
)
CRITERIA = (*BY_METRIC, *BY_LIKELIHOOD)  # in order of preference


class Group(NamedTuple):
    """Runs that all compare with one another."""

    criterion: Criterion
    runs: list[FinishedRun]

    @property
    def names(self) -> set[str]:
        return {run.name for run in self.runs}


def verdict(runs: list[FinishedRun]) -> str:
    """It leads with the criterion that compares the most runs."""
    groups: list[Group] = []
    candidates = (group for criterion in CRITERIA for group in _groups(criterion, runs))
    for group in sorted(candidates, key=lambda each: -len(each.runs)):
        if len(group.runs) > 1 and not any(group.names <= earlier.names for earlier in groups):
            groups.append(group)
    if not groups:
        held = [each for each in CRITERIA if any(each.value(run) is not None for run in runs)] or BY_LIKELIHOOD
        reasons = [reason for criterion in held for reason in _reasons(criterion, runs, runs, "another run's")]
        return " ".join([f"The scores of these {len(runs)} runs do not compare.", *reasons])
    first, *others = groups
    left_out = [run for run in runs if run.name not in first.names]
    reasons = list(_reasons(first.criterion, left_out, runs, "theirs"))
    return " ".join([_finding(first, runs), *reasons, *(_finding(group, runs) for group in others)])


def _groups(criterion: Criterion, runs: list[FinishedRun]) -> list[Group]:
    groups: list[Group] = []
    for run in (run for run in runs if criterion.value(run) is not None):
        for group in groups:
            if all(same_rows.share(criterion.part, run, member) for member in group.runs):
                group.runs.append(run)
                break
        else:
            groups.append(Group(criterion, [run]))
    return groups


def _finding(group: Group, runs: list[FinishedRun]) -> str:
    criterion = group.criterion
    sign, best = (-1, "best") if criterion.is_a_gain else (1, "least")
    values = {run.name: sign * float(criterion.figure(run)) for run in group.runs}
    spelt, least = criterion.spellings(runs), min(values, key=values.__getitem__)
    tied = [name for name in values if values[name] - values[least] <= criterion.tolerance]
    if len(tied) == len(values):
        return f"{_joined(tied)} tie: their {criterion.name} is {spelt[least]}."
    among = f"{len(runs)} runs" if len(values) == len(runs) else _joined(values)
    leaders = f"{least} has" if len(tied) == 1 else f"{_joined(tied)} tie for"
    runner_up = min((name for name in values if name not in tied), key=values.__getitem__)
    return f"Of {among}, {leaders} the {best} {criterion.name}, {spelt[least]}. The next {best} is {spelt[runner_up]}."


def _reasons(criterion: Criterion, left_out: list[FinishedRun], runs: list[FinishedRun], whose: str) -> Iterator[str]:
    figures = {run.name: criterion.figure(run) for run in left_out}
    for reason in dict.fromkeys(figure for figure in figures.values() if isinstance(figure, str)):
        names = [name for name, figure in figures.items() if figure == reason]
        yield f"{_joined(names)} {'has' if len(names) == 1 else 'have'} no {criterion.name}: {reason}."
    apart = [name for name, figure in figures.items() if not isinstance(figure, str)]
    if apart and sum(criterion.value(run) is not None for run in runs) > 1:
        yield (
            f"The {criterion.name} of {_joined(apart)} does not compare with {whose}: the {criterion.basis}, target or "
            "weights differ, or the folders cannot show that they are the same."
        )


def _joined(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
