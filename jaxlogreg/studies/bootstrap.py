"""The bootstrap: each replicate is a trial whose row weights are counts."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg import chunks
from jaxlogreg.chunks import SILENT, Arrays, Chunk, Monitor, Tick
from jaxlogreg.classifier import Classifier, split_terms
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.display import Displayed
from jaxlogreg.errors import InputError
from jaxlogreg.exact import engine
from jaxlogreg.exact.problem import Outcome
from jaxlogreg.settings import Settings
from jaxlogreg.studies import inputs
from jaxlogreg.studies.fit import Fits, fit_dataset, task_of
from jaxlogreg.trials import are_counts, class_totals, refuse_large_result, resample

COUNTS_AT_ONCE = 2**24


@dataclass(frozen=True, repr=False)
class Bootstrap(Displayed):
    """`coef` is (replicates, columns), with NaN for a replicate that has no finite estimate."""

    model: Classifier  # the fit to the data itself
    fits: Fits
    weights: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        return np.asarray(self.fits.arrays["outcome"] != Outcome.CONVERGED)

    @property
    def coef(self) -> np.ndarray:
        return split_terms(self.fits.arrays["terms"])[0]

    @property
    def intercept(self) -> np.ndarray:
        return np.asarray(split_terms(self.fits.arrays["terms"])[1])

    @property
    def trials(self) -> pa.Table:
        return self.fits.trials

    def intervals(self, level: float = 0.95) -> np.ndarray:
        """Percentile bounds (2, outputs, terms), over the replicates that have an estimate."""
        if self.failed.all():
            return np.full((2, *self.model.values.shape), np.nan)
        return np.quantile(self.fits.arrays["terms"][~self.failed], [(1 - level) / 2, (1 + level) / 2], axis=0)

    def summary(self) -> pa.Table:
        lower, upper = self.intervals()
        return self.model.table(coefficient=self.model.values, lower=lower, upper=upper)

    @property
    def answer(self) -> str:
        return f"95% percentile intervals from {np.sum(~self.failed):,} of {len(self.failed):,} bootstrap replicates."

    @property
    def notes(self) -> list[str]:
        note = (
            f"{self.failed.sum():,} replicates have no finite estimate: their rows are separated, or lack a class or "
            "a level. Leaving them out makes the intervals too narrow; --firth or --l2 keeps most of them."
        )
        drawn = (
            "The row weights are whole numbers, so the observations that they count were resampled."
            if are_counts(self.weights)
            else "The row weights are not whole numbers, so rows were resampled, each with its weight."
        )
        return [note] * bool(self.failed.any()) + [drawn] * bool(np.any(self.weights != 1))


def bootstrap(X: Any, y: Any = None, *, replicates: int = 1000, **settings: Any) -> Bootstrap:
    """Refit on `replicates` resamples of the rows.

    >>> bootstrap("two_clusters", replicates=20).coef.shape
    (20, 2)
    """
    data, parsed = inputs.prepare(X, y, {"bootstrap": replicates} | settings, descent=False)
    if parsed.axes or not parsed.model.bootstrap:
        raise InputError("bootstrap takes at least one replicate, and one value each of l1 and l2.")
    return bootstrap_dataset(data, parsed, fit_dataset(data, parsed)[0], SILENT)


def bootstrap_dataset(data: Dataset, settings: Settings, model: Classifier, monitor: Monitor) -> Bootstrap:
    """Replicates of `model`, at its own strengths."""
    task, count = task_of(data, settings), settings.model.bootstrap
    l1, l2 = (model.details["settings"][name] for name in ("l1", "l2"))
    refuse_large_result(count * model.values.size, "coefficients")

    def run(replicates: range, tick: Tick) -> Arrays:
        weights = resample(data.training_weights, settings.top.seed, replicates)
        ones = np.ones(len(weights))
        arrays = engine.solve(task, weights, np.arange(len(weights)), l1 * ones, l2 * ones, SILENT)
        arrays["outcome"][arrays["dropped"].sum(1) > len(model.dropped_terms)] = Outcome.UNIDENTIFIED
        if l1 or l2:  # no penalty holds the intercept of a class that was not drawn
            arrays["outcome"][~class_totals(weights, data.y, data.classes).all(1)] = Outcome.SEPARATED
        arrays["terms"][arrays["outcome"] != Outcome.CONVERGED] = np.nan
        return arrays

    size = max(1, min(COUNTS_AT_ONCE // len(data.y), engine.chunk_size(task, bool(l1 or l2)), 2048))
    parts = [range(start, min(start + size, count)) for start in range(0, count, size)]
    work = [Chunk(f"bootstrap-{part.start}", len(part) / count, partial(run, part)) for part in parts]
    arrays = chunks.join(chunks.run_chunks(work, monitor, collective=True))
    return Bootstrap(model, Fits({"replicate": np.arange(count)}, arrays), data.weights[data.split.train])
