"""A run's folder. It belongs to one run, and keeps that run's finished chunks, so that it can be resumed."""

import io
import json
import os
import secrets
import shutil
import threading
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from jaxlogreg.errors import InputError, listing
from jaxlogreg.runs.identity import Identity, file_digest
from jaxlogreg.runtime import files
from jaxlogreg.runtime.chunks import TRIALS, Arrays, Monitor

MARKER = ".run.json"
SUMMARY = "summary.json"
CHUNKS = ".chunks"
KEPT_TRIALS = ".trials"
CHUNK_VERSION = 2  # rises when the same data and settings come to make other trials, so that none are mixed
OUTPUTS = (
    "config.toml",
    "trials.csv",
    "history.csv",
    "curves.csv",
    "settings.csv",
    "table.csv",
    "scores.csv",
    "models",
    "coefficients.csv",
    "model.json",
    "findings.json",
    SUMMARY,
    "report.html",
    "figures",
    CHUNKS,
    KEPT_TRIALS,
)
REMEDY = "Choose another folder."


class Move(NamedTuple):
    """A run on one data set gains others, and so move from the whole folder into one of its own."""

    source: Path
    target: Path


def record_of(path: Path) -> dict[str, Any]:
    """What a folder says of the run that it holds. It is empty if there is none."""
    try:
        return dict(json.loads((path / MARKER).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


class RunFolder(Monitor):
    """Nothing is written until there is something to keep, so bad input leaves no trace."""

    def __init__(
        self,
        path: Path,
        identity: Identity,
        resume: bool = False,
        code: Mapping[str, bytes] = {},
        move: Move | None = None,
    ) -> None:
        """`code` has the user's own files by their places, of which the folder gets copies."""
        super().__init__(keeps=True)
        self.path, self._identity, self._resume, self._code = path, identity, resume, code
        self._is_vacated = move is not None and move.source == path
        self._inherits_from = move.source if move and move.target == path else None
        self._claimed = False
        self._lock = threading.Lock()
        self._earlier = self._refuse_if_taken()
        self._refuse_if_unwritable()

    @property
    def has_results(self) -> bool:
        return bool(self._earlier.get("results"))

    @property
    def had_a_report(self) -> bool:
        return self._inherits_from is not None or "report.html" in self._earlier.get("results", {})

    @property
    def is_begun(self) -> bool:
        return bool(self._earlier)

    @property
    def is_finished(self) -> bool:
        """Whether it holds all the results of this very run."""
        results = self._earlier.get("results", {})
        is_whole = SUMMARY in results and all((self.path / name).is_file() for name in results)
        return is_whole and not self._identity.changes_since(self._earlier)

    def load(self, name: str) -> Arrays | None:
        return _read_chunk(self.path / CHUNKS / f"{name}.{CHUNK_VERSION}.npz") if self._resume else None

    def load_trials(self) -> Iterator[Arrays]:
        paths = [*self._inherited, *_all_trials_of(self.path)] if self._resume else []
        return filter(None, map(_read_chunk, paths))

    def save(self, name: str, arrays: Arrays) -> None:
        packed = io.BytesIO()
        np.savez(packed, **cast(dict[str, Any], arrays))
        self._put(f"{CHUNKS}/{name}.{CHUNK_VERSION}.npz", packed.getvalue())

    def write(self, results: Mapping[str, str | bytes]) -> None:
        """Write all the results, of which summary.json comes last, because it marks a finished run."""
        self._claim()
        earlier = self._earlier.get("results", {})
        if self._identity.changes_since(self._earlier) and earlier:  # an extended run's results stood until now
            for name in sorted(earlier, key=lambda name: name != SUMMARY):
                if self._is_inside(name) and name not in self._code:
                    (self.path / name).unlink(missing_ok=True)
        self._record({})
        written = {}
        for name, content in sorted({**self._code, **results}.items(), key=lambda entry: entry[0] == SUMMARY):
            self._put(name, content)
            written[name] = file_digest(self.path / name).hex()
        self._keep_trials()
        self._record({name: digest for name, digest in written.items() if name in results})

    def give_up(self) -> None:
        """Free the folder of a run that has no answer, so that a corrected run can use it."""
        if self._claimed and not any((self.path / name).exists() for name in OUTPUTS if name != CHUNKS):
            shutil.rmtree(self.path / CHUNKS, ignore_errors=True)
            (self.path / MARKER).unlink()

    def _claim(self) -> None:
        with self._lock:
            if not self._claimed:
                self._earlier = self._refuse_if_taken()
                self.path.mkdir(parents=True, exist_ok=True)
                if not self._earlier.get("results"):
                    self._record({})
                self._claimed = True

    def _put(self, name: str, content: str | bytes) -> None:
        self._claim()
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        files.write(self.path / name, content)

    def _record(self, results: dict[str, str]) -> None:
        """With the digests of the results, a repeat can tell if the user has edited one."""
        files.write(self.path / MARKER, json.dumps(self._identity._asdict() | {"results": results}))

    @property
    def _inherited(self) -> list[Path]:
        return _all_trials_of(self._inherits_from) if self._inherits_from else []

    def _keep_trials(self) -> None:
        """Of the chunks, only those of trials outlast the run, for one that extends it."""
        kept = self.path / KEPT_TRIALS
        finished = [] if self._is_vacated else _trials_in(self.path / CHUNKS)
        if self._is_vacated or not self._resume:
            shutil.rmtree(kept, ignore_errors=True)
        if finished or self._inherited:
            kept.mkdir(exist_ok=True)
        for path in self._inherited:
            shutil.copy(path, kept)
        for path in finished:
            path.replace(kept / path.name)
        shutil.rmtree(self.path / CHUNKS, ignore_errors=True)

    def _is_inside(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path.resolve())

    def _refuse_if_unwritable(self) -> None:
        """Find out now, and not after the training. `tempfile` would go on retrying on Windows."""
        nearest = next(filter(os.path.lexists, [self.path, *self.path.parents]))
        scratch = nearest / f".{secrets.token_hex(8)}.tmp"
        try:
            scratch.touch(exist_ok=False)
            scratch.unlink()
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. {REMEDY}") from None

    def _refuse_if_taken(self) -> dict[str, Any]:
        """Return the record of the run that is there, which this one may replace."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder. {REMEDY}")
        earlier = record_of(self.path)
        if earlier and not self._is_vacated:
            self._refuse_another_run(earlier)
        taken = [name for name in OUTPUTS if not earlier and (self.path / name).exists()]
        taken += [name for name, source in self._code.items() if _differs(self.path / name, source)]
        if taken:
            raise InputError(f"{self.path} already holds {taken[0]}, which this run would overwrite. {REMEDY}")
        for name, digest in earlier.get("results", {}).items():
            if (self.path / name).is_file() and file_digest(self.path / name).hex() != digest:
                raise InputError(f"{self.path / name} was edited after its run, and would be overwritten. {REMEDY}")
        return earlier

    def _refuse_another_run(self, earlier: dict[str, Any]) -> None:
        action = f"{'Cannot resume' if self._resume else 'Will not overwrite'} {self.path}"
        changes, extends = self._identity.changes_since(earlier), self._identity.extends(earlier)
        if not self._identity.is_known and (extends or not changes):
            raise InputError(
                f"{action}: a function came from Python, so it may not be the one that ran there. "
                "Choose another folder, or name the function in the config as file.py:function."
            )
        if not changes or (extends and self._resume):
            return
        if "keys" not in earlier:  # its digests are of other things, so they cannot show what changed
            raise InputError(f"{action}: an earlier release made the run that it holds. {REMEDY}")
        advice = REMEDY
        if extends:
            advice = "To add to it, pass --resume. Or choose another folder."
        elif self._resume and self._identity.fixed and "data" not in changes:
            advice = f"A run can gain only rates, seeds and data sets. {REMEDY}"
        keys = self._identity.changed_keys(earlier)
        cause = f"the {' and the '.join(changes)} changed" + f": {listing(keys)}" * bool(keys)
        raise InputError(f"{action}: it holds a different run ({cause}). {advice}")


def _trials_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{TRIALS}-*.{CHUNK_VERSION}.npz"))


def _all_trials_of(run: Path) -> list[Path]:
    """The chunks of trials that finished runs have kept there, and those of an interrupted one."""
    return [*_trials_in(run / KEPT_TRIALS), *_trials_in(run / CHUNKS)]


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and not (path.is_file() and path.read_bytes() == content)


def _read_chunk(path: Path) -> Arrays | None:
    try:
        return dict(np.load(io.BytesIO(path.read_bytes())))
    except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError):
        return None  # an absent or damaged chunk is simply computed again
