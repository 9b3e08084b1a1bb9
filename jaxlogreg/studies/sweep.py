"""Sweeps of gradient descent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from jaxlogreg.core.theta import unpack
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent import engine, status
from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.errors import ConvergenceError, InputError
from jaxlogreg.model import Params
from jaxlogreg.plan.scaling import Scaling, scaling_of
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial, grid, refuse_large_result
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, show, show_settings
from jaxlogreg.runtime.chunks import SILENT, Monitor
from jaxlogreg.runtime.design import random_rows
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies import inputs, optimum, ranking, scoring

ALWAYS_SHOWN = ("optimizer", "learning_rate")
CURVES = ("objective", "train_loss", "train_accuracy", "validation_loss", "validation_accuracy")


def sweep(X: Any, y: Any = None, *, start: Any = None, keep_trajectory: bool = False, **settings: Any) -> "Sweep":
    """Train one trial for each combination of the settings that are lists.

    `start`, a pair (coef, intercept) in the units of X, replaces `init`.

    >>> result = sweep("breast_cancer", learning_rate=[1e-5, 0.1], l2=1e-3)
    >>> result.trials["status"][0].as_py(), result.best.details["settings"]["learning_rate"]
    ('slow', 0.1)
    """
    data, parsed = inputs.prepare(X, y, settings, descent=True)
    return sweep_dataset(data, parsed, SILENT, _start_values(start, data, parsed), keep_trajectory)


def _refuse_unusable_functions(losses: list[Any], optimizers: list[Any], classes: int) -> None:
    """Try a user's own functions on shapes alone, so that a mistake is explained before any compilation."""
    logit = np.zeros(() if classes == 2 else classes, np.float32)
    for loss in filter(callable, losses):
        if jax.eval_shape(loss, logit, np.float32(0) if classes == 2 else np.int32(0)).shape != ():
            raise InputError("loss(logit, y) sees one row, and must return one number.")
    for optimizer in filter(callable, optimizers):
        params = Params(np.zeros(1, np.float32), np.float32(0))
        try:
            transformation: Any = optimizer(0.1)
            jax.eval_shape(transformation.update, params, jax.eval_shape(transformation.init, params), params)
        except (AttributeError, TypeError) as error:
            raise InputError(
                "optimizer must be a function from a learning rate to an optax transformation whose update needs "
                f"only gradients and parameters ({error}). For second-order methods, use fit."
            ) from None


def _start_values(start: Any, data: Dataset, settings: Settings) -> np.ndarray | None:
    if start is None:
        return None
    outputs = () if data.classes == 2 else (data.classes,)
    shapes = [(*outputs, data.design.width), outputs]
    if "init" in settings.given or not isinstance(start, tuple) or list(map(np.shape, start)) != shapes:
        raise InputError(f"start must be a pair (coef, intercept) of the shapes {shapes}, given without init.")
    return np.column_stack([np.atleast_1d(start[1]), np.atleast_2d(start[0])]).astype(float)


