"""The sets of features that a probe is given, each as a dataset with the labels of every target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxlogreg.data import dataset, own_rows, readers, targets
from jaxlogreg.data.dataset import Dataset
from jaxlogreg.data.readers import Reading, Source
from jaxlogreg.data.schema import Rule, Schema
from jaxlogreg.data.survey import Surveyor
from jaxlogreg.data.table import Numbers
from jaxlogreg.data.targets import GAP, Target, Targets
from jaxlogreg.errors import InputError, listing, within
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import Split
from jaxlogreg.studies.inputs import Given

UNNAMED = "X"


class Features(NamedTuple):
    name: str
    data: Dataset  # with several targets, its own labels are only strata
    schemas: list[Schema]  # one for each target
    labels: np.ndarray  # (targets, rows): class numbers, and GAP where a row has no label

    def of_target(self, number: int) -> Dataset:
        """The data as a fit of this target alone would have had them."""
        data, y = self.data, self.labels[number]
        split = Split._make(part[y[part] != GAP] for part in data.split)
        return replace(data, schema=self.schemas[number], y=y.clip(0), split=split)


class _Set(NamedTuple):
    source: Source
    columns: list[str] | None  # that are its features
    held_out: dict[str, Any]  # the source of each part that has its own
    name: str = ""  # of a matrix that came in a dict


def feature_sets(X: Any, given: Given) -> tuple[int, Iterator[Features]]:
    """Their number, and the sets. Each is prepared only when it is wanted, so that few are in memory at once."""
    data = given.settings.data
    pairs = {part: own_rows.as_pair(each, data.source) for part, each in (data.own_rows | given.held_out).items()}
    if data.target is not None and given.arrays.y is not None:
        raise InputError("Name the target once: with y, or with target.")
    y = data.target if given.arrays.y is None else given.arrays.y
    named = [y] if isinstance(y, str) else y if isinstance(y, list) and all(isinstance(each, str) for each in y) else []
    own_sources = {part: source for part, (source, _) in pairs.items()}
    notes: list[str] = []
    if isinstance(X, Mapping) and X and not set(named) & set(X) and all(map(_is_a_matrix, X.values())):
        sets = _of_matrices(X, own_sources, data)
    else:
        sets, notes = _of_a_source(X, own_sources, data, named if y is data.target or len(named) < 2 else [], named)
    first = next(iter(sets.values()))
    own_labels = {part: labels for part, (_, labels) in pairs.items()}
    readers.refuse_misaligned(X, {"y": y})
    columns = None if y is None else targets.columns_of(first.source, y)
    if columns is None:
        return len(sets), (_of_one_target(name, each, given, own_labels, notes) for name, each in sets.items())

    if idle := [
        role for role in ("out_of", "failures") if getattr(data, role) or getattr(given.arrays, role) is not None
    ]:
        raise InputError(f"data.{idle[0]} is for a single target. Remove it, or probe each target alone.")
    surveyor = Surveyor(first.source, data)
    found, by_part = Targets.learn(surveyor, columns), {}
    for part, source in first.held_out.items():
        with within(part):
            source = readers.read(source, Reading(data))
            labels = y if own_labels[part] is None and named else own_labels[part]
            by_part[part] = found.labels_of(surveyor, None if labels is None else targets.columns_of(source, labels))
    in_source = [name for name in (*named, *(each.name for each in found.each)) if first.source.has(name)]
    return len(sets), (_of_several(name, each, given, found, by_part, in_source, notes) for name, each in sets.items())


def _is_a_matrix(values: Any) -> bool:
    return readers.is_lone_array(values) or len(getattr(values, "shape", ())) == 2


def _of_matrices(X: Mapping[Any, Any], held_out: dict[str, Any], data: Data) -> dict[str, _Set]:
    for part, own in held_out.items():
        if not isinstance(own, Mapping) or not set(X) <= set(own):
            raise InputError(
                f"X has the sets {listing(list(X))}, so {part} needs them too: ({{name: matrix}}, labels)."
            )
    sets = {
        str(name): _Set(
            readers.read(each, Reading(data)),
            data.features,
            {part: own[name] for part, own in held_out.items()},
            str(name),
        )
        for name, each in X.items()
    }
    if len({each.source.rows for each in sets.values()}) > 1:
        raise InputError("The sets of features differ in their number of rows. Give each the same rows.")
    return sets


def _of_a_source(
    X: Any, held_out: dict[str, Any], data: Data, wanted: list[str], named: list[str]
) -> tuple[dict[str, _Set], list[str]]:
    """Each vector column is a set. A source that has none, or features that mix both kinds, make one."""
    source = readers.read(
        X, Reading.of_training_rows(data, [name for name in wanted if not readers.is_lone_array(name)])
    )
    if not source.vector_widths:
        return {UNNAMED: _Set(source, data.features, held_out)}, []
    taken = {source.find(name) for name in named if source.has(name)}
    offered = [name for name in Surveyor(source, data).feature_names(None) if name not in taken]
    names = [
        name for name in offered if name in source.vector_widths and (data.features or name not in source.token_names)
    ]
    if not names or (data.features and names != offered):
        return {UNNAMED: _Set(source, data.features, held_out)}, []
    for part, own in held_out.items():
        with within(part):
            held_out[part] = readers.read(own, Reading(data, names, named[0] if named else None))
    unused = [name for name in offered if name not in names]
    note = f"A probe reads the embeddings, so it left out {listing(unused)}. To add one, list both in data.features."
    return {name: _Set(source, [name], held_out) for name in names}, [note] * bool(unused)


def _with_data(settings: Settings, **changes: Any) -> Settings:
    return replace(settings, data=settings.data.model_copy(update=changes))


def _prepared(
    each: _Set, given: Given, y: Any, own_labels: dict[str, Any], several: Sequence[Target] = (), **changes: Any
) -> Dataset:
    held_out = {part: (source, own_labels[part]) for part, source in each.held_out.items()}
    settings = _with_data(given.settings, features=each.columns, **changes)
    with within(each.name and f"{each.name!r} set's"):
        data = dataset.prepare(each.source, given.arrays._replace(y=y), settings, held_out, several)
    if each.name and isinstance(each.source, Numbers) and data.design.width == len(each.source.names):
        # As a vector of that name, it cannot be mistaken for another layer.
        rules = {each.name: Rule("vector", 0, width=data.design.width)}
        data = replace(data, schema=replace(data.schema, columns=[each.name], rules=rules, unnamed_width=None))
    has_arrays = bool(given.held_out) or any(array is not None for array in given.arrays)
    return replace(data, can_be_read_again=given.settings.data.source is not None and not has_arrays)


def _of_one_target(name: str, each: _Set, given: Given, own_labels: dict[str, Any], notes: list[str]) -> Features:
    data = _prepared(each, given, given.arrays.y, own_labels)
    data.account["notes"] += notes
    return Features(name, data, [data.schema], data.y[None])


def _of_several(
    name: str,
    each: _Set,
    given: Given,
    found: Targets,
    by_part: dict[str, np.ndarray],
    in_source: list[str],
    notes: list[str],
) -> Features:
    """All the targets share one split, so that they share each pass, and are tested on the same rows."""
    strata = pa.array(found.strata()).dictionary_encode()
    placeholders = {part: np.zeros(labels.shape[1], int) for part, labels in by_part.items()}
    exclude = [*given.settings.data.exclude, *in_source]
    data = _prepared(each, given, strata, placeholders, found.each, target=None, exclude=exclude, positive=None)
    labels = np.concatenate([found.labels, *(by_part[part] for part in data.own_rows)], 1)[:, data.input_rows]
    names = [target.name for target in found.each]
    data.account.update(target=listing(names, 3), targets=names, classes={}, positive=None)
    data.account["notes"] = [note for note in data.account["notes"] if not note.startswith("Only one row has")] + notes
    if gaps := np.count_nonzero(labels == GAP):
        data.account["notes"].append(
            f"{gaps:,} labels are missing. A row is not used for a target whose label it lacks."
        )
    if len(names) > 2 and np.all(labels <= 1) and np.all(labels.sum(0) == 1):
        data.account["notes"].append("The targets look one-hot, and each has its own fit. For one, pass y.argmax(1).")
    return Features(name, data, [target.within(data.schema) for target in found.each], labels)
