"""Sources of rows: a table in memory, Parquet files read piece by piece, and a matrix of numbers."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.data.cells import Cells, key
from jaxlogreg.errors import InputError, suggestion

BATCH_VALUES = 2**21


class Named:
    """Columns that are found by name, exactly or else whatever the case and spaces."""

    names: list[str]

    @cached_property
    def _index(self) -> dict[str, str]:
        keys = Counter(map(key, self.names))
        return {key(name): name for name in self.names if keys[key(name)] == 1} | {name: name for name in self.names}

    def has(self, name: str) -> bool:
        return name in self._index or key(name) in self._index

    def find(self, name: str) -> str:
        if not self.has(name):
            raise InputError(f"The data has no column {name!r}. {suggestion(name, self.names)}")
        return self._index.get(name) or self._index[key(name)]


@contextmanager
def explained(path: Path, encoding: str = "utf-8") -> Iterator[None]:
    """Turn what goes wrong in reading a file into a cause and a remedy."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding.upper()} text. Unpack it or save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except (OSError, LookupError, csv.Error, pa.ArrowException) as error:
        raise InputError(
            f"{path.name} cannot be read: {error!s:.300}. Check its encoding, that it is whole, and that it is "
            "what its name says."
        ) from None


def refuse_duplicates(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Duplicate column name: {name!r} heads {count} columns. Rename or remove all but one.")


@dataclass
class Table(Named):
    data: pa.Table
    decimal: str | None = "."  # None: the file does not show which mark it uses
    lines: Any = None  # each row's number in its file
    from_text: bool = False

    def __post_init__(self) -> None:
        self.names, self.rows = self.data.column_names, self.data.num_rows
        refuse_duplicates(self.names)
        if self.lines is None:
            self.lines = np.arange(1, self.rows + 1)

    @staticmethod
    def concatenate(parts: list["Table"]) -> "Table":
        lines = np.concatenate([part.lines for part in parts])
        return replace(parts[0], data=pa.concat_tables([part.data for part in parts]), lines=lines)

    def where(self, index: int) -> str:
        return f"row {self.lines[index]}"

    def cells(self, name: str) -> Cells:
        name = self.find(name)
        return _cells(name, self.data[name], decimal=self.decimal, where=self.where)

    def take(self, rows: Any) -> "Table":
        """The rows of a slice, a mask or an array of row numbers."""
        data = self.data[rows] if isinstance(rows, slice) else self.data.take(np.arange(self.rows)[rows])
        return replace(self, data=data, lines=self.lines[rows])

    def batches(self, names: list[str]) -> Iterator["Table"]:
        size = _batch_rows(names)
        for start in range(0, max(self.rows, 1), size):
            yield self.take(slice(start, start + size))


class ParquetTable(Named):
    """One file or a folder of them. Only one column, or one batch of rows, is in memory at a time."""

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset  # slow to import

        dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        self._files = [
            (fragment.path, pyarrow.dataset.get_partition_keys(fragment.partition_expression))
            for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path)
        ]
        schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
        for (file, _), schema in zip(self._files, schemas, strict=True):
            if set(schema.names) != set(schemas[0].names):
                raise InputError(f"{file} has other columns than the rest of its folder. Move it away.")
        self.names, self.rows = dataset.schema.names, dataset.count_rows()
        refuse_duplicates(self.names)

    def cells(self, name: str) -> Cells:
        name = self.find(name)
        parts = [batch.data for batch in self.batches([name])]
        return _cells(name, pa.concat_tables(parts, promote_options="permissive")[name])

    def batches(self, names: list[str]) -> Iterator[Table]:
        import pyarrow.parquet

        names, done = [self.find(name) for name in names], 0
        for path, partition in self._files:
            with explained(Path(path)), pyarrow.parquet.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
                stored = [name for name in names if name not in partition]
                for batch in file.iter_batches(_batch_rows(names), columns=stored):
                    columns = {
                        name: batch[name] if name in stored else pa.repeat(partition[name], len(batch))
                        for name in names
                    }
                    yield Table(pa.table(columns), lines=done + np.arange(1, len(batch) + 1))
                    done += len(batch)
        if not done:
            yield Table(pa.table({name: pa.nulls(0) for name in names}))


@dataclass
class Numbers(Named):
    """An array or a sparse matrix, whose columns need no rules. libsvm files bring their labels in `extra`."""

    matrix: Any
    names: list[str]
    extra: Table = field(default_factory=lambda: Table(pa.table({})))
    open_ended: bool = False  # whether a column that is never mentioned is a column of zeros

    def __post_init__(self) -> None:
        self.rows = self.matrix.shape[0]

    def cells(self, name: str) -> Cells:
        if self.extra.has(name):
            return self.extra.cells(name)
        column = self.matrix[:, [self.names.index(self.find(name))]]
        return _cells(name, pa.array(np.ravel(column.toarray() if hasattr(column, "toarray") else column)))


Source = Table | ParquetTable | Numbers


def _batch_rows(names: list[str]) -> int:
    return max(1024, BATCH_VALUES // max(len(names), 8))


def _cells(name: str, values: Any, **context: Any) -> Cells:
    values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if pa.types.is_dictionary(values.type):
        context["declared_category"] = True
        kind = pa.large_string() if values.type.value_type == pa.string_view() else values.type.value_type
        values = pa.chunked_array([part.dictionary.cast(kind).take(part.indices) for part in values.chunks], kind)
    return Cells(name, values, **context)
