"""Exact fits on all training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.chunks import SILENT, Arrays, Monitor
from jaxlogreg.classifier import Classifier
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.display import show_settings
from jaxlogreg.errors import ConvergenceError, InputError, SeparationError, listing
from jaxlogreg.exact import engine
from jaxlogreg.exact.problem import Outcome
from jaxlogreg.settings import Settings
from jaxlogreg.studies import inference, inputs, scoring


def fit(X: Any, y: Any = None, **settings: Any) -> Classifier:
    """The exact minimum of weighted mean log-loss + l1·‖w‖₁ + (l2/2)·‖w‖², in float64.

    >>> fit("tumour_outlier", outlier=False).predict([[2.0], [5.0]]).tolist()
    ['benign', 'malignant']
    """
    data, parsed = inputs.prepare(X, y, settings, descent=False)
    if parsed.axes or parsed.model.bootstrap:
        raise InputError(
            "fit makes one fit. For several strengths use cross_validate or path; for replicates, bootstrap."
        )
    return fit_dataset(data, parsed)[0]


@dataclass(frozen=True)
class Fits:
    """Exact trials: what tells them apart, and what the engine returned."""

    columns: dict[str, Any]
    arrays: Arrays

    @property
    def trials(self) -> pa.Table:
        status = np.array([outcome.name.lower() for outcome in Outcome])[self.arrays["outcome"]]
        figures = {name: self.arrays[name] for name in ("objective", "residual", "passes")}
        return pa.table({"trial": np.arange(len(status)), **self.columns, "status": status, **figures})

    @property
    def history(self) -> pa.Table:
        trial, step = np.nonzero(np.isfinite(self.arrays["history"]))
        return pa.table({"trial": trial, "pass": step + 1, "objective": self.arrays["history"][trial, step]})


def task_of(data: Dataset, settings: Settings) -> engine.Task:
    model = settings.model
    return engine.Task(
        data.design, data.y, data.classes, settings.data.scale, model.class_weight, model.firth, model.tol
    )


def solve_strengths(
    data: Dataset, task: engine.Task, l1: np.ndarray, l2: np.ndarray, monitor: Monitor = SILENT
) -> Fits:
    """A trial on all training rows for each pair of strengths."""
    arrays = engine.solve(task, data.training_weights[None], np.zeros(len(l1), int), l1, l2, monitor)
    return Fits({"l1": l1, "l2": l2}, arrays)


def fit_dataset(data: Dataset, settings: Settings) -> tuple[Classifier, Fits]:
    fits = solve_strengths(data, task_of(data, settings), np.array([settings.model.l1]), np.array([settings.model.l2]))
    require_answers(data, fits)
    return classifier_of(data, settings, fits, 0), fits


def require_answers(data: Dataset, fits: Fits) -> None:
    """Raise unless every trial has converged."""
    for trial in np.flatnonzero(fits.arrays["outcome"] != Outcome.CONVERGED):
        rows = "" if "fold" not in fits.columns else f" when fold {fits.columns['fold'][trial]} is held out"
        match fits.arrays["outcome"][trial]:
            case Outcome.SEPARATED:
                blame = fits.arrays["blame"][trial, 1:]
                terms = [data.schema.terms[1 + at] for at in np.argsort(-blame) if blame[at] > 1e-6 * blame.max()]
                raise SeparationError(
                    f"No finite estimate exists{rows}: there is complete or quasi-complete separation of the classes "
                    f"by {listing(terms)}. Use --firth (firth=True) for a finite estimate with standard errors, "
                    "or a penalty such as --l2 1e-3 (l2=1e-3)."
                )
            case Outcome.UNIDENTIFIED:
                raise InputError(
                    f"A term is constant or collinear{rows}, so it has no estimate. Use strengths above 0."
                )
        raise ConvergenceError(
            f"The fit did not converge{rows}: its residual is {fits.arrays['residual'][trial]:.2g}. "
            "The problem is too ill-conditioned for float64; a larger --l2 will cure that."
        )


def classifier_of(data: Dataset, settings: Settings, fits: Fits, trial: int, tested: bool = True) -> Classifier:
    found = {name: values[trial] for name, values in fits.arrays.items()}
    strengths = {name: float(fits.columns[name][trial]) for name in ("l1", "l2")}
    penalties = {name: strength for name, strength in strengths.items() if strength}
    dropped = [data.schema.terms[at] for at in np.flatnonzero(found["dropped"])]
    test = scoring.test_scores(data, found["terms"], settings.model.threshold) if tested else None
    kind = (
        f"Penalised fit ({show_settings(penalties)})"
        if penalties
        else "Firth fit"
        if settings.model.firth
        else "Maximum-likelihood fit"
    )
    positive = f" = {data.schema.classes[1]!r}" if data.classes == 2 else ""
    answer = (
        f"{kind} of {data.schema.target}{positive} on {len(data.split.train):,} rows, "
        f"to a residual of {found['residual']:.1e}."
    )
    details = {
        "answer": answer + scoring.test_sentence(test),
        "settings": strengths,
        **{name: found[name].item() for name in ("objective", "residual", "passes")},
        "dropped_terms": dropped,
        "has_baseline": data.classes > 2 and not penalties,
        "test": test,
    }
    if penalties:
        details["notes"] = ["A penalty biases the coefficients, so there are no standard errors or p-values."]
        # The loss is the objective less the penalty, which spares a pass over the data.
        details["log_likelihood"] = float((found["penalty"] - found["objective"]) * data.training_weights.sum())
    else:
        details |= inference.infer(data, task_of(data, settings), found)
    if dropped:
        details["notes"].insert(0, f"Dropped as constant, or collinear with earlier terms: {listing(dropped)}.")
    return Classifier(data.schema, found["terms"], settings.model.threshold, details)
