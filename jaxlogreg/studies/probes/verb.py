"""From features and labels to finished probes."""

import itertools
import warnings
from functools import partial
from typing import Any

import numpy as np

from jaxlogreg.errors import ConvergenceError, DataWarning, InputError
from jaxlogreg.exact.task import FitStatus, Ridges
from jaxlogreg.plan.sections import MAX_TRIALS
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import refuse_large_result
from jaxlogreg.results import metrics
from jaxlogreg.runtime.chunks import Monitor
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.runtime.progress import Progress, listening
from jaxlogreg.runtime.threads import in_threads
from jaxlogreg.studies import inputs
from jaxlogreg.studies.inputs import Given
from jaxlogreg.studies.probes import search, trials
from jaxlogreg.studies.probes.features import Features, feature_sets
from jaxlogreg.studies.probes.result import Curve, Fitted, Probe, best_of
from jaxlogreg.studies.probes.trials import Trial

FINAL_GAP = 9.9e-4  # of the objective, and so under 0.1% of its minimum


def probe(X: Any, y: Any = None, *, progress: Progress = False, **settings: Any) -> Probe:
    """A linear probe: choose `l2` on validation rows, refit on those and the training rows, and score the test rows.

    Args:
        X: Any source that `fit` takes, or {name: matrix} for several sets of features, such as layers. In a table,
            each vector column is such a set.
        y: The labels, or the name of their column. Several targets are {name: labels}, a list of columns, or a
            (rows, targets) matrix.
        progress: True for a bar, or a function that is given `trials` at the end.
        **settings: Those of docs/probes.md. The common ones are `test` and `validation`, each a share, a path or a
            pair (X, y); `l2`, by default "auto"; `metric`; `normalize`; and `shots` and `repeats`, for few-shot draws.

    >>> result = probe("breast_cancer", scale="standard", shots=[2, 16], repeats=3, l2=0.1)
    >>> len(result.models), result.summary()["shots"].to_pylist()
    (6, [2, 16])
    """
    said: list[str] = []
    given = inputs.parse(X, y, settings, descent=False, is_probe=True)
    with listening(progress) as listener:
        result = probe_given(X, given, Monitor(listener._replace(on_data=lambda facts: said.extend(facts["notes"]))))
        if listener.on_trials:
            listener.on_trials(result.trials)
    for note in dict.fromkeys(said):
        warnings.warn(note, DataWarning, stacklevel=2)
    return result


def probe_given(X: Any, given: Given, monitor: Monitor) -> Probe:
    """The monitor's listener is given the account of each set of features."""
    settings, (count, sets) = given.settings, feature_sets(X, given)
    fitted: list[Fitted] = []
    for features in sets:
        wanted = trials.trials_of(len(features.schemas), settings)
        _refuse_impossible(features, wanted, count, settings)
        features.data.account["sets_of_features"] = count
        monitor.listener.on_data(features.data.account)
        by_trial: dict[Trial, Fitted] = {}
        for alike in trials.by_kind(features, wanted):
            work = partial(_fit, features, settings, monitor, 1 / (count * len(wanted)))
            found = itertools.chain(
                *in_threads(work, trials.sharing_passes(features, alike), _threads(features, alike))
            )
            by_trial.update(
                zip(alike, _tested(features, alike, list(found), settings, count * len(wanted) == 1), strict=True)
            )
        fitted += (by_trial[trial] for trial in wanted)
        # Only the data of the model that the report draws are kept.
        if (place := (best_of(fitted, settings.metric) or 0) - (len(fitted) - len(wanted))) >= 0:
            data = features.of_target(wanted[place].target)
    return Probe(fitted, data.off_the_device(), settings, trials.about_small_classes(features, wanted))


def _threads(features: Features, alike: list[Trial]) -> int:
    """XLA runs a draw's small kernels on one core. Processes must exchange their sums in one order."""
    return Placement.current().threads if alike[0].shots and not features.data.design.is_shared else 1


def _refuse_impossible(features: Features, wanted: list[Trial], sets: int, settings: Settings) -> None:
    if sets * len(wanted) > MAX_TRIALS:
        raise InputError(f"That makes {sets * len(wanted):,} probes; the limit is {MAX_TRIALS:,}. Use fewer.")
    outputs = sum(len(features.schemas[trial.target].classes) for trial in wanted)
    refuse_large_result(sets * outputs * (features.data.design.width + 1), "coefficients")
    if settings.chooses_a_strength and not len(features.data.split.validation):
        raise InputError("There are no validation rows on which to choose l2. Hold some out, or give l2 one value.")
    if "seed" in settings.given and settings.top.seed and not any(trial.shots for trial in wanted):
        raise InputError("seed affects no trial: without shots, nothing is drawn. For another split, use split_seed.")


def _fit(features: Features, settings: Settings, monitor: Monitor, share: float, members: list[Trial]) -> list[Fitted]:
    """One batch, of which each trial is a `share` of all the work."""

    def on_progress(fraction: float) -> None:
        monitor.advance(fraction * share * len(members))

    batch = trials.batch_of(features, members, settings)
    grid, places = search.strengths(batch, settings), np.arange(len(members))
    searched = batch.validation and search.search(batch, grid, settings, on_progress)
    l2 = grid[searched.best if searched else 0, places]
    ridges = Ridges(l2, np.full(len(l2), 0.0 if settings.model.tol else FINAL_GAP))
    found = batch.fit(batch.final_weights, ridges, searched.theta if searched else None)
    for at in np.flatnonzero(found.status != FitStatus.CONVERGED):
        raise ConvergenceError(
            f"The probe of {features.schemas[members[at].target].target!r} on {features.name!r} stopped making "
            f"progress short of its optimum, at l2 = {l2[at]:.3g}.",
            "Give larger values of l2, or set scale = 'standard'.",
        )
    if not searched:
        on_progress(1)
    return [
        Fitted(
            features=features.name,
            schema=features.schemas[trial.target],
            shots=trial.shots,
            repeat=trial.repeat,
            rows=batch.sizes[at],
            weight=float(batch.totals[at]),
            l2=float(l2[at]),
            theta=found.theta[at],
            objective=float(found.objective[at]),
            gap=float(found.gap[at]),
            residual=float(found.residual[at]),
            passes=int(found.passes[at]),
            curve=Curve.of(searched, at) if searched else None,
        )
        for at, trial in enumerate(members)
    ]


def _tested(
    features: Features, alike: list[Trial], fitted: list[Fitted], settings: Settings, is_alone: bool
) -> list[Fitted]:
    """The one look at the test rows. An AUC of many classes takes longer than a fit, so many models do without it."""
    if not (scorer := trials.scorer_of(features, alike, "test")):
        return fitted
    with_auc = (
        scorer.classes == 2
        or settings.metric == "auc"
        or (is_alone and scorer.classes <= metrics.MOST_COMPARED_CLASSES)
    )
    tests = scorer.scores(np.array([each.theta for each in fitted]), settings.model.threshold, with_auc)
    return [each._replace(test=test) for each, test in zip(fitted, tests, strict=True)]
