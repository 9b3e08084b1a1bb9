"""Learning a schema from columns: their levels, how to fill their gaps, and what the labels are."""

import difflib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.data.cells import PLAIN_NUMBER, Cells, key
from jaxlogreg.data.schema import Kind, Label, Rule, read_numbers
from jaxlogreg.errors import InputError, listing, suggestion

MAX_LEVELS = 100_000
MAX_CLASSES = 25_000
MOST_LONE_LABELS = 200  # that are compared with the common ones, or that may make up most of the classes
GLANCED_ROWS = 2 * MAX_CLASSES
FLAGGED_GAPS = 10
LEAK_ROWS = 20_000


def gaps_of(cells: Cells, kind: Kind) -> np.ndarray:
    return cells.gaps if kind == "category" else np.isnan(read_numbers(cells, kind))


def baseline_among(levels: list[str], cells: Cells, baselines: list[str]) -> int:
    """The place of the level that `column[level]` names for this column, or else 0."""
    places = {key(level, cells.keeps_case): at for at, level in enumerate(levels)}
    for level in (level for entry in baselines if (level := level_in(entry, cells.name)) is not None):
        if key(level, cells.keeps_case) not in places:
            raise InputError(f"data.baseline: {cells.name!r} has no level {level!r}. {suggestion(level, levels)}")
        return places[key(level, cells.keeps_case)]
    return 0


def level_in(entry: str, column: str) -> str | None:
    """The level of `column[level]`, or None if the entry is about another column."""
    starts = [at for at, mark in enumerate(entry) if mark == "[" and key(entry[:at]) == key(column)]
    return entry[starts[0] + 1 : -1] if starts and entry.endswith("]") else None


def learn_rule(
    cells: Cells, kind: Kind, rows: np.ndarray, weights: np.ndarray, baselines: list[str]
) -> tuple[Rule, np.ndarray]:
    """The column's rule, learnt from the training `rows` and their weights, and its values there as numbers."""
    if kind == "category":
        codes, levels, _ = cells.levels
        values = np.where(codes[rows] < 0, np.nan, codes[rows])
    else:
        values = read_numbers(cells, kind)[rows]
    known = ~np.isnan(values)
    if not known.any():
        raise InputError(f"Column {cells.name!r} has no value in the training rows. Put it in data.exclude.")
    gaps = np.flatnonzero(~known)
    flag_gaps = bool(max(len(gaps), weights[gaps].sum()) >= FLAGGED_GAPS)  # a row may count many
    present, weights = (values[known], weights[known]) if len(gaps) else (values, weights)
    if kind == "number" or kind == "date":
        return Rule(kind, _median(present, weights), [], flag_gaps, kind == "number" and cells.in_percent), values
    counts = np.bincount(present.astype(int), weights)
    if kind == "boolean":
        return Rule(kind, float(counts.argmax()), flag_gaps=flag_gaps), values
    seen = np.flatnonzero(counts)
    if len(seen) > MAX_LEVELS:
        raise InputError(f"Column {cells.name!r} has {len(seen):,} levels; the limit is {MAX_LEVELS:,}. Exclude it.")
    first = baseline_among([levels[at] for at in seen], cells, baselines)
    seen = np.r_[seen[first], np.delete(seen, first)]
    return Rule(
        kind, int(counts[seen].argmax()), [levels[at] for at in seen], flag_gaps, keeps_case=cells.keeps_case
    ), values


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """The median, were each value repeated by its weight."""
    if weights.min() == weights.max():
        half = len(values) // 2  # np.median would also seek the place of any NaN, which takes three times as long
        halves = np.partition(values, half)
        return float(halves[half] if len(values) % 2 else (halves[:half].max() + halves[half]) / 2)
    order = np.argsort(values)
    reached = weights[order].cumsum()
    return float(values[order[[np.searchsorted(reached, reached[-1] / 2, side) for side in ("left", "right")]]].mean())


