"""Paths of penalty strengths, on all training rows or cross-validated."""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.theta import unpack
from jaxlogreg.data import readers, repeats, splitting
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.errors import DataWarning, InputError, listing
from jaxlogreg.exact.task import ExactTask, FitStatus
from jaxlogreg.plan.axes import AUTO
from jaxlogreg.plan.scaling import scaling_of
from jaxlogreg.plan.sections import MAX_TRIALS
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import refuse_large_result
from jaxlogreg.plan.weights import Split, class_totals, deal_counts, stratified_folds, weigh_classes, without_groups
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, show, show_settings
from jaxlogreg.results.metrics import WORDS, as_loss, show_score
from jaxlogreg.runtime.chunks import SILENT, Monitor
from jaxlogreg.runtime.design import Theta
from jaxlogreg.studies import inputs, scoring
from jaxlogreg.studies.fit import Fits, Origin, classifier_of, require_answers, solve_strengths, solve_trials, task_of
from jaxlogreg.studies.null_model import about_a_null_lasso, zeroing_strength

AUTOMATIC_STRENGTHS = 50
PATH_TOL = 1e-9
MAX_FOLDS = 1000
TIED_DIGITS = 14  # of a mean score: equal ones are told apart by their log-loss
NO_GAIN = 1e-3  # of the log-loss


class OverStrengths(Displayed):
    """What a path and its cross-validation share."""

    l1: np.ndarray
    l2: np.ndarray
    intercept: np.ndarray
    origin: Origin
    cautions: list[str]  # which are also warnings

    @property
    def trials(self) -> pa.Table:
        return self.origin.fits.trials

    @property
    def failed(self) -> np.ndarray:
        """For each strength, whether a fit stalled short of its optimum. Its coefficients are then NaN."""
        return np.asarray(np.isnan(self.intercept).reshape(len(self.l1), -1).any(1))

    def about_failures(self) -> list[str]:
        failed = [_strengths(self.l1[at], self.l2[at]) for at in np.flatnonzero(self.failed)]
        note = (
            f"There is no answer at {listing(failed)}: a fit stopped making progress short of its optimum, so its "
            "coefficients are NaN. The other strengths are unaffected. A larger l2 will cure it."
        )
        return [note] if failed else []


Result = TypeVar("Result", bound=OverStrengths)


@dataclass(frozen=True, repr=False)
class Path(OverStrengths):
    """`coef` is (strengths, columns), in the order given."""

    l1: np.ndarray
    l2: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    origin: Origin
    cautions: list[str]
    test: dict[str, np.ndarray]  # by strength

    @property
    def answer(self) -> str:
        return f"Exact fits at {np.sum(~self.failed)} strengths."

    @property
    def notes(self) -> list[str]:
        return self.about_failures() + self.cautions

    def summary(self) -> pa.Table:
        """The trials, with the scores of any test rows."""
        table = self.trials
        for name, values in self.test.items():
            table = table.append_column(f"test_{name}", pa.array(values, from_pandas=True))
        return table


