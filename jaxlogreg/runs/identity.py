"""What makes a run this run, and which other runs it extends."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxlogreg.data import builtin, readers
from jaxlogreg.plan import trials
from jaxlogreg.plan.sections import can_be_swept
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs import data_files, saved_config

EXTENDABLE = ("learning_rate", "seed")
KEY_DIGITS = 8


class Identity(NamedTuple):
    """Digests. A run extends another that has the same `data` and `fixed`, and only some of its `parts`."""

    data: str  # of its content, wherever it lies
    config: str
    fixed: str | None = None
    parts: tuple[int | str, ...] = ()  # the trials or the data sets
    keys: Mapping[str, str] = {}  # of each setting and each own file, so that a refusal can name what changed
    is_known: bool = True  # not if a function came from Python, since it may have changed unseen

    @property
    def digest(self) -> str:
        return digest_of({"data": self.data, "config": self.config})

    def changes_since(self, earlier: dict[str, Any]) -> list[str]:
        """Which of "data" and "config" differ from those in a folder's record."""
        return [part for part in ("data", "config") if earlier.get(part) != getattr(self, part)]

    def changed_keys(self, earlier: dict[str, Any]) -> list[str]:
        before = earlier.get("keys") or self.keys
        return [key for key in {**before, **self.keys} if before.get(key) != self.keys.get(key)]

    def continues(self, earlier: dict[str, Any]) -> bool:
        return not self.changes_since(earlier) or self.extends(earlier)

    def extends(self, earlier: dict[str, Any]) -> bool:
        is_alike = self.fixed is not None and (earlier.get("data"), earlier.get("fixed")) == (self.data, self.fixed)
        return is_alike and set(earlier.get("parts", ())) <= set(self.parts)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def identify(settings: Settings) -> Identity:
    paths = data_files.named_in(settings.data)
    keys = saved_config.flat(settings) | dict.fromkeys(paths)
    code = sorted((place, hashlib.sha256(source).hexdigest()) for place, source in settings.own_files.items())
    is_known = all(function.origin for function in settings.functions)
    values = saved_config.storable(settings.in_effect()) | dict.fromkeys(paths) | dict(code)
    by_key = {key: digest_of(value)[:KEY_DIGITS] for key, value in values.items()}
    identity = Identity(_of_data(paths), digest_of([keys, code]), keys=by_key, is_known=is_known)
    if not settings.descent:
        return identity
    grid, whole = trials.grid(settings), {key: keys[key] for key in keys if not can_be_swept(key)}
    lines = {trials.digest(grid[first] | dict.fromkeys(EXTENDABLE)) for first, *_ in _lines(grid, settings)}
    functions = sorted((each.name, each.origin.reference) for each in settings.functions if each.origin)
    fixed = digest_of([whole, code, functions, sorted(lines)])
    return identity._replace(fixed=fixed, parts=tuple(map(trials.digest, grid)))


def _lines(grid: list[trials.Trial], settings: Settings) -> list[list[int]]:
    return trials.grouped(grid, [key for key in settings.axes if key not in EXTENDABLE])


def _of_data(paths: dict[str, Any]) -> str:
    data = hashlib.sha256()
    for source in (str(each) for given in paths.values() for each in (given if isinstance(given, list) else [given])):
        if source in builtin.TARGETS or not Path(source).exists():
            data.update(source.encode())
            continue
        for path in readers.source_files(Path(source)):
            data.update(path.relative_to(source).as_posix().encode() + file_digest(path))
    return data.hexdigest()
