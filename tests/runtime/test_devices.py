"""Keeping to the chosen device and within its memory, on virtual devices and mocks."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jaxlogreg.runtime.blocks import PlacedBlocks

import jaxlogreg
from jaxlogreg.core.rows import Observed
from jaxlogreg.descent import loop
from jaxlogreg.errors import DeviceMemoryError
from jaxlogreg.runtime import resources
from jaxlogreg.runtime.design import Design
from jaxlogreg.runtime.placement import HOST_WORKSPACE, Placement
from tests.helpers import problem

CHOOSING = "import jax, numpy as np, jaxlogreg; second = jax.default_device(jax.devices()[1])"
LISTING = "print(*{each.local_devices()[0].id for each in jax.devices()[0].client.live_executables()})"


def devices_used_by(program):
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    whole = [sys.executable, "-c", CHOOSING + program + LISTING]
    done = subprocess.run(whole, capture_output=True, text=True, env=variables, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_threads_of_a_sparse_fit_keep_to_the_chosen_device():
    program = """
from scipy import sparse
X = sparse.random_array((40_000, 5), density=0.3, format="csr", rng=0)
with second:
    jaxlogreg.cross_validate(X, np.arange(40_000) % 2, l2=[0.1], folds=2)
"""
    assert devices_used_by(program) == ["1"]


def test_a_sweeps_scores_are_computed_on_its_device_after_the_choice_has_ended():
    program = """
with second:
    result = jaxlogreg.sweep("two_clusters", learning_rate=[0.1, 1], epochs=2, select="validation")
result.answer, result.gaps, result.curves, result.notes, result.summary()
"""
    assert devices_used_by(program) == ["1"]


@pytest.mark.parametrize("statistics", [None, {"bytes_in_use": 0}])
def test_a_gpu_that_does_not_tell_its_memory_gets_the_hosts_workspace(statistics):
    assert Placement((SimpleNamespace(platform="gpu", memory_stats=lambda: statistics),)).workspace == HOST_WORKSPACE


@pytest.mark.parametrize(
    ("owner", "name"), [(jax, "device_put"), (loop, "compiled_advance")], ids=["placing", "training"]
)
def test_running_out_of_device_memory_is_explained(owner, name, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.")

    monkeypatch.setattr(owner, name, exhausted)
    with pytest.raises(DeviceMemoryError, match="--device cpu"):
        jaxlogreg.sweep(*problem(), epochs=1)


def live_buffers(arrays):
    """Their sizes by address, since several arrays may show one buffer."""
    return {
        shard.data.unsafe_buffer_pointer(): shard.data.nbytes for each in arrays for shard in each.addressable_shards
    }


def test_all_that_stays_on_an_accelerator_shares_half_its_memory(monkeypatch):
    X, y = problem(rows=4096, columns=8)
    memory = 2 * X.nbytes  # so that the matrix alone would fit, and so would the weights alone
    monkeypatch.setattr(resources, "device_memory", lambda device: memory)
    placement = Placement(tuple(jax.local_devices()[:1]), as_accelerator=True)

    def bytes_kept_by_two_passes():
        earlier, design = jax.live_arrays(), Design.of(X)  # held, so that none of their addresses is used again
        before = live_buffers(earlier)
        blocks = PlacedBlocks(design, Observed(y), np.ones((8, len(y))), placement)
        with jax.enable_x64(True):
            for size in (256, 512):
                sums = [np.sum(np.asarray(blocks.stretch(span, size).values.flat)) for span in design.spans(size)]
                assert sum(sums) == pytest.approx(X.sum())
        return sum(size for buffer, size in live_buffers(jax.live_arrays()).items() if buffer not in before)

    kept = bytes_kept_by_two_passes()
    assert memory / 4 < kept <= memory / 2
    assert bytes_kept_by_two_passes() == pytest.approx(kept, rel=0.01)  # the room of a finished fit is free again
