"""Anything that a user may pass as data, as a `Source`."""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.data import builtin, delimited, libsvm
from jaxlogreg.data.header import TITLE_ROWS, find_header
from jaxlogreg.data.table import Numbers, ParquetTable, Source, Table, explained
from jaxlogreg.errors import InputError, listing
from jaxlogreg.settings import Data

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
        yield in_memory(X)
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
                partial(pa.BufferReader, _sheet(path, wanted)), wanted, Data(decimal=data.decimal), trained_mark
            )
        else:
            yield from delimited.stream(open_bytes, wanted, data, trained_mark)


def in_memory(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if hasattr(X, "iloc") and hasattr(X, "columns"):  # pandas, whose columns may mix types
        return Table(pa.table([column(values, "X") for _, values in X.items()], [str(name) for name in X.columns]))
    if isinstance(X, dict):
        if len({np.shape(values) for values in X.values()}) > 1:
            raise InputError("The columns of X differ in length. Give each a value for every row.")
        return Table(pa.table({str(name): column(values, name) for name, values in X.items()}))
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return Table(pa.table(X))
    try:
        matrix: Any = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X)
        if matrix.dtype.kind not in "fiub" or matrix.dtype.itemsize > 8:
            matrix = matrix.astype(float, casting="unsafe" if matrix.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a rectangle of real numbers ({error}). For text, pass a table.") from None
    if matrix.ndim != 2:
        raise InputError(f"X must have the shape (rows, columns), not {matrix.shape}. Reshape it.")
    if np.ma.is_masked(X):
        raise InputError("X has masked values. To have gaps filled, pass a table.")
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Numbers(matrix, [f"x{index}" for index in range(1, matrix.shape[1] + 1)])


def column(values: Any, name: str) -> Any:
    """One value a row, as Arrow data."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if not hasattr(values, "iloc") and not isinstance(values, list):
        values = np.asarray(values)
    if np.ndim(values) != 1:
        raise InputError(f"{name} must have one value a row, not the shape {np.shape(values)}. Flatten it.")
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    # Numbers among words, intervals and periods are read as they would be from a file.
    return pa.array(
        [None if str(value) in ("None", "NaT") and not isinstance(value, str) else str(value) for value in values]
    )


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _sheet(path: Path, wanted: list[str]) -> bytes:
    """As CSV, the first sheet that has a wanted column."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError("Reading workbooks needs the xlsx extra: pip install python-calamine") from None
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    except CalamineError as error:
        raise OSError(error) from None
    texts = []
    for rows in sheets:
        csv.writer(text := io.StringIO()).writerows(rows)
        texts.append(text.getvalue())
        try:
            find_header(texts[-1].splitlines(True)[:TITLE_ROWS], wanted)
        except InputError:
            continue
        return texts[-1].encode()
    return texts[0].encode()
