"""A finished run, read from its folder, whichever release wrote it. Nothing here reads its data or runs its code."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from jaxlogreg.errors import ConvergenceError, InputError
from jaxlogreg.results import classifier
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.results.display import Displayed, column
from jaxlogreg.runs import saved_tables, summary
from jaxlogreg.runs.folder import MARKER, SUMMARY, record_of

if TYPE_CHECKING:
    from jaxlogreg.studies.sweeps.findings import Findings

MAIN_TABLES = ("table", "settings", "scores", "coefficients", "trials")  # the first that a folder has sums it up


def load_run(folder: str | os.PathLike[str]) -> "FinishedRun":
    """Open a finished run: its answer, tables, figures and model. Its data need not be there.

    Args:
        folder: The folder that a command, `run` or `save` wrote.

    >>> result = load_run(jaxlogreg.sweep("two_clusters", learning_rate=[0.1, 1]).save("rates"))
    >>> result.trials["learning_rate"].to_pylist(), result.figures[0]
    ([0.1, 1.0], 'zones')
    """
    return FinishedRun.read(Path(folder).name, Path(folder))


@dataclass(frozen=True, repr=False, eq=False)
class FinishedRun(Displayed):
    """Each file is read when it is first asked for. A table that the folder lacks is None."""

    name: str
    folder: Path

    @classmethod
    def read(cls, name: str, folder: Path) -> "FinishedRun":
        if not (folder / SUMMARY).is_file():
            unfinished = " To finish it, repeat its command with --resume." * (folder / MARKER).exists()
            raise InputError(f"{folder} holds no finished run. Give a folder that has summary.json.{unfinished}")
        run = cls(name, folder)
        with run._explaining_damage():
            run.results["answer"]
        return run

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of summary.json."""
        with self._explaining_damage():
            return dict(json.loads((self.folder / SUMMARY).read_bytes()))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The keys of config.toml. One that differs among grids or data sets has a list of its values."""
        self._refuse_if_replaced()
        if not (self.folder / "config.toml").is_file():
            return {}
        with self._explaining_damage():
            document = tomllib.loads((self.folder / "config.toml").read_text("utf-8-sig"))
            return {key: value for name, part in document.items() for key, value in _keys_of(name, part).items()}

    @property
    def answer(self) -> str:
        return str(self.results["answer"])

    @property
    def notes(self) -> list[str]:
        return [*self.results.get("notes", ()), *summary.about_own_files(self.results)]

    @cached_property
    def data_sets(self) -> dict[str, "FinishedRun"]:
        """The run on each, if there were several."""
        self._refuse_if_replaced()
        places = self.results.get("data_sets", {})
        return {name: FinishedRun.read(name, self.folder / place) for name, place in places.items()}

    @cached_property
    def best(self) -> Classifier:
        self._refuse_if_replaced()
        if self.data_sets:
            raise InputError(
                f"Each data set has its own model. Ask for data_sets[{next(iter(self.data_sets))!r}].best."
            )
        if not (self.folder / "model.json").is_file():
            raise ConvergenceError(f"The run saved no one model. {self.answer}")
        return classifier.load(self.folder)

    # Tables

    def table(self, name: str) -> pa.Table | None:
        """That of the file `name`.csv."""
        self._refuse_if_replaced()
        return saved_tables.read(self.folder, name)

    @cached_property
    def trials(self) -> pa.Table:
        return self.table("trials")

    @property
    def gaps(self) -> pa.Table:
        """A saved sweep's trials have their gaps already."""
        return self.trials if self.trials is not None and "gap" in self.trials.column_names else None

    @cached_property
    def history(self) -> pa.Table:
        return self.table("history")

    @cached_property
    def curves(self) -> pa.Table:
        return self.table("curves")

    @cached_property
    def scores(self) -> pa.Table:
        return self.table("scores")

    @property
    def rates(self) -> pa.Table:
        if self.data_sets:
            return with_data_column({name: run.rates for name, run in self.data_sets.items()})
        rows = self.results.get("rates")
        return table_of(rows) if rows else None

    @property
    def optimizers(self) -> dict[str, Any] | None:
        return self.results.get("optimizers")

    def summary(self) -> pa.Table:
        return next((table for table in map(self.table, MAIN_TABLES) if table is not None), pa.table({}))

    # Figures

    @cached_property
    def findings(self) -> "Findings | None":
        from jaxlogreg.studies.sweeps.findings import Findings  # only a sweep waits for this

        self._refuse_if_replaced()
        path = self.folder / "findings.json"
        with self._explaining_damage():
            return Findings.from_json(path.read_bytes()) if path.is_file() else None

    @property
    def images(self) -> dict[str, str]:
        """Every figure of the report as SVG, by name, with those that only the data could draw again."""
        self._refuse_if_replaced()
        return {path.stem: path.read_text("utf-8") for path in sorted(self.folder.glob("figures/*.svg"))}

    # For comparisons

    @property
    def account(self) -> dict[str, Any]:
        return dict(self.results.get("data", {}))

    @property
    def test_scores(self) -> dict[str, Any]:
        """Those of the chosen model or, for a probe, their means over its draws."""
        means = self.results.get("summary", [])
        if (best := self.results.get("best_index")) is not None:
            own = self.results["scores"][best]
            means = [row for row in means if all(row[key] == own[key] for key in ("features", "target", "shots"))]
        return dict(
            means[0] if len(means) == 1 and means[0]["log_loss"] is not None else self.results.get("test") or {}
        )

    @property
    def is_a_sweep(self) -> bool:
        return "statuses" in self.results

    @property
    def was_run_from_settings(self) -> bool:
        """A result that was saved from Python was not timed."""
        return self.results.get("seconds") is not None

    @property
    def source_digest(self) -> str | None:
        """That of the data file's content, if the folder has it. A result saved from Python keeps another there."""
        return record_of(self.folder).get("data") if self.was_run_from_settings else None

    def _refuse_if_replaced(self) -> None:
        """Files are read late, so they could otherwise come from two runs."""
        path = self.folder / SUMMARY
        if not path.is_file() or json.loads(path.read_bytes()) != self.results:
            raise InputError(f"The run in {self.folder} has changed since it was opened. Call load_run again.")

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"The run in {self.folder} is damaged, or from a newer release ({error!s:.100}). Run it again."
            ) from None


