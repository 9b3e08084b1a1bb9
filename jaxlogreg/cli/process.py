"""What a command does to its own process: its streams, its devices and its compilation cache."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from jaxlogreg.errors import InputError
from jaxlogreg.runtime import launch

CACHE_BYTES = 256 * 2**20


def reserve_stdout() -> None:
    """Send what libraries in C print (gloo does) to stderr, so that stdout holds only results."""
    sys.stdout = os.fdopen(os.dup(1), "w", errors="backslashreplace")
    os.dup2(2, 1)


def start_jax(device: str | None, given: tuple[Any, Any, Any] = (None, None, None), distributed: bool = False) -> None:
    if device not in (None, "cpu", "gpu"):
        raise InputError(f"--device must be cpu or gpu, not {device!r}.")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    keep_compilations()
    if distributed or given != (None, None, None):
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        launch.join(*given)
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError("--device gpu: JAX finds no GPU. Install the cuda extra and a driver, or use --device cpu.")


def keep_compilations() -> None:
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
