"""From the flags of a command to settings."""

from pathlib import Path
from typing import Any

from jaxlogreg.cli import imports
from jaxlogreg.plan.sections import HOME
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs import config
from jaxlogreg.runs.data_files import locate, with_paths_from
from jaxlogreg.runs.placing import Experiment

Flags = dict[str, Any]


def given_settings(flags: Flags, has_own_code: bool = False) -> dict[str, Any]:
    """The flags that are named after settings, and then every --set."""
    given = {key: text for key, text in flags.items() if key in HOME and text not in (None, False, (), [])}
    given |= {key: ",".join(text) for key, text in given.items() if isinstance(text, tuple | list)}  # repeats add up
    keys = {key: text if text is True else config.value_of(key, text) for key, text in given.items()}
    keys |= {"header": False} if flags.get("no_header") else {}
    return keys | dict(config.override(each, has_own_code) for each in flags.get("assignments") or ())


def experiment_of(command: str, file: str, flags: Flags) -> Experiment:
    if command == "run":
        read = config.read(Path(file))
        if read.has_own_code:
            imports.allow_pandas()
        return read.experiment(with_paths_from(Path(), given_settings(flags, read.has_own_code)))
    keys = {"source": locate(file, Path())} | with_paths_from(Path(), given_settings(flags))
    if command == "probe" and "," in str(flags["target"]):
        keys["target"] = [name.strip() for name in flags["target"].split(",")]
    keys = config.with_default_grid(keys) if command == "sweep" else keys
    return Settings.parse(keys, descent=command == "sweep", is_probe=command == "probe")
