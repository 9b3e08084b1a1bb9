"""The entry point, which turns every error into a message and an exit status."""

import gc
import os
import sys
from contextlib import suppress

import jax

from jaxlogreg.cli import terminal
from jaxlogreg.cli.commands import app
from jaxlogreg.errors import ClusterError, JaxlogregError
from jaxlogreg.runtime import cluster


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
