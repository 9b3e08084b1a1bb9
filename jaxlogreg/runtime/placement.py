"""The devices of this process, and putting arrays on them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxlogreg.runtime import resources
from jaxlogreg.runtime.exhaustion import explaining_exhaustion

Value = TypeVar("Value")

HOST_WORKSPACE = 256 * 2**20  # bytes of trial state held at once, over all threads


@dataclass(frozen=True)
class Placement:
    """The devices of this process."""

    devices: tuple[Any, ...]
    as_accelerator: bool = False  # lay work out as for a GPU, so that a CPU can check that layout

    @classmethod
    def current(cls) -> "Placement":
        return cls(resources.devices())

    @property
    def on_cpu(self) -> bool:
        return bool(self.devices[0].platform == "cpu") and not self.as_accelerator

    @property
    def threads(self) -> int:
        """XLA runs a small CPU kernel on about one core, so each core gets a thread that feeds it."""
        return resources.cores() if self.on_cpu and len(self.devices) == 1 else 1

    @property
    def workspace(self) -> int:
        """The bytes that one chunk of trials may take."""
        memory = 0 if self.on_cpu else resources.device_memory(self.devices[0])
        return memory // 8 * len(self.devices) if memory else HOST_WORKSPACE // self.threads

    def describe(self) -> str:
        device, count = self.devices[0], len(self.devices)
        name = "cpu" if self.on_cpu else f"{device.platform} ({device.device_kind})"
        processes = f" in each of {jax.process_count()} processes" if jax.process_count() > 1 else ""
        return name + (f" × {count}" if count > 1 else "") + processes

    def as_default(self) -> AbstractContextManager[Any]:
        """Make these the current devices again, for work that is done after the caller's choice has ended."""
        if self.devices == resources.devices():
            return nullcontext()  # JAX would compile again even for a choice of the device that it uses anyway
        return jax.default_device(self.devices[0] if len(self.devices) == 1 else self.devices[0].platform)

    @explaining_exhaustion()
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


def placed_property(compute: Callable[[Any], Value]) -> "cached_property[Value]":
    """A cached property that is computed on the devices of its owner's `placement`, wherever it is first read."""

    @wraps(compute)
    def on_own_devices(owner: Any) -> Value:
        with owner.placement.as_default(), explaining_exhaustion():
            return compute(owner)

    return cached_property(on_own_devices)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An empty array on a 64-byte boundary, which the CPU device uses without a copy."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
