"""The account of the data, in words and as a table."""

from typing import Any

import pyarrow as pa


def sentence(facts: dict[str, Any]) -> str:
    parts = ", ".join(f"{count:,} {part}" for part, count in facts["split"].items() if count)
    unlabelled = f" {facts['rows_without_label']:,} had no label." * bool(facts["rows_without_label"])
    classes = ", ".join(f"{label!r} ({count:,})" for label, count in list(facts["classes"].items())[:20])
    positive = "" if facts["positive"] is None else f" The positive class is {str(facts['positive'])!r}."
    return (
        f"Read {facts['rows_read']:,} rows and used {facts['rows_used']:,} ({parts}), with {facts['terms']:,} terms."
        f"{unlabelled} The target {facts['target']!r} has the classes {classes}.{positive}"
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
        kind = f"category, {entry['levels']:,} levels" if entry.get("levels") else entry["kind"]
        if entry["name"] not in merged:
            rows.append(
                {
                    "column": entry["name"],
                    "type": f"left out: {entry['left_out']}" if entry["left_out"] else kind,
                    "gaps": entry["gaps"],
                }
            )
    return pa.Table.from_pylist(rows)
