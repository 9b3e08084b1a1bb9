"""Finished runs side by side: the settings that differ, the scores, and the best curves."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxlogreg.errors import InputError
from jaxlogreg.plan.sections import full_name, is_key
from jaxlogreg.report import page
from jaxlogreg.report.comparison import pictures
from jaxlogreg.report.contents import Section
from jaxlogreg.results.display import Displayed, show, show_settings
from jaxlogreg.runs.best_curves import best_curve
from jaxlogreg.runs.finished import FinishedRun
from jaxlogreg.runs.verdict import CRITERIA, verdict
from jaxlogreg.runtime import files

TITLE = "Runs compared"
MOST_RUNS = 24
LONGEST_LIST = 4  # a longer axis is shown by its ends


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    runs: list[FinishedRun]

    @classmethod
    def of(cls, folders: list[Path]) -> "Comparison":
        are_distinct = len({folder.resolve() for folder in folders}) == len(folders)
        if not are_distinct or not 2 <= len(folders) <= MOST_RUNS:
            raise InputError(f"compare takes from 2 to {MOST_RUNS} different run folders.")
        names = [folder.resolve().name for folder in folders]
        names = names if len(set(names)) == len(names) else list(map(str, folders))
        runs = [FinishedRun.read(name, folder) for name, folder in zip(names, folders, strict=True)]
        for run in runs:
            if run.data_sets:
                first = next(iter(run.data_sets.values())).folder
                raise InputError(f"{run.folder} has several data sets. Give the folder of one, such as {first}.")
            if not run.settings:
                raise InputError(f"{run.folder} holds no finished run. Give a folder that has config.toml.")
        return cls(runs)

    @property
    def default_page(self) -> Path:
        digest = hashlib.sha256(repr([run.folder.resolve() for run in self.runs]).encode()).hexdigest()
        return Path("runs") / f"compare-{digest[:8]}.html"

    @property
    def differing(self) -> list[str]:
        """The settings that are not the same in all the runs."""
        keys = dict.fromkeys(key for run in self.runs for key in run.settings)
        first = self.runs[0]
        return [key for key in keys if any(_values(run, key) != _values(first, key) for run in self.runs)]

    @property
    def answer(self) -> str:
        return verdict(self.runs)

    @property
    def notes(self) -> list[str]:
        return [f"{run.name}: {run.results.get('answer')}" for run in self.runs]

    def summary(self) -> pa.Table:
        spelt = {criterion.name: criterion.spellings(self.runs) for criterion in CRITERIA}
        scores = [_scores(run, {name: each.get(run.name) for name, each in spelt.items()}) for run in self.runs]
        return self._side_by_side("score", scores)

    def tables(self) -> list[pa.Table]:
        rows = {
            full_name(key) if is_key(key) else key: _told_apart([_values(run, key) for run in self.runs])
            for key in self.differing
        }
        settings = [{name: cells[at] for name, cells in rows.items()} for at in range(len(self.runs))]
        return [self._side_by_side("setting", settings), self.summary()]

    def write_page(self, path: Path) -> Path:
        """Write one offline page, to an .html file or into a folder. It replaces only another comparison."""
        path = path if path.suffix == ".html" else path / "comparison.html"
        if path.exists() and not (path.is_file() and f"<title>{TITLE}".encode() in path.read_bytes()):
            raise InputError(f"{path} exists, and is not a comparison. Choose another name with --out.")
        curves = [curve for run in self.runs if (curve := best_curve(run))]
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


def _scores(run: FinishedRun, criteria: dict[str, str | None]) -> dict[str, Any]:
    results, test = run.results, run.test_scores
    figures = {"chosen": show_settings(results.get("best") or {}), "trials": results.get("trials")}
    figures |= {"rows used": results.get("rows"), **criteria}
    figures |= {f"test {name}": figures.get(f"test {name}") or test.get(name) for name in ("accuracy", "auc")}
    figures["exact fit's test log-loss"] = (results.get("exact_test") or {}).get("log_loss")
    figures |= {"minimum": results.get("optimum", results.get("objective")), "gap": results.get("gap")}
    for optimizer, advice in results.get("optimizers", {}).items():
        figures[f"{optimizer}: best rate"] = advice["learning_rate"]
        figures[f"{optimizer}: steps to target"] = advice["steps_to_target"]
    return figures


def _values(run: FinishedRun, key: str) -> list[Any] | None:
    """A lone value is an axis of one."""
    value = run.settings.get(key)
    return value if value is None or isinstance(value, list) else [value]


def _told_apart(settings: list[list[Any] | None]) -> list[str]:
    """One setting of each run, as briefly as leaves no two different ones looking alike."""
    axes = [values or [] for values in settings]
    brief = list(map(_brief, axes))
    unshared = [[value for value in axis if not all(value in other for other in axes if other)] for axis in axes]
    with_unshared = [
        f"{text}, with {', '.join(map(show, own))}" if len(axis) > LONGEST_LIST and 0 < len(own) < len(axis) else text
        for text, axis, own in zip(brief, axes, unshared, strict=True)
    ]
    for spelt in (brief, with_unshared):
        if all(settings[spelt.index(text)] == values for text, values in zip(spelt, settings, strict=True)):
            return spelt
    return ["" if values is None else ", ".join(map(repr, values)) or "none" for values in settings]


def _brief(values: list[Any]) -> str:
    if len(values) > LONGEST_LIST and not isinstance(values[0], str):
        return f"{len(values)} from {show(values[0])} to {show(values[-1])}"
    return ", ".join(map(show, values))
