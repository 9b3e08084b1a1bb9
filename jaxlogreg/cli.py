"""The command line. Unlike the library, it owns its process, and so may change JAX's settings."""

import gc
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import jax
import typer

from jaxlogreg import cluster, files, terminal
from jaxlogreg.classifier import load
from jaxlogreg.display import printable, text_table
from jaxlogreg.errors import ClusterError, ConvergenceError, InputError, JaxlogregError
from jaxlogreg.experiment import config, summary
from jaxlogreg.experiment.predictions import write_predictions
from jaxlogreg.experiment.run import execute
from jaxlogreg.settings import HOME, Settings
from jaxlogreg.studies.gradients import check_gradients

CACHE_BYTES = 256 * 2**20

app = typer.Typer(
    help="Logistic regression in JAX: many verified fits for the price of one pass over the data.",
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None,
)  # fmt: skip


def option(help: str, *names: str, metavar: str = "VALUE") -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Target = Annotated[str | None, option("The column to predict.", metavar="COL")]
Encoding = Annotated[str | None, option("The text encoding, if it is not UTF-8.", metavar="NAME")]
Decimal = Annotated[str | None, option("The decimal mark, if the file leaves it unclear.", metavar=".|,")]
Device = Annotated[str | None, option("Insist on a device. By default, a GPU if JAX has one.", metavar="cpu|gpu")]
Assignments = Annotated[list[str] | None, option("Any setting. Repeatable.", "--set", metavar="SECTION.KEY=VALUE")]


