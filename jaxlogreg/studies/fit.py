"""Exact fits on all training rows."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.plan import MOST_COEFFICIENTS
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.errors import ConvergenceError, InputError, SeparationError, listing
from jaxlogreg.exact import engine, separation
from jaxlogreg.exact.batches import SOLVERS
from jaxlogreg.exact.task import ExactTask, ExactTrials, FitStatus
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import refuse_large_result
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import show_settings
from jaxlogreg.runtime import batched
from jaxlogreg.runtime.chunks import SILENT, Monitor
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import inference, inputs, scoring
from jaxlogreg.studies.null_model import about_a_null_lasso

MOST_BASELINES = 100


def fit(X: Any, y: Any = None, **settings: Any) -> Classifier:
    """The exact minimum of Σ weight·(−log h[y]) / Σ weight + l1·‖w‖₁ + (l2/2)·‖w‖².

    Args:
        X: An array, a sparse matrix, a data frame, a path, or the name of a built-in set.
        y: The labels, or the name of their column. A built-in set knows its own.
        **settings: Keys of [data] and [model], which docs/settings.md lists. The common ones are `l1` and `l2`,
            which apply to standardised columns unless `scale="none"`; `weights`, an array or a column's name;
            `class_weight`, "balanced" or {label: weight}; and `firth=True`, for separated classes.

    Raises:
        SeparationError: No finite estimate exists.

    >>> fit("tumour_outlier", outlier=False).predict([[2.0], [5.0]]).tolist()
    ['benign', 'malignant']
    """
    data, parsed = inputs.prepare(X, y, settings, descent=False)
    if parsed.axes or parsed.model.bootstrap:
        raise InputError(
            "fit makes one fit. For several strengths use cross_validate or path; for replicates, bootstrap."
        )
    model, fits = fit_dataset(data, parsed)
    return replace(model, origin=Origin.of(data, parsed, fits))


@dataclass(frozen=True)
class Fits:
    """Exact trials: what tells them apart, and what the engine returned."""

    columns: dict[str, Any]
    found: ExactTrials

    @property
    def trials(self) -> pa.Table:
        status = np.array([status.name.lower() for status in FitStatus])[self.found.status]
        solver = np.array(SOLVERS)[self.found.solver]
        figures = {name: getattr(self.found, name) for name in ("objective", "residual", "passes")}
        return pa.table(
            {"trial": np.arange(len(status)), **self.columns, "status": status, **figures, "solver": solver}
        )

    @property
    def history(self) -> pa.Table:
        trial, step = np.nonzero(np.isfinite(self.found.history))
        return pa.table({"trial": trial, "pass": step + 1, "objective": self.found.history[trial, step]})


@dataclass(frozen=True)
class Origin:
    """What an exact result came from, which its report needs."""

    data: Dataset
    settings: Settings
    fits: Fits

    @classmethod
    def of(cls, data: Dataset, settings: Settings, fits: Fits) -> "Origin":
        return cls(data.off_the_device(), settings, fits)


def task_of(data: Dataset, settings: Settings) -> ExactTask:
    model, class_weight = settings.model, data.class_weight(settings.model.class_weight)
    return ExactTask(
        data.design, data.observed, data.classes, settings.data.scale, class_weight, model.firth, model.tol
    )


def solve_trials(
    task: ExactTask, weights: np.ndarray, strengths: Penalty, monitor: Monitor, **more: Any
) -> ExactTrials:
    """The engine's answer, if the trials are within the limits."""
    refuse_large_result(len(weights) * len(strengths.l1) * task.coefficients(penalised=True), "coefficients")
    size = task.coefficients(penalised=False)
    if size > MOST_COEFFICIENTS and not np.all(strengths.l1 + strengths.l2):
        raise InputError(
            f"A fit with no l1 or l2 is limited to {MOST_COEFFICIENTS:,} coefficients, and this one has {size:,}.",
            "Add a penalty (--l2 1e-4), or use fewer columns.",
        )
    return engine.solve(task, weights, strengths, monitor, **more)


def solve_strengths(data: Dataset, task: ExactTask, l1: np.ndarray, l2: np.ndarray, start: Theta | None = None) -> Fits:
    """A trial on all training rows for each pair of strengths."""
    found = solve_trials(task, data.training_weights[None], Penalty(l1, l2), SILENT, start=start)
    return Fits({"l1": l1, "l2": l2}, found)


def fit_dataset(data: Dataset, settings: Settings) -> tuple[Classifier, Fits]:
    task = task_of(data, settings)
    fits = solve_strengths(data, task, np.array([settings.model.l1]), np.array([settings.model.l2]))
    require_answers(data, task, fits)
    return classifier_of(data, settings, fits, 0), fits


