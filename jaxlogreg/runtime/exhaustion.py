"""Running out of device memory, as an error of this package."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from jaxlogreg.errors import DeviceMemoryError


@contextmanager
def explaining_exhaustion() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # a call that is already compiled raises the second
        if not str(error).startswith("RESOURCE_EXHAUSTED"):
            raise
        raise DeviceMemoryError(
            "The device has run out of memory. Stop other programs that use it, use fewer rows, columns or trials, "
            "or run on the CPU: --device cpu, or jax.default_device in Python."
        ) from error
