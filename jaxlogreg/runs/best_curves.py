"""The curves of a finished sweep's saved trial, for a comparison."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.errors import InputError
from jaxlogreg.report.comparison import SavedTrial
from jaxlogreg.results.display import show
from jaxlogreg.runs.finished import FinishedRun


def best_curve(run: FinishedRun) -> SavedTrial | None:
    """None unless the run is a sweep that saved a trial."""
    if not run.is_a_sweep or not run.results.get("best"):
        return None
    try:
        return _by_step(run) if "best_trial" in run.results else _by_epoch(run)
    except (AttributeError, KeyError, StopIteration, pa.ArrowException) as error:
        raise InputError(f"The curves in {run.folder} cannot be read ({error!s:.100}). Run it again.") from None


def _by_step(run: FinishedRun) -> SavedTrial:
    rows = run.curves.filter(pc.field("trial") == run.results["best_trial"])
    step, objective, gap = (np.array(rows[name].to_pylist(), float) for name in ("step", "objective", "gap"))
    return SavedTrial(run.name, step, objective, gap)


def _by_epoch(run: FinishedRun) -> SavedTrial:
    """A run of release 0.1 kept only its epochs, and did not record the number of its saved trial."""
    best = run.results["best"]
    number = next(
        row["trial"]
        for row in run.trials.to_pylist()
        if all(show(row[key]) == show(best[key]) or row[key] == best[key] for key in best)
    )
    rows = run.history.filter(pc.field("trial") == number)
    size = best.get("batch_size", run.settings["batch_size"])
    steps_an_epoch = 1 if size == "full" else math.ceil(run.account["split"]["train"] / size)
    objective = np.array(rows["objective"].to_pylist(), float)
    return SavedTrial(run.name, np.asarray(rows["epoch"]) * steps_an_epoch, objective, np.full(len(rows), np.nan))
