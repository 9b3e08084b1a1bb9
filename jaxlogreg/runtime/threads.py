"""Sharing work among this process's cores."""

import importlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _native_libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # it brings a BLAS of its own, which must be loaded to be found
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread. On small blocks its idle threads spin, and starve ours and XLA's."""
    return _native_libraries().limit(limits=1, user_api="blas")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`work` on each item, with the results in order."""
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        with serial_blas():
            return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
