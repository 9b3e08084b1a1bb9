"""The exact minimum of each objective that a sweep's trials descend."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.core.iteration import Gain
from jaxlogreg.core.losses import CROSS_ENTROPY
from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import MOST_COEFFICIENTS, Allowance, Family, Shape
from jaxlogreg.core.theta import outputs_of
from jaxlogreg.descent import batches
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.measures import Minimiser
from jaxlogreg.descent.task import DescentTask, dtype_of
from jaxlogreg.exact import engine, rank
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.task import ExactTask, FitStatus
from jaxlogreg.plan.scaling import Scaling
from jaxlogreg.plan.trials import Trial, grouped
from jaxlogreg.runtime.batched import padded
from jaxlogreg.runtime.chunks import SILENT
from jaxlogreg.runtime.design import Design, Theta
from jaxlogreg.studies.sweeps.critical_rate import critical_rate
from jaxlogreg.studies.sweeps.training import TrainedSweep

OBJECTIVE_KEYS = ("loss", "class_weight", "l1", "l2")

ROUNDING = {"float32": 1e-9, "float64": 1e-13}  # of the minimum: smaller gaps are all equal
FAR_OUT = 100  # times the parameters
GAP_ACCURACY = 1e-3  # of the best trial's gap: a step that promises less ends the search
PROOF_TOL = 1e-6  # with no penalty, a Newton step follows, which squares the error
SHARE_OF_TRAINING, LEAST_COST = 1 / 2, 3e10  # what the search may cost, in multiply-adds. The second is soon done.


class Cause(Enum):
    """Why an objective has no known minimum."""

    SEPARATED = "No optimum exists, because of separation: the weights grow for ever. Set l2 to have one."
    NOT_FOUND = (
        "The optimum was not found within a bound on the work, which grows with the training's, so there are no gaps. "
        "A larger l2 would make it easier to find."
    )
    NOT_SOUGHT = "The metric alone chooses, so the optimum is not sought, and there are no gaps."
    SQUARED_ERROR = "Squared error is not convex, so there is no exact optimum to measure its trials against."
    OWN_LOSS = (
        "A loss of your own is not known to be convex, so there is no exact optimum to measure its trials against."
    )


class Minimum(NamedTuple):
    objective: float
    theta: Theta
    minimiser: Minimiser


@dataclass(frozen=True)
class Optimum:
    """The minimum of each trial's objective, or None where it has none that is known."""

    minima: list[Minimum | None]
    target_gap: float
    causes: list[Cause | None]  # for each trial
    critical_rates: np.ndarray  # 2/λmax at the minimum, for each trial of plain descent on the full batch, or NaN

    @cached_property
    def objective(self) -> np.ndarray:
        return np.array([minimum.objective if minimum else np.nan for minimum in self.minima])

    @property
    def notes(self) -> list[str]:
        return [cause.value for cause in dict.fromkeys(self.causes) if cause]

    @cached_property
    def is_separated(self) -> np.ndarray:
        return np.array([cause is Cause.SEPARATED for cause in self.causes])

    @property
    def is_out_of_reach(self) -> np.ndarray:
        """Whether there is no minimum, or the exact solver did not reach it: then no trial has."""
        return np.array([cause in (Cause.SEPARATED, Cause.NOT_FOUND) for cause in self.causes])

    @property
    def target(self) -> np.ndarray:
        """The gap within which each trial has arrived."""
        return np.asarray(self.target_gap * self.objective)


def find_optimum(run: TrainedSweep, finals: dict[str, np.ndarray]) -> Optimum:
    trials, train = run.trials, run.settings.train
    minima: list[Minimum | None] = [None] * len(trials)
    causes: list[Cause | None] = [None] * len(trials)
    critical_rates = np.full(len(trials), np.nan)
    for members in grouped(trials, OBJECTIVE_KEYS):
        found, cause = None, _cause_not_to_search(run, members, finals)
        if cause is None:
            objective = _Objective.of(run, max((trials[number] for number in members), key=dtype_of))
            found, cause = _search(run, objective, members, finals["objective"])
            if found and (plain := [number for number in members if _is_plain_descent(run, trials[number])]):
                point, example = found.minimiser.point, trials[members[0]]
                critical_rates[plain] = critical_rate(objective.likelihood, objective.task, point, example)
        for number in members:
            minima[number], causes[number] = found, cause
    return Optimum(minima, train.target_gap, causes, critical_rates)


def _cause_not_to_search(run: TrainedSweep, members: list[int], finals: dict[str, np.ndarray]) -> Cause | None:
    example = run.trials[members[0]]
    is_penalised = example["l1"] or example["l2"]
    if not is_penalised and _a_trial_shows_separation(run, members, finals):
        return Cause.SEPARATED
    if example["loss"] != CROSS_ENTROPY:
        return Cause.OWN_LOSS if callable(example["loss"]) else Cause.SQUARED_ERROR
    if run.settings.select == "validation":
        return Cause.NOT_SOUGHT
    return None if is_penalised or _affords_a_hessian(run, members) else Cause.NOT_FOUND


