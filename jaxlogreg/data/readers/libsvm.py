"""The libsvm format: a label, then `index:value` for each value that is not zero."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.data.table import Numbers, Provenance, Table
from jaxlogreg.errors import InputError

TARGET = "label"
BATCH_LINES = 20_000
MAX_INDEX = 5_000_000
SNIFFED_BYTES = 2**16
_PAIR = rb"\d+:[-+.\deE]+"
_LINE = re.compile(rb"\s*([^\s:]+\s*)?(qid:\S+\s*)?(" + _PAIR + rb"(\s+" + _PAIR + rb")*\s*)?")


def recognises(open_bytes: Callable[[], Any]) -> bool:
    """Whether the first lines are libsvm's. Such files usually have no extension, or one such as .t or .txt."""
    with open_bytes() as file:
        start = file.read(SNIFFED_BYTES)
    whole = start if len(start) < SNIFFED_BYTES else start.rpartition(b" ")[0]
    lines = [line.partition(b"#")[0] for line in whole.removeprefix(b"\xef\xbb\xbf").splitlines()]
    lines = [line for line in lines if line.strip()][:10]
    return any(re.search(rb"\s" + _PAIR, line) for line in lines[:2]) and all(map(_LINE.fullmatch, lines))


def stream(open_bytes: Callable[[], Any], encoding: str) -> Iterator[Numbers]:
    with io.TextIOWrapper(open_bytes(), encoding) as text:
        rows = ((number, line.lstrip("\ufeff").partition("#")[0].split()) for number, line in enumerate(text, 1))
        rows = (row for row in rows if row[1])
        yield _parse(list(itertools.islice(rows, BATCH_LINES)))
        while batch := list(itertools.islice(rows, BATCH_LINES)):
            yield _parse(batch)


def concatenate(parts: list[Numbers]) -> Numbers:
    """The batches as one matrix, which has a column f0 only if the file counts from 0."""
    names = max((part.names for part in parts), key=len)
    for part in parts:
        part.matrix.resize(part.rows, len(names))
    matrix = sparse.vstack([part.matrix for part in parts], format="csr")
    first = int(not np.any(matrix.indices == 0))
    matrix = sparse.csr_array(
        (matrix.data, matrix.indices - first, matrix.indptr), (matrix.shape[0], len(names) - first)
    )
    return Numbers(matrix, names[first:], Table.concatenate([part.extra for part in parts]), True, parts[0].provenance)


def _parse(rows: list[tuple[int, list[str]]]) -> Numbers:
    labels, ends = [], [0]
    indices: list[int] = []
    values: list[float] = []
    notes: tuple[str, ...] = ()
    for number, fields in rows:
        labels.append(None if ":" in fields[0] else fields.pop(0))
        if "," in (labels[-1] or ""):
            raise InputError(
                f"The file's row {number} has several labels, {labels[-1]!r:.40}, but a row can have only one class. "
                "Make a file for each label, with 1 where a row has it and 0 where it has not."
            )
        if fields and fields[0].startswith("qid:"):
            notes = ("The file's qid values are not used: each row is fitted alone.",)
            fields = fields[1:]
        try:
            pairs = {int(index): float(value) for index, value in (field.split(":") for field in fields)}
        except ValueError:
            pairs = {}
        if len(pairs) != len(fields) or not 0 <= min(pairs, default=0) <= max(pairs, default=0) <= MAX_INDEX:
            raise InputError(
                f"The file's row {number} is not in libsvm form. Write a label, then index:value pairs "
                f"with distinct indices up to the limit of {MAX_INDEX:,}."
            )
        indices += pairs
        values += pairs.values()
        ends.append(len(indices))
    width = max(indices, default=0) + 1
    matrix = sparse.csr_array(
        (np.array(values, np.float64), np.array(indices, np.int32), np.array(ends, np.int32)), (len(rows), width)
    )
    extra = Table(pa.table({TARGET: pa.array(labels, pa.string())}), lines=np.array([number for number, _ in rows]))
    return Numbers(matrix, [f"f{index}" for index in range(width)], extra, True, Provenance(target=TARGET, notes=notes))
