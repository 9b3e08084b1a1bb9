"""Arrays, sparse matrices and data frames that are already in memory."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from jaxlogreg.data import vectors
from jaxlogreg.data.cells import in_order
from jaxlogreg.data.kinds import is_id_name
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import InputError


def as_source(X: Any) -> Table | Numbers:
    if _is_a_series_of_vectors(X):
        return as_source(X.to_frame())
    if hasattr(X, "iloc") and hasattr(X, "columns"):  # pandas, whose columns may mix types
        return _of_pandas(X)
    if isinstance(X, Mapping):
        columns = {str(name): table_column(values, name) for name, values in X.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise InputError("The columns of X differ in length. Give each a value for every row.")
        return Table(pa.table(columns))
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        return Table(pa.table(X))
    try:
        matrix: Any = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else _as_array(X)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        if _holds_vectors(X):
            _of_vectors(X, "X")  # which names the row whose length differs
        raise InputError(f"X must be a rectangle of real numbers ({error}). For text, pass a table.") from None
    if matrix.ndim != 2:
        raise InputError(f"X must have the shape (rows, columns), not {matrix.shape}. Reshape it.")
    if np.ma.is_masked(X):
        raise InputError("X has masked values. To have gaps filled, pass a table.")
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Numbers(matrix, [f"x{index}" for index in range(1, matrix.shape[1] + 1)])


def _of_pandas(frame: Any) -> Table:
    """An index that names repeated subjects is kept, and marked as pandas marks it in Parquet."""
    names = [str(name) for name in frame.columns]
    columns = [table_column(values, str(name)) for name, values in frame.items()]
    levels = (frame.index.get_level_values(at) for at, name in enumerate(frame.index.names) if str(name) not in names)
    index = {
        str(level.name): column(level, "X") for level in levels if is_id_name(str(level.name)) and level.has_duplicates
    }
    metadata = {"pandas": json.dumps({"index_columns": list(index)})} if index else None
    return Table(pa.table([*columns, *index.values()], [*names, *index], metadata=metadata))


def _as_array(X: Any) -> Any:
    """Numbers keep their precision, and a JAX array its device."""
    X = from_dlpack(X)
    matrix = X if isinstance(X, jax.Array) and X.is_fully_addressable else np.asarray(X)
    if (matrix.dtype.kind in "fiub" and matrix.dtype.itemsize <= 8) or matrix.dtype == jax.dtypes.bfloat16:
        return matrix
    return np.asarray(matrix).astype(float, casting="unsafe" if matrix.dtype == object else "same_kind")


def from_dlpack(X: Any) -> Any:
    """Another library's array, such as PyTorch's, with its memory shared. All else is passed through."""
    if isinstance(X, np.ndarray | jax.Array | pa.Array) or not hasattr(X, "__dlpack__"):
        return X
    try:
        with jax.enable_x64(True):
            array = jnp.from_dlpack(X.detach().contiguous() if hasattr(X, "detach") else X)
    except (RuntimeError, BufferError, TypeError) as error:
        raise InputError(f"JAX cannot take this array ({error!s:.200}). Pass a dense one on the CPU.") from None
    return np.asarray(array) if all(device.platform == "cpu" for device in array.devices()) else array


def _holds_vectors(values: Any) -> bool:
    """Whether a list, or an array or Series of objects, has a sequence in its first filled row."""
    if not isinstance(values, list | tuple) and (getattr(values, "dtype", None) != np.object_ or values.ndim != 1):
        return False
    first: Any = next((each for each in values if each is not None and not isinstance(each, float)), None)
    return not isinstance(first, str | bytes | Mapping) and (getattr(first, "ndim", None) or np.ndim(first)) == 1


def _is_a_series_of_vectors(X: Any) -> bool:
    if not hasattr(X, "to_frame") or hasattr(X, "columns"):
        return False
    return vectors.is_vector((table_column(X, "X") if hasattr(X, "iloc") else pa.table(X.to_frame())[0]).type)


def _of_vectors(rows: Any, name: str) -> np.ndarray:
    arrays = [np.asarray(from_dlpack(row)) for row in rows]
    width = next(len(row) for row in arrays if row.ndim == 1)
    for number, row in enumerate(arrays):
        if row.shape != (width,):
            raise vectors.ragged(name, f"row {number + 1}", row.size if row.ndim else 0, width)
    return np.stack(arrays)


def table_column(values: Any, name: str) -> Any:
    """`column`, which in a table may also have a vector in each row."""
    matrix = _of_vectors(values, name) if _holds_vectors(values) else from_dlpack(values)
    if not isinstance(matrix, np.ndarray | jax.Array) or matrix.ndim != 2 or matrix.dtype.kind in "SU":
        return column(values, name)
    try:
        return vectors.as_column(np.asarray(_as_array(matrix)))
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must hold vectors of real numbers ({error}). Leave it out.") from None


def refuse_misaligned(X: Any, by_role: dict[str, Any]) -> None:
    """Rows are matched by position, which is a slip if pandas has the same labels for them in another order."""
    for role, values in by_role.items():
        if not (hasattr(X, "iloc") and hasattr(values, "iloc")) or X.index.equals(values.index):
            continue
        if len(X) == len(values) and X.index.is_unique and X.index.isin(values.index).all():
            raise InputError(
                f"X and {role} have the same index in different orders. Pass {role}.loc[X.index] to match the rows "
                f"by label, or {role}.to_numpy() to match them by position."
            )


def column(values: Any, name: str) -> Any:
    """One value a row, as Arrow data."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "columns") and values.shape[1] == 1:  # a frame of one column
        return column(values.iloc[:, 0] if hasattr(values, "iloc") else values[pa.table(values).column_names[0]], name)
    if hasattr(values, "__arrow_c_stream__") and hasattr(values, "to_frame") and not hasattr(values, "iloc"):
        return _of_polars(values)
    if hasattr(categorical := getattr(values, "array", values), "categories"):
        codes = np.asarray(categorical.codes)
        return pa.DictionaryArray.from_arrays(
            pa.array(codes, mask=codes < 0), column(list(categorical.categories), name)
        )
    if isinstance(values, list) and values and hasattr(values[0], "__dlpack__"):  # tensors, each of one value
        values = np.array(list(map(from_dlpack, values)))
    if not hasattr(values, "iloc") and not isinstance(values, list):
        values = np.asarray(from_dlpack(values))
        values = values.astype(np.float32) if values.dtype in (np.float16, jax.dtypes.bfloat16) else values
    if np.shape(values)[1:] == (1,):
        values = [value for (value,) in values] if isinstance(values, list) else np.asarray(values)[:, 0]
    if np.ndim(values) != 1:
        raise _not_a_column(values, name)
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    # Numbers among words, intervals and periods are read as they would be from a file.
    return pa.array(
        [None if str(value) in ("None", "NaT") and not isinstance(value, str) else str(value) for value in values]
    )


def _not_a_column(values: Any, name: str) -> InputError:
    shape, remedy = np.shape(values), "Reshape it."
    if name == "y" and len(shape) == 2 and shape[0] > 1:
        matrix = np.asarray(values)
        is_one_hot = np.isin(matrix, (0, 1)).all() and np.all(np.sum(matrix == 1, 1) == 1)
        remedy = "For several labels a row, use probe, or fit each column on its own."
        if is_one_hot:
            remedy = "It is one-hot, so pass y.argmax(1)."
        elif shape[1] == 2:
            remedy += " For successes and failures, pass the first as y and the second as failures."
    return InputError(f"{name} must have one value a row, not the shape {shape}. {remedy}")


def _of_polars(series: Any) -> Any:
    """A polars Series knows only as a frame whether its categories have an order."""
    cells = Table(pa.table(series.to_frame("values"))).cells("values")
    if cells.declared is None:
        return cells.values
    levels = pa.array(
        cells.declared or in_order(pc.unique(cells.values.drop_null()).to_pylist(), None), pa.large_string()
    )
    return pa.DictionaryArray.from_arrays(pc.index_in(cells.values, levels).combine_chunks(), levels)
