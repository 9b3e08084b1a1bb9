"""From a trained sweep to all that its result says. After this, nothing needs the user's rows."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from jaxlogreg.descent.task import dtype_of
from jaxlogreg.plan.trials import grouped
from jaxlogreg.studies import scoring
from jaxlogreg.studies.null_model import about_a_null_lasso
from jaxlogreg.studies.sweeps import curves, rates, status, tables
from jaxlogreg.studies.sweeps.choice import Chooser
from jaxlogreg.studies.sweeps.curves import Curves
from jaxlogreg.studies.sweeps.held_out import HeldOutScorer, held_out_score
from jaxlogreg.studies.sweeps.optimum import OBJECTIVE_KEYS, ROUNDING, Optimum, find_optimum
from jaxlogreg.studies.sweeps.ranking import Candidate, Ranking, Reason, lines_of
from jaxlogreg.studies.sweeps.rates import RateAdvice
from jaxlogreg.studies.sweeps.status import Evidence
from jaxlogreg.studies.sweeps.training import TrainedSweep

SUBTRACTED_GAP = {"float32": 1e-4, "float64": 1e-6}  # of the minimum: a smaller one loses its digits by subtraction


@dataclass(frozen=True)
class Saved:
    """The trial that a sweep keeps."""

    trial: int
    test: dict[str, Any] | None
    exact_test: dict[str, Any] | None  # the scores of its objective's minimum
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Arrays and lists have an entry for each trial."""

    finals: dict[str, np.ndarray]  # the scores of its answer. Those of training cover all its rows.
    optimum: Optimum
    final_gaps: np.ndarray  # NaN where there is no minimum
    late_gaps: np.ndarray
    statuses: list[str]
    measured: Curves
    ranking: Ranking
    advice: list[RateAdvice]
    by_optimizer: dict[str, RateAdvice]
    saved: Saved | None


def analyse(run: TrainedSweep) -> Analysis:
    keys = [key for key in tables.shown_keys(run.settings) if key != "seed"]
    seeds = grouped(run.trials, keys)
    values = [{key: run.trials[first][key] for key in keys} for first, *_ in seeds]
    lines = lines_of(values)

    finals = tables.final_scores(run.data, run.trained)
    optimum = find_optimum(run, finals)
    gaps = _final_gaps(run, optimum, finals["objective"])
    measured = _curves(run, optimum, finals["objective"])
    ends = np.concatenate([seeds[number] for line in lines for number in (line[0], line[-1])])
    heights = measured.heights(is_averaged=np.isin(np.arange(len(run.trials)), ends))
    evidence = status.evidence_of(run, optimum, heights, gaps, finals["objective"])
    scorer, of_settings = HeldOutScorer(run, seeds, finals), evidence.by_setting(seeds)
    is_separated = optimum.is_separated[[own[0] for own in seeds]]
    is_too_large = status.too_large(
        of_settings, lines, is_separated, None if run.settings.select == "objective" else scorer
    )
    setting_of_trial = np.empty(len(run.trials), int)
    for number, own in enumerate(seeds):
        setting_of_trial[own] = number

    candidates = _candidates(run, optimum, finals, values, seeds, evidence, is_too_large)
    chooser = _chooser(run, candidates, measured, scorer)
    ranking, advice = chooser.ranking(), rates.advise(chooser)
    return Analysis(
        finals=finals,
        optimum=optimum,
        final_gaps=gaps,
        late_gaps=np.where(np.isnan(gaps), np.nan, np.nan_to_num(evidence.heights.late, nan=np.inf, posinf=np.inf)),
        statuses=evidence.labels(is_too_large[setting_of_trial]),
        measured=measured,
        ranking=ranking,
        advice=advice,
        by_optimizer=rates.advice_by_optimizer(chooser, advice),
        saved=_saved(run, chooser, ranking, evidence, optimum, finals),
    )


def _final_gaps(run: TrainedSweep, optimum: Optimum, objectives: np.ndarray) -> np.ndarray:
    """The gap of each trial's answer on all training rows."""
    gaps = objectives - optimum.objective
    least = np.array([SUBTRACTED_GAP[dtype_of(trial)] for trial in run.trials])
    near = np.flatnonzero(gaps < least * optimum.objective)
    is_small = run.curve_size >= len(run.data.split.train)  # and so shares the kernel of its curves
    gaps[near] = curves.measure(run.evaluator, run.trials, optimum, run.trained.points[near], near, is_small).height
    # A trial that overflowed in its first epoch has only its start for an answer, and that is no result.
    return np.where((run.trained.kept_epoch == 0) & ~np.isnan(optimum.objective), np.inf, gaps)


