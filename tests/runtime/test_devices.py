"""Keeping to the chosen device and within its memory, on virtual devices and mocks."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

import jaxlogreg
from jaxlogreg.descent import loop
from jaxlogreg.errors import DeviceMemoryError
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
