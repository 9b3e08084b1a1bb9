"""From data and settings to all that a study needs: matrix, classes, weights, split, and an account of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.core.rows import Observed
from jaxlogreg.data import account, infer_schema, own_rows, repeats, splitting
from jaxlogreg.data.cases import Cases
from jaxlogreg.data.checksum import InputChecksum
from jaxlogreg.data.encoding import Part, encode
from jaxlogreg.data.labels import weights_of_classes
from jaxlogreg.data.schema import EncodingNotes, Label, Schema
from jaxlogreg.data.selection import Arrays, Selection, select
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.data.targets import Target
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import ClassWeights
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import ClassWeight, Split, class_totals
from jaxlogreg.runtime import cluster, resources
from jaxlogreg.runtime.design import Design


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    design: Design  # centred
    checksum: InputChecksum  # to be checked by whatever reads the design after the call that made it
    y: np.ndarray
    weights: np.ndarray
    probability: np.ndarray | None  # in place of `y`, which is then the likelier class
    offset: np.ndarray | None
    groups: np.ndarray | None  # for each row, the number of the group that it stays with
    is_sampled: bool  # whether the weights are sampling weights
    weight_unit: float  # what the given weights were divided by
    deals_counts: bool  # whether they are counts, which are dealt out among folds and drawn one by one
    split: Split
    input_rows: np.ndarray  # where each row of the matrix was in the input, with its sources end to end
    own_rows: dict[str, range]  # for each part that has a source of its own, where that is in the input
    account: dict[str, Any]
    has_own_split: bool
    can_be_read_again: bool  # from the settings alone, with no array

    @property
    def classes(self) -> int:
        return len(self.schema.classes)

    def class_weight(self, setting: str) -> ClassWeight:
        """The setting, with any labels replaced by their places among the classes."""
        return weights_of_classes(setting, self.schema) if isinstance(setting, ClassWeights) else setting

    @property
    def observed(self) -> Observed:
        """What the engines are told of each row."""
        return Observed(self.y if self.probability is None else self.probability, self.offset)

    @property
    def training_weights(self) -> np.ndarray:
        """The row weights, and 0 outside the training rows."""
        if len(self.split.train) == len(self.y):
            return self.weights.copy()
        weights = np.zeros(len(self.y))
        weights[self.split.train] = self.weights[self.split.train]
        return weights

    @property
    def training_input_rows(self) -> int:
        """How many rows of the input are trained on. One whose count is dealt out may appear more than once."""
        return len(np.unique(self.input_rows[self.split.train]) if self.deals_counts else self.split.train)

    def off_the_device(self) -> "Dataset":
        """For a result to keep. A copy of the design leaves its placed blocks behind."""
        return replace(self, design=replace(self.design))

    def groups_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]


def prepare(
    X: Any, arrays: Arrays, settings: Settings, held_out: dict[str, Any] | None = None, several: Sequence[Target] = ()
) -> Dataset:
    """Read and check the data. `held_out` has the validation or test rows that came from Python.

    If there are `several` targets, the labels are only their strata.
    """
    resources.agree()
    chosen, data = select(X, arrays, settings), settings.data
    _refuse_conflicts(chosen.used, [len(each.classes) for each in several] or [len(chosen.classes)], settings)
    source, whole, deals_counts = chosen.surveyor.source, chosen.used, chosen.deals_counts
    used = whole.as_counted_labels() if deals_counts and settings.resamples else whole
    used, split = splitting.split_cases(used, chosen.given.get("split"), deals_counts, data)
    if settings.is_probe and "split" in chosen.given and not len(split.validation):
        used, split = splitting.with_validation_rows(used, split, deals_counts, data)
    if not len(split.train):
        raise InputError("The split has no train rows. Move some there.")
    if chosen.is_sampled:  # Firth's prior must feel neither the scale of such weights, nor those of held-out rows
        chosen = chosen.weighed_against(used.row[split.train])
        used = whole = chosen.used
    training = used.among(split.train)
    if training is not whole and not several:  # the classes were found in the whole
        _refuse_untrained_classes(training, chosen.classes)
    schema = _schema(chosen, training, settings.model.fit_intercept)
    _refuse_idle_baselines(schema, data.baseline, several)
    own = {name: own_rows.read(name, each, chosen, schema) for name, each in (data.own_rows | (held_out or {})).items()}
    sources = {"": source} | {name: each.source for name, each in own.items()}
    places = {"": range(source.rows)}
    for name, each in own.items():
        first, count = sum(map(len, places.values())), len(used.row)
        places[name] = range(first, first + each.source.rows)
        used = used.followed_by(each.used.as_labels() if used.probability is None else each.used, first)
        split = split._replace(**{name: np.arange(count, len(used.row))})
    facts = _account(chosen, schema, used, split, own)

    rows = whole.row
    has_unused_rows = isinstance(source, Numbers) and len(rows) < source.rows
    if has_unused_rows and np.array_equal(used.row, rows) and np.array_equal(used.weights, whole.weights):
        # Taking rows out would copy an array that may be larger than memory, so they stay, and no part uses them.
        used, split = chosen.everything, Split._make(rows[part] for part in split)
    # Among processes, a sweep shares out its trials, and an exact fit its rows.
    held = range(len(used.row)) if settings.descent else cluster.share(len(used.row))
    mine = used.row[held.start : held.stop]
    parts = [Part(sources[name], _within(mine, place), EncodingNotes(), name) for name, place in places.items()]
    with cluster.sharing_errors():
        design = Design.of(encode(parts, schema), held, len(used.row), schema.has_intercept)
    design = replace(design, training_type=parts[0].notes.dtype).centred(split.train)
    facts["notes"] += parts[0].notes.about_levels() + chosen.of_gaps
    for part in parts[1:]:
        facts["notes"] += [
            f"In the {part.name} rows: {note}" for note in own[part.name].notes + part.notes.about_new_rows()
        ]
    if used.groups is None and not deals_counts and len(split.test) + len(split.validation):
        name, scored = ("test", split.test) if len(split.test) else ("validation", split.validation)
        facts["notes"] += repeats.about_repeats(design, [split.train, scored], slice(1, None), name)
    if "validation" in own and len(split.test):
        facts["notes"] += _about_shared_rows(design, split, is_refitted=not settings.descent)
    return Dataset(
        schema=schema,
        design=design,
        checksum=parts[0].notes.checksum,
        y=used.y,
        weights=used.weights,
        probability=used.probability,
        offset=used.offset,
        groups=used.groups,
        is_sampled=chosen.is_sampled,
        weight_unit=chosen.weight_unit,
        deals_counts=deals_counts,
        split=split,
        input_rows=used.row,
        own_rows={name: places[name] for name in own},
        account=facts,
        has_own_split="split" in chosen.given or "validation" in own,
        can_be_read_again=data.source is not None and not held_out and all(array is None for array in arrays),
    )


def _about_shared_rows(design: Design, split: Split, is_refitted: bool) -> list[str]:
    """Someone who has only one held-out file may give it as both."""
    if not (share := repeats.repeated_share(design, [split.validation, split.test], slice(1, None))):
        return []
    cause = f"{share:.0%} of the test rows are validation rows too"
    if is_refitted:
        raise InputError(
            f"{cause}, and the chosen model is refitted on those, so its test scores would be far too good. Give them "
            "as the test rows alone, and the training rows will choose."
        )
    return [f"{cause}, so they have chosen the model that they score."]


def _within(rows: np.ndarray, place: range) -> np.ndarray:
    """Those of the ascending rows that lie in a source's place, by their numbers in that source."""
    return rows[slice(*np.searchsorted(rows, [place.start, place.stop]))] - place.start


