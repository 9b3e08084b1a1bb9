"""The results of several data sets as one run, gathered from the folder of each."""

from functools import cached_property

import pyarrow as pa

from jaxlogreg.plan.settings import Settings
from jaxlogreg.report import page
from jaxlogreg.report.contents import Section
from jaxlogreg.results.display import show, show_settings
from jaxlogreg.runs import plotting, saved_config, saved_tables, summary
from jaxlogreg.runs.finished import FinishedRun, table_of, with_data_column
from jaxlogreg.runs.folder import SUMMARY
from jaxlogreg.runs.placing import places_of
from jaxlogreg.runs.saving import Files

JOINED = ("trials", "history", "curves", "settings", "scores")
TEST_SCORES = ("log_loss", "accuracy", "auc")


class DataSets:
    def __init__(self, runs: dict[str, FinishedRun], settings: dict[str, Settings]) -> None:
        self._runs, self._settings = runs, settings
        self._are_sweeps = all(run.is_a_sweep for run in runs.values())

    def files(self) -> Files:
        text, runs = saved_config.of_data_sets(self._settings), self._runs
        notes = [f"{name}: {run.answer}" for name, run in runs.items()]
        results = {
            "answer": " ".join(f"On {name}, {_outcome(run)}." for name, run in runs.items()),
            "notes": notes,
            "data_sets": places_of(list(runs)),
            "table": self._table.to_pylist(),
            "trials": sum(run.results["trials"] for run in runs.values()),
            "own_files": sorted({place for each in self._settings.values() for place in each.own_files}),
        }
        joined = {name: with_data_column({key: run.table(name) for key, run in runs.items()}) for name in JOINED}
        heading = "Each optimizer's best result" if self._are_sweeps else "The result on each data set"
        sections = [Section(heading, self._table)]
        if self._are_sweeps:
            rates = with_data_column({name: run.rates for name, run in runs.items()})
            sections.append(Section("The best rates and their safe ranges", rates))
        remarks = [
            {"data": name, "note": note} for name, run in runs.items() for note in [*run.account["notes"], *run.notes]
        ]
        sections.append(Section("Notes", pa.Table.from_pylist(remarks)))
        report = page.of_data_sets(results["answer"], notes, sections, plotting.of_data_sets(runs), text)
        files = saved_tables.files_of(joined | {"table": self._table}) | report
        return {**files, "config.toml": text, SUMMARY: summary.to_json(summary.finite(results))}

    @cached_property
    def _table(self) -> pa.Table:
        rows_of = _of_optimizers if self._are_sweeps else _of_model
        return with_data_column({name: rows_of(run) for name, run in self._runs.items()})


def _outcome(run: FinishedRun) -> str:
    best = {key: value for key, value in (run.results["best"] or {}).items() if key != "seed"}
    if run.is_a_sweep:
        return f"the best setting has {show_settings(best)}" if best else "no trial is usable"
    if not best:
        return f"{len(run.results['scores']):,} probes were scored"
    loss = run.test_scores.get("log_loss")
    return f"the model has {show_settings(best)}" + (f", and a test log-loss of {show(loss)}" if loss else "")


def _of_optimizers(run: FinishedRun) -> pa.Table:
    """The row of each optimizer's best setting, from the best optimizer."""
    findings = run.findings
    assert findings is not None
    table = run.summary().take(sorted(map(findings.order.index, findings.best_by_optimizer)))
    steps = [run.results["optimizers"][name]["steps_to_target"] for name in table["optimizer"].to_pylist()]
    return table.add_column(table.num_columns - 2, "steps_to_target", pa.array(steps, pa.int64()))


def _of_model(run: FinishedRun) -> pa.Table:
    if rows := run.results.get("summary"):  # of a probe
        table = table_of(rows)
        return table.select([name for name in table.column_names if table[name].null_count < len(table)])
    row = {"rows": run.results["rows"], **(run.results["best"] or {}), "objective": run.results.get("objective")}
    row |= {f"test_{name}": run.test_scores.get(name) for name in TEST_SCORES}
    return pa.Table.from_pylist([{name: value for name, value in row.items() if value is not None}])
