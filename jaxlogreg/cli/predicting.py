"""What `predict` does with its flags."""

import shutil
import sys
import tempfile
from pathlib import Path

from jaxlogreg.cli import terminal
from jaxlogreg.cli.flags import Flags, given_settings
from jaxlogreg.errors import InputError
from jaxlogreg.plan.settings import Settings
from jaxlogreg.results.classifier import load
from jaxlogreg.runs.predictions import write_predictions
from jaxlogreg.runtime import files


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