@dataclass(frozen=True, repr=False)
class CrossValidation(OverStrengths):
    """`scores`, of the metric, and `losses` are (strengths, folds). `coef` is (strengths, folds, columns)."""

    l1: np.ndarray
    l2: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    origin: Origin
    cautions: list[str]
    best_index: int  # the best mean score
    simplest_index: int  # the strongest penalty within one standard error of that
    best: Classifier  # both are refitted on all training rows
    simplest: Classifier
    has_drawn_folds: bool  # so that the settings decide them

    @property
    def metric(self) -> str:
        return self.origin.settings.metric

    @property
    def has_folds(self) -> bool:
        """If not, the validation rows were the one fold."""
        return self.scores.shape[1] > 1

    @property
    def answer(self) -> str:
        best, simplest = (_strengths(self.l1[at], self.l2[at]) for at in (self.best_index, self.simplest_index))
        name = f"{'cross-validated' if self.has_folds else 'validation'} {WORDS[self.metric]}"
        score = show_score(self.metric, self.scores[self.best_index].mean())
        minimum = f"Use {best}: its {name}, {score}, is the {'least' if self.metric == 'log_loss' else 'best'}."
        minimum += scoring.test_sentence(self.best.details["test"])
        if not self.has_folds:
            return minimum
        if self.simplest_index == self.best_index:
            return f"{minimum} It is also the strongest penalty within one standard error."
        other = f"The strongest penalty within one standard error is {simplest}"
        if test := self.simplest.details["test"]:
            other += f", whose test log-loss is {show(test['log_loss'])} and accuracy {test['accuracy']:.1%}"
        return f"{minimum} {other}."

    @property
    def notes(self) -> list[str]:
        return self.about_failures() + self.cautions + self._about_the_choice()

    def _about_the_choice(self) -> list[str]:
        edges = [
            name
            for name, axis in (("l1", self.l1), ("l2", self.l2))
            if np.ptp(axis) and axis[self.best_index] in (axis.min() or None, axis.max())
        ]
        if not self.coef.any():  # the cautions say which strengths to try
            return []
        if not self.best.coef.any():
            null = "the intercept alone" if self.best.schema.has_intercept else "equal probabilities"
            return [f"No coefficient survives at the best strength: the columns do no better than {null}."]
        means, weakest = self.losses.mean(1), np.lexsort((self.l2, self.l1))
        if len(means) > 1 and weakest[0] == self.best_index:
            if not self.l1[self.best_index] and not self.l2[self.best_index]:
                return ["The fit with no penalty does best."]
            if means[weakest[1]] >= (1 + NO_GAIN) * means[self.best_index]:
                return ["The weakest penalty does best, and the log-loss is still falling. Try weaker ones."]
            return ["The weakest penalty does best, so a penalty may not be needed. Try weaker ones, or none."]
        return [f"The best {name} is at the edge of the path. A better one may lie beyond it." for name in edges]

    def summary(self) -> pa.Table:
        choice = [
            " and ".join(["minimum"] * (at == self.best_index) + ["one standard error"] * (at == self.simplest_index))
            for at in range(len(self.l1))
        ]
        nonzero = np.where(self.failed, np.nan, (self.coef != 0).reshape(*self.scores.shape, -1).sum(2).mean(1))
        figures = {self.metric: self.scores.mean(1), "std_error": _standard_errors(self.scores)}
        figures |= {"log_loss": self.losses.mean(1), "nonzero": nonzero}
        return pa.table({"l1": self.l1, "l2": self.l2, **figures, "choice": choice})


def path(X: Any, y: Any = None, **settings: Any) -> Path:
    """The minimum that `fit` finds, for each of many penalty strengths, on all rows.

    Args:
        X: An array, a sparse matrix, a data frame, a path, or the name of a built-in set.
        y: The labels, or the name of their column. A built-in set knows its own.
        **settings: Those of `fit`, where `l1` and `l2` may be lists, and one of them "auto". With neither, the
            path is an automatic one of `l2`.

    >>> path("two_clusters", l1=[10.0, 0.01]).coef[0].tolist()  # the stronger lasso keeps no column
    [0.0, 0.0]
    """
    if idle := [key for key in ("folds", "validation", "metric") if settings.get(key) is not None]:
        raise InputError(f"A path has no {idle[0]}, since it chooses nothing. Use cross_validate.")
    data, parsed = inputs.prepare(X, y, _with_an_axis(settings), descent=False)
    fits = solve_strengths(data, _path_task(data, parsed), *_strength_grid(data, parsed))
    (theta,) = _answers(data, parsed, fits, data.training_weights[None]).swapaxes(0, 1)
    origin, cautions = Origin.of(data, parsed, fits), _about_zeros(data, parsed, theta)
    test = {}
    if len(data.split.test):
        scorer = scoring.Scorer.of(data, data.split.test, data.weights)
        figures = scorer.figures(theta, parsed.model.threshold, "log_loss")
        has_failed = np.isnan(theta[:, 0, 0])
        test = {name: np.where(has_failed, np.nan, figures[name]) for name in ("log_loss", "accuracy")}
    return _with_warnings(Path(fits.columns["l1"], fits.columns["l2"], *unpack(theta), origin, cautions, test))


def cross_validate(X: Any, y: Any = None, *, folds: Any = None, **settings: Any) -> CrossValidation:
    """Choose among penalty strengths by their mean score on held-out folds, and refit on all rows.

    Args:
        X: An array, a sparse matrix, a data frame, a path, or the name of a built-in set.
        y: The labels, or the name of their column. A built-in set knows its own.
        folds: The number of stratified folds, or a fold for each row. By default there are 5, unless there are
            validation rows, which are then the one fold.
        **settings: Those of `path`; `validation`; and `metric`, which by default is "log_loss".

    >>> cv = cross_validate("breast_cancer", l2=[1.0, 1e-2], folds=3)
    >>> cv.scores.shape, cv.best_index
    ((2, 3), 1)
    """
    given = readers.column(folds, "folds") if np.ndim(folds) else None
    data, parsed = inputs.prepare(
        X, y, _with_an_axis(settings) | {"folds": None if given is not None else folds}, descent=False
    )
    rows = data.account["rows_read"] - sum(map(len, data.own_rows.values()))
    if given is not None and (len(given) != rows or given.null_count):
        raise InputError(f"folds must give a fold for each of the {rows:,} rows.")
    if given is not None and parsed.data.validation:
        raise InputError("data.folds affects no trial: the validation rows are the one fold. Remove it.")
    own = None if given is None else np.asarray(given).take(data.input_rows, mode="clip")  # no test row has a fold
    if own is not None and data.groups is not None:
        for note in splitting.about_divided_groups([data.groups[own == name] for name in np.unique(own)], "folds"):
            warnings.warn(note, DataWarning, stacklevel=2)
    return _with_warnings(cross_validate_dataset(data, parsed, SILENT, own))


