"""The trial axis: the grid of settings, and the limit on what its results may hold."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import HOME, can_be_swept
from jaxlogreg.plan.settings import Settings

Trial = dict[str, Any]

MAX_RESULT_VALUES = 250_000_000


def grid(settings: Settings) -> list[Trial]:
    """The product of the axes, of which the last varies fastest. A setting that a trial ignores is None in it."""
    fixed = {key: settings[key] for key in HOME if can_be_swept(key)} | settings.keywords
    keywords = set(settings.keywords)
    ignored = {
        optimizer: dict.fromkeys(keywords.difference(settings.keywords_of(optimizer)))
        for optimizer in settings.values("optimizer")
    }
    trials = []
    for values in itertools.product(*settings.axes.values()):
        trial = fixed | dict(zip(settings.axes, values, strict=True))
        trials.append(
            trial | ignored[trial["optimizer"]] | ({"shuffle": None} if trial["batch_size"] == "full" else {})
        )
    return trials


def grouped(trials: list[Trial], keys: Iterable[str]) -> list[list[int]]:
    """The numbers of the trials that agree on these keys, in the order in which each group first appears."""
    keys, groups = list(keys), defaultdict(list)
    for number, trial in enumerate(trials):
        groups[tuple(trial[key] for key in keys)].append(number)
    return list(groups.values())


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings as JSON can hold them, with a function by its name."""
    return {key: str(value) if callable(value) else value for key, value in settings.items()}


def refuse_large_result(values: int, of: str) -> None:
    if values > MAX_RESULT_VALUES:
        raise InputError(
            f"The trials would hold {values:,} {of}; the limit is {MAX_RESULT_VALUES:,} (2 GB). Use fewer trials."
        )
