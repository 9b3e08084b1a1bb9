"""From the flags of a command to settings, a run or predictions."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from jaxlogreg.cli import terminal
from jaxlogreg.errors import ConvergenceError, InputError
from jaxlogreg.plan.sections import HOME
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results.classifier import load
from jaxlogreg.runs import config, summary
from jaxlogreg.runs.predictions import write_predictions
from jaxlogreg.runs.run import execute
from jaxlogreg.runtime import cluster, files

Flags = dict[str, Any]


def given_settings(flags: Flags) -> dict[str, Any]:
    """The flags that are named after settings, and then every --set."""
    given = {key: text for key, text in flags.items() if key in HOME and text not in (None, False, (), [])}
    given |= {key: ",".join(text) for key, text in given.items() if isinstance(text, tuple | list)}  # repeats add up
    keys = {key: text if text is True else config.value_of(key, text) for key, text in given.items()}
    keys |= {"header": False} if flags.get("no_header") else {}
    return keys | dict(map(config.override, flags.get("assignments") or ()))


def settings_of(command: str, file: str, flags: Flags) -> Settings:
    given = given_settings(flags)
    if command == "run":
        keys, descent = config.read(Path(file))
    else:
        keys, descent = {"source": config.locate(file, Path())}, command == "sweep"
    keys |= given
    return Settings.parse(config.with_default_grid(keys) if command == "sweep" else keys, descent=descent)


def experiment(settings: Settings, name: str, out: Path | None, resume: bool, as_json: bool) -> None:
    if not cluster.is_leader():
        run = execute(settings, name, out, resume)
    else:
        if resume and out and not out.exists():
            terminal.say(f"There is nothing to resume in {out}, so the run starts from the beginning.")
        with terminal.progress() as advance:
            run = execute(settings, name, out, resume, terminal.show_account, advance)
        if as_json:
            print(summary.to_json(run.results), end="")
        else:
            terminal.show_run(run)
    cluster.wait_for_all()  # the others wait here while process 0 writes
    if run.study.best is None:
        raise ConvergenceError(run.answer)


def predict(model: Path, data: str, out: Path | None, keep: list[str], flags: Flags) -> None:
    given = given_settings(flags)
    classifier, asked = load(model), given.pop("threshold", None)
    reading, deciding_at = Settings.parse(given, descent=False).data, classifier.deciding_at(asked)
    if out and out.exists():
        raise InputError(f"{out} exists, and will not be overwritten. Choose another name.")
    if out and not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}. Make it, or choose another.")
    # Nothing is passed on until every row has been read, so an error cannot leave half an answer.
    with files.replacing(out) if out else tempfile.TemporaryFile() as sink:
        outcome = write_predictions(classifier, data, reading, sink, deciding_at, keep)
        if not out:
            sink.seek(0)
            shutil.copyfileobj(sink, sys.stdout.buffer)
    terminal.show_predictions(outcome, classifier.schema.classes)