def cross_validate_dataset(
    data: Dataset, settings: Settings, monitor: Monitor, given: np.ndarray | None = None
) -> CrossValidation:
    train, validation, test = data.split
    has_one_fold = len(validation) > 0 and given is None and "folds" not in settings.given
    if has_one_fold:
        names, held_out = np.array([0]), scoring.weights_on(data, validation)[None]
        data = replace(data, split=Split(np.union1d(train, validation), validation[:0], test))
    else:
        names, held_out = _held_out_weights(data, settings, given)
    l1, l2 = _strength_grid(data, settings)
    if len(l1) * len(names) > MAX_TRIALS:
        raise InputError(
            f"{len(l1):,} strengths × {len(names):,} folds is past the limit of {MAX_TRIALS:,} trials. Use fewer."
        )
    weights = data.training_weights - held_out
    for number, label in np.argwhere(class_totals(weights, data.observed.y, data.classes) == 0):
        raise InputError(
            f"All rows of class {data.schema.classes[label]!r} are in fold {names[number]}, which leaves none to "
            "train on. Every class needs rows in two folds: add rows, merge the class, or change the folds."
            + without_groups(data.groups)
        )

    held_out = weigh_classes(held_out, data.y, data.class_weight(settings.model.class_weight))
    found = solve_trials(_path_task(data, settings), weights, Penalty(l1, l2), monitor, held_out=held_out)
    fits = Fits({"l1": l1.repeat(len(names)), "l2": l2.repeat(len(names)), "fold": np.tile(names, len(l1))}, found)
    theta = _answers(data, settings, fits, weights)
    has_failed = np.isnan(theta[..., 0, 0])
    scores = losses = np.where(has_failed, np.nan, found.held_out_loss.reshape(len(l1), -1))
    if settings.metric != "log_loss":
        scores = np.where(has_failed, np.nan, _scores(data, settings, theta, held_out))
    fits.columns.update({"log_loss": losses.ravel(), settings.metric: scores.ravel()})

    solved, errors = np.flatnonzero(~np.isnan(scores).any(1)), as_loss(settings.metric, scores)
    best = int(solved[np.lexsort((losses[solved].mean(1), errors[solved].mean(1).round(TIED_DIGITS)))[0]])
    simplest = simplest_within_one_error(errors, l1, l2, solved) if len(names) > 1 else best
    chosen = np.unique([best, simplest])
    refits = solve_strengths(data, task_of(data, settings), l1[chosen], l2[chosen], start=theta[chosen].mean(1))
    require_answers(data, task_of(data, settings), refits)
    models = [classifier_of(data, settings, refits, int(chosen.searchsorted(at))) for at in (best, simplest)]
    cautions = _about_zeros(data, settings, theta)
    if len(validation) and not has_one_fold:
        cautions.append(
            "The folds divide the training rows, so the validation rows are not used. To use them, leave out folds."
        )
    if data.groups is None and not data.deals_counts and not has_one_fold:
        cautions += repeats.about_repeats(data.design, list(map(np.flatnonzero, held_out)), slice(None), "held-out")
    origin = Origin.of(data, settings, fits)
    return CrossValidation(
        l1, l2, scores, losses, *unpack(theta), origin, cautions, best, simplest, models[0], models[1],
        has_drawn_folds=given is None and not has_one_fold,
    )  # fmt: skip


def _scores(data: Dataset, settings: Settings, theta: Theta, held_out: np.ndarray) -> np.ndarray:
    """The metric (strengths, folds)."""
    metric, by_fold = settings.metric, []
    for own, weights in zip(np.nan_to_num(theta).swapaxes(0, 1), held_out, strict=True):
        scorer = scoring.Scorer.of(data, np.flatnonzero(weights), weights)
        by_fold.append(scorer.figures(own, settings.model.threshold, metric)[metric])
    if np.isnan(by_fold).any():
        raise InputError("A fold's rows are all of one class, so it has no AUC. Use fewer folds, or another metric.")
    return np.column_stack(by_fold)


