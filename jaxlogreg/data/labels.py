"""The classes of a target, and the refusal of one that has none: a measure, an identifier or a slip."""

import difflib
import re
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.data import kinds
from jaxlogreg.data.cells import PLAIN_NUMBER, Cells, about_gap_words, key
from jaxlogreg.data.infer_schema import baseline_among
from jaxlogreg.data.schema import Label, Schema
from jaxlogreg.errors import InputError, listing, suggestion
from jaxlogreg.plan.sections import ClassWeights, Data

MAX_CLASSES = 25_000
MOST_LONE_LABELS = 200  # that are compared with the common ones, or that may make up most of the classes
GLANCED_ROWS = 2 * MAX_CLASSES
MOST_FRACTIONS, FEW_NUMBERS = 10, 20  # distinct labels
FEW_ROWS = 3  # of a label
FIRST_NUMBERS = range(-1, 4)  # with which class numbers begin, even if a few are absent
FILLED = 0.5  # of the numbers up to the last class's
SAME_TRUTH = {"0": "false", "1": "true", "false": "0", "true": "1"}  # as they are among the keys of a dict
BALANCED = 0.8  # of the classes, which in few-shot data have the same number of rows


def are_declared(cells: Cells, data: Data) -> bool:
    """Whether the user has said that the target holds classes."""
    return cells.declared is not None or key(cells.name) in map(key, data.categorical)


def learn_classes(cells: Cells, rows: np.ndarray, data: Data) -> tuple[list[Label], np.ndarray]:
    """The classes among `rows`, the positive one last, and the class of every row (0 if it has none)."""
    is_declared, positive = are_declared(cells, data), data.positive
    if not (is_declared or cells.is_text) and _distinct_at_a_glance(cells) > MAX_CLASSES:
        raise _continuous(cells, f"more than {MAX_CLASSES:,}", f"There may be at most {MAX_CLASSES:,} classes.")
    codes, levels, _ = cells.levels
    counts = np.bincount(codes.take(rows), minlength=len(levels))
    seen = [int(at) for at in np.flatnonzero(counts)]
    labels = _typed([levels[at] for at in seen], cells)
    if len(seen) > 2 and not is_declared:
        _refuse_unlikely_classes(cells, counts, labels)
    if len(seen) > MAX_CLASSES:
        raise InputError(
            f"The target {cells.name!r} has {len(seen):,} classes; the limit is {MAX_CLASSES:,}. Group them."
        )
    if len(seen) < 2:
        remedy = about_gap_words(cells.gap_words) or "Add rows of another."
        raise InputError(f"The target {cells.name!r} has only one class, {listing(labels)}. {remedy}")
    if positive is not None:
        keys = [key(levels[at], cells.keeps_case) for at in seen]
        wanted = key(str(positive), cells.keeps_case)
        if len(seen) > 2 or wanted not in keys:
            raise InputError(f"data.positive must be one of two labels, but the labels are {listing(labels)}.")
        if keys[0] == wanted:
            seen, labels = seen[::-1], labels[::-1]
    if (first := baseline_among([levels[at] for at in seen], cells, data.baseline)) and positive is not None:
        raise InputError(f"data.baseline and data.positive both order the classes of {cells.name!r}. Remove one.")
    seen.insert(0, seen.pop(first))
    labels.insert(0, labels.pop(first))
    place = np.zeros(len(levels) + 1, np.int32)
    place[seen] = range(len(seen))
    return labels, place.take(codes)


def weights_of_classes(setting: ClassWeights, schema: Schema) -> tuple[float, ...]:
    """In the order of the classes. One that is not named has the weight 1."""
    keys = [key(str(label), schema.target_keeps_case) for label in schema.classes]
    weights = dict.fromkeys(keys, 1.0)
    for label, weight in setting.by_label.items():
        own = key(label, schema.target_keeps_case)
        if (own := own if own in weights else SAME_TRUTH.get(key(label), own)) not in weights:
            choices = suggestion(label, map(str, schema.classes))
            raise InputError(f"model.class_weight: {schema.target!r} has no class {label!r}. {choices}")
        weights[own] = weight
    return tuple(weights.values())


def _refuse_unlikely_classes(cells: Cells, by_level: np.ndarray, labels: list[Label]) -> None:
    numeric = np.array([PLAIN_NUMBER.fullmatch(key(level)) is not None for level in cells.levels.names])
    _refuse_stray_labels(cells, by_level, numeric)
    counts, remedy = by_level[by_level > 0], f"If they are classes, {_to_declare(cells)}."
    if _are_class_numbers(cells.name, labels, counts):
        return
    if any(isinstance(label, float) for label in labels):
        is_continuous = len(labels) > MOST_FRACTIONS or counts.min() == 1
    else:
        are_many = len(labels) > max(FEW_NUMBERS, counts.sum() ** 0.5)
        is_continuous = numeric[by_level > 0].all() and are_many and counts.min() < FEW_ROWS
        is_continuous |= numeric[by_level > 0].all() and len(labels) > FEW_NUMBERS and kinds.is_measure_name(cells.name)
    if is_continuous:
        raise _continuous(cells, f"{len(labels):,}", remedy)
    if len(labels) > MOST_LONE_LABELS and np.median(counts) == 1:
        raise InputError(
            f"The target {cells.name!r} looks like an identifier: most of its {len(labels):,} labels are in one row "
            f"each. Choose another target. {remedy}"
        )


def _are_class_numbers(name: str, labels: list[Label], counts: np.ndarray) -> bool:
    """Whole numbers that count up from about 0, that have the same number of rows each, or whose name says so."""
    if not all(isinstance(label, int) for label in labels) or kinds.is_measure_name(name):
        return False
    if kinds.is_class_name(name):
        return True
    if kinds.is_id_name(name) and counts.max() == 1:
        return False
    numbers, classes_by_count = np.array(labels), np.bincount(counts)
    count_up = numbers.min() in FIRST_NUMBERS and len(numbers) >= FILLED * numbers.max()
    return bool(count_up or classes_by_count[2:].max(initial=0) >= BALANCED * len(numbers))


def _to_declare(cells: Cells) -> str:
    return f"declare them, with --categorical {shlex.quote(cells.name)} or categorical=[{cells.name!r}]"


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


def _continuous(cells: Cells, count: str, if_classes: str) -> InputError:
    return InputError(
        f"The target {cells.name!r} looks continuous: it has {count} distinct numbers. Logistic regression "
        f"predicts classes: choose another target, or cut this one into classes. {if_classes}"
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
