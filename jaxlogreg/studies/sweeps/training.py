"""A sweep that has been trained, and is yet to be analysed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from jaxlogreg.core.products import Products
from jaxlogreg.core.theta import outputs_of
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent import batches, budget, engine
from jaxlogreg.descent.batches import Placed
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.engine import Finished
from jaxlogreg.descent.measures import Evaluator
from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.plan.scaling import Scaling, scaling_of
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime.chunks import Monitor
from jaxlogreg.runtime.design import Theta, random_rows
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies import scoring
from jaxlogreg.studies.sweeps import tables


@dataclass(frozen=True, eq=False)
class TrainedSweep:
    """It holds the rows on the device, of which its result keeps only those that its curves need."""

    data: Dataset
    settings: Settings
    task: DescentTask
    placed: Placed
    trials: list[Trial]
    trained: DescentTrials
    monitor: Monitor

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator.of(self.task, self.placed)

    @property
    def curve_size(self) -> int:
        """The most rows on which the curves by step are measured."""
        most = self.settings.train.curve_rows
        return budget.CURVE_ROWS if most == "auto" else len(self.task.curve_rows)

    def cost_of(self, numbers: list[int]) -> float:
        """The multiply-adds that trained these trials."""
        design, rows = self.data.design, len(self.task.split.train)
        of_a_row = (
            2 * outputs_of(self.data.classes) * (design.matrix.nnz / design.rows if design.is_sparse else design.width)
        )
        sizes = [Budget.of(self.trials[number], rows).batch_size for number in numbers]
        return float(of_a_row * (self.trained.steps_run[numbers] @ np.array(sizes, float)))


def train(
    data: Dataset, settings: Settings, trials: list[Trial], monitor: Monitor, start: Theta | None, keep_trajectory: bool
) -> TrainedSweep:
    data = replace(data, design=replace(data.design))  # with a cache of its own
    weights = {kind: _weights(data, kind) for kind in settings.values("class_weight")}
    rows, coefficients = data.split.train, outputs_of(data.classes) * len(data.schema.terms)
    curve_rows = random_rows(
        rows, _rows_scored_each_epoch(settings, trials, rows, coefficients), settings.data.split_seed
    )
    (origin,), (unit,) = scaling_of(data.design, data.training_weights[None], settings.data.scale)
    task = DescentTask(
        design=data.design,
        scaling=Scaling(origin, unit),
        observed=data.observed,
        classes=data.classes,
        weights=weights,
        # Trials are ranked on the weights that they were trained for, unless those differ among them.
        scoring_weights=next(iter(weights.values())) if len(weights) == 1 else _weights(data, "none"),
        split=data.split,
        curve_rows=curve_rows,
        placement=Placement.current(),
        checkpoint_slots=budget.checkpoint_slots(
            len(trials), coefficients, max(len(curve_rows), min(len(rows), budget.CURVE_ROWS))
        ),
        products=Products.of_the_caller(),
        keep_trajectory=keep_trajectory,
        start=start,
    )
    placed = batches.place(task, trials)
    report = monitor.listener.on_trials and _reporting(monitor.listener.on_trials, data, settings, trials)
    trained = engine.train(task, placed, trials, monitor, on_finished=report)
    return TrainedSweep(data, settings, task, placed, trials, trained, monitor)


def _weights(data: Dataset, class_weight: str) -> np.ndarray:
    """Of the training and the validation rows, with the classes weighed within each part."""
    return np.asarray(np.sum([scoring.weights_on(data, rows, class_weight) for rows in data.split[:2] if len(rows)], 0))


def _reporting(
    on_trials: Callable[[pa.Table], object], data: Dataset, settings: Settings, trials: list[Trial]
) -> Finished:
    """A status compares a trial with the others, so it is null until they have all finished."""
    named = tables.of_settings(settings, trials)

    def report(numbers: list[int], trained: DescentTrials) -> None:
        statuses = pa.nulls(len(numbers), pa.string())
        on_trials(tables.of_trials(named.take(numbers), statuses, trained, tables.final_scores(data, trained)))

    return report


def _rows_scored_each_epoch(settings: Settings, trials: list[Trial], rows: np.ndarray, coefficients: int) -> int:
    most = settings.train.curve_rows
    if most != "auto":
        return len(rows) if most == "all" else most
    if any(settings.values("patience")):  # which may watch those scores
        return budget.CURVE_ROWS
    epochs = max(Budget.of(trial, len(rows)).epochs for trial in trials)
    return budget.rows_scored_each_epoch(len(rows), epochs, coefficients)
