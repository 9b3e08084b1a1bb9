"""The config that a run writes: every setting in effect."""

from pathlib import Path
from typing import Any

import tomli_w

from jaxlogreg.plan.optimizers import Named
from jaxlogreg.plan.sections import FROM_PYTHON, ClassWeights, home_of
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs.data_files import with_paths_from

OF_GENERATED_SETS = ("points", "source_seed", "class_zero", "outlier")


def to_toml(settings: Settings, with_source: bool = True) -> str:
    """Running it repeats the run, unless its data or a function came from Python."""
    keys = flat(settings)
    if not with_source or "source" not in keys:
        keys = {key: value for key, value in keys.items() if key not in ("source", *OF_GENERATED_SETS)}
    return tomli_w.dumps(_in_sections(keys, settings))


def of_data_sets(by_name: dict[str, Settings]) -> str:
    """Each [[data]] table has the data's settings, and those others that are not the same for all."""
    flattened = {name: flat(settings) for name, settings in by_name.items()}
    shared = {
        key: value
        for key, value in next(iter(flattened.values())).items()
        if home_of(key) != "data" and all(repr(keys.get(key)) == repr(value) for keys in flattened.values())
    }
    own = [{"name": name} | {key: keys[key] for key in keys if key not in shared} for name, keys in flattened.items()]
    return tomli_w.dumps(_in_sections(shared, next(iter(by_name.values()))) | {"data": own})


def flat(settings: Settings) -> dict[str, Any]:
    """The keys that are not swept, and under "sweep" a table of the axes, or one for each grid."""
    keys = with_paths_from(Path(), settings.in_effect())
    fixed = {key: value for key, value in keys.items() if key not in settings.axes}
    grids = [_of_grid(grid, settings) for grid in settings.grids] or settings.axes
    return dict(storable(fixed | ({"sweep": grids} if grids else {})))


def _of_grid(grid: Settings, whole: Settings) -> dict[str, Any]:
    """Its own axes keep their order, which is that of its trials."""
    keys = grid.in_effect()
    fixed = {key: value for key, value in keys.items() if key in whole.axes and key not in grid.axes}
    return fixed | {key: values for key, values in grid.axes.items() if key in keys}


def _in_sections(keys: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Even an empty [train] or [probe] says what kind of run it is."""
    sections = ["data", "model", *["train"] * settings.descent, *["probe"] * settings.is_probe]
    document: dict[str, Any] = {name: {} for name in sections}
    for key, value in keys.items():
        (document if key == "sweep" or not home_of(key) else document[home_of(key)])[key] = value
    return document


def storable(value: Any) -> Any:
    """A function from Python is marked, so that a config cannot take it for optax's optimizer of that name."""
    if isinstance(value, dict):
        return {key: storable(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(storable, value))
    if isinstance(value, Named):
        return value.origin.reference if value.origin else f"{value} {FROM_PYTHON}"
    return value.by_label if isinstance(value, ClassWeights) else value
