"""How far each trial of a sweep ended from the exact minimum of its own objective."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent.task import DescentTask, DescentTrials
from jaxlogreg.errors import InputError
from jaxlogreg.exact.problem import FitStatus
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.plan.trials import Trial
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import scoring
from jaxlogreg.studies.fit import solve_strengths

NEAR = 0.01  # of the minimum
SEPARATED = "No optimum exists, because of separation: the weights grow for ever. Set l2 to have one."


@dataclass(frozen=True)
class Optimum:
    """One entry a trial, NaN where there is no answer; `notes` says why."""

    objective: np.ndarray
    gap: np.ndarray
    gap_curves: np.ndarray  # (trials, epochs)
    critical_rate: np.ndarray  # 2/λmax, for full-batch plain sgd
    notes: list[str]

    @property
    def table(self) -> pa.Table:
        near = self.gap_curves <= NEAR * self.objective[:, None]
        return pa.table({
            "optimum": pa.array(self.objective, from_pandas=True),
            "gap": pa.array(self.gap, from_pandas=True),
            "epochs_to_near": pa.array(near.argmax(1) + 1, mask=~near.any(1)),
            "critical_rate": pa.array(self.critical_rate, from_pandas=True),
        })  # fmt: skip


def measure(
    data: Dataset, task: DescentTask, scale: str | float, trials: list[Trial], trained: DescentTrials, theta: Theta
) -> Optimum:
    """`theta` holds the trials' final coefficients in the units of the data."""
    minimum, gap, on_curve_rows, critical = np.full((4, len(trials)), np.nan)
    notes: dict[str, None] = {}
    groups: dict[str, dict[tuple[float, float], list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, trial in enumerate(trials):
        if trial["loss"] == "cross_entropy":
            groups[trial["class_weight"]][trial["l1"], trial["l2"]].append(number)
        else:
            kind = "A loss of your own is not known to be" if callable(trial["loss"]) else "Squared error is not"
            notes[f"{kind} convex, so there is no exact optimum to measure its trials against."] = None

    def objectives(values: np.ndarray, weights: np.ndarray, l1: float, l2: float) -> np.ndarray:
        scaled = values[..., 1:] * task.scaling.unit
        return scoring.mean_losses(data, values, weights) + np.sum(l1 * np.abs(scaled) + l2 / 2 * scaled**2, (1, 2))

    for class_weight, by_strength in groups.items():
        exact = ExactTask(data.design, data.observed, data.classes, scale, class_weight)
        weights = scoring.weights_on(data, data.split.train, class_weight)
        sampled = np.where(np.isin(np.arange(len(weights)), task.curve_rows), weights, 0)
        try:
            found = solve_strengths(data, exact, *np.array(list(by_strength)).T).found
        except InputError as error:
            notes[f"The optimum was not computed. {error}"] = None
            continue
        for ((l1, l2), members), best, outcome in zip(by_strength.items(), found.theta, found.status, strict=True):
            if outcome != FitStatus.CONVERGED:
                notes[SEPARATED if outcome == FitStatus.SEPARATED else "The exact solver found no optimum."] = None
                continue
            reached = objectives(np.concatenate([best[None], theta[members]]), weights, l1, l2)
            minimum[members], gap[members] = reached[0], np.maximum(reached[1:] - reached[0], 0)
            on_curve_rows[members] = objectives(best[None], sampled, l1, l2)[0]
            if plain := [at for at in members if _is_plain_descent(trials[at], len(data.split.train))]:
                critical[plain] = 2 / _sharpest_curvature(exact, task, data.training_weights, best, l1, l2)
    return Optimum(minimum, gap, trained.objective - on_curve_rows[:, None], critical, list(notes))


def _is_plain_descent(trial: Trial, rows: int) -> bool:
    return trial["optimizer"] == "sgd" and (trial["batch_size"] == "full" or trial["batch_size"] >= rows)


def _sharpest_curvature(
    exact: ExactTask, task: DescentTask, weights: np.ndarray, best: np.ndarray, l1: float, l2: float
) -> float:
    """λmax of the Hessian on the scaled columns. The lasso holds its zeros still, so they do not count."""
    from scipy.sparse.linalg import LinearOperator, eigsh  # slow to import

    only = np.arange(1)
    product = exact.likelihood(weights[None], penalised=True).hessian_products(exact.design.to_points(best)[None], only)
    origin, unit = np.r_[0, task.scaling.origin], np.r_[1, task.scaling.unit]
    is_coef = np.arange(len(unit)) > 0
    moving = ~is_coef | (best != 0) | (l1 == 0)

    def multiply(flat: np.ndarray) -> np.ndarray:
        scaled = flat.reshape(best.shape) * moving
        vector = scaled / unit
        vector[:, 0] -= vector @ origin
        (bent,) = product(vector[None], only)
        return np.ravel(((bent - origin * bent[:, :1]) / unit + l2 * is_coef * scaled) * moving)

    start = np.random.default_rng(0).standard_normal(best.size)
    return float(eigsh(LinearOperator((best.size,) * 2, multiply, dtype=float), 1, v0=start, tol=1e-10)[0][0])
