"""Reading a config, and making its settings with any keys replaced."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from jaxlogreg.errors import InputError, JaxlogregError, UnusedSettingError, suggestion
from jaxlogreg.plan.axes import AUTO
from jaxlogreg.plan.grids import GRIDS, Keys, overridden, without
from jaxlogreg.plan.sections import HOME, all_keys, can_be_swept, full_name, home_of, is_key
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs.data_files import with_paths_from
from jaxlogreg.runs.own_code import OwnCode

SECTIONS = ("data", "model", "train", "probe", "sweep")
SAVED_BY_EVERY_SWEEP = {"encoding", "split_seed", "init", "threshold", "warmup", "patience", "dtype", "curve_rows"}
DEFAULT_OPTIMIZERS = ["sgd", "momentum", "adam"]
MOST_DATA_SETS = 60


class Config(NamedTuple):
    folder: Path
    keys: dict[str | None, Keys]  # for each data set by its name, or under None for the one of [data]
    descent: bool  # whether it has [train], or sweeps a key of it
    is_probe: bool
    has_own_code: bool
    shared: frozenset[str]  # the keys that stand outside the tables of several data sets

    def experiment(self, overrides: Keys) -> Settings | dict[str, Settings]:
        """This loads any files of the user's own."""
        code = OwnCode(self.folder)
        if None in self.keys:
            return self._settings(self.keys[None], overrides, code, spared=())[0]
        by_name, unused = {}, []
        for name, keys in self.keys.items():
            with about_data_set(str(name)):
                by_name[str(name)], errors = self._settings(keys, overrides, code, spared={*self.shared, *overrides})
            unused.append(errors)
        for key, error in unused[0].items():
            if all(key in errors for errors in unused):  # a shared key must serve at least one data set
                raise error
        return by_name

    def _settings(
        self, keys: Keys, overrides: Keys, code: OwnCode, spared: Collection[str]
    ) -> tuple[Settings, dict[str, InputError]]:
        """A key may go unused if it belonged to an optimizer that was replaced, or is `spared`: those are returned."""
        keys, unused = code.with_functions(overridden(keys, overrides)), dict[str, InputError]()
        if keys.get("source") is None:
            raise InputError("The config names no data. Set source in [data].")
        while True:
            try:
                return Settings.parse(keys, descent=self.descent, is_probe=self.is_probe), unused
            except UnusedSettingError as error:
                is_of_replaced_optimizer = "optimizer" in overrides and error.key not in {*overrides, *HOME}
                if not is_of_replaced_optimizer:
                    if error.key not in spared:
                        raise
                    unused[error.key] = error
                keys = without(keys, error.key)


@contextmanager
def about_data_set(name: str) -> Iterator[None]:
    """An error says which data set it is about."""
    try:
        yield
    except JaxlogregError as error:
        error.args = (f"For the data set {name!r}: {error}",)
        raise


def read(path: Path) -> Config:
    try:
        document = tomllib.loads(text := path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML in UTF-8: {error}. For a data file, use `sweep` or `fit`."
        ) from None
    has_own_code = ".py:" in text
    tables = document.pop("data") if _are_tables(document.get("data")) else None
    shared = _keys_of(document, has_own_code)
    by_name: dict[str | None, Keys] = {None: shared}
    if tables:
        by_name = {name: _of_data_set(name, table, document, has_own_code) for name, table in _named(tables).items()}
    descent = "train" in document or any(home_of(key) == "train" for keys in by_name.values() for key in keys)
    if descent and "probe" in document:
        raise InputError("A probe is an exact fit, so a config has [probe] or [train], but not both. Remove one.")
    located = {name: with_paths_from(path.parent, _migrated(keys)) for name, keys in by_name.items()}
    return Config(path.parent, located, descent, "probe" in document, has_own_code, frozenset(shared))


