"""The result of a probe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.data.schema import Schema
from jaxlogreg.errors import InputError
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import grouped
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, show
from jaxlogreg.results.metrics import WORDS, as_loss, show_score
from jaxlogreg.runtime.batched import group_means
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import scoring
from jaxlogreg.studies.probes.search import SAME_LOSS, Search

LABELS = pa.schema({"features": pa.string(), "target": pa.string(), "shots": pa.int64(), "repeat": pa.int64()})


class Curve(NamedTuple):
    """One trial's validation scores at the strengths that it reached, from strong to weak."""

    l2: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    passes: np.ndarray
    best: int
    has_stopped_early: bool

    @classmethod
    def of(cls, search: Search, trial: int) -> "Curve":
        count = int(np.count_nonzero(search.losses[:, trial] >= 0))
        l2, scores, losses, passes = (
            each[:count, trial] for each in (search.l2, search.scores, search.losses, search.passes)
        )
        return cls(l2, scores, losses, passes, int(search.best[trial]), count < len(search.l2))

    @property
    def may_go_on(self) -> bool:
        """Whether the best strength is at an end, where the log-loss has not levelled off."""
        if len(self.l2) == 1 or 0 < self.best < len(self.l2) - 1:
            return False
        return bool(self.losses[-2 if self.best else 1] > (1 + SAME_LOSS) * self.losses[self.best])


class Fitted(NamedTuple):
    """One finished probe."""

    features: str
    schema: Schema
    shots: int | None  # None for all the rows
    repeat: int
    rows: int  # that it was fitted to
    weight: float  # of them all
    l2: float
    theta: Theta
    objective: float
    gap: float  # a bound on the objective less its minimum
    residual: float
    passes: int
    curve: Curve | None  # None without validation rows
    test: dict[str, Any] | None = None

    @property
    def C(self) -> float:
        """The strength at which scikit-learn gives the same model on the same rows."""
        return 1 / (self.l2 * self.weight)

    @property
    def labels(self) -> dict[str, Any]:
        return dict(zip(LABELS.names, (self.features, self.schema.target, self.shots, self.repeat), strict=True))

    @property
    def relative_gap(self) -> float:
        return self.gap / (self.objective - self.gap)


def by_repeats(fitted: list[Fitted]) -> list[list[int]]:
    """The places of the models that differ only in their draw."""
    return grouped([each.labels for each in fitted], LABELS.names[:-1])


