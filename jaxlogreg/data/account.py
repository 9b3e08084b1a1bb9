"""The account of the data: what was read and made of it, as plain facts, in words and as a table."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.data.cells import Cells
from jaxlogreg.data.schema import Kind, Schema
from jaxlogreg.errors import listing
from jaxlogreg.plan.weights import Split


@dataclass
class Column:
    name: str
    kind: Kind
    gaps: int
    left_out: str | None  # the reason
    levels: int = 0
    gives_away: bool = False


def account_of(schema: Schema, labels: Cells, y: np.ndarray, split: Split, columns: list[Column]) -> dict[str, Any]:
    counts, notes = dict(zip(map(str, schema.classes), np.bincount(y).tolist(), strict=True)), []
    for reason in dict.fromkeys(column.left_out for column in columns if column.left_out):
        names = [column.name for column in columns if column.left_out == reason]
        notes.append(f"Left out ({reason}): {listing(names)}. To use a column anyway, list it in data.features.")
    if names := [column.name for column in columns if column.gives_away]:
        notes.append(f"Alone, {listing(names)} almost gives the target away. If that is a leak, exclude it.")
    if labels.gaps.any():
        notes.append(f"Rows whose label is blank, NA or ? are not used: {labels.gaps.sum():,}.")
    if len(counts) > 2 and (names := [label for label, count in counts.items() if count == 1]):
        notes.append(f"Only one row has the label {listing(names)}. If that is a slip, correct it.")
    return {
        "rows_read": len(labels.values),
        "rows_used": len(y),
        "split": {part: len(members) for part, members in split._asdict().items()},
        "target": schema.target,
        "classes": counts,
        "positive": schema.classes[1] if len(counts) == 2 else None,
        "terms": len(schema.terms),
        "decimal": schema.decimal,
        "columns": list(map(asdict, columns)),
        "notes": notes,
    }


def sentence(facts: dict[str, Any]) -> str:
    parts = ", ".join(f"{count:,} {part}" for part, count in facts["split"].items() if count)
    classes = ", ".join(f"{label!r} ({count:,})" for label, count in list(facts["classes"].items())[:20])
    positive = "" if facts["positive"] is None else f" The positive class is {str(facts['positive'])!r}."
    return (
        f"Read {facts['rows_read']:,} rows and used {facts['rows_used']:,} ({parts}), with {facts['terms']:,} terms."
        f" The target {facts['target']!r} has the classes {classes}.{positive}"
        + " The decimal mark is a comma."
        * (facts["decimal"] == ",")
    )


def columns(facts: dict[str, Any]) -> pa.Table:
    """Each column's type and gaps. Many complete numeric columns share one line."""
    plain = [
        entry for entry in facts["columns"] if entry["kind"] == "number" and not entry["gaps"] and not entry["left_out"]
    ]
    merged = {entry["name"] for entry in plain} if len(plain) > 12 else set()
    rows = (
        [{"column": f"{len(plain):,} columns, from {plain[0]['name']}", "type": "number", "gaps": 0}] if merged else []
    )
    for entry in facts["columns"]:
        kind = f"category, {entry['levels']:,} levels" if entry["levels"] else entry["kind"]
        if entry["name"] not in merged:
            rows.append(
                {
                    "column": entry["name"],
                    "type": f"left out: {entry['left_out']}" if entry["left_out"] else kind,
                    "gaps": entry["gaps"],
                }
            )
    return pa.Table.from_pylist(rows)
