"""Sharing work among this process's cores."""

import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from jaxlogreg.runtime.exhaustion import explaining_exhaustion

Item = TypeVar("Item")
Result = TypeVar("Result")

_limiting = threading.Lock()


@cache
def _native_libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # it brings a BLAS of its own, which must be loaded to be found
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. On small blocks its idle threads spin, and starve ours and XLA's.

    The limit is the whole process's, so one caller holds it at a time. A second would take 1 for the number to put
    back, and threadpoolctl lets only the thread that set a limit lift it.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _native_libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


@explaining_exhaustion()
def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`work` on each item, with the results in order."""
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    chosen = jax.default_device.value

    def on_callers_device(item: Item) -> Result:
        with jax.default_device(chosen):  # a new thread does not inherit it
            return work(item)

    pool = ThreadPoolExecutor(threads)
    try:
        with serial_blas():
            return list(pool.map(on_callers_device, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
