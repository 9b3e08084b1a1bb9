"""What a command does to its own process: its streams and its devices."""

import os
import sys
from typing import Any

import jax

from jaxlogreg.cli.compilations import keep_compilations
from jaxlogreg.errors import InputError


def reserve_stdout() -> None:
    """Send what libraries in C print (gloo does) to stderr, so that stdout holds only results."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)


def start_jax(device: str | None, given: tuple[Any, Any, Any] = (None, None, None), distributed: bool = False) -> None:
    if device not in (None, "cpu", "gpu"):
        raise InputError(f"--device must be cpu or gpu, not {device!r}.")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    keep_compilations()
    if distributed or given != (None, None, None):
        from jaxlogreg.runtime import launch

        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        launch.join(*given)
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError("--device gpu: JAX finds no GPU. Install the cuda extra and a driver, or use --device cpu.")
