"""From the rows of sources to their matrix: as it lies, in memory, or in a temporary file."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxlogreg.data import vectors
from jaxlogreg.data.checksum import InputChecksum
from jaxlogreg.data.readers import ParquetTable, Source
from jaxlogreg.data.schema import EncodingNotes, Schema
from jaxlogreg.data.table import Numbers
from jaxlogreg.errors import within
from jaxlogreg.runtime.design import Design, Matrix, dense, is_mapped
from jaxlogreg.runtime.threads import in_threads, worth_sharing

MEMORY_BYTES = 2**29  # a larger matrix goes to a temporary file, if its rows were not in memory before


class Part(NamedTuple):
    """Some ascending rows of a source."""

    source: Source
    rows: np.ndarray
    notes: EncodingNotes
    name: str = ""  # for a message about one of them, unless it is the main source


def encode(parts: Sequence[Part], schema: Schema) -> Matrix:
    """The parts' rows, end to end. A matrix that needs no change is not copied."""
    (source, rows, notes, _), *others = parts
    is_on_device = isinstance(source, Numbers) and isinstance(source.matrix, jax.Array)
    if not others and schema.reads_in_place(source) and (is_on_device or not schema.normalize):
        matrix = schema.encode(source, notes)  # type: ignore[arg-type]
        if (rows[1:] != rows[:-1] + 1).any():
            notes.checksum = InputChecksum()
            return matrix[rows]
        return matrix if len(rows) == source.rows else matrix[rows[0] : rows[-1] + 1]

    by_part = [_blocks(part, schema) for part in parts if len(part.rows)]
    firsts = [next(blocks) for blocks in by_part]
    blocks = itertools.chain(*(itertools.chain([first], rest) for first, rest in zip(firsts, by_part, strict=True)))
    shape = (sum(len(part.rows) for part in parts), len(schema.terms) - 1)
    dtype = vectors.common_type(firsts)
    is_on_disk = any(_is_on_disk(part.source) for part in parts)
    if sparse.issparse(firsts[0]):
        matrix = sparse.vstack(list(map(sparse.csr_array, blocks)), format="csr", dtype=float)
    elif is_on_device:
        with jax.enable_x64(dtype.itemsize > np.float32().itemsize):
            matrix = jnp.concatenate(
                [each if isinstance(each, jax.Array) else dense(each) for each in blocks], dtype=dtype
            )
    elif is_on_disk and dtype.itemsize * shape[0] * shape[1] > MEMORY_BYTES:
        matrix = _in_a_file(blocks, shape, dtype)
    else:
        matrix = _in_memory(blocks, shape, dtype)
    notes.checksum, notes.dtype = InputChecksum(), firsts[0].dtype if others else None
    return matrix


def _blocks(part: Part, schema: Schema) -> Iterator[Matrix]:
    done, rows, notes = 0, part.rows, part.notes
    with within(part.name):
        for batch in part.source.batches(schema.columns_in(part.source)):
            mine = rows[slice(*np.searchsorted(rows, [done, done + batch.rows]))] - done
            done += batch.rows
            is_whole = len(mine) == batch.rows and np.all(np.diff(mine))
            if isinstance(batch, Numbers) and len(mine):
                block = schema.encode(batch, notes)
                yield block if is_whole else block[mine]
            elif not isinstance(batch, Numbers) and len(mine):
                yield schema.encode(batch if is_whole else batch.take(mine), notes)


def _is_on_disk(source: Source) -> bool:
    return isinstance(source, ParquetTable) or (isinstance(source, Numbers) and is_mapped(source.matrix))


def _in_a_file(blocks: Iterable[Matrix], shape: tuple[int, int], dtype: Any) -> np.ndarray:
    with tempfile.TemporaryFile() as file:  # nameless, so it vanishes even if the process is killed
        for block in blocks:
            file.write(dense(block).astype(dtype, copy=False).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def _in_memory(blocks: Iterable[Matrix], shape: tuple[int, int], dtype: Any) -> np.ndarray:
    matrix, done = np.empty(shape, dtype), 0
    for block in map(dense, blocks):
        _fill(matrix[done : done + len(block)], block)
        done += len(block)
    return matrix


def _fill(rows: np.ndarray, block: np.ndarray) -> None:
    """A table's block comes column by column, and turning it is slow enough to share among threads."""
    spans = Design.of(block).spans()
    in_threads(lambda span: np.copyto(rows[span], block[span], "unsafe"), spans, worth_sharing(block.size))
