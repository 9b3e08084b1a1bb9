"""From the flags of a command to settings."""

from pathlib import Path
from typing import Any

from jaxlogreg.plan.sections import HOME
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs import config

Flags = dict[str, Any]


def given_settings(flags: Flags) -> dict[str, Any]:
    """The flags that are named after settings, and then every --set."""
    given = {key: text for key, text in flags.items() if key in HOME and text not in (None, False, (), [])}
    given |= {key: ",".join(text) for key, text in given.items() if isinstance(text, tuple | list)}  # repeats add up
    keys = {key: text if text is True else config.value_of(key, text) for key, text in given.items()}
    keys |= {"header": False} if flags.get("no_header") else {}
    return keys | dict(map(config.override, flags.get("assignments") or ()))


def settings_of(command: str, file: str, flags: Flags) -> Settings:
    given = given_settings(flags)
    if command == "run":
        keys, descent = config.read(Path(file))
    else:
        keys, descent = {"source": config.locate(file, Path())}, command == "sweep"
    keys |= given
    return Settings.parse(config.with_default_grid(keys) if command == "sweep" else keys, descent=descent)
