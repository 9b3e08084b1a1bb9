"""Choosing the reader for whatever a user passes as data."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxlogreg.data import builtin
from jaxlogreg.data.readers import delimited, libsvm, memory, workbook
from jaxlogreg.data.table import Numbers, ParquetTable, Source, Table, explained
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import Data

LIBSVM = (".libsvm", ".svm", ".svmlight")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def own_target(X: Any) -> str | None:
    """The target of data that knows its own."""
    if not isinstance(X, str | os.PathLike):
        return None
    return builtin.TARGETS.get(X) or (libsvm.TARGET if _suffix(Path(X)) in LIBSVM else None)  # type: ignore[arg-type]


def read(X: Any, wanted: list[str], data: Data) -> Source:
    """All of X. In a file, the header is the line that holds the `wanted` columns."""
    parts: list[Any] = list(stream(X, wanted, data))
    if isinstance(parts[0], Numbers) and parts[0].open_ended:
        return libsvm.concatenate(parts)
    return parts[0] if len(parts) == 1 else Table.concatenate(parts)


def stream(X: Any, wanted: list[str], data: Data, trained_mark: str | None = None) -> Iterator[Source]:
    """X in parts of bounded size, if it is a file."""
    if not isinstance(X, str | os.PathLike):
        yield memory.as_source(X)
        return
    if X in builtin.TARGETS:
        yield Table(builtin.load(str(X), data))
        return
    path = Path(X)
    if not path.exists():
        raise InputError(f"No file {str(path)!r}. Give a path, or a built-in set: {listing(list(builtin.TARGETS))}.")
    open_bytes = partial(pa.input_stream, path, compression="gzip" if path.suffix.lower() == ".gz" else None)
    with explained(path, data.encoding):
        if path.is_dir() or _suffix(path) in PARQUET:
            yield ParquetTable(path)
        elif _suffix(path) in LIBSVM:
            yield from libsvm.stream(open_bytes, data.encoding)
        elif _suffix(path) in WORKBOOKS:
            yield from delimited.stream(
                partial(pa.BufferReader, workbook.sheet_as_csv(path, wanted)),
                wanted,
                Data(decimal=data.decimal),
                trained_mark,
            )
        else:
            yield from delimited.stream(open_bytes, wanted, data, trained_mark)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