def _about_zeros(data: Dataset, settings: Settings, theta: Theta) -> list[str]:
    if theta[..., 1:].any() or not any(settings.values("l1")):
        return []
    return about_a_null_lasso(data, settings.data.scale, settings.model.class_weight)


def _answers(data: Dataset, settings: Settings, fits: Fits, weights: np.ndarray) -> Theta:
    """θ for each strength and weighting. A strength at which some fit has stalled gets NaN, and spoils no other."""
    has_stalled = (fits.found.status != FitStatus.CONVERGED).reshape(-1, len(weights)).any(1)
    require_answers(data, task_of(data, settings), fits, weights, may_stall=not has_stalled.all())
    theta = fits.found.theta.reshape(len(has_stalled), len(weights), *fits.found.theta.shape[1:])
    theta[has_stalled] = np.nan
    return theta


def _with_warnings(result: Result) -> Result:
    for note in result.about_failures() + result.cautions:
        warnings.warn(note, DataWarning, stacklevel=3)
    return result


def simplest_within_one_error(scores: np.ndarray, l1: np.ndarray, l2: np.ndarray, among: np.ndarray) -> int:
    """Of the strengths `among`, the strongest whose mean score is within one standard error of their least."""
    means, errors = scores[among].mean(1), _standard_errors(scores[among])
    close = among[means <= means.min() + errors[means.argmin()]]
    return int(close[np.lexsort((l2[close], l1[close]))[-1]])


def _held_out_weights(data: Dataset, settings: Settings, given: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The folds' names, and the weight (folds, rows) that each holds out: whole rows, or a share of each count."""
    rows, folds, seed = data.split.train, settings.data.folds, settings.data.split_seed
    names = np.arange(folds) if given is None else np.unique(given[rows])
    if len(names) > MAX_FOLDS:
        raise InputError(f"{len(names):,} folds is past the limit of {MAX_FOLDS:,} folds. Use fewer.")
    refuse_large_result(len(names) * len(data.y), "row weights")
    if given is None and data.deals_counts:
        dealt = deal_counts(data.training_weights, data.y, np.full(folds, 1 / folds), seed)
        if not dealt.any(1).all():
            raise InputError(f"{dealt.sum():.0f} observations cannot make {folds} folds. Lower data.folds.")
        return names, dealt
    fold = stratified_folds(data.y[rows], folds, seed, data.groups_of(rows)) if given is None else given[rows]
    return names, np.array([scoring.weights_on(data, rows[fold == name]) for name in names])


def _standard_errors(scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        return np.full(len(scores), np.nan)
    return scores.std(1, ddof=1) / np.sqrt(scores.shape[1])


def _strengths(l1: float, l2: float) -> str:
    return show_settings({name: value for name, value in (("l1", l1), ("l2", l2)) if value} or {"l2": 0})


def _with_an_axis(keys: dict[str, Any]) -> dict[str, Any]:
    """With no strengths, an automatic ridge path. A lone strength is a path of one."""
    if keys.get("bootstrap"):
        raise InputError("Choose the strengths first, then pass them to bootstrap.")
    named = {key: keys[key] for key in ("l1", "l2") if keys.get(key) is not None} or {"l2": AUTO}
    return keys | {key: [value] if np.isscalar(value) and value != AUTO else value for key, value in named.items()}


def _path_task(data: Dataset, settings: Settings) -> ExactTask:
    return replace(task_of(data, settings), tol=settings.model.tol or PATH_TOL)


def _strength_grid(data: Dataset, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    keys = [*settings.axes, *(key for key in ("l1", "l2") if key not in settings.axes)]
    axes = [_automatic(data, settings, key) if settings.values(key) == [AUTO] else settings.values(key) for key in keys]
    columns = dict(zip(keys, np.array(list(itertools.product(*axes))).T, strict=True))
    return columns["l1"], columns["l2"]


def _automatic(data: Dataset, settings: Settings, key: str) -> np.ndarray:
    """Strengths from strong to weak. A lasso path begins where every coefficient has just become zero."""
    design, weights = data.design, data.training_weights[None]
    if key == "l2":
        unit = scaling_of(design, weights, settings.data.scale).unit[0]
        variances = (scaling_of(design, weights, "standard").unit[0] / unit) ** 2
        return np.geomspace(10 * variances.max(), 1e-6 * np.median(variances), AUTOMATIC_STRENGTHS)
    largest = zeroing_strength(data, settings.data.scale, settings.model.class_weight) or 1.0
    least = 1e-2 if design.width > data.training_input_rows else 1e-3
    return largest * (1 + 1e-9) * np.geomspace(1, least, AUTOMATIC_STRENGTHS)
