"""The Python edge: arguments become settings and a dataset."""

import warnings
from typing import Any

from jaxlogreg.data import dataset
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.errors import DataWarning, InputError
from jaxlogreg.plan.settings import Settings


def prepare(X: Any, y: Any, keys: dict[str, Any], *, descent: bool) -> tuple[Dataset, Settings]:
    """`y` and the keyword `weights` may each be an array or the name of a column."""
    if "source" in keys:
        raise InputError("In Python, the source is the first argument. Remove the keyword.")
    weights = None if isinstance(keys.get("weights"), str) else keys.pop("weights", None)
    if isinstance(y, str):
        keys["target"], y = y, None
    settings = Settings.parse(keys | {"source": X if isinstance(X, str) else None}, descent=descent)
    data = dataset.prepare(X, y, weights, settings)
    for note in data.account["notes"]:
        warnings.warn(note, DataWarning, stacklevel=3)
    return data, settings
