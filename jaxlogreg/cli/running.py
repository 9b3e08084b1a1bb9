"""What `run`, `sweep`, `fit` and `probe` do with their settings."""

from pathlib import Path

from jaxlogreg.cli import terminal
from jaxlogreg.errors import ConvergenceError
from jaxlogreg.plan.settings import Settings
from jaxlogreg.runs import summary
from jaxlogreg.runs.finished import FinishedRun
from jaxlogreg.runs.placing import Experiment
from jaxlogreg.runs.run import Run, execute
from jaxlogreg.runtime import cluster


def experiment(planned: Experiment, name: str, out: Path | None, resume: bool, as_json: bool) -> None:
    if not cluster.is_leader():
        run = execute(planned, name, out, resume)
    else:
        _say_how_it_starts(planned, out, resume)
        run = execute(planned, name, out, resume, terminal.watching)
        if as_json:
            print(summary.to_json(run.results), end="")
        elif isinstance(run, Run):
            terminal.show_run(run)
        else:
            terminal.show_data_sets(run)
    cluster.wait_for_all()  # the others wait here while process 0 writes
    _raise_if_a_sweep_failed(run)


def _raise_if_a_sweep_failed(run: Run | FinishedRun) -> None:
    if isinstance(run, Run):
        if run.study.sweep and run.study.best is None:
            raise ConvergenceError(run.answer)
    elif cluster.is_leader():  # the others may not see its folder
        for each in run.data_sets.values():
            if each.is_a_sweep and not each.results["best"]:
                raise ConvergenceError(f"For the data set {each.name!r}: {each.answer}")


def _say_how_it_starts(planned: Experiment, out: Path | None, resume: bool) -> None:
    all_settings = [planned] if isinstance(planned, Settings) else planned.values()
    origins = [each.origin for settings in all_settings for each in settings.functions if each.origin]
    for line in dict.fromkeys(f"Loaded {origin.function} from {origin.file.path}." for origin in origins):
        terminal.say(line)
    if resume and out and not out.exists():
        terminal.say(f"There is nothing to resume in {out}, so the run starts from the beginning.")
