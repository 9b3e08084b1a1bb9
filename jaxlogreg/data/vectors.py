"""Vector columns, which hold a list of numbers of one length in each row, as an embedding does."""

from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from jaxlogreg.data.cells import Cells
from jaxlogreg.errors import InputError
from jaxlogreg.runtime import programs
from jaxlogreg.runtime.design import Matrix

BFLOAT16 = pa.binary(2)  # Arrow has no such type, so a table holds its two bytes
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_vector(kind: pa.DataType) -> bool:
    kind = _stored_as(kind)
    if not isinstance(kind, _LISTS):
        return False
    item = kind.value_type
    return bool(pa.types.is_floating(item) or pa.types.is_integer(item) or item in (pa.bool_(), BFLOAT16))


def item_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    """The type of the numbers in each vector column."""
    return {each.name: _stored_as(each.type).value_type for each in schema if is_vector(each.type)}


def in_float64(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(_stored_as(values.type)).cast(pa.large_list(pa.float64()), safe=False)


def token_names(schema: pa.Schema) -> list[str]:
    """Beside an embedding, lists of whole numbers are the encoder's input, such as its tokens and their mask."""
    items = item_types(schema)
    whole = [name for name, item in items.items() if pa.types.is_integer(item) or item == pa.bool_()]
    return whole if len(whole) < len(items) else []


def width_of(values: pa.ChunkedArray) -> int:
    """The length of the first list, which all the others must have."""
    return next((len(each) for chunk in values.chunks for each in _lists(chunk) if each.is_valid), 0)


def as_column(matrix: np.ndarray) -> pa.Array:
    """The rows of a matrix as lists, which share its memory if it is in C order."""
    flat = np.ascontiguousarray(matrix, matrix.dtype.newbyteorder("=")).reshape(-1)
    if flat.dtype == jax.dtypes.bfloat16:
        items = pa.Array.from_buffers(BFLOAT16, len(flat), [None, pa.py_buffer(flat.view(np.uint16))])
    else:
        items = pa.array(flat)
    return pa.FixedSizeListArray.from_arrays(items, matrix.shape[1])


def as_matrix(cells: Cells, width: int) -> np.ndarray:
    """The lists as rows, in their own precision. A null within a list becomes NaN."""
    chunks = list(map(_lists, cells.values.chunks))
    lengths = pa.chunked_array([pc.list_value_length(chunk).cast(pa.int64()) for chunk in chunks], pa.int64())
    lengths = lengths.fill_null(0).to_numpy()
    for row in np.flatnonzero(lengths != width)[:1]:
        raise ragged(cells.name, cells.where(row), lengths[row], width)
    parts = [_numbers(chunk.flatten()) for chunk in chunks] or [np.zeros(0)]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(len(lengths), width)


def ragged(name: str, where: str, length: int, width: int) -> InputError:
    return InputError(
        f"Column {name!r}, {where}: the list has {length:,} numbers, where {width:,} are needed. Give every row a "
        "vector of one length, remove the row, or list the column in data.exclude."
    )


def _stored_as(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)  # of a tensor, or of Hugging Face's arrays


def _lists(chunk: pa.Array) -> pa.Array:
    return getattr(chunk, "storage", chunk)


def _numbers(items: pa.Array) -> np.ndarray:
    if items.type == BFLOAT16:
        return np.frombuffer(items.buffers()[1], jax.dtypes.bfloat16, len(items), items.offset * BFLOAT16.byte_width)
    return np.asarray((items.cast(pa.float32()) if items.type == pa.bool_() else items).to_numpy(False))


def common_type(blocks: list[Matrix]) -> np.dtype:
    """One that holds all their values. Half precision stays so, unless they differ."""
    dtypes = {block.dtype.newbyteorder("=") for block in blocks}
    if len(dtypes) == 1:
        return np.dtype(dtypes.pop())
    return np.dtype(np.float32 if all(each.itemsize <= 2 or each == np.float32 for each in dtypes) else np.float64)


def of_unit_length(rows: Matrix) -> Matrix:
    """Each row divided by its length, in float32 if that holds its values. A row of zeros stays as it is."""
    if isinstance(rows, jax.Array):
        with jax.enable_x64(rows.dtype.itemsize > np.float32().itemsize):
            return _of_unit_length_on_device(rows)
    if not sparse.issparse(rows):
        return _of_unit_length(rows)
    lengths = np.sqrt((rows**2).sum(1))
    return sparse.csr_array(sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows)


def _of_unit_length(rows: Any) -> Any:
    arrays = rows.__array_namespace__()
    rows = rows.astype(np.float64 if rows.dtype.itemsize > np.float32().itemsize else np.float32)
    largest = arrays.abs(rows).max(1, keepdims=True, initial=0)
    rows = rows / arrays.where(largest > 0, largest, 1)  # so that no square overflows, or vanishes
    return rows / arrays.maximum(arrays.sqrt((rows * rows).sum(1, keepdims=True)), 1)


_of_unit_length_on_device = programs.jit(_of_unit_length)
