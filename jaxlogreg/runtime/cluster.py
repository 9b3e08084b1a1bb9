"""Several processes as one run, over `jax.distributed`. With one process, nothing here does any work."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxlogreg.errors import ClusterError, InputError
from jaxlogreg.runtime.exhaustion import explaining_exhaustion

LEAST_EXCHANGED = 128  # values


def is_leader() -> bool:
    return jax.process_index() == 0


def share(count: int) -> range:
    """This process's part of `count` rows."""
    index, processes = jax.process_index(), jax.process_count()
    return range(count * index // processes, count * (index + 1) // processes)


def total(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The sum of each array over the processes, in one all-reduce. Every process gets the same bits."""
    values = np.concatenate([array.ravel() for array in arrays], dtype=float)
    ends = np.cumsum([array.size for array in arrays])
    sums = np.split(_across_processes(_add_rows, values, len(values)), ends)
    return tuple(part.reshape(array.shape).astype(array.dtype) for array, part in zip(arrays, sums, strict=False))


def gather(array: np.ndarray) -> list[np.ndarray]:
    """The array of each process, in order. They may differ in length, but not in type or in their other axes."""
    if jax.process_count() == 1:
        return [array]
    lengths = _across_processes(_all_rows, np.array([len(array)]), 1)[:, 0]
    sizes = lengths * np.prod(array.shape[1:], dtype=int)
    rows = _across_processes(_all_rows, array.ravel(), int(sizes.max()))
    return [
        row[:size].reshape(length, *array.shape[1:]).copy()
        for row, size, length in zip(rows, sizes, lengths, strict=True)
    ]


def gather_text(text: str) -> list[str]:
    encoded = np.frombuffer(text.encode(errors="backslashreplace"), np.uint8)
    return [each.tobytes().decode() for each in gather(encoded)]


def broadcast(arrays: dict[str, np.ndarray] | None) -> dict[str, np.ndarray] | None:
    """Give every process the named arrays that one of them has, or None if none has any."""
    if jax.process_count() == 1:
        return arrays
    layout = "".join(gather_text(_layout_of(arrays) if arrays else ""))
    if not layout:
        return None
    mine = arrays or {name: np.zeros(shape, dtype) for name, shape, dtype in json.loads(layout)}
    return dict(zip(mine, total(list(mine.values())), strict=True))


def wait_for_all() -> None:
    gather(np.zeros(0))


@contextmanager
def sharing_errors() -> Iterator[None]:
    """Bad input that only one process can see stops them all. The body must exchange nothing."""
    try:
        yield
    except InputError as error:
        gather_text(str(error))
        raise
    for message in filter(None, gather_text("")):
        raise InputError(message)


def _layout_of(arrays: Mapping[str, np.ndarray]) -> str:
    return json.dumps([(name, array.shape, array.dtype.name) for name, array in arrays.items()])


def _add_rows(rows: Array) -> Array:
    return rows.sum(0)


def _all_rows(rows: Array) -> Array:
    return rows


def _across_processes(function: Callable[[Array], Array], mine: np.ndarray, longest: int) -> np.ndarray:
    """`function` of the global array that has a row for each process. XLA puts in the collective that it needs."""
    row = np.zeros((1, max(LEAST_EXCHANGED, 1 << (longest - 1).bit_length())), mine.dtype)  # each length compiles
    row[0, : len(mine)] = mine
    try:
        with explaining_exhaustion(), jax.enable_x64(True):
            rows = jax.make_array_from_process_local_data(NamedSharding(_mesh(), PartitionSpec("processes")), row)
            return np.asarray(_replicating(function)(rows))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ClusterError(
            "Another process of this run has stopped. Finished chunks are kept: "
            "launch all processes again with --resume."
        ) from error


@cache
def _mesh() -> Mesh:
    """The first device of each process, however many each has."""
    firsts = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    return Mesh(np.array(firsts), ("processes",))


@cache
def _replicating(function: Callable[[Array], Array]) -> Any:
    return jax.jit(function, out_shardings=NamedSharding(_mesh(), PartitionSpec()))
