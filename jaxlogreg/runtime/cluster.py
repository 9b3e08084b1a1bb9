"""Several processes as one run, over `jax.distributed`. With one process, nothing here does any work."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxlogreg.errors import ClusterError, InputError
from jaxlogreg.runtime import files

HEARTBEAT_SECONDS = 20
START_SECONDS = 120


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Join a run. With no coordinator, JAX reads the launch from SLURM or Open MPI."""
    if (coordinator, processes, process_id) == (None, None, None):
        coordinator = _launchers_coordinator()
    elif coordinator is None or processes is None or process_id is None or not 0 <= process_id < processes:
        raise InputError("Give --coordinator HOST:PORT, --processes N and --process-id from 0 to N − 1 together.")
    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        coordinator_bind_address=coordinator,
        initialization_timeout=START_SECONDS,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )
    gather_bytes(b"")  # connect now, while the processes are still in step


def _launchers_coordinator() -> str:
    # JAX has no public way to ask for the address it would choose, and unless told it binds every interface.
    from jax._src.clusters import OmpiCluster, SlurmCluster

    for launcher in (OmpiCluster, SlurmCluster):
        if launcher.is_env_present():
            return str(launcher.get_coordinator_address(START_SECONDS, os.environ.get("JAX_COORDINATOR_PORT")))
    raise InputError("--distributed found no SLURM or Open MPI launch. Use srun, mpirun or --coordinator.")


def is_leader() -> bool:
    return jax.process_index() == 0


def share(count: int) -> range:
    """This process's part of `count` rows."""
    index, processes = jax.process_index(), jax.process_count()
    return range(count * index // processes, count * (index + 1) // processes)


def gather_bytes(content: bytes) -> list[bytes]:
    """What every process passed, in the order of the processes."""
    if jax.process_count() == 1:
        return [content]
    try:
        lengths = multihost_utils.process_allgather(np.int32(len(content)))
        # Each length is a compilation, so round it up.
        padded = content.ljust(2 ** max(10, int(lengths.max()).bit_length()), b"\0")
        everything = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ClusterError(
            "Another process of this run has stopped. Finished chunks are kept: "
            "launch all processes again with --resume."
        ) from error
    return [row[:length].tobytes() for row, length in zip(everything, lengths, strict=True)]


@contextmanager
def sharing_errors() -> Iterator[None]:
    """Bad input that only one process can see stops them all. The body must exchange nothing."""
    try:
        yield
    except InputError as error:
        gather_bytes(str(error).encode())
        raise
    for message in filter(None, gather_bytes(b"")):
        raise InputError(message.decode())


def gather(*arrays: Any) -> list[tuple[np.ndarray, ...]]:
    """The arrays of each process, in one exchange."""
    packed = files.pack({str(number): array for number, array in enumerate(arrays)})
    return [tuple(files.unpack(part).values()) for part in gather_bytes(packed)]
