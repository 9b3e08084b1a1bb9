"""From data and settings to all that a study needs: matrix, classes, weights, split, and an account of them."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa
from scipy import sparse

from jaxlogreg.core.rows import Observed
from jaxlogreg.data import account, cases, infer_schema, readers, splitting
from jaxlogreg.data.cases import Cases
from jaxlogreg.data.cells import Cells, Conventions
from jaxlogreg.data.loan import Loan
from jaxlogreg.data.readers import ParquetTable, Reading, Source
from jaxlogreg.data.schema import Findings, Label, Schema
from jaxlogreg.data.survey import Surveyor
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import InputError, listing
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.weights import Split, class_totals
from jaxlogreg.runtime import cluster, resources
from jaxlogreg.runtime.design import Design, Matrix
from jaxlogreg.runtime.threads import in_threads, worth_sharing

MEMORY_BYTES = 2**29  # a larger matrix from Parquet goes to a temporary file


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    design: Design  # centred
    loan: Loan  # to be checked by whatever reads the design after the call that made it
    y: np.ndarray
    weights: np.ndarray
    probability: np.ndarray | None  # in place of `y`, which is then the likelier class
    offset: np.ndarray | None
    groups: np.ndarray | None  # for each row, the number of the group that it stays with
    is_sampled: bool  # whether the weights are sampling weights
    deals_counts: bool  # whether they are counts, which are dealt out among folds and drawn one by one
    split: Split
    input_rows: np.ndarray  # where each row of the matrix was in the input
    account: dict[str, Any]
    has_own_split: bool
    can_be_read_again: bool  # from the settings alone, with no array

    @property
    def classes(self) -> int:
        return len(self.schema.classes)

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

    def groups_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]


class Arrays(NamedTuple):
    """The per-row inputs that came as arrays. Each is None if the settings name its column, or do without it."""

    y: Any = None
    weights: Any = None
    split: Any = None
    groups: Any = None
    out_of: Any = None
    offset: Any = None


def prepare(X: Any, arrays: Arrays, settings: Settings) -> Dataset:
    """Read and check the data."""
    resources.agree()
    data = settings.data
    source, target = _read(X, arrays, data)
    readers.refuse_misaligned(X, arrays._asdict())
    surveyor, is_matrix = Surveyor(source, data), isinstance(source, Numbers)
    given = {
        role: surveyor.prepared(_column(source, name, values, role))
        for role, values in arrays._asdict().items()
        if (name := target if role == "y" else getattr(data, role)) is not None or values is not None
    }
    labels = surveyor.as_levels(given["y"])
    if is_matrix and not labels.is_text and labels.gaps.any():
        labels.refuse(labels.gaps, "is not a label. Remove the row.")
    weights, attempts, is_sampled = _weights(given, source.rows, data)
    names, is_usable = surveyor.feature_names(target), ~labels.gaps & (weights > 0)
    columns, is_complete = surveyor.survey(names, is_usable)
    is_used = is_usable & (is_complete | (not settings.drops_incomplete_rows))
    rows = np.flatnonzero(is_used)
    of_gaps = account.about_gaps(columns, weights[is_usable & ~is_used], weights[is_usable]) if columns else []
    if len(rows) < jax.process_count():
        raise InputError(" ".join(["No row is left to fit: each lacks a label, a weight or a value.", *of_gaps]))

    outcomes = cases.outcomes_of(labels, attempts, rows, data)
    offset = cases.offsets_of(given["offset"], rows) if "offset" in given else None
    groups = cases.groups_of(given["groups"], rows) if "groups" in given else None
    everything = Cases(np.arange(source.rows), outcomes.y, outcomes.probability, weights, offset, groups)
    _refuse_conflicts(everything, len(outcomes.classes), settings)
    whole = everything.among(rows)
    deals_counts = not is_sampled and groups is None and bool(whole.weights.max() > 1) and _are_whole(whole.weights)
    used = whole.as_counted_labels() if deals_counts and settings.resamples else whole
    used, split = splitting.split_cases(used, given.get("split"), deals_counts, data)
    training = used.among(split.train)
    if training is not whole:  # the classes were found in the whole
        _refuse_untrained_classes(training, outcomes.classes)

    rules = surveyor.learn_rules(columns, training.row, training.weights, training.y)
    is_numbered = (isinstance(source, Numbers) and not source.open_ended) or not source.provenance.has_header
    schema = Schema(
        target=labels.name,
        classes=outcomes.classes,
        columns=list(rules) or names,
        rules=rules,
        decimal=source.decimal if isinstance(source, Table) and source.from_text else None,  # type: ignore[arg-type]
        conventions=surveyor.conventions,
        target_keeps_case=labels.keeps_case,
        unnamed_width=len(source.names) if is_numbered else None,
        offset=given["offset"].name if "offset" in given else None,
        target_is_probability=outcomes.probability is not None,
    )
    _refuse_idle_baselines(schema, data.baseline)
    facts = account.account_of(schema, labels, whole, split, columns, source.provenance)
    facts["has_weights"] = "weights" in given
    if deals_counts:
        facts |= account.in_observations(schema, used, split)
    if schema.target_is_probability and attempts is None:
        facts["notes"].append(f"The target {schema.target!r} is fitted as a probability, and not as classes.")
    if groups is not None and "split" in given:
        facts["notes"] += splitting.about_divided_groups([groups[used.row[part]] for part in split], "split")

    has_unused_rows = is_matrix and len(rows) < source.rows
    if has_unused_rows and np.array_equal(used.row, rows) and np.array_equal(used.weights, whole.weights):
        # Taking rows out would copy an array that may be larger than memory, so they stay, and no part uses them.
        used, split = everything, Split._make(rows[part] for part in split)
    # Among processes, a sweep shares out its trials, and an exact fit its rows.
    held, findings = range(len(used.row)) if settings.descent else cluster.share(len(used.row)), Findings()
    with cluster.sharing_errors():
        matrix = _encode(source, schema, used.row[held.start : held.stop], findings)
    design = Design.of(matrix, held, len(used.row)).centred(split.train)
    may_leak = len(split.test) and groups is None and not deals_counts
    facts["notes"] += findings.about_levels() + of_gaps + (splitting.about_repeats(design, split) if may_leak else [])
    facts["dropped_for_gaps"] = of_gaps[0] if len(rows) < np.count_nonzero(is_usable) else None
    return Dataset(
        schema=schema,
        design=design,
        loan=findings.loan,
        y=used.y,
        weights=used.weights,
        probability=used.probability,
        offset=used.offset,
        groups=used.groups,
        is_sampled=is_sampled,
        deals_counts=deals_counts,
        split=split,
        input_rows=used.row,
        account=facts,
        has_own_split="split" in given,
        can_be_read_again=data.source is not None and all(array is None for array in arrays),
    )


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.array_equal(values, np.rint(values)))


def _weights(given: dict[str, Cells], rows: int, data: Data) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """Each row's weight, times any attempts; those attempts; and whether the weights are sampling weights."""
    if data.weight_kind and "weights" not in given:
        raise InputError("data.weight_kind affects no trial: there are no weights. Name their column, or remove it.")
    weights = cases.weights_of(given.get("weights"), rows)
    look_sampled = "weights" in given and data.weight_kind is None and not _are_whole(weights)
    is_sampled = data.weight_kind == "sampling" or look_sampled
    if is_sampled:  # their scale means nothing, and Firth's prior must not feel it
        weights = weights / weights[weights > 0].mean()
    attempts = cases.weights_of(given["out_of"], rows, "number of attempts") if "out_of" in given else None
    return weights if attempts is None else weights * attempts, attempts, is_sampled


