"""From data and settings to a trained sweep."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.core.plan import power_of_two_under
from jaxlogreg.core.theta import outputs_of, pack
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.descent import budget
from jaxlogreg.descent.budget import Budget
from jaxlogreg.descent.task import SCORES
from jaxlogreg.errors import InputError
from jaxlogreg.model import Params
from jaxlogreg.plan.sections import MAX_EPOCHS
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import Trial, grid, refuse_large_result
from jaxlogreg.runtime.chunks import Monitor
from jaxlogreg.runtime.design import Theta
from jaxlogreg.runtime.exhaustion import explaining_exhaustion
from jaxlogreg.runtime.progress import Progress, listening
from jaxlogreg.studies import inputs
from jaxlogreg.studies.sweeps import analysis, dry_run, training
from jaxlogreg.studies.sweeps.result import Sweep

WIDE = 4096  # columns
COLUMNS_AN_ENTRY = 4  # of a batch
FEWEST_STEPS = 16  # in an epoch


def sweep(
    X: Any,
    y: Any = None,
    *,
    start: Any = None,
    keep_trajectory: bool = False,
    progress: Progress = False,
    **settings: Any,
) -> Sweep:
    """Train by gradient descent, one trial for each combination of the settings that are lists, and choose the best.

    With plain descent, a step is w ← w − learning_rate·(mean((h − y)·x) + l2·w) over a minibatch.

    Args:
        X: An array, a sparse matrix, a data frame, a path, or the name of a built-in set.
        y: The labels, or the name of their column. A built-in set knows its own.
        start: A pair (coef, intercept) in the units of X, in place of `init`.
        keep_trajectory: Whether to keep the parameters after every epoch.
        progress: True for a bar, or a function that is given the rows of `trials` of each chunk as it finishes.
        **settings: Any of docs/settings.md. The common ones are `learning_rate`; `optimizer`, a name from optax or
            a function of the rate; `batch_size`; `epochs` or `steps`; `l2`; and `seed`. With `grids=[{…}, {…}]`,
            each dictionary is a grid of its own, and their trials are joined.

    >>> result = sweep("breast_cancer", learning_rate=[1e-5, 0.1], l2=1e-3)
    >>> result.trials["status"][0].as_py(), result.optimizers["sgd"]["learning_rate"]
    ('slow', 0.1)
    """
    data, parsed = inputs.prepare(X, y, settings, descent=True)
    with listening(progress) as listener:
        return sweep_dataset(data, parsed, Monitor(listener), _checked_start(start, data, parsed), keep_trajectory)


def sweep_dataset(
    data: Dataset, settings: Settings, monitor: Monitor, start: Theta | None = None, keep_trajectory: bool = False
) -> Sweep:
    settings = _with_a_batch_to_suit(data, settings)
    trials, coefficients = grid(settings), outputs_of(data.classes) * len(data.schema.terms)
    epochs = len(trials) * _longest_run(trials, len(data.split.train))
    copies = 2 + budget.FEWEST_CHECKPOINTS
    refuse_large_result(
        copies * len(trials) * coefficients + epochs * (len(SCORES) + coefficients * keep_trajectory),
        "coefficients and curve points",
    )
    dry_run.refuse_unusable(trials, data.classes)

    scale, width = settings.data.scale, data.design.width
    if isinstance(scale, dict) and not len(scale["mean"]) == len(scale["scale"]) == width:
        raise InputError(
            f"data.scale must list a mean and a scale for each of the {width:,} terms after the intercept."
        )
    if data.design.is_sparse and "bfloat16" in settings.values("dtype"):
        raise InputError("train.dtype = 'bfloat16' is for dense rows, and these are sparse. Use 'float32'.")

    run = training.train(data, settings, trials, monitor, start, keep_trajectory)
    with explaining_exhaustion():
        found = analysis.analyse(run)
    task = replace(run.task, design=data.design)  # without the rows on the device
    return Sweep(**vars(found), data=data, settings=settings, task=task, grid=trials, trained=run.trained)


def _with_a_batch_to_suit(data: Dataset, settings: Settings) -> Settings:
    """Every step updates every coefficient, so in a wide sparse table, small batches would spend their time on that.

    The default batch grows until its entries are in proportion to the columns.
    """
    design = data.design
    if "batch_size" in settings.given or not design.is_sparse or design.width <= WIDE:
        return settings
    entries = int(np.diff(design.matrix.indptr)[data.split.train].sum())
    in_proportion = design.width * len(data.split.train) // (COLUMNS_AN_ENTRY * max(entries, 1))
    size = power_of_two_under(min(in_proportion, len(data.split.train) // FEWEST_STEPS))
    update = {"batch_size": max(size, int(settings.train.batch_size))}
    grids = tuple(replace(each, train=each.train.model_copy(update=update)) for each in settings.grids)
    return replace(settings, train=settings.train.model_copy(update=update), grids=grids)


def _checked_start(start: Any, data: Dataset, settings: Settings) -> Theta | None:
    if start is None:
        return None
    outputs = () if data.classes == 2 else (data.classes,)
    shapes = [(*outputs, data.design.width), outputs]
    if "init" in settings.given or not isinstance(start, tuple) or list(map(np.shape, start)) != shapes:
        raise InputError(f"start must be a pair (coef, intercept) of the shapes {shapes}, given without init.")
    if np.any(start[1]) and not settings.model.fit_intercept:
        raise InputError("With fit_intercept=False, the intercept stays 0. Give start an intercept of 0.")
    return np.asarray(pack(Params._make(np.asarray(part, float) for part in start)))


def _longest_run(trials: list[Trial], rows: int) -> int:
    """The most epochs of any trial. How many a budget of steps makes is known only now, with the rows."""
    budgets = [Budget.of(trial, rows) for trial in trials]
    for trial, own in zip(trials, budgets, strict=True):
        if own.epochs > MAX_EPOCHS:
            raise InputError(f"train.steps makes {own.epochs:,} epochs; the limit is {MAX_EPOCHS:,}. Lower it.")
        if trial["warmup"] * own.steps_an_epoch >= own.steps:
            raise InputError(
                f"train.warmup is counted in epochs, and {own.steps:,} steps make only "
                f"{own.steps / own.steps_an_epoch:.3g}. Lower it."
            )
    return max(own.epochs for own in budgets)
