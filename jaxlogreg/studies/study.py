"""The study that a set of settings asks for, with all that a report needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.data.selection import Arrays
from jaxlogreg.plan.scaling import scaling_of
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results import metrics
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, show
from jaxlogreg.runtime.chunks import Monitor
from jaxlogreg.runtime.design import dense
from jaxlogreg.studies import scoring
from jaxlogreg.studies.bootstrap import Bootstrap, bootstrap_dataset
from jaxlogreg.studies.fit import Fits, Origin, fit_dataset
from jaxlogreg.studies.inputs import Given
from jaxlogreg.studies.paths import CrossValidation, Path, cross_validate_dataset

if TYPE_CHECKING:  # an exact fit does not wait for the modules of gradient descent
    from jaxlogreg.studies.probes.result import Probe
    from jaxlogreg.studies.sweeps.result import Sweep

SCORED_LOGITS = 400_000
DRAWN_ROWS = 1500
DRAWN_ROWS_A_CLASS = 30


@dataclass(frozen=True)
class Scored:
    """The rows that a report's figures judge the model on."""

    name: str
    logits: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    columns: np.ndarray | None  # of the first rows, if there are few enough columns to draw


@dataclass(frozen=True)
class Study:
    data: Dataset
    settings: Settings
    headline: Displayed
    best: Classifier | None = None  # None if no trial is usable
    fits: Fits | None = None
    bootstrap: Bootstrap | None = None
    scored: Scored | None = None
    spreads: Any = None  # each column's standard deviation

    @property
    def sweep(self) -> "Sweep | None":
        return cast("Sweep", self.headline) if self.settings.descent else None

    @property
    def probe(self) -> "Probe | None":
        return cast("Probe", self.headline) if self.settings.is_probe else None

    @property
    def cross_validation(self) -> CrossValidation | None:
        return self.headline if isinstance(self.headline, CrossValidation) else None

    @property
    def trials(self) -> pa.Table:
        if self.probe:
            return self.probe.trials
        return self.fits.trials if self.fits else self.sweep and self.sweep.gaps

    @property
    def history(self) -> pa.Table | None:
        return self.fits.history if self.fits else self.sweep and self.sweep.history

    @property
    def critical_rate(self) -> float | None:
        """That of the best-ranked trial of full-batch plain sgd."""
        if not self.sweep:
            return None
        rates = (self.sweep.optimum.critical_rates[candidate.trials[0]] for candidate in self.sweep.ranking.order)
        return next((float(rate) for rate in rates if np.isfinite(rate)), None)

    @property
    def notes(self) -> list[str]:
        notes = self.headline.notes
        if self.sweep:
            if self.best and np.isfinite(gap := self.sweep.final_gaps[self.sweep.best_trial]):
                minimum = self.sweep.optimum.objective[self.sweep.best_trial]
                saved = "The best seed of the chosen setting" if self.sweep.findings.has_seeds else "The chosen trial"
                notes.append(f"{saved} ended {gap:.2g} above the exact minimum of its objective, {show(minimum)}.")
            if self.critical_rate:
                notes.append(f"The critical rate of full-batch sgd, 2/λmax, is {show(self.critical_rate)}.")
        elif self.best and self.best is not self.headline and not self.probe:
            notes += self.best.notes
        return notes + (self.bootstrap.notes if self.bootstrap else [])


def conduct_probe(settings: Settings, monitor: Monitor) -> Study:
    """`conduct`, for a study that reads its sets of features as it goes."""
    from jaxlogreg.studies.probes.verb import probe_given

    return _of_probe(probe_given(settings.data.source, Given(settings, Arrays(), {}), monitor))


def conduct(data: Dataset, settings: Settings, monitor: Monitor) -> Study:
    """Do all the work that needs the rows, since in a run of several processes all must take part in it."""
    if settings.descent:
        from jaxlogreg.studies.sweeps.verb import sweep_dataset

        return _of_sweep(sweep_dataset(data, settings, monitor))
    headline: Displayed
    if settings.axes:
        headline = validation = cross_validate_dataset(data, settings, monitor)
        best, fits, fitted = validation.best, validation.origin.fits, validation.origin.data
    else:
        best, fits = fit_dataset(data, settings)
        headline, fitted = best, data
    # The replicates are of the rows that `best` was fitted to, which include any validation rows that chose it.
    bootstrap = bootstrap_dataset(fitted, settings, best, monitor) if settings.model.bootstrap else None
    fits = bootstrap.fits if bootstrap and not settings.axes else fits
    return _of_exact_fits(Origin(data, settings, fits), headline, best, bootstrap)


