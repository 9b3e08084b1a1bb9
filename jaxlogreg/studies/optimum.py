"""How far each trial of a sweep ended from the exact minimum of its own objective."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jaxlogreg.chunks import Arrays
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent.engine import Task
from jaxlogreg.errors import InputError
from jaxlogreg.exact import curvature, engine
from jaxlogreg.exact.problem import Outcome
from jaxlogreg.studies import scoring
from jaxlogreg.studies.fit import solve_strengths
from jaxlogreg.trials import Trial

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
    data: Dataset, task: Task, scale: str | float, trials: list[Trial], arrays: Arrays, values: np.ndarray
) -> Optimum:
    """`values` holds the trials' final coefficients in the units of the data."""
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
        scaled = values[..., 1:] * task.unit
        return scoring.mean_losses(data, values, weights) + np.sum(l1 * np.abs(scaled) + l2 / 2 * scaled**2, (1, 2))

    for class_weight, by_strength in groups.items():
        exact = engine.Task(data.design, data.y, data.classes, scale, class_weight)
        weights = scoring.weights_on(data, data.split.train, class_weight)
        sampled = np.where(np.isin(np.arange(len(weights)), task.curve_rows), weights, 0)
        try:
            found = solve_strengths(data, exact, *np.array(list(by_strength)).T).arrays
        except InputError as error:
            notes[f"The optimum was not computed. {error}"] = None
            continue
        for ((l1, l2), members), best, outcome in zip(
            by_strength.items(), found["terms"], found["outcome"], strict=True
        ):
            if outcome != Outcome.CONVERGED:
                notes[SEPARATED if outcome == Outcome.SEPARATED else "The exact solver found no optimum."] = None
                continue
            reached = objectives(np.concatenate([best[None], values[members]]), weights, l1, l2)
            minimum[members], gap[members] = reached[0], np.maximum(reached[1:] - reached[0], 0)
            on_curve_rows[members] = objectives(best[None], sampled, l1, l2)[0]
            if plain := [at for at in members if _is_plain_descent(trials[at], len(data.split.train))]:
                critical[plain] = 2 / _sharpest_curvature(exact, task, data.training_weights, best, l1, l2)
    return Optimum(minimum, gap, arrays["objective"] - on_curve_rows[:, None], critical, list(notes))


def _is_plain_descent(trial: Trial, rows: int) -> bool:
    return trial["optimizer"] == "sgd" and (trial["batch_size"] == "full" or trial["batch_size"] >= rows)


def _sharpest_curvature(
    exact: engine.Task, task: Task, weights: np.ndarray, best: np.ndarray, l1: float, l2: float
) -> float:
    """λmax of the Hessian on the scaled columns. The lasso holds its zeros still, so they do not count."""
    from scipy.sparse.linalg import LinearOperator, eigsh  # slow to import

    only = np.arange(1)
    product = curvature.HessianProducts(
        exact.likelihood(weights[None], len(best)), exact.design.from_plain(best)[None], only
    )
    offset, unit = np.r_[0, task.offset], np.r_[1, task.unit]
    is_coef = np.arange(len(unit)) > 0
    moving = ~is_coef | (best != 0) | (l1 == 0)

    def multiply(flat: np.ndarray) -> np.ndarray:
        scaled = flat.reshape(best.shape) * moving
        vector = scaled / unit
        vector[:, 0] -= vector @ offset
        (bent,) = product(vector[None], only)
        return np.ravel(((bent - offset * bent[:, :1]) / unit + l2 * is_coef * scaled) * moving)

    start = np.random.default_rng(0).standard_normal(best.size)
    return float(eigsh(LinearOperator((best.size,) * 2, multiply, dtype=float), 1, v0=start, tol=1e-10)[0][0])
