"""One fitted model with its schema: it predicts, describes itself, and is saved as JSON."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.core.theta import unpack
from jaxlogreg.data import cases, readers
from jaxlogreg.data.readers import Reading
from jaxlogreg.data.schema import EncodingNotes, Schema
from jaxlogreg.data.table import Numbers, Table
from jaxlogreg.errors import DataWarning, InputError, listing
from jaxlogreg.model import Params
from jaxlogreg.plan.sections import Data
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results import model_file, prediction
from jaxlogreg.results.display import SHOWN_ROWS, Displayed
from jaxlogreg.runtime import files
from jaxlogreg.runtime.design import Design, Theta

READING_KEYS = ("encoding", "decimal", "header")
Z_95 = 1.959963984540054  # the normal distribution's 97.5% point
MOST_LISTED, LARGEST_SHOWN = 10_000, 20  # coefficients
SAVED_COVARIANCE = 500  # coefficients: for more, the matrix would be most of the file


def odds_ratios(theta: Theta, lower: np.ndarray | None = None, upper: np.ndarray | None = None) -> dict[str, Any]:
    """The columns of a table that put log-odds, and any bounds on them, as odds ratios."""
    columns = {"odds_ratio": theta, "odds_ratio_lower": lower, "odds_ratio_upper": upper}
    with np.errstate(over="ignore"):
        return {name: np.exp(values) for name, values in columns.items() if values is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Displayed):
    """`theta` has a row for each output, with the intercept first. `details` says how it was fitted."""

    schema: Schema
    theta: Theta
    threshold: float = 0.5
    details: dict[str, Any] = field(default_factory=dict)
    covariance: np.ndarray | None = None  # of an unpenalised or Firth fit, over the rows of `summary()`
    origin: Any = None  # for the result of `fit`, the data and trials that its report is made from

    @property
    def coef(self) -> np.ndarray:
        return self.params.coef

    @property
    def intercept(self) -> Any:
        return self.params.intercept

    @property
    def params(self) -> Params:
        """For the pure functions of `jaxlogreg.model`."""
        return unpack(self.theta)

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`. Of two, the second is the positive one."""
        return np.array(self.schema.classes)

    @property
    def residual(self) -> float | None:
        """For an exact fit, the largest component of the least subgradient."""
        return self.details.get("residual")

    @property
    def dropped_terms(self) -> list[str]:
        return list(self.details.get("dropped_terms", []))

    @property
    def _unlisted_terms(self) -> set[str]:
        return {*self.dropped_terms, *self.schema.terms[: not self.schema.has_intercept]}

    def stream(
        self, X: Any, notes: EncodingNotes, data: Data, keep: Sequence[str] = (), has_offset: bool = False
    ) -> Iterator[tuple[Table | Numbers, np.ndarray]]:
        """Batches of X, each with its logits (rows, outputs). They hold the columns to `keep`, and any target.

        The model's offset is read from its column, unless the caller `has_offset` and will add it.
        """
        schema, offset = self.schema, None if has_offset else self.schema.offset
        for source in readers.stream(X, Reading.of_new_rows(schema, data, keep)):
            if offset and not source.has(offset):
                raise InputError(f"The model has the offset {offset!r}. Add that column or, in Python, pass offset=.")
            notes.assumptions.update(source.provenance.decisions())
            wanted = [*schema.columns_in(source), schema.target, *map(source.find, keep), *filter(None, [offset])]
            names = list(dict.fromkeys(source.find(name) for name in wanted if source.has(name)))
            for batch in source.batches(names):
                linear = prediction.logits(Design.of(schema.encode(batch, notes)), self.theta, np.arange(batch.rows))
                yield batch, linear + cases.offsets_of(batch.cells(offset))[:, None] if offset else linear

    def logits(self, X: Any, offset: Any = None, **reading: Any) -> np.ndarray:
        """The logits x·w + b, (rows, outputs). Two classes have one output.

        Args:
            X: Rows in any form that `fit` takes. A table's columns are matched by name.
            offset: For a model with an offset, its values, unless X has that column.
            **reading: For a file, its `encoding` or `decimal`, or `header=False`.

        >>> model = jaxlogreg.fit([[0], [0], [1], [1], [1]], ["no", "yes", "no", "yes", "yes"])
        >>> model.logits([[1]]).round(3).tolist()
        [[0.693]]
        """
        is_file = isinstance(X, str | os.PathLike)
        for keyword in set(reading).difference(READING_KEYS if is_file else ()):
            raise InputError(
                f"{keyword!r} has no effect here. Prediction takes offset; predict also takes threshold; and a file "
                f"may need {listing(READING_KEYS)}."
            )
        if offset is not None and not self.schema.offset:
            raise InputError("offset has no effect here: the model was trained without one. Remove it.")
        notes, data = EncodingNotes(), Settings.parse(reading, descent=False).data
        logits = np.concatenate([logits for _, logits in self.stream(X, notes, data, has_offset=offset is not None)])
        if offset is not None:
            if np.shape(offset) != (len(logits),) or not np.isfinite(offset).all():
                raise InputError(f"offset must have a finite number for each of the {len(logits):,} rows.")
            logits += np.asarray(offset, float)[:, None]
        for note in notes.about_new_rows():
            warnings.warn(note, DataWarning, stacklevel=3)
        return logits

    def predict_proba(self, X: Any, offset: Any = None, **reading: Any) -> np.ndarray:
        """The probability of each of `classes`, (rows, classes).

        Args:
            X: Rows in any form that `fit` takes. A table's columns are matched by name.
            offset: For a model with an offset, its values, unless X has that column.
            **reading: For a file, its `encoding` or `decimal`, or `header=False`.

        >>> model = jaxlogreg.fit([[0], [0], [1], [1], [1]], ["no", "yes", "no", "yes", "yes"])
        >>> model.predict_proba([[1]]).round(3).tolist()
        [[0.333, 0.667]]
        """
        return prediction.probabilities(self.logits(X, offset, **reading))

    def predict(self, X: Any, threshold: float | None = None, offset: Any = None, **reading: Any) -> np.ndarray:
        """The predicted class of each row, in the user's own labels.

        Args:
            X: Rows in any form that `fit` takes. A table's columns are matched by name.
            threshold: The probability from which the positive class is predicted. By default, the model's own.
            offset: For a model with an offset, its values, unless X has that column.
            **reading: For a file, its `encoding` or `decimal`, or `header=False`.

        >>> model = jaxlogreg.fit([[0], [0], [1], [1], [1]], ["no", "yes", "no", "yes", "yes"])
        >>> model.predict([[1]]).tolist()
        ['yes']
        """
        return self.classes[prediction.decide(self.logits(X, offset, **reading), self.deciding_at(threshold))]

    def deciding_at(self, threshold: Any) -> float:
        """The threshold to use, if the caller may have asked for another."""
        if threshold is None:
            return self.threshold
        if len(self.schema.classes) > 2:
            raise InputError("threshold has no effect: with more than two classes, the likeliest is predicted.")
        if np.ndim(threshold):
            raise InputError("threshold must be one number between 0 and 1.")
        return Settings.parse({"threshold": threshold}, descent=False).model.threshold

    def by_term(self, values: Any) -> dict[str, Any]:
        """{term: value} or {class: {term: value}}, without dropped terms or a baseline class."""
        dropped = self._unlisted_terms
        rows = [
            {term: value for term, value in zip(self.schema.terms, row, strict=True) if term not in dropped}
            for row in np.asarray(values).tolist()
        ]
        if len(rows) == 1:
            return rows[0]
        by_class = list(zip(map(str, self.schema.classes), rows, strict=True))
        return dict(by_class[1:] if self.details.get("has_baseline") else by_class)

    def table(self, **columns: Any) -> pa.Table:
        """A row for each entry of `by_term`, from columns shaped like `theta`."""
        names, dropped, (outputs, terms) = self.schema.terms, self._unlisted_terms, self.theta.shape
        by_class, by_term = np.divmod(np.arange(outputs * terms), terms)
        labels = {"class": pa.array(map(str, self.schema.classes)).take(by_class)} if outputs > 1 else {}
        labels["term"] = pa.array(names).take(by_term)
        table = pa.table(labels | {name: np.ravel(values) for name, values in columns.items()})
        shown = np.tile([term not in dropped for term in names], (outputs, 1))
        shown[0] &= not self.details.get("has_baseline", False)
        return table.filter(shown.ravel())

    def tests(self) -> dict[str, np.ndarray]:
        """The errors, tests and 95% bounds of an unpenalised or Firth fit, each shaped like `theta`."""
        if "std_errors" not in self.details:
            return {}
        from scipy.special import stdtr, stdtrit  # slow to import

        errors = np.array(self.details["std_errors"])
        freedom = np.array(self.details.get("degrees_of_freedom", np.inf))
        with np.errstate(all="ignore"):
            z = self.theta / errors
        p = np.array(self.details.get("p_values", 2 * stdtr(freedom, -np.abs(z))))
        margin = errors * np.where(np.isinf(freedom), Z_95, stdtrit(freedom, 0.975))
        lower, upper = np.array(self.details.get("bounds", [self.theta - margin, self.theta + margin]))
        is_untested = np.isin(self.schema.terms, self.details.get("untested_terms", []))
        figures = {"std_error": errors, "z": z, "p": p, "lower": lower, "upper": upper}
        return {name: np.where(is_untested, np.nan, values) for name, values in figures.items()}

    def summary(self) -> pa.Table:
        """The coefficient table. `lower` and `upper` are log-odds, and the odds ratio has bounds of its own."""
        tests = self.tests()
        return self.table(
            coefficient=self.theta, **tests, **odds_ratios(self.theta, tests.get("lower"), tests.get("upper"))
        )

    @property
    def answer(self) -> str:
        return str(self.details.get("answer", f"A logistic model of {self.schema.target!r}."))

    @property
    def notes(self) -> list[str]:
        notes = list(self.details.get("notes", []))
        if self._is_too_large_to_list:
            notes.append(f"These are the largest {LARGEST_SHOWN} of {self.theta[:, 1:].size:,} slopes.")
        elif self._hidden_zeros:
            notes.append(f"The {self._hidden_zeros:,} coefficients that are zero are not listed.")
        return notes

    def tables(self) -> list[pa.Table]:
        table = self.summary()
        if self._is_too_large_to_list:
            sizes = np.abs(table["coefficient"]) * np.asarray(pc.not_equal(table["term"], self.schema.terms[0]))
            largest = np.argpartition(-sizes, LARGEST_SHOWN)[:LARGEST_SHOWN]
            return [table.take(largest[np.argsort(-sizes[largest])])]
        return [table.filter(np.asarray(table["coefficient"]) != 0) if self._hidden_zeros else table]

    @property
    def _is_too_large_to_list(self) -> bool:
        """The first rows of its table would be a few terms of the first class."""
        return int(np.count_nonzero(self.theta)) > MOST_LISTED

    @property
    def _hidden_zeros(self) -> int:
        """In a table that is too long to show whole, a lasso's zeros would crowd out the terms that it kept."""
        is_lasso = self.details.get("settings", {}).get("l1")
        return int(np.sum(self.theta == 0)) if is_lasso and self.theta.size > SHOWN_ROWS else 0

    def to_json(self) -> str:
        stored = model_file.Stored(
            threshold=self.threshold,
            data=self.schema,
            terms=self.schema.terms,
            values=self.theta.tolist(),
            details=self.details,
            covariance=self.covariance.tolist()
            if self.covariance is not None and len(self.covariance) <= SAVED_COVARIANCE
            else None,
        )
        return stored.model_dump_json(indent=1) + "\n"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as a JSON file or, to a name with no extension, write a run folder with its report.

        Args:
            path: The file or folder. A file may replace another model, but no other kind of file.

        >>> jaxlogreg.fit("two_clusters").save("model.json").name
        'model.json'
        """
        has_extension = Path(path).suffix[1:2].isalpha() and not os.fspath(path).endswith(("/", os.sep))
        path = Path(path)
        if path.is_dir() or not (has_extension or path.is_file()):
            return super().save(path)
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if model_file.FORMAT.encode() not in file.read(100):
                    raise InputError(f"{path} exists and is not a model. Choose another name.")
        files.write(path, self.to_json())
        return path

    def __getstate__(self) -> dict[str, Any]:
        """A pickled model carries none of the rows that it was fitted to."""
        return vars(self) | {"origin": None}


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read a saved model.

    Args:
        path: A model.json, or the run folder that holds one.

    >>> load(jaxlogreg.fit("two_clusters").save("model.json")).classes.tolist()
    [0, 1]
    """
    if (Path(path) / "models").is_dir() and not (Path(path) / "model.json").exists():
        raise InputError(f"{path} has several models, and none is the best. Give one, such as models/0.json in it.")
    stored = model_file.read(Path(path) / "model.json" if Path(path).is_dir() else Path(path))
    covariance = None if stored.covariance is None else np.array(stored.covariance)
    return Classifier(stored.data, np.array(stored.values), stored.threshold, stored.details, covariance)
