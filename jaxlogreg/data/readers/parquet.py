"""Parquet: one file or a folder of them. Only one column, or one batch of rows, is in memory at a time."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from jaxlogreg.data import vectors
from jaxlogreg.data.cells import Cells
from jaxlogreg.data.readers import arrays, arrow
from jaxlogreg.data.readers.folders import source_files
from jaxlogreg.data.table import (
    LEAST_BATCH_ROWS,
    Named,
    Provenance,
    Table,
    batch_rows,
    explained,
    refuse_duplicates,
    stored_index,
)
from jaxlogreg.errors import InputError, listing

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetTable(Named):
    """Folders named `column=value` below the path become columns, unless the files hold those columns too."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet  # slow to import

        self._files = {file: _partition(file.relative_to(path)) for file in source_files(path)}
        if not self._files:
            raise InputError(f"The folder {path} holds no files. Give a Parquet file, or a folder of them.")
        for file in (file for file in self._files if file.suffix.lower() in arrow.SUFFIXES):
            raise InputError(f"Only Parquet is read from a folder. Give the Arrow file itself, such as {file}.")
        for file in (file for file in self._files if file.suffix.lower() in arrays.SUFFIXES):
            raise InputError(
                f"Only Parquet is read from a folder. Join the arrays of files such as {file.name} in one."
            )
        self.rows, self.provenance, columns = 0, Provenance(notes=_about_parts(list(self._files))), []
        item_types: dict[str, set[pa.DataType]] = {}
        for file, partition in self._files.items():
            with explained(file), pyarrow.parquet.ParquetFile(file) as opened:
                schema, self.rows = opened.schema_arrow, self.rows + opened.metadata.num_rows
            columns.append([*schema.names, *(name for name in partition if name not in schema.names)])
            if set(columns[-1]) != set(columns[0]):
                raise InputError(f"{file} has other columns than the rest of its folder. Move it away.")
            for name, item in vectors.item_types(schema).items():
                item_types.setdefault(name, set()).add(item)
        self.names, self.index_names = columns[0], stored_index(schema)
        self._vectors = list(item_types)
        # The matrix takes the type of its first batch, which must therefore hold the numbers of every file.
        self._mixed_vectors = {name for name, items in item_types.items() if len(items) > 1}
        self.token_names = vectors.token_names(schema)
        refuse_duplicates(self.names)

    @cached_property
    def vector_widths(self) -> dict[str, int]:
        widths = next(self._batches(self._vectors, LEAST_BATCH_ROWS)).vector_widths if self._vectors else {}
        return dict.fromkeys(self._vectors, 0) | widths

    def cells(self, name: str) -> Cells:
        parts = [batch.cells(name) for batch in self.batches([name])]
        values = pa.concat_tables([pa.table([part.values], [name]) for part in parts], promote_options="permissive")
        orders = [part.declared for part in parts if part.declared is not None]
        declared = tuple(dict.fromkeys(level for order in orders for level in order)) if orders else None
        return Cells(parts[0].name, values[name], declared=declared)

    def batches(self, names: list[str]) -> Iterator[Table]:
        names = [self.find(name) for name in names]
        return self._batches(names, batch_rows(self.values_a_row(names)))

    def _batches(self, names: list[str], size: int) -> Iterator[Table]:
        import pyarrow.parquet

        done = 0
        for path, partition in self._files.items():
            with explained(path), pyarrow.parquet.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
                stored = [name for name in names if name in file.schema_arrow.names]
                for batch in file.iter_batches(size, columns=stored):
                    rows = pa.table(batch)
                    for name in self._mixed_vectors.intersection(stored):
                        rows = rows.set_column(rows.schema.get_field_index(name), name, vectors.in_float64(rows[name]))
                    for name in (name for name in names if name not in stored):
                        rows = rows.append_column(name, pa.repeat(pa.scalar(partition[name], pa.string()), len(batch)))
                    yield Table(rows, lines=done + np.arange(1, len(batch) + 1))
                    done += len(batch)
        if not done:
            yield Table(pa.table({name: pa.nulls(0) for name in names}))


def _about_parts(files: list[Path]) -> tuple[str, ...]:
    """Hugging Face keeps the shards of all the parts in one folder."""
    others = [file.name for file in files if arrays.HELD_OUT_NAME.match(file.name)]
    if not others or not any(file.name.lower().startswith("train") for file in files):
        return ()
    return (
        f"The folder's training files were pooled with {listing(others, 3)}. To keep that split, give those as --test.",
    )


def _partition(relative: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in relative.parent.parts if "=" in part)
    return {unquote(name): None if value == NO_PARTITION else unquote(value) for name, value in pairs}
