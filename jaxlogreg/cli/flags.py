"""From the flags of a command to settings."""

import tomllib
from pathlib import Path
from typing import Any

from jaxlogreg.cli import imports
from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import HOME, PARTS
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs import config
from jaxlogreg.runs.data_files import PER_ROW_KEYS, locate, with_paths_from
from jaxlogreg.runs.placing import Experiment

Flags = dict[str, Any]

TEXT_KEYS = ("source", "positive", "encoding", "decimal", *PER_ROW_KEYS)
NAME_LISTS = ("features", "exclude", "categorical", "case_sensitive", "gaps", "baseline")


def given_settings(flags: Flags, has_own_code: bool = False) -> dict[str, Any]:
    """The flags that are named after settings, and then every --set."""
    given = {key: text for key, text in flags.items() if key in HOME and text not in (None, False, (), [])}
    given |= {key: ",".join(text) for key, text in given.items() if isinstance(text, tuple | list)}  # repeats add up
    keys = {key: text if text is True else _value_of(key, text) for key, text in given.items()}
    keys |= {"header": False} if flags.get("no_header") else {}
    return keys | dict(_assignment(each, has_own_code) for each in flags.get("assignments") or ())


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


def _assignment(assignment: str, has_own_code: bool) -> tuple[str, Any]:
    """The key and value of `section.key=VALUE`."""
    dotted, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes section.key=VALUE, not {assignment!r}.")
    key = config.key_of(dotted.strip(), has_own_code)
    return key, config.as_axis(dotted.strip(), _value_of(key, text))


def _value_of(key: str, text: str) -> Any:
    """A TOML value, a bare word, or several of either between commas."""
    text = text.strip()
    if key in PARTS and Path(text).exists():  # whose name may hold a comma
        return text
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if key not in TEXT_KEYS and ("," in text or text.startswith("[")) and not text.startswith("{"):
            parts = [part.strip() for part in (text[1:].removesuffix("]") if text.startswith("[") else text).split(",")]
            return parts if key in NAME_LISTS else [_value_of(key, part) for part in parts]
        try:
            value = float(text)  # such as .5
        except ValueError:
            value = text
    if key in (*TEXT_KEYS, *NAME_LISTS) and not isinstance(value, list):
        value = value if isinstance(value, str) else text
        return [value] if key in NAME_LISTS else value
    return value
