"""Finished runs side by side: the settings that differ, the scores, and the best curves."""

import hashlib
import json
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import full_name, is_key
from jaxlogreg.report import page
from jaxlogreg.report.comparison import SavedTrial, pictures
from jaxlogreg.report.contents import Section
from jaxlogreg.results.display import Displayed, show, show_settings
from jaxlogreg.runtime import files

TITLE = "Runs compared"
MOST_RUNS = 24
LONGEST_LIST = 4  # a longer axis is shown by its ends
WHAT_IS_TESTED = ("source", "target", "split", "split_seed", "test", "weights", "missing", "points", "source_seed")


@dataclass(frozen=True)
class FinishedRun:
    name: str
    folder: Path
    settings: dict[str, Any]
    results: dict[str, Any]

    @classmethod
    def read(cls, name: str, folder: Path) -> "FinishedRun":
        if not (folder / "summary.json").is_file() or not (folder / "config.toml").is_file():
            raise InputError(f"{folder} holds no finished run. Give a folder that has summary.json and config.toml.")
        try:
            document = tomllib.loads((folder / "config.toml").read_text("utf-8-sig"))
            results = dict(json.loads((folder / "summary.json").read_bytes()))
            sections = [part if isinstance(part, dict) else {key: part} for key, part in document.items()]
            return cls(name, folder, {key: value for part in sections for key, value in part.items()}, results)
        except (ValueError, TypeError) as error:
            raise InputError(f"The run in {folder} is damaged ({error!s:.100}). Run it again.") from None

    @property
    def scores(self) -> dict[str, Any]:
        results, test = self.results, self.results.get("test") or {}
        figures = {"chosen": show_settings(results.get("best") or {}), "trials": results.get("trials")}
        figures |= {f"test {name}": test.get(name) for name in ("accuracy", "log_loss", "auc")}
        figures["exact fit's test log_loss"] = (results.get("exact_test") or {}).get("log_loss")
        figures |= {"minimum": results.get("optimum", results.get("objective")), "gap": results.get("gap")}
        for optimizer, advice in results.get("optimizers", {}).items():
            figures[f"{optimizer}: best rate"] = advice["learning_rate"]
            figures[f"{optimizer}: steps to target"] = advice["steps_to_target"]
        return figures

    def best_curve(self) -> SavedTrial | None:
        """That of the saved trial, if the run is a sweep that has one."""
        if "statuses" not in self.results or not self.results.get("best"):
            return None
        try:
            return self._curve_by_step() if "best_trial" in self.results else self._curve_by_epoch()
        except (OSError, KeyError, IndexError, pa.ArrowException) as error:
            raise InputError(f"The curves in {self.folder} cannot be read ({error!s:.100}). Run it again.") from None

    def _curve_by_step(self) -> SavedTrial:
        rows = self._rows_of("curves.csv", self.results["best_trial"])
        step, objective, gap = (np.array(rows[name].to_pylist(), float) for name in ("step", "objective", "gap"))
        return SavedTrial(self.name, step, objective, gap)

    def _curve_by_epoch(self) -> SavedTrial:
        """A run of release 0.1 kept only its epochs, and did not record the number of its saved trial."""
        best, trials = self.results["best"], pyarrow.csv.read_csv(self.folder / "trials.csv").to_pylist()
        number = next(
            row["trial"]
            for row in trials
            if all(show(row[key]) == show(best[key]) or row[key] == best[key] for key in best)
        )
        rows, size = self._rows_of("history.csv", number), best.get("batch_size", self.settings["batch_size"])
        steps_an_epoch = 1 if size == "full" else math.ceil(self.results["data"]["split"]["train"] / size)
        objective = np.array(rows["objective"].to_pylist(), float)
        return SavedTrial(self.name, np.asarray(rows["epoch"]) * steps_an_epoch, objective, np.full(len(rows), np.nan))

    def _rows_of(self, file: str, trial: int) -> pa.Table:
        return pyarrow.csv.read_csv(self.folder / file).filter(pc.field("trial") == trial)


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    runs: list[FinishedRun]

    @classmethod
    def of(cls, folders: list[Path]) -> "Comparison":
        if not 2 <= len({folder.resolve() for folder in folders}) == len(folders) <= MOST_RUNS:
            raise InputError(f"compare takes from 2 to {MOST_RUNS} different run folders.")
        names = [folder.resolve().name for folder in folders]
        names = names if len(set(names)) == len(names) else list(map(str, folders))
        return cls([FinishedRun.read(name, folder) for name, folder in zip(names, folders, strict=True)])

    @property
    def default_page(self) -> Path:
        digest = hashlib.sha256(repr([run.folder.resolve() for run in self.runs]).encode()).hexdigest()
        return Path("runs") / f"compare-{digest[:8]}.html"

    @property
    def differing(self) -> list[str]:
        """The settings that are not the same in all the runs."""
        keys = dict.fromkeys(key for run in self.runs for key in run.settings)
        first = self.runs[0].settings
        return [key for key in keys if any(run.settings.get(key) != first.get(key) for run in self.runs)]

    @property
    def share_their_test_rows(self) -> bool:
        digests = {run.results.get("test_digest") for run in self.runs}
        if None not in digests:
            return len(digests) == 1
        # Release 0.1 recorded no digest, so its settings must tell.
        accounts = [run.results.get("data", {}) for run in self.runs]
        sizes = {repr((facts.get("classes"), facts.get("split", {}).get("test"))) for facts in accounts}
        return len(sizes) == 1 and not set(self.differing).intersection(WHAT_IS_TESTED)

    @property
    def answer(self) -> str:
        losses = {run.name: run.scores["test log_loss"] for run in self.runs}
        if None in losses.values() or not self.share_their_test_rows:
            return f"{len(self.runs)} runs. They do not all have the same test rows, so their scores do not compare."
        least = min(losses, key=losses.__getitem__)
        return f"Of {len(self.runs)} runs, {least} has the least test log-loss, {show(losses[least])}."

    @property
    def notes(self) -> list[str]:
        return [f"{run.name}: {run.results.get('answer')}" for run in self.runs]

    def summary(self) -> pa.Table:
        return self._side_by_side("score", [run.scores for run in self.runs])

    def tables(self) -> list[pa.Table]:
        names = {key: full_name(key) if is_key(key) else key for key in self.differing}
        settings = [{name: _brief(run.settings.get(key)) for key, name in names.items()} for run in self.runs]
        return [self._side_by_side("setting", settings), self.summary()]

    def write_page(self, path: Path) -> Path:
        """Write one offline page, to an .html file or into a folder. It replaces only another comparison."""
        path = path if path.suffix == ".html" else path / "comparison.html"
        if path.exists() and not (path.is_file() and f"<title>{TITLE}".encode() in path.read_bytes()):
            raise InputError(f"{path} exists, and is not a comparison. Choose another name with --out.")
        curves = [curve for run in self.runs if (curve := run.best_curve())]
        tables = list(map(Section, ("The settings that differ", "Scores"), self.tables()))
        content = page.of_tables(self.answer, self.notes, tables, pictures(curves), TITLE)
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write(path, content)
        return path

    def _side_by_side(self, heading: str, columns: list[dict[str, Any]]) -> pa.Table:
        """A column for each run, without the rows that are empty in all of them."""
        names = dict.fromkeys(name for column in columns for name in column)
        rows = [name for name in names if any(show(column.get(name)) for column in columns)]
        cells = [rows, *([show(column.get(name)) for name in rows] for column in columns)]
        return pa.table([pa.array(each, pa.string()) for each in cells], [heading, *(run.name for run in self.runs)])


def _brief(value: Any) -> str:
    if not isinstance(value, list):
        return show(value)
    if len(value) > LONGEST_LIST and not isinstance(value[0], str):
        return f"{len(value)} from {show(value[0])} to {show(value[-1])}"
    return ", ".join(map(show, value))