def study_of(result: Displayed) -> Study | None:
    """The study behind a result from Python, or None if it has no data behind it."""
    from jaxlogreg.studies.probes.result import Probe
    from jaxlogreg.studies.sweeps.result import Sweep

    source = result if isinstance(result, Sweep | Probe) else getattr(result, "origin", None)
    if source is None:
        return None
    with source.data.checksum.intact():
        if isinstance(result, Probe):
            return _of_probe(result)
        return _of_sweep(result) if isinstance(result, Sweep) else _of_result(result)


def _of_probe(probe: "Probe") -> Study:
    if probe.best_index is None:
        return Study(probe.data, probe.settings, probe)
    data = probe.data
    return Study(data, probe.settings, probe, probe.best, scored=_score(data, probe.best), spreads=_spreads(data))


def _of_result(result: Displayed) -> Study | None:
    match result:
        case Bootstrap():
            return _of_exact_fits(result.origin, result.model, result.model, result)
        case CrossValidation():
            return _of_exact_fits(result.origin, result, result.best)
        case Path():
            data = result.origin.data
            return Study(data, result.origin.settings, result, fits=result.origin.fits, spreads=_spreads(data))
        case Classifier(origin=Origin() as origin):
            return _of_exact_fits(origin, result, result)
    return None


def _of_sweep(sweep: "Sweep") -> Study:
    if not sweep.usable:
        return Study(sweep.data, sweep.settings, sweep)
    return Study(
        sweep.data,
        sweep.settings,
        sweep,
        sweep.best,
        scored=_score(sweep.data, sweep.best),
        spreads=_spreads(sweep.data),
    )


def _of_exact_fits(origin: Origin, headline: Displayed, best: Classifier, bootstrap: Bootstrap | None = None) -> Study:
    data = origin.data
    return Study(data, origin.settings, headline, best, origin.fits, bootstrap, _score(data, best), _spreads(data))


def _spreads(data: Dataset) -> np.ndarray:
    return np.asarray(scaling_of(data.design, data.training_weights[None], "standard").unit[0])


def _score(data: Dataset, model: Classifier) -> Scored:
    part = "test" if len(data.split.test) else "training"
    among = data.split.test if part == "test" else data.split.train
    rows = np.random.default_rng(0).permutation(among)[: SCORED_LOGITS // len(model.theta)]
    is_drawable = data.design.width in (1, 2) and data.offset is None
    is_drawn = _sample_of_every_class(data.y[rows]) if is_drawable else np.zeros(len(rows), bool)
    drawn, others = np.sort(rows[is_drawn]), np.sort(rows[~is_drawn])
    order = np.r_[drawn, others]
    linear = np.concatenate([scoring.logits(data, model.theta, each) for each in (drawn, others)])
    places, y, weights = metrics.with_hard_labels(np.arange(len(order)), data.observed.y[order], data.weights[order])
    columns = dense(data.design.take(drawn)).astype(float)[places[places < len(drawn)]] if is_drawable else None
    name = f"{'the' if len(rows) == len(among) else 'a random'} {len(rows):,} {part} rows"
    if np.any(weights != 1):
        name += f", counted as {weights.sum():,.0f} observations" if data.deals_counts else ", with their weights"
    return Scored(name, linear[places], y, weights, columns)


def _sample_of_every_class(y: np.ndarray) -> np.ndarray:
    """Among shuffled rows, the first ones, and the first few of each class so that a rare one is seen."""
    is_drawn = np.arange(len(y)) < DRAWN_ROWS
    for label in np.unique(y):
        is_drawn[np.flatnonzero(y == label)[:DRAWN_ROWS_A_CLASS]] = True
    return is_drawn