def sweep_dataset(
    data: Dataset, settings: Settings, monitor: Monitor, start: np.ndarray | None = None, keep_trajectory: bool = False
) -> "Sweep":
    trials = grid(settings)
    terms = (data.classes if data.classes > 2 else 1) * len(data.schema.terms)
    epochs = len(trials) * max(settings.values("epochs"))
    refuse_large_result(
        2 * len(trials) * terms + epochs * (len(CURVES) + terms * keep_trajectory),
        "coefficients and curve points",
    )
    _refuse_unusable_functions(settings.values("loss"), settings.values("optimizer"), data.classes)

    weights = {}
    for kind in settings.values("class_weight"):
        weights[kind] = np.sum([scoring.weights_on(data, rows, kind) for rows in data.split[:2] if len(rows)], 0)
    # Trials are ranked on the weights that they were trained for, unless those differ among them.
    scoring_weights = next(iter(weights.values())) if len(weights) == 1 else weights["none"]
    rows, most = data.split.train, settings.train.curve_rows
    rows = rows if most == "all" else random_rows(rows, most, settings.data.split_seed)
    (origin,), (unit,) = scaling_of(data.design, data.training_weights[None], settings.data.scale)
    task = DescentTask(
        data.design,
        Scaling(origin, unit),
        data.observed,
        data.classes,
        weights,
        scoring_weights,
        data.split,
        rows,
        keep_trajectory,
        start,
    )
    return Sweep(data, settings, task, trials, engine.train(task, trials, monitor), Placement.current().describe())


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """The trials of a sweep. Final scores, ties and the optimum are computed on first use, from the data."""

    data: Dataset
    settings: Settings
    task: DescentTask
    grid: list[Trial]
    trained: DescentTrials
    device: str

    @cached_property
    def theta(self) -> np.ndarray:
        """(trials, outputs, terms), in the units of the original columns."""
        return self.task.to_theta(self.trained.points)

    @property
    def coef(self) -> np.ndarray:
        return unpack(self.theta)[0]

    @property
    def intercept(self) -> np.ndarray:
        return np.asarray(unpack(self.theta)[1])

    @property
    def trajectory(self) -> tuple[np.ndarray, np.ndarray]:
        """`coef` (trials, epochs, columns) and `intercept` (trials, epochs) after each epoch."""
        if self.trained.trajectory is None:
            raise InputError("The trajectory was not kept. Pass keep_trajectory=True to sweep.")
        return unpack(self.task.to_theta(self.trained.trajectory))

    @property
    def criterion(self) -> str:
        """The rows whose log-loss ranks the trials."""
        return "validation" if len(self.data.split.validation) else "training"

    @property
    def _curves(self) -> tuple[str, ...]:
        return CURVES[: 5 if self.criterion == "validation" else 3]

    @cached_property
    def statuses(self) -> list[str]:
        return status.label_trials(self.task, self.grid, self.trained)

    @cached_property
    def finals(self) -> dict[str, np.ndarray]:
        """The scores of each trial's answer. Those of training cover all its rows."""
        at = np.arange(len(self.grid)), np.maximum(self.trained.kept_epoch - 1, 0)
        finals = {name: getattr(self.trained, name)[at] for name in self._curves}
        if len(self.task.curve_rows) < len(self.data.split.train):
            finals |= engine.score(self.task, self.grid, self.trained.points)._asdict()
        return finals

    @property
    def scores(self) -> np.ndarray:
        return self.finals.get("validation_loss", self.finals["train_loss"])

    @cached_property
    def trials(self) -> pa.Table:
        keys = dict.fromkeys([*ALWAYS_SHOWN, "seed", *self.settings.axes])
        return pa.table({
            "trial": np.arange(len(self.grid)),
            **{key: _column([trial[key] for trial in self.grid]) for key in keys},
            "status": self.statuses,
            "epochs_run": self.trained.epochs_run,
            **self.finals,
        })  # fmt: skip

    @cached_property
    def history(self) -> pa.Table:
        """The curves: a row for each epoch of each trial."""
        trial, epoch = np.nonzero(np.arange(self.trained.objective.shape[1]) < self.trained.epochs_run[:, None])
        return pa.table(
            {
                "trial": trial,
                "epoch": epoch + 1,
                **{name: getattr(self.trained, name)[trial, epoch] for name in self._curves},
            }
        )

    @cached_property
    def optimum(self) -> optimum.Optimum:
        return optimum.measure(self.data, self.task, self.settings.data.scale, self.grid, self.trained, self.theta)

    @cached_property
    def gaps(self) -> pa.Table:
        """`trials`, with each one's gap to the exact optimum and the epochs that it took to come near."""
        return pa.table(
            {name: table[name] for table in (self.trials, self.optimum.table) for name in table.column_names}
        )

    @cached_property
    def ranked(self) -> list[ranking.Candidate]:
        return ranking.rank(
            self.grid, [*dict.fromkeys([*ALWAYS_SHOWN, *self.settings.axes])], self.scores, self.statuses
        )

    @cached_property
    def tied(self) -> np.ndarray:
        rows = self.data.split.validation if self.criterion == "validation" else self.data.split.train
        weights = np.zeros(len(self.data.y))
        weights[rows] = self.task.scoring_weights[rows]
        return ranking.ties(self.ranked, self.data, self.theta, weights)

    @property
    def usable(self) -> bool:
        return self.ranked[0].usable

    @property
    def best_trial(self) -> int:
        """The best seed of the best setting."""
        if not self.usable:
            raise ConvergenceError(self.answer)
        return min(self.ranked[0].trials, key=self.scores.__getitem__)

    @cached_property
    def best(self) -> Classifier:
        values, trial = self.theta[self.best_trial], self.grid[self.best_trial]
        chosen = {key: show(value) if callable(value) else value for key, value in self.ranked[0].values.items()}
        test = scoring.test_scores(self.data, values, trial["threshold"])
        answer = f"Trained by gradient descent with {show_settings(chosen)}.{scoring.test_sentence(test)}"
        details = {
            "answer": answer,
            "settings": chosen | {"seed": trial["seed"]},
            "status": self.statuses[self.best_trial],
            "test": test,
        }
        return Classifier(self.data.schema, values, trial["threshold"], details)

    @property
    def answer(self) -> str:
        if not self.usable:
            return "No trial is usable: every setting diverged. Try smaller learning rates, or scale = 'standard'."
        best, others = self.ranked[0], int(self.tied.sum()) - 1
        count = len(set(self.settings.values("seed")))
        seeds = f", the mean of {count} seeds" * (count > 1)
        ties = f"{others or 'None'} of the {len(self.ranked) - 1} other settings tie{'s' * (others < 2)} with it."
        return (
            f"Use {show_settings(best.values)}: {self.criterion} log-loss {show(best.score)}{seeds}."
            + f" {ties}" * (len(self.ranked) > 1)
            + scoring.test_sentence(self.best.details["test"])
        )

    @property
    def edge(self) -> str | None:
        """Whether the best rate is the "smallest" or the "largest" of several."""
        rates = self.settings.values("learning_rate")
        ends = {min(rates): "smallest", max(rates): "largest"}
        return ends.get(self.ranked[0].values["learning_rate"]) if self.usable and len(ends) > 1 else None

    @property
    def notes(self) -> list[str]:
        counts = ", ".join(f"{self.statuses.count(name):,} {name}" for name in status.STATUSES if name in self.statuses)
        notes = [f"Trials: {counts}. Device: {self.device}."]
        if self.edge:
            notes.append(f"The best rate is the {self.edge} tried, at the edge of the grid. Extend the grid that way.")
        if len(self.task.curve_rows) < len(self.data.split.train):
            notes.append(
                f"Training curves follow {len(self.task.curve_rows):,} random training rows (train.curve_rows)."
            )
        return notes

    def summary(self) -> pa.Table:
        """The settings from best to worst, averaged over seeds."""
        loss, accuracy = list(self.finals)[-2:]
        return pa.table({
            **{key: _column([setting.values[key] for setting in self.ranked]) for key in self.ranked[0].values},
            loss: [setting.score for setting in self.ranked],
            accuracy: [self.finals[accuracy][setting.trials].mean() for setting in self.ranked],
            "status": [setting.status for setting in self.ranked],
            "tie": ["best" if tied and not at else "tie" * bool(tied) for at, tied in enumerate(self.tied)],
        })  # fmt: skip


def _column(values: list[Any]) -> list[Any]:
    """Values that Arrow can hold: functions, and numbers beside words, as text."""
    numbers = all(isinstance(value, int | float) for value in values)
    return values if numbers else [show(value) for value in values]