def table_of(rows: list[dict[str, Any]]) -> pa.Table:
    """From rows of summary.json."""
    return pa.table({name: column([row[name] for row in rows]) for name in rows[0]})


def with_data_column(tables: Mapping[str, pa.Table | None]) -> pa.Table:
    """The tables of several data sets, end to end, or None if none has one. Numbers beside words become text."""
    present = {name: table for name, table in tables.items() if table is not None}
    filled = [each for table in present.values() for each in table.schema if table[each.name].null_count < len(table)]
    kinds = {each.name: each.type for each in filled}
    words = {each.name for table in present.values() for each in table.schema if pa.types.is_string(each.type)}

    def joint_type(table: pa.Table, own: pa.Field) -> pa.DataType:
        if own.name in words:
            return pa.string()
        is_empty = table[own.name].null_count == len(table)  # and so must not turn the others' counts into floats
        return kinds.get(own.name, own.type) if is_empty else own.type

    parts = []
    for name, table in present.items():
        schema = pa.schema([each.with_type(joint_type(table, each)) for each in table.schema])
        parts.append(table.cast(schema).add_column(0, "data", pa.repeat(name, len(table))))
    return pa.concat_tables(parts, promote_options="permissive") if parts else None


def _keys_of(name: str, part: Any) -> dict[str, Any]:
    if name not in ("sweep", "data") or not isinstance(part, list):
        return part if isinstance(part, dict) else {name: part}
    joined: dict[str, list[Any]] = {}
    for key, value in (entry for table in part for entry in table.items()):
        known = joined.setdefault(key, [])
        known += [each for each in (value if isinstance(value, list) else [value]) if each not in known]
    return joined
