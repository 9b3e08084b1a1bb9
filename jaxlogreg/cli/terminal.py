"""What the commands print. Results go to stdout; progress and messages go to stderr."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from jaxlogreg.data import account
from jaxlogreg.errors import DataWarning
from jaxlogreg.results.display import printable, text_table
from jaxlogreg.runtime import progress
from jaxlogreg.runtime.progress import Listener
from jaxlogreg.studies.scoring import describe_scores

if TYPE_CHECKING:
    from jaxlogreg.runs.finished import FinishedRun
    from jaxlogreg.runs.predictions import Predicted
    from jaxlogreg.runs.run import Run


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def showing_accounts() -> Callable[[dict[str, Any]], None]:
    """A function that shows an account of the data. Of a probe's further sets of features, it adds only new notes."""
    said: set[str] = set()

    def show(facts: dict[str, Any]) -> None:
        columns = account.columns(facts)
        notes = [note for note in facts["notes"] if note not in said]
        lines = (
            notes if said else [account.sentence(facts), *[text_table(columns, most=30)] * bool(columns), *notes, ""]
        )
        said.update(lines)
        for line in lines:
            say(line)

    return show


@contextmanager
def watching(data_set: str | None) -> Iterator[Listener]:
    """Shows the account of a data set, and the progress on it."""
    if data_set is not None:
        say(f"\nThe data set {data_set!r}")
    with progress.bar() as advance:
        yield Listener(advance, showing_accounts())


@contextmanager
def saying_warnings() -> Iterator[None]:
    """Say what the library warns of about the data as plain notes."""
    show = warnings.showwarning

    def say_or_show(message: Warning | str, *details: Any, **keywords: Any) -> None:
        if isinstance(message, DataWarning):
            say(str(message))
        else:
            show(message, *details, **keywords)

    with warnings.catch_warnings():
        warnings.showwarning = say_or_show
        yield


def show_tables(tables: list[pa.Table], answer: str) -> None:
    print(printable("\n\n".join([*(text_table(table, most=len(table)) for table in tables), answer])))


def show_run(run: "Run") -> None:
    study, parts = run.study, []
    if study.sweep:
        *rates, settings = study.sweep.tables()
        parts += [text_table(settings, most=10), *map(text_table, rates)]
    if validation := study.cross_validation:
        parts.append(text_table(validation.summary().take(sorted({validation.simplest_index, validation.best_index}))))
    if study.probe:
        parts += map(text_table, study.probe.tables())
    elif study.best and not study.sweep:
        parts += map(text_table, study.best.tables())
    if study.bootstrap:
        parts.append(f"{study.bootstrap.answer}\n{text_table(study.bootstrap.summary())}")
    parts += ["\n".join(study.notes), run.answer] if study.best or study.probe else []
    print(printable("\n\n".join(parts)))
    say(f"\nReport: {run.folder / 'report.html'}")


def show_data_sets(run: "FinishedRun") -> None:
    show_tables(run.tables(), "\n".join([*run.results["notes"], "", run.answer]))
    say(f"\nReport: {run.folder / 'report.html'}")


def show_predictions(outcome: "Predicted", classes: list[Any]) -> None:
    for note in outcome.notes:
        say(note)
    say(f"Predicted {outcome.rows:,} row{'s' * (outcome.rows != 1)}.")
    if outcome.scores:
        say(f"On the {outcome.scores['rows']:,} with a label, unweighted: {describe_scores(outcome.scores)}.")
    if outcome.scores and outcome.scores["confusion"]:
        say("Confusion matrix:")
        counts = {
            f"predicted {label}": column for label, *column in zip(classes, *outcome.scores["confusion"], strict=True)
        }
        say(text_table(pa.table({"true": [str(label) for label in classes], **counts})))