def _refuse_conflicts(everything: Cases, classes: int, settings: Settings) -> None:
    if classes > 2 and settings.values("threshold") != [0.5]:
        raise InputError("model.threshold affects no trial: with more than two classes, the likeliest is predicted.")
    if classes > 2 and everything.offset is not None:
        raise InputError(f"An offset needs two classes, but the target has {classes}. Remove data.offset.")
    if everything.probability is not None and settings.values("class_weight") != ["none"]:
        raise InputError("model.class_weight needs classes, and not proportions or data.out_of. Remove it.")


def _refuse_untrained_classes(training: Cases, classes: list[Label]) -> None:
    totals = class_totals(
        training.weights[None], training.y if training.probability is None else training.probability, len(classes)
    )
    for label in np.flatnonzero(totals[0] == 0):
        raise InputError(
            f"The split has no train row of the class {classes[label]!r}. Move some there, or try another split_seed."
        )


def _refuse_idle_baselines(schema: Schema, baselines: list[str]) -> None:
    names = [*schema.level_terms, *[schema.target] * (not schema.target_is_probability)]
    owners = [[name for name in names if infer_schema.level_in(entry, name) is not None] for entry in baselines]
    for entry, own in zip(baselines, owners, strict=True):
        if not own or owners.count(own) > 1:
            raise InputError(
                f"data.baseline {entry!r} must be column[level], once for each of {listing(names)}. "
                "For a column of numbers, also list it in data.categorical."
            )


