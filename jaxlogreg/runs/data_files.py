"""Which settings name files of data, and where those lie."""

from pathlib import Path
from typing import Any

from jaxlogreg.data import builtin, readers
from jaxlogreg.plan.grids import Keys
from jaxlogreg.plan.sections import FROM_PYTHON, PARTS, Data

PER_ROW_KEYS = ("target", "weights", "split", "groups", "out_of", "failures", "offset")  # a column, or a .npy file


def named_in(data: Data) -> dict[str, Any]:
    """Each such key, with its path or its pair of paths."""
    per_row = {key: getattr(data, key) for key in PER_ROW_KEYS if readers.is_lone_array(getattr(data, key))}
    return {"source": data.source} | data.own_rows | per_row


def with_paths_from(folder: Path, keys: Keys) -> Keys:
    """The keys, with the path of each file made absolute."""
    return {key: _located(key, value, folder) for key, value in keys.items()}


def locate(source: str, folder: Path) -> str:
    return source if source in builtin.TARGETS else str((folder / Path(source).expanduser()).absolute())


def _located(key: str, value: Any, folder: Path) -> Any:
    if key in PARTS and isinstance(value, list) and len(value) == 2:
        rows, labels = value
        return [_located(key, rows, folder), _located("target", labels, folder)]
    if not isinstance(value, str) or value == FROM_PYTHON:
        return value
    if key in PARTS:
        is_path = bool(Path(value).suffix) or (folder / value).exists()  # or else it names an array in the source
    else:
        is_path = key == "source" or (key in PER_ROW_KEYS and readers.is_lone_array(value))
    return locate(value, folder) if is_path else value
