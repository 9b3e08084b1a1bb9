"""The bootstrap: each replicate is a trial whose row weights are counts."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.core.penalties import Penalty
from jaxlogreg.core.theta import unpack
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.errors import InputError
from jaxlogreg.exact import engine
from jaxlogreg.exact.task import ExactTrials, FitStatus
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import refuse_large_result
from jaxlogreg.plan.weights import class_totals, resample
from jaxlogreg.results.classifier import Classifier, odds_ratios
from jaxlogreg.results.display import Displayed
from jaxlogreg.runtime import chunks
from jaxlogreg.runtime.chunks import SILENT, Chunk, Monitor, Tick
from jaxlogreg.studies import inputs
from jaxlogreg.studies.fit import Fits, Origin, fit_dataset, task_of

COUNTS_AT_ONCE = 2**24
REPLICATES_AT_ONCE = 2048


@dataclass(frozen=True, repr=False)
class Bootstrap(Displayed):
    """`coef` is (replicates, columns), with NaN for a replicate that has no finite estimate."""

    model: Classifier  # the fit to the data itself
    origin: Origin

    @property
    def fits(self) -> Fits:
        return self.origin.fits

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.origin.data.weights[self.origin.data.split.train])

    @property
    def failed(self) -> np.ndarray:
        return np.asarray(self.fits.found.status != FitStatus.CONVERGED)

    @property
    def coef(self) -> np.ndarray:
        return unpack(self.fits.found.theta).coef

    @property
    def intercept(self) -> np.ndarray:
        return np.asarray(unpack(self.fits.found.theta).intercept)

    @property
    def trials(self) -> pa.Table:
        return self.fits.trials

    def intervals(self, level: float = 0.95) -> np.ndarray:
        """Percentile bounds (2, outputs, terms), over the replicates that have an estimate.

        Args:
            level: The share of the replicates that lies between the bounds.

        >>> bootstrap("two_clusters", replicates=20).intervals(0.9).shape  # the intercept and two columns
        (2, 1, 3)
        """
        if self.failed.all():
            return np.full((2, *self.model.theta.shape), np.nan)
        return np.quantile(self.fits.found.theta[~self.failed], [(1 - level) / 2, (1 + level) / 2], axis=0)

    def summary(self) -> pa.Table:
        lower, upper = self.intervals()
        return self.model.table(
            coefficient=self.model.theta, lower=lower, upper=upper, **odds_ratios(self.model.theta, lower, upper)
        )

    @property
    def answer(self) -> str:
        if self.failed.all():
            return f"There are no intervals: none of the {len(self.failed):,} bootstrap replicates has an estimate."
        return f"95% percentile intervals from {np.sum(~self.failed):,} of {len(self.failed):,} bootstrap replicates."

    @property
    def notes(self) -> list[str]:
        stalled = np.sum(self.fits.found.status == FitStatus.UNCONVERGED)
        notes = []
        if infinite := self.failed.sum() - stalled:
            notes.append(
                f"{infinite:,} replicates have no finite estimate: their rows are separated, or lack a class or a "
                "level. Leaving them out makes the intervals too narrow; --firth or --l2 keeps most of them."
            )
        if stalled:
            notes.append(f"{stalled:,} replicates did not converge, and are left out. A larger --l2 will cure that.")
        drawn = (
            "The row weights are counts, so the observations that they count were resampled."
            if self.origin.data.deals_counts
            else "Rows were resampled, each with its weight."
        )
        if self.origin.data.groups is not None:
            return [*notes, "Whole groups were resampled."]
        return notes + [drawn] * bool(np.any(self.weights != 1))


def bootstrap(X: Any, y: Any = None, *, replicates: int = 1000, **settings: Any) -> Bootstrap:
    """Refit on resamples of the rows. Each is a `fit` whose row weights count how often the row was drawn.

    Args:
        X: An array, a sparse matrix, a data frame, a path, or the name of a built-in set.
        y: The labels, or the name of their column. A built-in set knows its own.
        replicates: The number of resamples.
        **settings: Those of `fit`, and `seed`.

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
    refuse_large_result(count * model.theta.size, "coefficients")

    def run(replicates: range, tick: Tick) -> ExactTrials:
        weights = resample(data.training_weights, settings.top.seed, replicates, data.groups, data.deals_counts)
        found = engine.solve(task, weights, Penalty(np.array([l1]), np.array([l2])), SILENT, start=model.theta[None])
        found.status[found.dropped.sum(1) > len(model.dropped_terms)] = FitStatus.UNIDENTIFIED
        if l1 or l2:  # no penalty holds the intercept of a class that was not drawn
            found.status[~class_totals(weights, data.observed.y, data.classes).all(1)] = FitStatus.SEPARATED
        found.theta[found.status != FitStatus.CONVERGED] = np.nan
        return found

    size = max(1, min(COUNTS_AT_ONCE // len(data.y), REPLICATES_AT_ONCE))
    parts = [range(start, min(start + size, count)) for start in range(0, count, size)]
    work = [Chunk(f"replicates-{part.start}-{len(part)}", len(part) / count, partial(run, part)) for part in parts]
    found = chunks.run_chunks(work, ExactTrials, monitor, collective=True)
    return Bootstrap(model, Origin.of(data, settings, Fits({"replicate": np.arange(count)}, found)))
