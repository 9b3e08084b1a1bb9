"""The accelerator's layout on a CPU: its answers, its programs for CUDA, and how often it compiles and transfers."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import jaxlogreg
from jaxlogreg.runtime import programs as runtime_programs
from tests.helpers import ALL_ROWS, around_each_launch, as_accelerator, problem, watch

X, y = problem(200)
THINNED = sparse.csr_array(X * (np.abs(X) > 0.7))
WIDE = sparse.random_array((200, 1300), density=0.03, rng=0, format="csr")


@pytest.mark.slow
def test_every_engine_gives_the_answers_of_the_cpus_layout(monkeypatch):
    def answers():
        # Its folds have different numbers of rows, and of steps in an epoch.
        keys = {"learning_rate": [0.05, 0.5], "steps": [7, 20], "batch_size": 7, "shuffle": False, "dtype": "float64"}
        result = jaxlogreg.sweep(X[:187], y[:187], **keys)
        return [
            result.coef,
            result.curves["gap"],
            result.ranking.scores,
            jaxlogreg.sweep(X, y, batch_size="full", epochs=3, dtype="float64").coef,
            jaxlogreg.cross_validate(X, y, l2=[0.1]).scores,
            jaxlogreg.fit(THINNED, y).covariance,
            jaxlogreg.path(WIDE, y, l2=[0.1, 1]).coef,
        ]

    expected = answers()
    as_accelerator(monkeypatch)
    for found, wanted in zip(answers(), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-6, atol=1e-8)


def test_seeds_share_their_launches_and_each_trial_is_as_it_would_be_alone(monkeypatch):
    as_accelerator(monkeypatch)
    launches, transfers = [], watch(monkeypatch, jax, "device_put")
    around_each_launch(monkeypatch, lambda advance, *given: launches.append(1) or advance(*given))

    def train(seeds, rates):
        del launches[:], transfers[:]
        result = jaxlogreg.sweep(X, y, seed=seeds, learning_rate=rates, epochs=3, dtype="float64")
        return result.coef.reshape(len(seeds), len(rates), -1), len(launches), len(transfers)

    (many, *of_many), (one, *of_one) = train(list(range(64)), [0.1, 0.3]), train([41], [0.3])
    assert of_many[0] == of_one[0] == 1 and of_many[1] < 2 * of_one[1]
    assert_allclose(many[41, 1], one[0, 0], rtol=1e-10)
    assert len(np.unique(many[:, 0, 0])) == 64


def test_the_device_shuffles_every_row_once_in_each_epoch_and_afresh(monkeypatch):
    """With a column for each row, a row's coefficient moves once, by the error that the intercept then has."""
    as_accelerator(monkeypatch)
    labels = np.arange(12) % 2
    keys = {"batch_size": 1, "epochs": 2, "learning_rate": 1, "scale": "none", "dtype": "float64", **ALL_ROWS}
    result = jaxlogreg.sweep(np.eye(12), labels, seed=list(range(8)), keep_trajectory=True, **keys)
    orders = set()
    for after_each_epoch in result.trajectory.coef:
        coef, intercept = np.zeros(12), 0.0
        for after in after_each_epoch:
            order = []
            for _ in labels:
                moves = labels - expit(coef + intercept)
                (row,) = set(np.flatnonzero(np.abs(coef + moves - after) < 1e-12)) - set(order)
                coef[row], intercept = after[row], intercept + moves[row]
                order.append(row)
            orders.add(tuple(order))
    assert len(orders) == 16


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_similar_row_count_compiles_nothing(monkeypatch, compilations, form):
    as_accelerator(monkeypatch)
    for rows in (3000, 2990, 3011):
        del compilations[:]
        values, labels = problem(rows, 4)
        data = form(values), labels
        assert jaxlogreg.sweep(*data, learning_rate=[0.1, 1], epochs=2).gaps and jaxlogreg.path(*data, l2=[1, 2])
        assert bool(compilations) == (rows == 3000)


@pytest.mark.slow
def test_the_counts_hold_on_two_virtual_devices():
    """The number of devices is fixed when JAX starts, so those tests run again in a process of their own."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    variables |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    chosen = [__file__, "-k", "share_their_launches or similar_row_count"]
    done = subprocess.run([sys.executable, "-m", "pytest", *chosen], capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_on_cuda_only_the_steps_of_descent_follow_jaxs_precision(monkeypatch):
    as_accelerator(monkeypatch)
    programs, call = {}, runtime_programs._Guarded.__call__

    def lowering(kernel, *given, **keys):
        traced = kernel.trace(*given, **keys)
        programs[str(traced.jaxpr)] = traced.lower(lowering_platforms=("cuda",)).as_text()
        return call(kernel, *given, **keys)

    def rough_products(work, precision=None):
        programs.clear()
        with jax.default_matmul_precision(precision):
            work()
        assert not any(re.search("callback|infeed|outfeed", text) for text in programs.values())
        products = [each for text in programs.values() for each in re.findall(r"stablehlo\.dot_general.*", text)]
        assert products
        return [re.search(r"precision = \[(\w+)", each)[1] for each in products if "[HIGHEST, HIGHEST]" not in each]

    monkeypatch.setattr(runtime_programs._Guarded, "__call__", lowering)
    assert rough_products(lambda: jaxlogreg.path(WIDE.toarray(), y, l2=[0.1, 1])) == []
    assert rough_products(lambda: jaxlogreg.fit(*problem(classes=3), l1=0.01)) == []
    assert len(rough_products(lambda: jaxlogreg.sweep(THINNED, y, epochs=1).gaps)) <= 2
    for precision, expected in ((None, "DEFAULT"), ("tensorfloat32", "HIGH")):
        assert rough_products(lambda: jaxlogreg.sweep(X, y, epochs=1).gaps, precision) == [expected] * 2


def test_a_gpus_loop_takes_several_steps_at_a_time_and_pauses_for_its_checkpoints(monkeypatch):
    def curves():
        keys = {"batch_size": 1, "shuffle": False, "dtype": "float64", "epochs": 45, "l2": 0.1, **ALL_ROWS}
        return jaxlogreg.sweep(*problem(1001), learning_rate=[0.001, 0.01], **keys).curves["gap"]

    expected, launches = curves(), []
    as_accelerator(monkeypatch)
    around_each_launch(monkeypatch, lambda advance, *given: launches.append(given[3].bounds) or advance(*given))
    assert_allclose(curves(), expected, rtol=1e-6)
    assert launches[0].steps > 1
