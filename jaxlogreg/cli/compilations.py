"""The commands' compilation cache on disk."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

CACHE_BYTES = 256 * 2**20
CACHE_FAULTS = ("Error reading persistent compilation cache", "Error writing persistent compilation cache")


def keep_compilations() -> None:
    """A second run then skips most compiling. The cache holds machine code, so it must be the user's alone."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):  # with no home to write to, every run compiles
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxlogreg"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name != "posix" or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o077):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            _empty_on_faults(folder)
            # JAX's own cap would look at every entry whenever it adds one, which can take longer than compiling.
            if sum(entry.stat().st_size for entry in os.scandir(folder)) > CACHE_BYTES:
                _empty(folder)


def _empty(folder: Path) -> None:
    for path in folder.glob("*-cache"):
        with suppress(OSError):
            path.unlink()


def _empty_on_faults(folder: Path) -> None:
    """A kill or a full disk leaves half an entry, which JAX never replaces and warns of in every later run."""
    show = warnings.showwarning

    def empty_or_show(message: Warning | str, *details: Any, **keywords: Any) -> None:
        if str(message).startswith(CACHE_FAULTS):
            _empty(folder)
        else:
            show(message, *details, **keywords)

    warnings.showwarning = empty_or_show
    warnings.filterwarnings("always", "|".join(CACHE_FAULTS))
