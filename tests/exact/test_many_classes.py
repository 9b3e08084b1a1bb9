"""Many classes on dense embeddings: their precisions, their limits and their memory."""

import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import jaxlogreg
from experiments.benchmark import workloads
from jaxlogreg.core import passes
from jaxlogreg.core.matrix import BlockRows
from jaxlogreg.exact import methods
from tests.helpers import change_plan, optimality, problem, take_route, watch


@pytest.fixture(scope="module")
def embeddings():
    return workloads.embeddings(1200, 96, 20)


@pytest.mark.slow
@pytest.mark.parametrize(("tol", "dtypes"), [(1e-6, ("float32",)), (None, ("float32", "float64"))])
def test_float64_is_used_only_for_the_digits_that_tol_asks_for(monkeypatch, embeddings, tol, dtypes):
    calls = watch(monkeypatch, methods, "compiled_solve")
    model = jaxlogreg.fit(*embeddings, l2=1e-5, scale="none", tol=tol)
    assert optimality(*embeddings, model.coef, model.intercept, l2=1e-5) < (tol or 1e-10)
    assert [objective.dtypes for objective, *_ in calls] == [dtypes]
    assert model.origin.fits.trials["solver"].to_pylist() == ["lbfgs"] and abs(model.intercept.sum()) < 1e-12


def test_a_path_goes_from_strong_to_weak_and_gains_from_its_warm_starts(embeddings):
    strengths, keys = np.geomspace(1e-6, 1e-2, 17), {"scale": "none", "tol": 1e-6}
    path = jaxlogreg.path(*embeddings, l2=strengths, **keys)
    for coef, intercept, l2 in zip(path.coef, path.intercept, strengths, strict=True):
        assert optimality(*embeddings, coef, intercept, l2=l2) < 1e-6
    alone = jaxlogreg.fit(*embeddings, l2=strengths[0], **keys).details["passes"]
    assert path.trials["passes"][0].as_py() < 0.8 * alone


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
@pytest.mark.slow
def test_half_precision_is_read_where_it_lies_and_gives_the_fit_of_its_exact_values(dtype):
    X, y = workloads.embeddings(100_000, 128, 3)  # too many to copy
    X = X.astype(dtype)[1:]  # which begins off any boundary
    jaxlogreg.fit(X, y[1:], l2=1e-3, scale="none")
    tracemalloc.start()
    model = jaxlogreg.fit(X, y[1:], l2=1e-3, scale="none")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert optimality(X.astype(float), y[1:], model.coef, model.intercept, l2=1e-3) < 1e-10
    assert peak < X.nbytes


@pytest.mark.slow
def test_thousands_of_classes_hold_nothing_for_their_pairs(monkeypatch):
    monkeypatch.setattr(passes, "join_pairs", None)
    X, y = workloads.embeddings(3 * 2500, 8, 2500)
    part = np.where(np.argsort(np.argsort(y, kind="stable")) % 3 == 0, "test", "train")
    model = jaxlogreg.fit(X, y, split=part, l2=1e-3, scale="none", tol=1e-7)
    assert optimality(X[part == "train"], y[part == "train"], model.coef, model.intercept, l2=1e-3) < 1e-7
    logs, labels = log_softmax(X[part == "test"] @ model.coef.T + model.intercept, 1), y[part == "test"]
    scores = model.details["test"]
    assert scores["log_loss"] == pytest.approx(-logs[np.arange(2500), labels].mean())
    assert scores["accuracy"] == np.mean(logs.argmax(1) == labels) and scores["confusion"] is None