def _read(X: Any, arrays: Arrays, data: Data) -> tuple[Source, str | None]:
    """The source, and the name of its target unless the labels came as an array."""
    spelt = [name for name in (data.target, data.split, data.groups, *data.categorical, *data.case_sensitive) if name]
    wanted = [data.target] if data.target else data.features or []
    source = readers.read(X, Reading(data, wanted, data.target, spelt, Conventions.with_gaps(data.gaps)))
    target = data.target or (source.provenance.target if arrays.y is None else None)
    if (arrays.y is None) == (target is None):
        raise InputError("Name the target column once: with --target, data.target, or y.")
    if source.rows < jax.process_count():
        raise InputError("The data has no rows, or fewer than there are processes.")
    for name in data.case_sensitive:
        source.find(name)
    return source, target


def _column(source: Source, name: str | None, values: Any, role: str) -> Cells:
    if name:
        return source.cells(name)
    name = str(getattr(values, "name", None) or role)  # a Series knows its own
    values = readers.column(values, role)
    if len(values) != source.rows:
        raise InputError(f"X has {source.rows:,} rows, but {role} has {len(values):,}. The shapes must match.")
    if isinstance(values, pa.NumericArray):
        return Cells(name, pa.chunked_array([values]))
    return Table(pa.table({name: values})).cells(name)


def _fill(rows: np.ndarray, block: np.ndarray) -> None:
    """A block comes column by column, and turning it is slow enough to share among threads."""
    spans = Design.of(block).spans()
    in_threads(lambda span: np.copyto(rows[span], block[span]), spans, worth_sharing(block.size))


def _encode(source: Source, schema: Schema, rows: np.ndarray, findings: Findings) -> Matrix:
    """The matrix of these ascending rows."""
    if isinstance(source, Numbers):
        matrix = schema.encode(source, findings)
        if (rows[1:] != rows[:-1] + 1).any():
            findings.loan = Loan()
            return matrix[rows]
        return matrix if len(rows) == source.rows else matrix[rows[0] : rows[-1] + 1]

    def blocks() -> Iterator[Matrix]:
        done = 0
        for batch in source.batches(schema.columns):
            mine = rows[slice(*np.searchsorted(rows, [done, done + batch.rows]))] - done
            done += batch.rows
            if len(mine):
                yield schema.encode(
                    batch if len(mine) == batch.rows and np.all(np.diff(mine)) else batch.take(mine), findings
                )

    shape = len(rows), len(schema.terms) - 1
    if schema.is_sparse:
        return sparse.vstack(list(blocks()), format="csr")
    if isinstance(source, ParquetTable) and 8 * shape[0] * shape[1] > MEMORY_BYTES:
        with tempfile.TemporaryFile() as file:  # nameless, so it vanishes even if the process is killed
            for block in blocks():
                file.write(block.tobytes())
            file.flush()
            return np.asarray(np.memmap(file, float, "r", shape=shape))
    matrix, done = np.empty(shape), 0
    for block in blocks():
        _fill(matrix[done : done + len(block)], block)
        done += len(block)
    return matrix
