"""Timing a run, with compilation counted apart."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """On exit, the dictionary holds the seconds during which JAX compiled, and those of everything else."""
    spans: list[tuple[float, float]] = []

    def note(event: str, start_time: float, end_time: float, **_: str | int) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    seconds: dict[str, float] = {}
    began = time.time()
    jax.monitoring.register_event_time_span_listener(note)
    try:
        yield seconds
    finally:
        jax.monitoring.unregister_event_time_span_listener(note)
    compiling, reached = 0.0, began
    for start, end in sorted(spans):  # spans nest, and overlap between threads
        compiling += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    seconds.update(compile=compiling, train=time.time() - began - compiling)