def best_of(fitted: list[Fitted], metric: str) -> int | None:
    """The place of the only model, or of the best by validation score. Test rows never choose.

    Repeats compete by their mean, or the luckiest of many draws would beat a better setting.
    """
    if len(fitted) == 1:
        return 0
    curves = [each.curve for each in fitted if each.curve]
    if not curves:
        return None
    errors = np.array([(as_loss(metric, curve.scores[curve.best]), curve.losses[curve.best]) for curve in curves])
    errors = np.nan_to_num(errors, nan=np.inf)
    repeats = min(by_repeats(fitted), key=lambda places: errors[places].mean(0).tolist())
    return min(repeats, key=lambda place: errors[place].tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Probe(Displayed):
    """A model for each set of features, target, number of shots and repeat, in that order."""

    fitted: list[Fitted]
    data: Dataset  # those of the best model, or of the first
    settings: Settings
    cautions: list[str]  # about classes that have fewer rows than a draw

    @cached_property
    def scores(self) -> pa.Table:
        """A row for each model: its strength, its test scores, what chose it, and how near its minimum it is."""
        figures: dict[str, Any] = {"l2": [each.l2 for each in self.fitted]}
        figures |= {name: [each.test and each.test[name] for each in self.fitted] for name in WORDS}
        figures["C"] = [each.C for each in self.fitted]
        figures[f"validation_{self.settings.metric}"] = [
            each.curve and each.curve.scores[each.curve.best] for each in self.fitted
        ]
        figures["relative_gap"] = [each.relative_gap for each in self.fitted]
        return _table([each.labels for each in self.fitted], figures)

    @cached_property
    def trials(self) -> pa.Table:
        """A row for each strength that was tried, with its validation scores."""
        searched = [(each, each.curve) for each in self.fitted if each.curve]
        parts = {
            "l2": [curve.l2 for _, curve in searched],
            "C": [1 / (curve.l2 * each.weight) for each, curve in searched],
            f"validation_{self.settings.metric}": [curve.scores for _, curve in searched],
            "validation_log_loss": [curve.losses for _, curve in searched],
            "passes": [curve.passes for _, curve in searched],
        }
        labels = [labels for each, curve in searched for labels in [each.labels] * len(curve.l2)]
        return _table(labels, {name: np.concatenate([[], *values]) for name, values in parts.items()})

    @cached_property
    def models(self) -> list[Classifier]:
        """A classifier for each row of `scores`."""
        return list(map(self._model, self.fitted))

    @cached_property
    def best_index(self) -> int | None:
        return best_of(self.fitted, self.settings.metric)

    @property
    def best(self) -> Classifier:
        """The only model, or the best by validation score. Repeats compete by their mean."""
        if self.best_index is None:
            raise InputError(
                "No validation rows were held out, and test rows never choose, so no model is the best. Take one of "
                "`models`, or pass validation=0.1."
            )
        return self.models[self.best_index]

    @cached_property
    def repeats(self) -> list[list[Fitted]]:
        """The models that differ only in their draw."""
        return [[self.fitted[place] for place in places] for places in by_repeats(self.fitted)]

    def summary(self) -> pa.Table:
        """The mean and the standard deviation of each test score over the repeats, with the median strength."""
        sizes = np.array(list(map(len, self.repeats)))
        medians = [sorted(group, key=lambda each: each.l2)[len(group) // 2] for group in self.repeats]
        figures: dict[str, Any] = {"l2": [each.l2 for each in medians], "C": [each.C for each in medians]}
        correction = sizes / np.where(sizes > 1, sizes - 1, np.nan)  # Bessel's
        for name in WORDS:
            values = self.scores[name].to_numpy()
            figures[name] = means = group_means(values, sizes)
            figures[f"{name}_std"] = np.sqrt(correction * group_means((values - means.repeat(sizes)) ** 2, sizes))
        table = _table([group[0].labels | {"repeat": len(group)} for group in self.repeats], figures)
        return table.rename_columns({"repeat": "repeats"})

    def tables(self) -> list[pa.Table]:
        """The summary, less the columns that say nothing."""
        table = self.summary()
        is_same = {name: len(table[name].unique()) == 1 for name in ("features", "target", "repeats")}
        is_idle = {name: table[name].null_count == len(table) for name in table.column_names} | is_same
        is_idle |= {name: True for name in is_idle if name.endswith("_std") and name != f"{self.settings.metric}_std"}
        shots = table["shots"].cast(pa.string()).fill_null("all")
        table = table.set_column(table.column_names.index("shots"), "shots", shots)
        return [table.select([name for name in table.column_names if not is_idle[name]])]

    @property
    def answer(self) -> str:
        if len(self.fitted) == 1:
            return self._about(self.fitted[0])
        opening, metric = f"{len(self.fitted):,} linear probes", self.settings.metric
        if self.best_index is not None and len(self.repeats) > 1:
            group = next(each for each in self.repeats if any(one is self.fitted[self.best_index] for one in each))
            best = f"The best by validation {WORDS[metric]} is that of {self.name_of(group[0])}"
            return f"{opening}. {best}{self._tested(group)}."
        if len(self.repeats) == 1:
            shots = f"{'up to ' * bool(self.cautions)}{self.fitted[0].shots:,}"
            return f"{opening}, each on {shots} rows of every class{self._tested(self.fitted)}."
        means = self.summary()[metric].drop_null().to_pylist()
        span = f" runs from {show_score(metric, min(means))} to {show_score(metric, max(means))}" if means else ""
        return f"{opening} at l2 = {show(self.fitted[0].l2)}." + f" Their test {WORDS[metric]}{span}." * bool(span)

    @property
    def notes(self) -> list[str]:
        near = f"within {100 * max(each.relative_gap for each in self.fitted):.2g}% of its minimum"
        notes = [
            f"{'The' if len(self.fitted) == 1 else 'Each'} model's objective is {near}.",
            *self._about_the_search(),
        ]
        if self.settings.data.scale != "none":
            notes.append("l2 and C apply to the scaled columns.")
        return notes + self.cautions + scoring.about_class_weight(self.settings.model.class_weight)

    def name_of(self, fitted: Fitted, without: str = "") -> str:
        """What tells it from the others, but for its draw."""
        shots = f"{fitted.shots:,} shot{'s' * (fitted.shots > 1)}" if fitted.shots else "all the rows"
        words = {"features": repr(fitted.features), "target": repr(fitted.schema.target), "shots": shots}
        return ", ".join(words[name] for name in self.differing if name != without)

    @cached_property
    def differing(self) -> list[str]:
        """Those of features, target and shots that have several values."""
        return [name for name in LABELS.names[:-1] if len(self.scores[name].unique()) > 1]

    def _tested(self, group: list[Fitted]) -> str:
        metric = self.settings.metric
        if not (scores := [each.test[metric] for each in group if each.test and each.test[metric] is not None]):
            return ""
        mean = f", with a test {WORDS[metric]} of {show_score(metric, float(np.mean(scores)))}"
        if len(scores) == 1:
            return mean
        spread = show_score(metric, float(np.std(scores, ddof=1)))
        return f"{mean} ± {spread} (the mean and the standard deviation of {len(scores):,} draws)"

    def _about(self, fitted: Fitted) -> str:
        strength = f"l2 = {show(fitted.l2)} (scikit-learn's C = {show(fitted.C)})"
        curve = fitted.curve
        metric = self.settings.metric
        sentence = f"A linear probe of {fitted.schema.target!r} on {fitted.rows:,} rows, with {strength}"
        if curve and len(curve.l2) > 1:
            sentence += f", chosen for its validation {WORDS[metric]} of {show_score(metric, curve.scores[curve.best])}"
        return f"{sentence}.{scoring.test_sentence(fitted.test)}"

    def _about_the_search(self) -> list[str]:
        searched = [(each, each.curve) for each in self.fitted if each.curve and len(each.curve.l2) > 1]
        if not searched:
            return []
        strongest = min(1 / (curve.l2[0] * each.weight) for each, curve in searched)
        ends = sorted(1 / (curve.l2[-1] * each.weight) for each, curve in searched)
        end = show(ends[0]) if show(ends[0]) == show(ends[-1]) else f"between {show(ends[0])} and {show(ends[-1])}"
        stopped = sum(curve.has_stopped_early for _, curve in searched)
        why = "the validation scores had clearly worsened"
        note = f"The search went from C = {show(strongest)} to {end}"
        if stopped:
            note += f", where {why}" if stopped == len(searched) else f". For {stopped:,} of the probes, {why} there"
        notes = [f"{note}."]
        if edges := sum(curve.may_go_on for _, curve in searched):
            which = f" for {edges:,} of the probes" * (len(searched) > 1)
            notes.append(f"The best strength is at an end of the search{which}. A better one may lie beyond it.")
        if any(each.shots for each, _ in searched):
            notes.append("A few-shot model is fitted to its draw alone, but the validation rows' labels chose its l2.")
        return notes

    def _model(self, fitted: Fitted) -> Classifier:
        details = {
            "answer": self._about(fitted),
            "settings": {"l1": 0.0, "l2": fitted.l2},
            **{
                name: getattr(fitted, name) for name in ("C", "objective", "relative_gap", "residual", "passes", "test")
            },
        }
        return Classifier(fitted.schema, fitted.theta, self.settings.model.threshold, details)


def _table(labels: list[dict[str, Any]], figures: dict[str, Any]) -> pa.Table:
    table = pa.Table.from_pylist(labels, LABELS)
    for name, values in figures.items():
        table = table.append_column(
            name, pa.array(values, pa.int64() if name == "passes" else pa.float64(), from_pandas=True)
        )
    return table
