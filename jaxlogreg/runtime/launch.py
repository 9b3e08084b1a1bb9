"""Joining the other processes of a run, as told by flags, by SLURM or by Open MPI."""

import os
import re
from typing import NamedTuple

import jax

# JAX has no public way to ask for the address it would choose, and unless told it binds every interface.
from jax._src.clusters import OmpiCluster, SlurmCluster

from jaxlogreg.errors import InputError
from jaxlogreg.runtime import cluster

HEARTBEAT_SECONDS = 20
START_SECONDS = 120
JOB_PORTS = range(2**16 - 2**12, 2**16)  # those from which JAX picks one for a job
OPEN_MPI_PLACE = ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK")
SLURM_PLACE = ("SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")


class Place(NamedTuple):
    """A process's place in a launch."""

    processes: int
    process_id: int
    gpu: int | None  # its own, if it shares its host with other processes. Otherwise it takes them all.


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Join a run. What is not given is read from the launcher."""
    launched = _launched_place()
    if processes is None and process_id is None and launched:
        processes, process_id = launched.processes, launched.process_id
        coordinator = coordinator or _launchers_coordinator()
    if (coordinator, processes, process_id) == (None, None, None):
        raise InputError("--distributed found no SLURM or Open MPI launch. Use srun, mpirun or --coordinator.")
    if coordinator is None or processes is None or process_id is None or not 0 <= process_id < processes:
        raise InputError("Give --coordinator HOST:PORT, --processes N and --process-id from 0 to N − 1 together.")
    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        local_device_ids=launched.gpu if launched and "JAX_LOCAL_DEVICE_IDS" not in os.environ else None,
        cluster_detection_method="deactivate",  # it would give one GPU even to a process that has a host to itself
        coordinator_bind_address=coordinator,
        initialization_timeout=START_SECONDS,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )
    cluster.wait_for_all()  # connect now, while the processes are still in step


def _launched_place() -> Place | None:
    # Open MPI comes first: within a SLURM job, the variables of SLURM describe mpirun's daemons.
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        names, is_alone = OPEN_MPI_PLACE, os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    elif SlurmCluster.is_env_present():
        names = SLURM_PLACE
        is_alone = os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_STEP_NUM_NODES")
    else:
        return None
    processes, process_id, id_on_host = (int(os.environ[name]) for name in names)
    return Place(processes, process_id, None if is_alone else id_on_host)


def _launchers_coordinator() -> str:
    port = os.environ.get("JAX_COORDINATOR_PORT")
    if "OMPI_COMM_WORLD_RANK" not in os.environ:
        return SlurmCluster.get_coordinator_address(START_SECONDS, port)
    if "OMPI_MCA_orte_hnp_uri" in os.environ:  # Open MPI 4
        return OmpiCluster.get_coordinator_address(START_SECONDS, port)
    # Open MPI 5 gives no address, but names the job after the host and the process id of mpirun.
    job = re.fullmatch(r"[^-]+-(?P<host>.+)-(?P<pid>\d+)@\d+", os.environ.get("PMIX_NAMESPACE", ""))
    if not job:
        raise InputError("This Open MPI launch does not name its host. Add --coordinator HOST:PORT, for process 0.")
    return f"{job['host']}:{port or JOB_PORTS[int(job['pid']) % len(JOB_PORTS)]}"
