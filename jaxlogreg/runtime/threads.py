"""Sharing work among this process's cores."""

import importlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from jaxlogreg.runtime.exhaustion import explaining_exhaustion

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _native_libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # it brings a BLAS of its own, which must be loaded to be found
    return ThreadpoolController()


class _SerialBlas:
    """Holds BLAS to one thread. On small blocks its idle threads spin, and starve ours and XLA's.

    The limit is the whole process's, so the first caller to enter sets it, and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(_native_libraries().limit(limits=1, user_api="blas"))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


serial_blas = _SerialBlas()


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
        with serial_blas:
            return list(pool.map(on_callers_device, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