def experiment(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="INPUT", help="For run, a config. Else a data file or built-in set.")],
    target: Target = None,
    features: Annotated[list[str] | None, option("The columns to use.", metavar="A,B")] = None,
    exclude: Annotated[list[str] | None, option("Columns to leave out.", metavar="A,B")] = None,
    categorical: Annotated[list[str] | None, option("Columns to read as categories.", metavar="A,B")] = None,
    positive: Annotated[str | None, option("The label of the positive class.")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    l1: Annotated[list[str] | None, option("Lasso strength; several between commas; or, for fit, auto.")] = None,
    l2: Annotated[list[str] | None, option("Ridge strength; several between commas; or, for fit, auto.")] = None,
    firth: Annotated[bool, typer.Option("--firth", help="Firth's correction, finite under separation.")] = False,
    bootstrap: Annotated[str | None, option("The number of bootstrap replicates.", metavar="N")] = None,
    learning_rate: Annotated[list[str] | None, option("One rate, or several between commas.")] = None,
    optimizer: Annotated[list[str] | None, option("One optimizer, or several between commas.")] = None,
    epochs: Annotated[list[str] | None, option("Passes over the training rows.", metavar="N")] = None,
    batch_size: Annotated[list[str] | None, option("Rows in a minibatch, or full.", metavar="N")] = None,
    seed: Annotated[list[str] | None, option("For shuffling, random starts and resampling.", metavar="N")] = None,
    assignments: Assignments = None,
    out: Annotated[Path | None, option("The run's folder. By default, one under runs/.", metavar="DIR")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print summary.json and nothing else.")] = False,
    device: Device = None,
    coordinator: Annotated[str | None, option("The address of process 0.", metavar="HOST:PORT")] = None,
    processes: Annotated[int | None, option("The number of processes.", metavar="N")] = None,
    process_id: Annotated[int | None, option("This process's number, from 0.", metavar="I")] = None,
    distributed: Annotated[bool, typer.Option("--distributed", help="Read a SLURM or Open MPI launch.")] = False,
) -> None:
    command, given = context.info_name, _given_settings(context)
    if command == "run":
        keys, descent = config.read(Path(file))
    else:
        keys, descent = {"source": config.locate(file, Path())}, command == "sweep"
    keys |= given
    settings = Settings.parse(config.with_default_grid(keys) if command == "sweep" else keys, descent=descent)

    _reserve_stdout()
    _start_jax(device, (coordinator, processes, process_id), distributed)
    name = Path(file).name.partition(".")[0] or "run"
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
    cluster.gather_bytes(b"")  # the others wait here while process 0 writes
    if run.study.best is None:
        raise ConvergenceError(run.answer)


app.command("run", help="Run a config: gradient descent if it has [train], else an exact fit.")(experiment)
app.command("sweep", help="Compare learning rates, optimizers and seeds on a data set.")(experiment)
app.command("fit", help="Fit exactly and print the coefficients. Several strengths are cross-validated.")(experiment)


@app.command()
def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.json, or the run folder that holds one.")],
    data: Annotated[str, typer.Argument(help="The rows to predict.")],
    out: Annotated[Path | None, option("A new file to write, instead of stdout.", metavar="FILE")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Write CSV with a prediction and its probability for each row."""
    classifier, reading = load(model), Settings.parse(_given_settings(context), descent=False).data
    if out and out.exists():
        raise InputError(f"{out} exists, and will not be overwritten. Choose another name.")
    if out and not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}. Make it, or choose another.")
    # Nothing is passed on until every row has been read, so an error cannot leave half an answer.
    with files.replacing(out) if out else tempfile.TemporaryFile() as sink:
        outcome = write_predictions(classifier, data, reading, sink)
        if not out:
            sink.seek(0)
            shutil.copyfileobj(sink, sys.stdout.buffer)
    terminal.show_predictions(outcome, classifier.schema.classes)


@app.command()
def verify(
    context: typer.Context,
    data: Annotated[str | None, typer.Argument(help="Rows to check on, instead of generated ones.")] = None,
    target: Target = None,
    encoding: Encoding = None,
    assignments: Assignments = None,
    device: Device = None,
) -> None:
    """Check gradients, and print the errors beside their tolerances."""
    _start_jax(device)
    report = check_gradients(X=data, **_given_settings(context))
    print(printable(f"{text_table(report.summary(), most=1000)}\n\n{report.answer}"))
    raise typer.Exit(0 if report.passed else 1)


@app.command()
def playground(port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8765) -> None:
    """Serve the interactive page on 127.0.0.1."""
    try:
        from jaxlogreg.playground.server import serve
    except ModuleNotFoundError:
        raise InputError("The playground needs its extra: pip install starlette uvicorn") from None
    _start_jax(None)
    serve(port, lambda address: terminal.say(f"The playground is at {address} (Ctrl-C stops it)."))


def _given_settings(context: typer.Context) -> dict[str, Any]:
    """The flags that are named after settings, and then every --set."""
    flags = {key: text for key, text in context.params.items() if key in HOME and text not in (None, False, (), [])}
    flags |= {
        key: ",".join(text) for key, text in flags.items() if isinstance(text, tuple | list)
    }  # repeated flags add up
    keys = {key: text if text is True else config.value_of(key, text) for key, text in flags.items()}
    return keys | dict(map(config.override, context.params.get("assignments") or ()))


def _reserve_stdout() -> None:
    """Send what libraries in C print (gloo does) to stderr, so that stdout holds only results."""
    sys.stdout = os.fdopen(os.dup(1), "w", errors="backslashreplace")
    os.dup2(2, 1)


def _start_jax(
    device: str | None, launch: tuple[Any, Any, Any] = (None, None, None), distributed: bool = False
) -> None:
    if device not in (None, "cpu", "gpu"):
        raise InputError(f"--device must be cpu or gpu, not {device!r}.")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _keep_compilations()
    if distributed or launch != (None, None, None):
        cluster.join(*launch)
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError("--device gpu: JAX finds no GPU. Install the cuda extra and a driver, or use --device cpu.")


def _keep_compilations() -> None:
    """A second run then skips most compiling. The cache holds machine code, so it must be the user's alone."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):  # with no home to write to, every run compiles
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxlogreg"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name != "posix" or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o077):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def main() -> None:
    gc.freeze()  # sifting the imported modules for garbage would cost a tenth of a short run
    gc.set_threshold(50_000)
    try:
        app()
    except SystemExit as finished:
        if finished.code != 130:  # typer's status for Ctrl-C
            raise
        message, status = "Interrupted. Finished chunks are kept: add --resume to continue.", 130
    except JaxlogregError as error:
        message, status = f"Error: {error}", error.exit_status
        if jax.distributed.is_initialized() and not isinstance(error, ClusterError):
            # All processes have met this error together, so one reports it and they part in order.
            if cluster.is_leader():
                terminal.say(message)
            sys.exit(status)
    except OSError as error:
        message, status = (
            f"Error: {error}. Put that right and try again. A run keeps its finished chunks for --resume.",
            2,
        )
    except MemoryError:
        message, status = "Error: out of memory. Use fewer columns or trials, or give the data as Parquet.", 2
    terminal.say(message)
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # waiting for busy threads, or for a process that has died, could take minutes