def _are_tables(value: Any) -> bool:
    """Whether it was written as [[name]]."""
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _keys_of(document: dict[str, Any], has_own_code: bool) -> Keys:
    keys: Keys = {}
    for name, content in document.items():
        if name == "sweep" and _are_tables(content):
            keys[GRIDS] = [
                {key_of(f"sweep.{key}", has_own_code): value for key, value in grid.items()} for grid in content
            ]
            continue
        entries = (
            {f"{name}.{key}": value for key, value in content.items()} if isinstance(content, dict) else {name: content}
        )
        for dotted, value in entries.items():
            key = key_of(dotted, has_own_code)
            if key in keys:
                raise InputError(f"{full_name(key)} affects no trial, because sweep.{key} replaces it. Remove one.")
            keys[key] = as_axis(dotted, value)
        if not entries and name not in SECTIONS:
            raise InputError(f"Unknown section [{name}]. {suggestion(name, SECTIONS)}")
    return keys


def _named(tables: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A data set with no name has that of its source."""
    if len(tables) > MOST_DATA_SETS:
        raise InputError(f"The config has {len(tables):,} data sets; the limit is {MOST_DATA_SETS}. Split it.")
    by_name = {}
    for number, table in enumerate(tables, 1):
        name = table.pop("name", Path(str(table.get("source", ""))).name.partition(".")[0])
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Data set {number} needs a name and a source, such as name = 'mine'. Add them.")
        if name in by_name:
            raise InputError(f"Two data sets have the name {name!r}. Give each [[data]] a name of its own.")
        by_name[name] = table
    return by_name


def _of_data_set(name: str, table: dict[str, Any], shared: dict[str, Any], has_own_code: bool) -> Keys:
    """Its table may hold any key, with or without its section. A sweep there replaces the shared one."""
    document = {key: value for key, value in table.items() if key in (*SECTIONS, "seed")}
    with about_data_set(name):
        for key in [key for key in table if key not in document]:
            section = home_of(key) if is_key(key) or has_own_code else "data"
            document[section] = {**document.get(section, {}), key: table[key]}
        own = _keys_of(document, has_own_code)
    shared = {key: value for key, value in shared.items() if key != "sweep" or "sweep" not in table}
    return overridden(_keys_of(shared, has_own_code), own)


def _migrated(keys: Keys) -> Keys:
    """A run's own config lists every setting. One that lacks `last_batch` was saved when short batches were kept."""
    return {"last_batch": "keep"} | keys if keys.keys() >= SAVED_BY_EVERY_SWEEP and GRIDS not in keys else keys


def with_default_grid(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys, with an axis for each of learning rate, optimizer and seed that they leave open."""
    chosen = Settings.parse({"optimizer": "sgd" if "l1" in keys else DEFAULT_OPTIMIZERS} | keys, descent=True)
    defaults: dict[str, Any] = {
        "optimizer": "sgd" if any(chosen.values("l1")) else DEFAULT_OPTIMIZERS,
        "learning_rate": AUTO,
        "seed": [0, 1, 2] if chosen.is_random else None,
    }
    return defaults | keys


def key_of(dotted: str, has_own_code: bool) -> str:
    """The key of `section.key`. The keywords of a user's optimizer are checked later, once it is loaded."""
    section, _, key = dotted.rpartition(".")
    if is_key(key):
        if dotted == full_name(key) or (section == "sweep" and can_be_swept(key)):
            return key
        cause = "cannot be swept" if section == "sweep" else "is in the wrong section"
        raise InputError(f"{dotted} {cause}. Did you mean {full_name(key)!r}?")
    if has_own_code and section in ("train", "sweep"):
        return key
    names = [*map(full_name, all_keys()), *(f"sweep.{key}" for key in all_keys() if can_be_swept(key))]
    raise InputError(f"Unknown setting {dotted!r}. {suggestion(dotted, names)}")


def as_axis(dotted: str, value: Any) -> Any:
    """A lone value under [sweep] is a list of one."""
    return [value] if dotted.startswith("sweep.") and not isinstance(value, list | dict) and value != "auto" else value