def gives_away(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows that are neighbours in this column almost never differ in class."""
    rows = np.random.default_rng(0).choice(len(y), min(len(y), LEAK_ROWS), replace=False)  # ties in random order
    labels = y[rows[np.argsort(values[rows], kind="stable")]]
    shares = np.bincount(labels) / len(labels)
    by_chance = (1 - np.sum(shares**2)) * len(labels)
    return bool(by_chance >= 8 and np.sum(labels[1:] != labels[:-1]) - np.count_nonzero(shares) < 0.15 * by_chance)


def learn_classes(
    cells: Cells, rows: np.ndarray, positive: Label | None, baselines: list[str]
) -> tuple[list[Label], np.ndarray]:
    """The classes among `rows`, the positive one last, and the class of every row (0 if it has none)."""
    if not cells.is_text and _distinct_at_a_glance(cells) > MAX_CLASSES:
        raise _continuous(cells, f"more than {MAX_CLASSES:,}")
    codes, levels, _ = cells.levels
    counts = np.bincount(codes.take(rows), minlength=len(levels))
    seen = [int(at) for at in np.flatnonzero(counts)]
    numeric = np.array([PLAIN_NUMBER.fullmatch(key(level)) is not None for level in levels])
    if len(seen) > 2 and cells.declared is None:
        _refuse_stray_labels(cells, counts, numeric)
    labels = _typed([levels[at] for at in seen], cells)
    fractional = any(isinstance(label, float) for label in labels)
    many_and_thin = len(seen) > max(20, len(rows) ** 0.5) and counts[seen].min() < 3
    if numeric[seen].all() and (len(seen) > 10 if fractional else many_and_thin):
        raise _continuous(cells, f"{len(seen):,}")
    if fractional and len(seen) > 2 and counts[seen].min() == 1:
        raise _continuous(cells, f"{len(seen):,}")
    if len(seen) > MAX_CLASSES:
        raise InputError(
            f"The target {cells.name!r} has {len(seen):,} classes; the limit is {MAX_CLASSES:,}. Group them."
        )
    if len(seen) > MOST_LONE_LABELS and cells.declared is None and np.median(counts[seen]) == 1:
        raise InputError(
            f"The target {cells.name!r} looks like an identifier: most of its {len(seen):,} labels are in one row "
            "each. Choose another target or, if they are classes, give them a categorical type."
        )
    if len(seen) < 2:
        raise InputError(f"The target {cells.name!r} has only one class, {listing(labels)}. Add rows of another.")
    if positive is not None:
        keys, wanted = [key(levels[at], cells.keeps_case) for at in seen], key(str(positive), cells.keeps_case)
        if len(seen) > 2 or wanted not in keys:
            raise InputError(f"data.positive must be one of two labels, but the labels are {listing(labels)}.")
        if keys[0] == wanted:
            seen, labels = seen[::-1], labels[::-1]
    if (first := baseline_among([levels[at] for at in seen], cells, baselines)) and positive is not None:
        raise InputError(f"data.baseline and data.positive both order the classes of {cells.name!r}. Remove one.")
    seen, labels = ([each[first], *each[:first], *each[first + 1 :]] for each in (seen, labels))  # type: ignore[assignment]
    place = np.zeros(len(levels) + 1, np.int32)
    place[seen] = range(len(seen))
    return labels, place.take(codes)


def _distinct_at_a_glance(cells: Cells) -> int:
    """The levels of a long column would be slow to spell out, if its values all differed."""
    is_long = len(cells.values) > GLANCED_ROWS
    return len(pc.unique(cells.values[:GLANCED_ROWS]) if is_long else cells.levels.names)


def _refuse_stray_labels(cells: Cells, counts: np.ndarray, numeric: np.ndarray) -> None:
    """One slip would otherwise turn two classes into three."""
    codes, levels, _ = cells.levels
    words = np.array([not re.search(r"\d", level) for level in levels]) & (counts > 0)
    if words.any() and 5 * counts[words].sum() < counts[numeric].sum():
        cells.refuse(
            np.isin(codes, np.flatnonzero(words)), "is a word among numeric labels. Correct it or leave it blank."
        )
    common = [key(levels[at]) for at in np.flatnonzero(counts >= 20)]
    for at in np.flatnonzero(words & (counts == 1))[:MOST_LONE_LABELS]:
        for meant in difflib.get_close_matches(key(levels[at]), common, n=1):
            cells.refuse(codes == at, f"is in no other row, and looks like a slip for {meant!r}. Correct or remove it.")


def _continuous(cells: Cells, count: str) -> InputError:
    return InputError(
        f"The target {cells.name!r} looks continuous: it has {count} distinct numbers. Logistic regression "
        "predicts classes: choose another target, or cut this one into classes."
    )


def _typed(levels: list[str], cells: Cells) -> list[Label]:
    """The labels as the user's own values: numbers and booleans stay what they were."""
    if pa.types.is_boolean(cells.values.type):
        return [level == "true" for level in levels]
    if all(re.fullmatch(r"-?([1-9]\d{0,17}|0)", level) for level in levels):
        return [int(level) for level in levels]
    if not cells.is_text or all(re.fullmatch(r"-?([1-9]\d{0,8}|0)(\.\d*[1-9])?", level) for level in levels):
        if not np.isfinite([float(level) for level in levels]).all():
            raise InputError(f"The target {cells.name!r} has a value that is not finite. Correct it.")
        return [float(level) for level in levels]
    return list(levels)