def _curves(run: TrainedSweep, optimum: Optimum, objectives: np.ndarray) -> Curves:
    lowest = int(np.nan_to_num(objectives, nan=np.inf).argmin())
    minimum = optimum.minima[lowest]
    point = minimum.minimiser.point if minimum else run.trained.points[lowest]
    evaluator = curves.on_importance_sample(run.evaluator, run.curve_size, run.trials[lowest], point)
    return Curves(evaluator, run.trials, run.trained, optimum)


def _candidates(
    run: TrainedSweep,
    optimum: Optimum,
    finals: dict[str, np.ndarray],
    values: list[dict[str, Any]],
    seeds: list[list[int]],
    of_trials: Evidence,
    is_too_large: np.ndarray,
) -> list[Candidate]:
    """`values`, `seeds` and `is_too_large` have an entry for each setting."""
    evidence = of_trials.by_setting(seeds)
    labels, late_of_trials = evidence.labels(is_too_large), of_trials.heights.late
    firsts, is_noisy = [own[0] for own in seeds], evidence.is_noisy
    accuracies, of_training = (
        status.mean_over(seeds, each) for each in (held_out_score(finals, "accuracy"), finals["train_accuracy"])
    )
    minima = optimum.objective[firsts]
    rounding = np.nan_to_num(minima * [ROUNDING[dtype_of(run.trials[first])] for first in firsts], nan=-np.inf)
    late, end = np.maximum([evidence.heights.late, evidence.answer], rounding)
    return [
        Candidate(
            number=number,
            values=values[number],
            trials=seeds[number],
            status=labels[number],
            objective_key=tuple(run.trials[first][key] for key in OBJECTIVE_KEYS),
            minimum=float(minima[number]),
            start=float(evidence.heights.start[number]),
            late=float(late[number]),
            late_range=_range(np.maximum(late_of_trials[seeds[number]], rounding[number])),
            end=float(end[number]),
            accuracy=float(accuracies[number]),
            is_separated=bool(optimum.is_separated[first]),
            separates=bool(optimum.is_separated[first] and of_training[number] == 1),
            is_noisy=bool(is_noisy[number]),
        )
        for number, first in enumerate(firsts)
    ]


def _range(values: np.ndarray) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _chooser(run: TrainedSweep, candidates: list[Candidate], measured: Curves, scorer: HeldOutScorer) -> Chooser:
    @cache
    def steps_to_target(candidate: Candidate) -> float:
        if np.isnan(candidate.minimum):
            return np.inf
        steps = np.sort(np.nan_to_num(measured.steps_to_target(candidate.trials), nan=np.inf))
        return float(steps[(len(steps) - 1) // 2])

    return Chooser(
        candidates=candidates,
        select=run.settings.select,
        target_gap=run.settings.train.target_gap,
        has_held_out_rows=bool(len(run.data.split.validation)),
        beats_guessing=scorer.beats_guessing,
        held_out=lambda: scorer.by_metric,
        steps_to_target=steps_to_target,
    )


def _saved(
    run: TrainedSweep,
    chooser: Chooser,
    ranking: Ranking,
    evidence: Evidence,
    optimum: Optimum,
    finals: dict[str, np.ndarray],
) -> Saved | None:
    """The best seed of the chosen setting, and the one look at the test rows."""
    if ranking.best is None:
        return None
    is_by_height = chooser.reason_within(ranking.best) is not Reason.HELD_OUT and not ranking.overfitted
    scores = evidence.answer if is_by_height else held_out_score(finals, "loss")
    number = min(ranking.best.trials, key=scores.__getitem__)
    trial = run.trials[number]
    theta = run.task.to_theta(run.trained.points[number])
    minimum = optimum.minima[number]
    notes = scoring.about_class_weight(trial["class_weight"])
    if trial["l1"] and not theta[:, 1:].any():
        notes += about_a_null_lasso(run.data, run.settings.data.scale, trial["class_weight"])
    exact_test = scoring.test_scores(run.data, minimum.theta, trial["threshold"]) if minimum else None
    return Saved(number, scoring.test_scores(run.data, theta, trial["threshold"]), exact_test, notes)
