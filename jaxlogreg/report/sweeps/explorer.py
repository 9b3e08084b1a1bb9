"""The data with which a report's reader sorts and filters all the settings, and picks trials to see their curves."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.report import style
from jaxlogreg.report.curves import GAP_LABEL
from jaxlogreg.report.sweeps import training
from jaxlogreg.results.display import printable
from jaxlogreg.studies.sweeps.result import Sweep

ALL_POINTS = 100_000  # of one measure of all the trials, which takes about 1 MB
POINTS_A_CURVE = (6, 200)  # the fewest and the most
DIGITS = 5
TRIAL_SCORES = (
    "late_gap",
    "gap",
    "objective",
    "train_loss",
    "validation_loss",
    "validation_accuracy",
    "steps_to_target",
)


def content(sweep: Sweep) -> dict[str, Any]:
    order = sweep.ranking.order
    featured = [each.trials[0] for each in training.featured(sweep.findings).settings]
    keys = list(order[0].values)
    has_seeds, firsts = sweep.findings.has_seeds, [each.trials[0] for each in order]
    settings = sweep.summary().append_column("first_trial" if has_seeds else "trial", pa.array(firsts))
    views = {"settings": _view(settings, keys, [each.trials for each in order], featured)}
    if has_seeds:
        trials = [trial for each in order for trial in each.trials]
        scores = (name for name in TRIAL_SCORES if name in sweep.gaps.column_names)
        table = sweep.gaps.select([*keys, "seed", *scores, "status", "trial"]).take(trials)
        views["trials"] = _view(table, [*keys, "seed"], [[trial] for trial in trials], featured)
    return {"views": views, "measures": _measures(sweep), "colours": style.COLOURS}


def _view(table: pa.Table, keys: list[str], trials: list[list[int]], featured: list[int]) -> dict[str, Any]:
    """A table with a row for each entry of `trials`. Its status comes first, so that a phone shows it."""
    filled = [name for name in table.column_names if name != "status" and table[name].null_count < len(table)]
    names = ["status", *filled]

    def cells(name: str) -> list[Any]:
        """A setting keeps its digits, so that a filter can match it however it is rounded."""
        return [
            value if name in keys and isinstance(value, float) else _cell(value) for value in table[name].to_pylist()
        ]

    columns = [{"name": name, "isSetting": name in keys, "cells": cells(name)} for name in names]
    row_of = {trial: row for row, own in enumerate(trials) for trial in own}
    picked = [row_of[trial] for trial in featured if trial in row_of]  # in the order of the figures' legends
    return {"columns": columns, "trials": trials, "picked": picked}


def _measures(sweep: Sweep) -> list[dict[str, Any]]:
    measured, (loss_label, column) = sweep.measured, training.loss_by_epoch(sweep.findings)
    losses = getattr(sweep.trained, column)
    epochs = np.arange(1.0, losses.shape[1] + 1)
    epochs = np.where(epochs <= sweep.trained.epochs_run[:, None], epochs, np.nan)
    # The objective is the gap plus the minimum, so it is stored only where there is no minimum.
    minima = list(map(_cell, sweep.optimum.objective))
    gap = {"gap": GAP_LABEL} if np.isfinite(sweep.optimum.objective).any() else {}
    labels = gap | {"objective": "objective"}
    by_step = _curves(measured.steps, measured.height) | {"x": "step", "minima": minima, "labels": labels}
    return [by_step, _curves(epochs, losses) | {"x": "epoch", "labels": {"loss": loss_label}}]


def _curves(places: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """Each trial's curve, thinned to what the page has room for. Trials that share their places store them once."""
    room = int(np.clip(ALL_POINTS // len(values), *POINTS_A_CURVE))
    numbers: dict[tuple[int, ...], int] = {}
    curves, lengths = [], np.isfinite(places).sum(1)
    for own_places, own_values, length in zip(places, values, lengths, strict=True):
        kept = np.linspace(0, length - 1, min(length, room)).round().astype(int)
        number = numbers.setdefault(tuple(own_places[kept].astype(int).tolist()), len(numbers))
        curves.append([number, list(map(_cell, own_values[kept].tolist()))])
    return {"places": list(numbers), "curves": curves, "thinnedTo": room if lengths.max() > room else None}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None
    return printable(value) if isinstance(value, str) else value
