"""Files of arrays: NumPy's .npy and .npz, and .safetensors. Nothing is ever unpickled."""

import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.data.readers import memory
from jaxlogreg.data.readers.reading import Reading
from jaxlogreg.data.table import Numbers, Provenance, Table
from jaxlogreg.errors import InputError, listing

LONE = ".npy"
SUFFIXES = (LONE, ".npz", ".safetensors")
HELD_OUT_WORD = "(test|val|valid|validation|dev)"
HELD_OUT_NAME = re.compile(rf"(?<![a-z])x?y?{HELD_OUT_WORD}(?![a-z])", re.IGNORECASE)
PICKLED = (
    "holds Python objects, which are never loaded, since that would run their code. Save numbers as one rectangular "
    "array, and words with .astype(str)."
)


def is_lone_array(name: Any) -> bool:
    return isinstance(name, str) and name.lower().endswith(LONE)


def load(path: Path) -> np.ndarray:
    """The array of a .npy file. It is mapped, so it may be larger than memory."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path.name} {PICKLED if 'Python objects' in str(error) else _damage(error)}") from None


def read(path: Path, reading: Reading) -> Table | Numbers:
    if path.suffix.lower() == LONE:
        return memory.as_source(load(path))
    arrays = _by_name(path)
    asked_for = {*reading.wanted, *(reading.data.features or ())}
    held_out = [name for name in _held_out_names(list(arrays), reading.target) if name not in asked_for]
    arrays = {name: array for name, array in arrays.items() if name not in held_out}
    for name in (name for name, array in arrays.items() if array is None and name in (reading.target, *reading.wanted)):
        raise InputError(f"In {path.name}, {name!r} {PICKLED}")
    usable = {name: array for name, array in arrays.items() if array is not None and array.ndim in (1, 2)}
    rows = _rows_of(usable, [reading.target, *reading.wanted])
    columns = {name: array for name, array in usable.items() if len(array) == rows and array.size}
    others = [
        f"{name} {'(pickled)' if each is None else each.shape}" for name, each in arrays.items() if name not in columns
    ]
    notes = []
    if others:
        note = (
            f"Left out the arrays that have no number, word or vector for each of the {rows:,} rows: {listing(others)}."
        )
        if not set(columns) - {reading.target}:
            raise InputError(f"{path.name} has nothing to predict from. {note} Save a (rows, columns) array for each.")
        notes.append(note)
    if held_out and not reading.data.own_rows:
        notes.append(f"{listing(held_out)} are not used. To score such arrays, name two, as in --test X_test,y_test.")
    table = pa.table({name: _as_column(array, name, name == reading.target) for name, array in columns.items()})
    return Table(table, provenance=Provenance(notes=tuple(notes)))


def _as_column(array: np.ndarray, name: str, is_target: bool) -> Any:
    """Labels of the shape (rows, 1) are plain values, and no vectors."""
    return memory.column(array, name) if is_target and array.shape[1:] == (1,) else memory.table_column(array, name)


def members(source: str | None, names: list[Any]) -> list[np.ndarray] | None:
    """The arrays of these names, if the source is a file that has them all."""
    is_an_archive = source is not None and Path(source).suffix.lower() in SUFFIXES[1:]
    if not is_an_archive or not all(isinstance(name, str) and not Path(name).exists() for name in names):
        return None
    arrays = _by_name(Path(str(source)))
    found = [array for name in names if (array := arrays.get(name)) is not None]
    return found if len(found) == len(names) else None


def _held_out_names(names: list[str], target: str | None) -> list[str]:
    """Such as X_test, if the target shows that the file holds several parts: it is y_train, or y beside y_test."""
    if target is None:
        return []
    labels = re.escape(target)
    held_out_labels = re.compile(rf"{labels}[\W_]?{HELD_OUT_WORD}|{HELD_OUT_WORD}[\W_]?{labels}", re.IGNORECASE)
    if "train" not in target.lower() and not any(map(held_out_labels.fullmatch, names)):
        return []
    return [name for name in names if HELD_OUT_NAME.search(name) or held_out_labels.fullmatch(name)]


def _by_name(path: Path) -> dict[str, np.ndarray | None]:
    return _of_npz(path) if path.suffix.lower() == ".npz" else _of_safetensors(path)


def _rows_of(arrays: dict[str, np.ndarray], wanted: list[str | None]) -> int:
    """The length of an array that is asked for, or else that of the arrays that hold most of the file."""
    values_by_length: Counter[int] = Counter()
    for array in arrays.values():
        values_by_length[len(array)] += array.size
    asked = (len(arrays[name]) for name in wanted if name in arrays)
    return next(asked, max(values_by_length, key=values_by_length.__getitem__, default=0))


def _of_npz(path: Path) -> dict[str, np.ndarray | None]:
    """A pickled array is None."""

    def member(archive: Any, name: str) -> np.ndarray | None:
        try:
            return np.asarray(archive[name])
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            return None

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if "indptr" in archive:
                raise InputError(f"{path.name} is a sparse matrix. In Python, pass scipy.sparse.load_npz of it.")
            return {name: member(archive, name) for name in archive}
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path.name} {_damage(error)}") from None


def _of_safetensors(path: Path) -> dict[str, np.ndarray | None]:
    import safetensors.numpy

    try:
        return dict(sorted(safetensors.numpy.load_file(path).items(), key=lambda item: _natural_order(item[0])))
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two, for a type NumPy lacks
        raise InputError(f"{path.name} {_damage(error)}") from None


def _natural_order(name: str) -> list[Any]:
    """The format keeps no order, and layer 2 belongs before layer 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def _damage(error: Exception) -> str:
    return f"cannot be read: {error!s:.300}. Check that it is whole, and that it is what its name says."