def _schema(chosen: Selection, training: Cases, has_intercept: bool) -> Schema:
    surveyor, source = chosen.surveyor, chosen.surveyor.source
    rules = surveyor.learn_rules(chosen.columns, training.row, training.weights, training.y)
    is_numbered = (isinstance(source, Numbers) and not source.open_ended) or not source.provenance.has_header
    return Schema(
        target=chosen.labels.name,
        classes=chosen.classes,
        columns=list(rules) or chosen.names,
        rules=rules,
        decimal=source.decimal if isinstance(source, Table) and source.from_text else None,  # type: ignore[arg-type]
        conventions=surveyor.conventions,
        target_keeps_case=chosen.labels.keeps_case,
        unnamed_width=len(source.names) if is_numbered else None,
        offset=chosen.given["offset"].name if "offset" in chosen.given else None,
        target_is_probability=chosen.used.probability is not None,
        normalize=surveyor.data.normalize,
        has_intercept=has_intercept,
    )


def _account(
    chosen: Selection, schema: Schema, used: Cases, split: Split, own: dict[str, own_rows.OwnRows]
) -> dict[str, Any]:
    provenance, given = chosen.surveyor.source.provenance, chosen.given
    facts = account.account_of(schema, chosen.labels, chosen.used, split, chosen.columns, provenance)
    facts["rows_read"] += sum(each.source.rows for each in own.values())
    facts["rows_used"] += sum(len(each.used.row) for each in own.values())
    facts["has_weights"] = "weights" in given
    facts["dropped_for_gaps"] = chosen.of_gaps[0] if chosen.has_dropped_rows else None
    facts["notes"] += chosen.notes
    if chosen.deals_counts:
        facts |= account.in_observations(schema, used, split)
    if schema.target_is_probability and not given.keys() & {"out_of", "failures"}:
        facts["notes"].append(f"The target {schema.target!r} is fitted as a probability, and not as classes.")
    if schema.level_terms and not schema.has_intercept:
        facts["notes"].append(
            "With no intercept, a row of baseline levels and zeros has log-odds of 0. That may not be meant."
        )
    if used.groups is not None and "split" in given:
        facts["notes"] += splitting.about_divided_groups([used.groups[part] for part in split], "split")
    return facts


def _refuse_conflicts(used: Cases, classes: list[int], settings: Settings) -> None:
    """`classes` has their number for each target."""
    if min(classes) > 2 and settings.values("threshold") != [0.5]:
        raise InputError("model.threshold affects no trial: with more than two classes, the likeliest is predicted.")
    if max(classes) > 2 and used.offset is not None:
        raise InputError(f"An offset needs two classes, but the target has {max(classes)}. Remove data.offset.")
    if used.probability is not None and settings.values("class_weight") != ["none"]:
        raise InputError("model.class_weight needs classes, and not proportions or counts of successes. Remove it.")


def _refuse_untrained_classes(training: Cases, classes: list[Label]) -> None:
    totals = class_totals(
        training.weights[None], training.y if training.probability is None else training.probability, len(classes)
    )
    for label in np.flatnonzero(totals[0] == 0):
        raise InputError(
            f"The split has no train row of the class {classes[label]!r}. Move some there, or try another split_seed."
        )


def _refuse_idle_baselines(schema: Schema, baselines: list[str], several: Sequence[Target]) -> None:
    targets = [each.name for each in several] or [schema.target] * (not schema.target_is_probability)
    names = [*schema.level_terms, *targets]
    owners = [[name for name in names if infer_schema.level_in(entry, name) is not None] for entry in baselines]
    for entry, own in zip(baselines, owners, strict=True):
        if not own or owners.count(own) > 1:
            raise InputError(
                f"data.baseline {entry!r} must be column[level], once for each of {listing(names)}. "
                "For a column of numbers, also list it in data.categorical."
            )
