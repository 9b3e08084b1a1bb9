"""Where arrays live and work runs within one process: devices, threads and memory."""

import importlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

HOST_WORKSPACE = 256 * 2**20  # bytes of trial state held at once, over all threads


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Placement:
    """The devices of this process."""

    devices: tuple[Any, ...]

    @classmethod
    def current(cls) -> "Placement":
        """JAX's local devices (GPUs if it has any), or the one chosen by `jax.default_device`."""
        chosen = jax.default_device.value
        if chosen is None or isinstance(chosen, str):
            return cls(tuple(jax.local_devices(backend=chosen)))
        return cls((chosen,))

    @property
    def on_cpu(self) -> bool:
        return bool(self.devices[0].platform == "cpu")

    @property
    def threads(self) -> int:
        """XLA runs a small CPU kernel on about one core, so each core gets a thread that feeds it."""
        return cores() if self.on_cpu and len(self.devices) == 1 else 1

    @property
    def workspace(self) -> int:
        """The bytes that one chunk of trials may take."""
        if self.on_cpu:
            return HOST_WORKSPACE // self.threads
        return int(self.devices[0].memory_stats()["bytes_limit"]) // 8 * len(self.devices)

    def describe(self) -> str:
        device, count = self.devices[0], len(self.devices)
        name = "cpu" if self.on_cpu else f"{device.platform} ({device.device_kind})"
        processes = f" in each of {jax.process_count()} processes" if jax.process_count() > 1 else ""
        return name + (f" × {count}" if count > 1 else "") + processes

    def put(self, arrays: Any, split: int | None = None) -> Any:
        """Place arrays on every device: whole, or shared out along the axis `split`."""
        if len(self.devices) == 1:
            return jax.device_put(arrays, self.devices[0])
        axes = () if split is None else (*[None] * split, "devices")
        mesh = Mesh(np.array(self.devices), ("devices",))
        return jax.device_put(arrays, NamedSharding(mesh, PartitionSpec(*axes)))

    def divisible(self, count: int) -> int:
        """`count`, rounded up to share evenly among the devices."""
        return count + -count % len(self.devices)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An empty array on a 64-byte boundary, which the CPU device uses without a copy."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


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
