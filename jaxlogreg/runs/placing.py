"""Which folders a run writes to. Each is checked before any work is done."""

import glob
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs.folder import REMEDY, Move, RunFolder, record_of
from jaxlogreg.runs.identity import Identity, digest_of, identify

Experiment = Settings | dict[str, Settings]  # with several data sets, by name

DATA_SETS = "data_sets"
LONGEST_NAME = 60
DIGEST_DIGITS = 8


@dataclass(frozen=True)
class Folders:
    whole: RunFolder
    of_data_sets: dict[str, RunFolder]

    @property
    def is_begun(self) -> bool:
        return any(folder.is_begun for folder in (self.whole, *self.of_data_sets.values()))


class Placing:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._own: dict[str, Identity] = {}
        if isinstance(experiment, Settings):
            self.identity, self._code = identify(experiment), experiment.own_files
            return
        self._own = {name: identify(settings) for name, settings in experiment.items()}
        self._code = {place: source for each in experiment.values() for place, source in each.own_files.items()}
        # The whole only lists its data sets, because the folder of each refuses its own changes.
        self.identity = Identity(
            data=DATA_SETS,
            config=digest_of({name: own.digest for name, own in self._own.items()}),
            fixed=DATA_SETS,
            parts=tuple(experiment),
            is_known=all(own.is_known for own in self._own.values()),
        )

    def folders(self, name: str, out: Path | None, resume: bool) -> Folders:
        """With no `out`, a new run's folder is named for its digest, and a resumed run finds the one it extends."""
        if out:
            return self._at(out, resume)
        digest = self.identity.digest if self.identity.is_known else secrets.token_hex()
        path = Path("runs") / f"{name}-{digest[:DIGEST_DIGITS]}"
        if not resume or path.exists():
            return self._at(path, resume)
        refusals = []
        for earlier in _runs_of(name):
            try:
                if (found := self._at(earlier, resume)).is_begun:
                    return found
            except InputError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]  # the latest run is the one that was most likely meant
        raise InputError(f"There is no run to resume at {path}. If it used --out, give that again.")

    def _at(self, path: Path, resume: bool) -> Folders:
        if isinstance(self._experiment, Settings):
            return Folders(RunFolder(path, self.identity, resume, self._code), {})
        places, earlier = places_of(list(self._experiment)), record_of(path)
        if earlier.get("fixed") == DATA_SETS and (lost := [name for name in earlier["parts"] if name not in places]):
            raise InputError(f"{path} holds a run on {listing(lost)}, which the config does not name. {REMEDY}")
        continuing = [name for name, own in self._own.items() if own.is_known and own.continues(earlier)]
        move = Move(path, path / places[continuing[0]]) if resume and continuing else None
        own = {
            name: RunFolder(path / places[name], self._own[name], resume, settings.own_files, move)
            for name, settings in self._experiment.items()
        }
        return Folders(RunFolder(path, self.identity, resume, self._code, move), own)


def places_of(names: list[str]) -> dict[str, str]:
    """The folder of each data set, within the run's. It must be the same on any file system, and as others join."""
    folders = {name: re.sub(r"[^\w-]+", "_", name)[:LONGEST_NAME] for name in names}
    for name, folder in folders.items():
        if twins := [other for other in names if other != name and folders[other].casefold() == folder.casefold()]:
            raise InputError(f"The data sets {name!r} and {twins[0]!r} would share the folder {folder}. Rename one.")
    return {name: f"{DATA_SETS}/{folder}" for name, folder in folders.items()}


def _runs_of(name: str) -> Iterator[Path]:
    """The default folders of a config or a data file, from the latest."""
    found = Path("runs").glob(f"{glob.escape(name)}-{'[0-9a-f]' * DIGEST_DIGITS}")
    return iter(sorted(found, key=lambda path: -path.stat().st_mtime))
