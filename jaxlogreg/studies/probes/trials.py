"""A probe's trials: a target and a draw of its rows each, in batches that share every pass."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxlogreg.core import plan
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.rows import Observed
from jaxlogreg.core.theta import outputs_of
from jaxlogreg.data.labels import weights_of_classes
from jaxlogreg.data.targets import GAP
from jaxlogreg.errors import InputError
from jaxlogreg.exact.task import ExactTask, ExactTrials, Ridges
from jaxlogreg.plan.sections import ClassWeights
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import ClassWeight, class_totals, draw_counted_shots, draw_shots, weigh_classes
from jaxlogreg.runtime.chunks import SILENT
from jaxlogreg.runtime.design import Theta
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies.fit import solve_trials
from jaxlogreg.studies.probes.features import Features
from jaxlogreg.studies.scoring import Scorer

UNIT_RIDGE = Penalty(np.zeros(1), np.ones(1))


class Trial(NamedTuple):
    target: int
    shots: int | None  # None for all the rows
    repeat: int


@dataclass(frozen=True, eq=False)
class Batch:
    """Weights are (trials, rows of the task). The task applies any class weights, since scaling is done without."""

    task: ExactTask
    weights: np.ndarray  # while the strength is chosen
    final_weights: np.ndarray
    totals: np.ndarray  # of those, as scikit-learn would have them: as they were given, and times any class's own
    sizes: list[int]  # the rows of the input in each final fit
    validation: Scorer | None

    def fit(self, weights: np.ndarray, ridges: Ridges, start: Theta | None) -> ExactTrials:
        task = replace(self.task, ridges=ridges)
        return solve_trials(task, weights, UNIT_RIDGE, SILENT, start=None if start is None else start[None])


def trials_of(targets: int, settings: Settings) -> list[Trial]:
    asked = settings.probe.shots
    sizes = dict.fromkeys(asked if isinstance(asked, list) else [asked])
    draws = [
        (size, repeat) if isinstance(size, int) else (None, 0)
        for size in sizes
        for repeat in range(1 if size == "all" else settings.probe.repeats)
    ]
    return [Trial(target, *draw) for target in range(targets) for draw in draws]


def by_kind(features: Features, trials: list[Trial]) -> list[list[Trial]]:
    """The trials that have as many classes and as many shots."""
    groups = defaultdict(list)
    for trial in trials:
        groups[len(features.schemas[trial.target].classes), trial.shots].append(trial)
    return list(groups.values())


def sharing_passes(features: Features, alike: list[Trial]) -> list[list[Trial]]:
    """Trials of one kind, in batches that read mostly the same rows."""
    data, (target, shots, _) = features.data, alike[0]
    rows, classes = len(data.split.train), len(features.schemas[target].classes)
    shape = plan.Shape(plan.Family.RIDGE, rows, data.design.width + 1, outputs_of(classes), weightings=len(alike))
    size = plan.trials_together(shape, min(rows, shots * classes) if shots else rows, Placement.current().limits)
    return [alike[first : first + size] for first in range(0, len(alike), size)]


def about_small_classes(features: Features, trials: list[Trial]) -> list[str]:
    most, train = max(trial.shots or 0 for trial in trials), features.data.split.train
    sizes = features.data.weights[train] if features.data.deals_counts else np.ones(len(train))
    by_target = (
        np.bincount(labels[labels != GAP], sizes[labels != GAP]).astype(int)
        for labels in (features.labels[:, train] if most else ())
    )
    if not (counts := [count for each in by_target for count in each.tolist() if count < most]):
        return []
    have = "1 class has" if len(counts) == 1 else f"{len(counts):,} classes have"
    return [
        f"{have} under {most:,} training rows, as few as {min(counts):,}. A draw takes all the rows of such a class."
    ]


def scorer_of(features: Features, trials: list[Trial], part: str, class_weight: str = "none") -> Scorer | None:
    """For trials of one kind, on the "validation" or the "test" rows, if there are any."""
    data = features.data
    if not len(rows := getattr(data.split, part)):
        return None
    if data.probability is not None:
        return Scorer.of(data, rows, data.weights)
    targets = _targets(trials)
    labels = features.labels[:, rows][targets]
    weights = data.weights[rows] * (labels != GAP)
    for target in np.array(targets)[~weights.any(1)]:
        raise InputError(
            f"No {part} row has a label for {features.schemas[target].target!r}. Add some, or leave it out."
        )
    weights = weigh_classes(weights, labels.clip(0), _class_weight(features, targets, class_weight))
    offset = None if data.offset is None else data.offset[rows]
    return Scorer(data.design, len(features.schemas[targets[0]].classes), rows, labels.clip(0), weights, offset)


def batch_of(features: Features, trials: list[Trial], settings: Settings) -> Batch:
    data = features.data
    train, validation, _ = features.data.split
    class_weight = settings.model.class_weight
    targets = [trial.target for trial in trials]
    classes = len(features.schemas[trials[0].target].classes)
    draws = [_draw(features, target, shots, settings.top.seed, repeat) for target, shots, repeat in trials if shots]
    used = np.unique(np.concatenate(draws or [train, validation]))
    design, rows = data.design.narrowed_to(used)
    labels = features.labels[:, rows][_targets(trials)]
    is_final = (labels != GAP) & np.array([np.isin(rows, each) for each in draws or [used]])
    final = np.broadcast_to(data.weights[rows], (len(trials), len(rows))) * is_final
    if draws and data.deals_counts:
        final = np.array([np.bincount(rows.searchsorted(each), minlength=len(rows)) for each in draws], float)
    weights = final if draws or not len(validation) else final * np.isin(rows, train)
    labels = labels.clip(0)
    if len(features.schemas) > 1:  # one target's classes were checked as its data were read
        _refuse_untrained_classes(features, targets, class_totals(weights, labels, classes))

    observed = data.observed.take(rows)
    observed = observed if data.probability is not None else Observed.of_each(labels, observed.offset)
    by_class = _class_weight(features, _targets(trials), class_weight)
    task = ExactTask(design, observed, classes, settings.data.scale, by_class, tol=settings.model.tol)
    factors = np.take_along_axis(by_class, labels, 1) if isinstance(by_class, np.ndarray) else 1.0
    totals = data.weight_unit * np.sum(final * factors, 1)
    places = data.input_rows[rows]  # a row whose count was dealt out occurs more than once
    sizes = [len(np.unique(places[own > 0])) if data.deals_counts else int(np.count_nonzero(own)) for own in final]
    return Batch(task, weights, final, totals, sizes, scorer_of(features, trials, "validation", class_weight))


def _targets(trials: list[Trial]) -> list[int]:
    """That of each trial, or the one that they share."""
    targets = [trial.target for trial in trials]
    return targets if len(set(targets)) > 1 else targets[:1]


def _draw(features: Features, target: int, shots: int, seed: int, repeat: int) -> np.ndarray:
    """The rows of a draw. One that counts observations occurs once for each of them that is drawn."""
    data, train = features.data, features.data.split.train
    labels = features.labels[target, train]
    if data.deals_counts:
        return np.asarray(train[draw_counted_shots(labels, data.weights[train], shots, seed, repeat)])
    return np.asarray(train[draw_shots(labels, shots, seed, repeat)])


def _class_weight(features: Features, targets: list[int], setting: str) -> ClassWeight:
    """The setting or, if it names labels, the weights (targets, classes)."""
    if not isinstance(setting, ClassWeights):
        return setting
    return np.array([weights_of_classes(setting, features.schemas[target]) for target in targets])


def _refuse_untrained_classes(features: Features, targets: list[int], totals: np.ndarray) -> None:
    for trial, label in np.argwhere(totals == 0):
        schema = features.schemas[targets[trial]]
        raise InputError(
            f"No training row of {schema.target!r} has the class {schema.classes[label]!r}. Add some, try another "
            "split_seed, or leave that target out."
        )