@pytest.mark.parametrize(("rows_a_class", "message"), [(3, "the limit is 25,000"), (1, "looks like an identifier")])
def test_too_many_classes_and_identifiers_are_refused(rows_a_class, message):
    labels = np.char.add("c", np.arange(25_001 if rows_a_class > 1 else 300).astype(str)).repeat(rows_a_class)
    with pytest.raises(jaxlogreg.InputError, match=message):
        jaxlogreg.fit(np.arange(len(labels))[:, None], labels, l2=1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_a_lasso_of_fifty_classes_stays_under_a_gigabyte():
    program = """
import re, numpy as np, jaxlogreg
X = np.random.default_rng(0).standard_normal((1000, 500))
y = np.argmax(X[:, :50] + np.random.default_rng(1).gumbel(size=(1000, 50)), 1)
model = jaxlogreg.fit(X, y, l1=0.01)
print(np.count_nonzero(model.coef), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    command = [sys.executable, "-c", "import os; os.environ['JAX_PLATFORMS'] = 'cpu'" + program]
    in_use, kilobytes = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert in_use > 500 and kilobytes < 0.9e6


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_a_start_from_a_sample_of_the_blocks_changes_no_answer(monkeypatch, order):
    X, y = problem(70_000, 8, classes=4)
    X, y = (X, y) if order == "shuffled" else workloads.sorted_by_label((X, y))
    change_plan(monkeypatch, lambda shape, chosen: chosen._replace(block_rows=BlockRows(2048, 2048), stride=8))
    calls = watch(monkeypatch, methods, "compiled_solve")
    model = jaxlogreg.fit(X, y, l2=1e-4, scale="none")
    assert optimality(X, y, model.coef, model.intercept, l2=1e-4) < 1e-10
    assert (calls[0][0].sampling.of_gradients > 1) == (order == "shuffled")


def test_segments_of_a_path_give_the_answers_of_the_whole_path(monkeypatch):
    X, y = problem()
    keys = {"l2": np.geomspace(1, 1e-4, 11), "folds": 3}
    change_plan(monkeypatch, lambda shape, chosen: chosen._replace(segments=1))
    expected = jaxlogreg.cross_validate(X, y, **keys)
    change_plan(monkeypatch, lambda shape, chosen: chosen._replace(segments=min(3, shape.strengths)))
    found = jaxlogreg.cross_validate(X, y, **keys)
    assert_allclose(found.coef, expected.coef, atol=1e-8)
    assert_allclose(found.scores, expected.scores, atol=1e-9)


def test_a_fit_goes_on_in_float64_where_large_coefficients_put_tol_beyond_float32(monkeypatch):
    take_route(monkeypatch, "many coefficients", last_resorts=())
    X, y = problem(3000, 30, 5)
    X = X[:, :1] + 0.003 * X
    calls = watch(monkeypatch, methods, "compiled_solve")
    model = jaxlogreg.fit(X, y, l2=1e-9, tol=1e-6)
    assert [objective.dtypes for objective, *_ in calls[:2]] == [("float32",), ("float64",)] and model.residual < 1e-6


@pytest.mark.parametrize("l2", [1e-4, 1e-6])
def test_a_first_step_that_saturates_every_row_is_soon_undone(l2):
    random, y = np.random.default_rng(0), np.repeat(np.arange(77), 8)
    X = random.standard_normal((77, 384))[y] / 2 + random.standard_normal((616, 384))
    model = jaxlogreg.fit(X, y, l2=l2, scale="none")
    assert optimality(X, y, model.coef, model.intercept, l2=l2) < 1e-10 and model.details["passes"] < 150


@pytest.mark.parametrize("outlier", [1e5, 1e9, 1e12])
def test_an_outlier_among_more_coefficients_than_a_hessian_allows(monkeypatch, outlier):
    take_route(monkeypatch, "many coefficients")
    X, y = problem(1000, 30, 10)
    X[5, 7] = outlier
    expected = jaxlogreg.fit(X, y, l2=1e-3, scale="none")
    take_route(monkeypatch, "many coefficients", last_resorts=())
    model = jaxlogreg.fit(X, y, l2=1e-3, scale="none")
    assert_allclose(model.coef, expected.coef, atol=1e-6)
    assert_allclose(model.details["objective"], expected.details["objective"], rtol=1e-9)


def test_similar_row_counts_of_a_larger_table_share_their_programs(compilations):
    X, y = problem(61_000, 40)
    for rows in (61_000, 58_123):
        compilations.clear()
        jaxlogreg.fit(X[:rows], y[:rows], l2=1e-3)
    assert not compilations or jax.default_backend() != "cpu"
