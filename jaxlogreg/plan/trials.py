"""The trial axis: the grid of settings, and the limit on what its results may hold."""

import itertools
from typing import Any

from jaxlogreg.errors import InputError
from jaxlogreg.plan.settings import SWEEPABLE, Settings

Trial = dict[str, Any]

MAX_RESULT_VALUES = 250_000_000


def grid(settings: Settings) -> list[Trial]:
    """The product of the axes. The last axis varies fastest."""
    fixed = {key: settings[key] for key in SWEEPABLE}
    combinations = itertools.product(*settings.axes.values())
    return [fixed | dict(zip(settings.axes, values, strict=True)) for values in combinations]


def refuse_large_result(values: int, of: str) -> None:
    if values > MAX_RESULT_VALUES:
        raise InputError(
            f"The trials would hold {values:,} {of}; the limit is {MAX_RESULT_VALUES:,} (2 GB). Use fewer trials."
        )
