"""The account of the data: what was read and made of it, as plain facts, in words and as a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from jaxlogreg.data.cases import Cases
from jaxlogreg.data.cells import Cells, about_gap_words
from jaxlogreg.data.schema import MOST_LISTED, EncodingNotes, Kind, Schema
from jaxlogreg.data.table import Provenance
from jaxlogreg.errors import listing
from jaxlogreg.plan.weights import Split


@dataclass
class Column:
    name: str
    kind: Kind
    gaps: int
    left_out: str | None  # the reason
    gap_words: list[str] = field(default_factory=list)  # other than a blank
    levels: int = 0
    width: int = 0  # of a vector
    gives_away: bool = False
    counts_rows: bool = False
    has_no_term: bool = False
    merged: dict[str, str] = field(default_factory=dict)  # each spelling that was taken for another


def account_of(
    schema: Schema, labels: Cells, cases: Cases, split: Split, columns: list[Column], origin: Provenance
) -> dict[str, Any]:
    """The notes are the decisions that change the answer."""
    y, classes = cases.y, list(map(str, schema.classes))
    counts = dict(zip(classes, np.bincount(y, minlength=len(classes)).tolist(), strict=True))
    notes = [*origin.decisions(), *_about_columns(columns)]
    if not schema.target_is_probability:
        notes += _about_merges(labels.name, labels.levels.merged)
    if labels.gaps.any():
        unused = f"Rows with no label are not used: {labels.gaps.sum():,}."
        notes.append(f"{unused} {about_gap_words(labels.gap_words)}".rstrip())
    if len(counts) > 2:
        seen = np.bincount(y, np.maximum(cases.weights, 1), len(classes))  # a row may count many
        if names := [classes[at] for at in np.flatnonzero(seen == 1)]:
            notes.append(f"Only one row has the label {listing(names)}. If that is a slip, correct it.")
    return {
        "rows_read": len(labels.values),
        "rows_used": len(y),
        "title_rows": origin.title_rows,
        "sheet": origin.sheet,
        "split": {part: len(members) for part, members in split._asdict().items()},
        "target": schema.target,
        "target_is_probability": schema.target_is_probability,
        "classes": counts,
        "positive": schema.classes[1] if len(counts) == 2 else None,
        "terms": len(schema.terms) - (not schema.has_intercept),
        "decimal": schema.decimal,
        "columns": list(map(asdict, columns)),
        "notes": notes,
    }


def in_observations(schema: Schema, cases: Cases, split: Split) -> dict[str, Any]:
    """The facts that a table of counts states in observations, and not in rows."""
    parts = {part: round(cases.weights[members].sum()) for part, members in split._asdict().items()}
    counts = np.bincount(cases.y, cases.weights, len(schema.classes)).round().astype(int).tolist()
    classes = dict(zip(map(str, schema.classes), counts, strict=True))
    return {"observations": parts, "classes": classes}


def about_gaps(columns: list[Column], dropped: np.ndarray, usable: np.ndarray) -> list[str]:
    """What became of the gaps: rows of the weights `dropped` were left out for them, or else they were filled."""
    gaps = Counter({column.name: column.gaps for column in columns if not column.left_out and column.gaps})
    words = about_gap_words(word for column in columns if column.name in gaps for word in column.gap_words)
    if not len(dropped):
        notes = EncodingNotes(gaps).about_gaps("with each column's median or commonest level")
    else:
        costs = ", ".join(f"{name!r} ({count:,})" for name, count in gaps.most_common(MOST_LISTED))
        share = f"{dropped.sum() / usable.sum():.0%}{' of the weight' * bool(np.ptp(usable))}"
        notes = [
            f"Left out {len(dropped):,} of {len(usable):,} rows ({share}) for their gaps, in {costs}. To get them "
            "back, exclude a column, or set data.missing = 'impute', which can bias the p-values."
        ]
    return [f"{note} {words}".rstrip() for note in notes]


def _about_columns(columns: list[Column]) -> Iterator[str]:
    for reason in dict.fromkeys(column.left_out for column in columns if column.left_out):
        names = [column.name for column in columns if column.left_out == reason]
        yield f"Left out ({reason}): {listing(names)}. To use a column anyway, list it in data.features."
    if names := [column.name for column in columns if column.gives_away]:
        yield f"Alone, {listing(names)} almost gives the target away. If that is a leak, exclude it."
    if names := [column.name for column in columns if column.counts_rows]:
        yield f"{listing(names)} rises by 1 in each row. If it only counts the rows, exclude it."
    if names := [column.name for column in columns if column.has_no_term]:
        yield f"{listing(names)} has one level in the training rows, and so no term."
    for column in columns:
        yield from _about_merges(column.name, column.merged)


def _about_merges(name: str, merged: dict[str, str]) -> Iterator[str]:
    if merged:
        pairs = [f"{spelling!r} as {level!r}" for spelling, level in list(merged.items())[:MOST_LISTED]]
        more = f", and {len(merged) - len(pairs):,} more" * (len(merged) > len(pairs))
        yield f"In {name!r}, read {', '.join(pairs)}{more}. If case matters there, list it in data.case_sensitive."


def sentence(facts: dict[str, Any]) -> str:
    parts = ", ".join(f"{count:,} {part}" for part, count in facts.get("observations", facts["split"]).items() if count)
    parts = f"observations: {parts}" if "observations" in facts else parts
    classes = ", ".join(f"{label!r} ({count:,})" for label, count in list(facts["classes"].items())[:MOST_LISTED])
    classes += f" and {len(facts['classes']) - MOST_LISTED:,} more" * (len(facts["classes"]) > MOST_LISTED)
    sheet = "" if facts["sheet"] is None else f" from the sheet {facts['sheet']!r}"
    positive = "" if facts["positive"] is None else f" The positive class is {str(facts['positive'])!r}."
    decimal = " The decimal mark is a comma." * (facts["decimal"] == ",")
    kind = "is fitted as a probability." if facts["target_is_probability"] else f"has the classes {classes}.{positive}"
    target = f"The target {facts['target']!r} {kind}"
    if (sets := facts.get("sets_of_features", 1)) > 1:
        decimal += f" That is one of {sets:,} sets of features, which are probed in turn."
    if "targets" in facts:
        target = f"The targets are {listing(facts['targets'])}."
    return (
        f"Read {facts['rows_read']:,} rows{sheet} and used {facts['rows_used']:,} ({parts}), with "
        f"{facts['terms']:,} terms. {target}{decimal}"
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
        kind = f"vector of {entry['width']:,}" if entry["width"] else kind
        if entry["name"] not in merged:
            rows.append(
                {
                    "column": entry["name"],
                    "type": f"left out: {entry['left_out']}" if entry["left_out"] else kind,
                    "gaps": entry["gaps"],
                }
            )
    return pa.Table.from_pylist(rows)
