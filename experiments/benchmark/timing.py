"""Clocks, and the table that the benchmark prints."""

import time
from collections.abc import Callable
from typing import Any

import jax
from threadpoolctl import threadpool_limits


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def best(work: Callable[[], Any], first: float | None = None) -> float:
    """The least of up to five runs, or of as many as fit in about ten seconds."""
    times = [once(work)[0] if first is None else first]
    while len(times) < 5 and sum(times) < 10:
        times.append(once(work)[0])
    return min(times)


def best_of(work: Callable[[], Any], calls: int) -> float:
    """The least of many runs, for work so brief that waking a thread is a large part of it."""
    return min(once(work)[0] for _ in range(calls))


def cold(work: Callable[[], Any]) -> tuple[float, Any]:
    """A run that compiles."""
    jax.clear_caches()
    return once(work)


def cold_and_warm(work: Callable[[], Any]) -> tuple[float, float, Any]:
    seconds, result = cold(work)
    return seconds, best(work), result


def better_blas_threads(work: Callable[[], Any]) -> int | None:
    """1 or no limit. scikit-learn's BLAS and OpenMP threads can fight, and one thread is then far quicker."""

    def seconds(limit: int | None) -> float:
        with threadpool_limits(limit, "blas"):
            first, _ = once(work)
            return first if first > 1 else min(first, once(work)[0])

    return min((1, None), key=seconds)


def with_the_better_threads(work: Callable[[], Any]) -> tuple[float, Any]:
    with threadpool_limits(better_blas_threads(work), "blas"):
        return best(work), work()


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells: Any) -> None:
    print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)