def require_answers(
    data: Dataset, task: ExactTask, fits: Fits, weights: np.ndarray | None = None, may_stall: bool = False
) -> None:
    """Raise unless every trial has converged, or has merely stalled if it `may_stall`.

    Given `weights`, the trials take those weightings in turn.
    """
    for trial in np.flatnonzero(fits.found.status != FitStatus.CONVERGED.value):
        rows = "" if "fold" not in fits.columns else f" when fold {fits.columns['fold'][trial]} is held out"
        match fits.found.status[trial]:
            case FitStatus.SEPARATED:
                weights = data.training_weights[None] if weights is None else weights
                likelihood = task.likelihood(weights[[trial % len(weights)]])
                columns = separation.fewest_columns(likelihood, fits.found.separation[trial])
                terms = [data.schema.terms[1 + at] for at in columns]
                owner = data.schema.owners[columns[0]]
                raise SeparationError(
                    f"No finite estimate exists{rows}: there is complete or quasi-complete separation of the classes "
                    f"by {listing(terms)}.",
                    f"If a column gives the answer away, leave it out, as in --exclude {shlex.quote(owner)}. "
                    "If not, use --firth (firth=True) for a finite estimate with tests, "
                    "or a penalty such as --l2 1e-3 (l2=1e-3).",
                )
            case FitStatus.UNIDENTIFIED:
                raise InputError(
                    f"A term is constant or collinear{rows}, so it has no estimate.", "Use strengths above 0."
                )
        if not may_stall:
            raise ConvergenceError(
                f"The fit did not converge{rows}: it stopped making progress after {fits.found.passes[trial]:,} "
                f"passes, at a residual of {fits.found.residual[trial]:.2g}. Its objective is too flat along some "
                "direction, as it is for nearly collinear columns or nearly separated classes.",
                "A larger --l2 will cure that.",
            )


def classifier_of(data: Dataset, settings: Settings, fits: Fits, trial: int) -> Classifier:
    found = batched.take(fits.found, trial)
    strengths = {name: float(fits.columns[name][trial]) for name in ("l1", "l2")}
    penalties = {name: strength for name, strength in strengths.items() if strength}
    dropped = [data.schema.terms[at] for at in np.flatnonzero(found.dropped)]
    test = scoring.test_scores(data, found.theta, settings.model.threshold)
    has_baseline = data.classes > 2 and not penalties
    baselines = {name: data.schema.rules[name].levels[0] for name, terms in data.schema.level_terms.items() if terms}
    baselines |= {data.schema.target: str(data.schema.classes[0])} if has_baseline or data.classes == 2 else {}
    details = {
        "answer": _headline(data, penalties, settings.model.firth) + scoring.test_sentence(test),
        "settings": strengths,
        **{name: getattr(found, name).item() for name in ("objective", "residual", "passes")},
        "dropped_terms": dropped,
        "has_baseline": has_baseline,
        "baselines": baselines,
        "test": test,
    }
    covariance = None
    if penalties:
        details["notes"] = ["A penalty biases the coefficients, so there are no standard errors or p-values."]
        if strengths["l1"] and not found.theta[:, 1:].any() and not settings.axes:
            details["notes"] += about_a_null_lasso(data, settings.data.scale, settings.model.class_weight)
        details["log_likelihood"] = float(-found.loss * data.training_weights.sum())
    else:
        inferred, covariance = inference.infer(data, task_of(data, settings), found)
        details |= inferred
    shown = [f"{name}[{level}]" for name, level in baselines.items() if name != data.schema.target or has_baseline]
    details["notes"] = [
        *filter(None, [data.account["dropped_for_gaps"]]),
        *[f"Dropped as constant, or collinear with earlier terms: {listing(dropped)}."] * bool(dropped),
        *[f"Each level or class is compared with its baseline: {listing(shown, MOST_BASELINES)}."] * bool(shown),
        *details["notes"],
        *scoring.about_class_weight(settings.model.class_weight),
    ]
    return Classifier(data.schema, found.theta, settings.model.threshold, details, covariance)


def _headline(data: Dataset, penalties: dict[str, float], is_firth: bool) -> str:
    schema, plain = data.schema, "Firth fit" if is_firth else "Maximum-likelihood fit"
    kind = f"Penalised fit ({show_settings(penalties)})" if penalties else plain
    has_positive = data.classes == 2 and not schema.target_is_probability
    positive = f" = {schema.classes[1]!r}, against {schema.classes[0]!r}," if has_positive else ""
    # Beside held-out rows, "of all those read" would count them as incomplete.
    among = f" of {data.account['rows_read']:,}" * (not len(data.split.validation) and not len(data.split.test))
    of_all = f" complete rows{among}" if data.account["dropped_for_gaps"] else " rows"
    return f"{kind} of {schema.target}{positive} on {data.training_input_rows:,}{of_all}. It converged."