def _a_trial_shows_separation(run: TrainedSweep, members: list[int], finals: dict[str, np.ndarray]) -> bool:
    """Whether one gets every row right by its own logits. A loss of one's own must also reward ever larger ones."""
    right = [number for number in members if finals["train_accuracy"][number] == 1]
    if not right or run.data.offset is not None:
        return False
    best = min(right, key=finals["objective"].__getitem__)
    if not callable(run.trials[best]["loss"]):
        return True
    (further,), _ = run.evaluator.measure(FAR_OUT * run.trained.points[[best]], run.trials[best], None, False)
    return bool(further <= finals["objective"][best])


def _allowed_cost(run: TrainedSweep, members: list[int]) -> float:
    return max(SHARE_OF_TRAINING * run.cost_of(members), LEAST_COST)


def _affords_a_hessian(run: TrainedSweep, members: list[int]) -> bool:
    """With no penalty, only a Hessian shows that a minimum exists."""
    design = run.data.design
    shape = Shape(Family.UNPENALISED, design.rows, design.width + 1, outputs_of(run.data.classes))
    return shape.coefficients <= MOST_COEFFICIENTS and shape.hessian_cost <= _allowed_cost(run, members)


class _Objective(NamedTuple):
    """One objective for the exact solver. Its θ is that of the user's columns, or else of the scaled ones."""

    exact: ExactTask
    weights: np.ndarray  # (1, rows)
    task: DescentTask  # whose scaling leads from its θ to the trials' points

    @classmethod
    def of(cls, run: TrainedSweep, trial: Trial) -> "_Objective":
        """A large table is solved on the rows that training has placed. A small one keeps every digit."""
        data, task, weights = run.data, run.task, run.data.training_weights[None]
        exact = ExactTask(
            data.design, data.observed, data.classes, run.settings.data.scale, data.class_weight(trial["class_weight"])
        )
        if data.design.is_sparse or exact.likelihood(weights).shape(Family.RIDGE).is_cheap:
            return cls(exact, weights, task)
        if (
            not (trial["l1"] or trial["l2"])
            and len(rank.independent_columns(data.design, weights[0])) < data.design.width
        ):
            return cls(exact, weights, task)  # rounding could hide that the scaled columns are collinear
        X = batches.of_trial(run.placed, trial).X.addressable_data(0)
        design = Design.of(X, has_intercept=data.design.has_intercept).centred(data.split.train)
        observed = jax.tree.map(lambda values: padded(values, len(X)), data.observed)
        scaled = replace(task, design=design, scaling=Scaling(-design.centre, np.ones(design.width)))
        exact = replace(exact, design=design, observed=observed, scale="none")
        return cls(exact, padded(weights[0], len(X))[None], scaled)

    @property
    def likelihood(self) -> Likelihood:
        return self.exact.likelihood(self.weights)


def _search(
    run: TrainedSweep, objective: _Objective, members: list[int], ends: np.ndarray
) -> tuple[Minimum | None, Cause | None]:
    """From the best of one objective's trials, and only as exactly as their gaps need. Otherwise, why not."""
    trial = run.trials[members[0]]
    dtype = max(dtype_of(run.trials[number]) for number in members)
    exact, gain = objective.exact, Gain(GAP_ACCURACY, ROUNDING[dtype])
    if not (trial["l1"] or trial["l2"]):  # the proof of existence needs a small residual, which L-BFGS gives cheaply
        exact, gain = replace(exact, tol=PROOF_TOL if dtype == "float32" else None), Gain(0.0, 0.0)
    exact = replace(exact, allowance=Allowance(gain, _allowed_cost(run, members)))
    best = min(members, key=np.nan_to_num(ends, nan=np.inf).__getitem__)
    start = objective.task.to_theta(run.trained.points[[best]]) if ends[best] < np.log(exact.classes) else None
    found = engine.solve(exact, objective.weights, Penalty(*np.array([[trial["l1"]], [trial["l2"]]])), SILENT, start)
    if found.status[0] != FitStatus.CONVERGED:
        return None, Cause.SEPARATED if found.status[0] == FitStatus.SEPARATED else Cause.NOT_FOUND
    return _minimum(run, objective, found.theta[0], trial), None


def _minimum(run: TrainedSweep, objective: _Objective, theta: Theta, trial: Trial) -> Minimum:
    """The last passes of a rough search may have been in float32, so this makes one in float64."""
    task = objective.task
    (loss,), (gradient,) = objective.likelihood.evaluate(task.design.to_points(theta)[None])
    point = task.to_points(theta)
    is_coef = np.arange(point.shape[1]) > 0
    penalty = Penalty(trial["l1"] * is_coef, trial["l2"] * is_coef)
    value = loss + np.sum(penalty.by_term(point))
    minimiser = Minimiser(point, penalty.add_ridge(task.on_scaled_columns(gradient), point))
    return Minimum(float(value), run.task.to_theta(point), minimiser)


def _is_plain_descent(run: TrainedSweep, trial: Trial) -> bool:
    rows = len(run.task.split.train)
    return bool(trial["optimizer"] == "sgd" and Budget.of(trial, rows).batch_size == rows)
