"""What a process tells JAX, given the variables that a launcher sets. Nothing here connects."""

import jax
import pytest

from jaxlogreg import InputError
from jaxlogreg.runtime import launch

SLURM = {"SLURM_JOB_ID": "7", "SLURM_STEP_NODELIST": "node[1-4]", "SLURM_NTASKS": "4", "SLURM_PROCID": "3"}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}
OPEN_MPI |= {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
A_TASK_A_NODE = SLURM | {"SLURM_STEP_NUM_NODES": "4", "SLURM_LOCALID": "0"}


@pytest.fixture
def join(monkeypatch):
    told = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *place, **options: told.update(options, place=place))

    def under(variables, coordinator=None):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        launch.join(coordinator, None, None)
        assert told["coordinator_bind_address"] == told["place"][0]
        assert told["cluster_detection_method"] == "deactivate"
        return *told["place"], told["local_device_ids"]

    return under


@pytest.mark.parametrize(
    ("variables", "address", "gpu"),
    [
        (A_TASK_A_NODE, "node1:61447", None),
        (SLURM | {"SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": "1"}, "node1:61447", 1),
        (OPEN_MPI | {"OMPI_MCA_orte_hnp_uri": "8192.0;tcp://127.0.0.1:3000"}, "127.0.0.1:61442", 1),
        (OPEN_MPI | {"PMIX_NAMESPACE": "prterun-gpu-node-1-4100@1"}, "gpu-node-1:61444", 1),
        (A_TASK_A_NODE | OPEN_MPI | {"PMIX_NAMESPACE": "prterun-a-1@1", "JAX_COORDINATOR_PORT": "77"}, "a:77", 1),
    ],
)
def test_a_process_keeps_to_one_gpu_only_if_it_shares_its_host(variables, address, gpu, join):
    assert join(variables) == (address, 4, 3, gpu)


def test_an_address_is_asked_for_if_the_launcher_gives_none(join):
    with pytest.raises(InputError, match="Add --coordinator"):
        join(OPEN_MPI)
    assert join(OPEN_MPI, "node1:7700") == ("node1:7700", 4, 3, 1)
