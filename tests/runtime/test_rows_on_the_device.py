"""The exact solver in an accelerator's layout: what crosses to the device, and what comes back."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg
from jaxlogreg.core import plan
from jaxlogreg.data import repeats
from jaxlogreg.exact import methods
from jaxlogreg.runtime.placed_matrix import PlacedMatrix
from jaxlogreg.runtime.placement import Placement
from tests.helpers import as_accelerator, change_plan, keep_on_device, optimality, problem, take_route, watch

X, y = problem(20_000, 12, classes=3)
X = X.astype(np.float32)


@pytest.fixture(autouse=True)
def large_table(monkeypatch):
    as_accelerator(monkeypatch)
    monkeypatch.setattr(plan, "capacity", lambda rows, *others: rows)


@pytest.fixture
def fetched(monkeypatch):
    """The size of each array that is read from the device."""
    sizes, kind = [], type(jnp.zeros(1))
    value, as_array = kind._value, np.asarray

    def noted(values, *given, **keys):
        if isinstance(values, kind):
            sizes.append(values.size)
        return as_array(values, *given, **keys)

    monkeypatch.setattr(kind, "_value", property(lambda array: sizes.append(array.size) or value.fget(array)))
    monkeypatch.setattr(np, "asarray", noted)  # which reads a CPU's arrays without asking them
    return sizes


VERBS = {
    "fit": lambda X: jaxlogreg.fit(X, y, test=0.1),
    "cross_validate": lambda X: jaxlogreg.cross_validate(X, y, l1="auto", folds=2).best,
}


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_a_jax_array_gives_the_same_answer_and_only_samples_of_it_reach_the_host(monkeypatch, fetched, verb):
    monkeypatch.setattr(repeats, "COMPARED_ROWS", 1000)
    found = VERBS[verb](jnp.asarray(X))
    assert 0 < max(fetched) < X.size / 8 and sum(fetched) < X.size / 2
    expected = VERBS[verb](X)
    assert_allclose(found.theta, expected.theta, atol=1e-8)
    assert (found.details["test"] or {}).get("log_loss") == pytest.approx(
        (expected.details["test"] or {}).get("log_loss")
    )


def test_a_gap_in_a_jax_array_is_refused_with_its_row():
    with pytest.raises(jaxlogreg.InputError, match="Column 'x3', row 8: nan"):
        jaxlogreg.fit(jnp.asarray(X).at[7, 2].set(jnp.nan), y)


@pytest.mark.slow
def test_the_rows_are_sent_once_and_the_waits_do_not_grow_with_the_strengths_folds_or_passes(monkeypatch):
    change_plan(monkeypatch, lambda shape, chosen: chosen._replace(segments=1))  # as for a table that fills the card
    sent = watch(monkeypatch, jax, "device_put")

    def cross_validate(strengths=3, folds=2, tol=1e-4):
        del sent[:], waits[:]
        result = jaxlogreg.cross_validate(X, y, l2=np.geomspace(1, 1e-4, strengths), folds=folds, tol=tol)
        uploads = sum(np.shape(leaf) == X.shape for given in sent for leaf in jax.tree.leaves(given[0]))
        return uploads, len(waits), max(result.trials["passes"].to_pylist())

    waits, found = watch(monkeypatch, jax, "device_get"), []
    for keys in ({}, {"strengths": 9}, {"folds": 6}, {"tol": 1e-10}):
        found.append(cross_validate(**keys))
    uploads, fetches, passes = zip(*found, strict=True)
    assert set(uploads) == {1} and len(set(fetches)) == 1 and passes[-1] > passes[0]


@pytest.mark.slow
def test_a_sweep_sends_its_rows_once_and_its_waits_do_not_grow_with_the_rates_or_steps(monkeypatch):
    sent, waits, found = watch(monkeypatch, jax, "device_put"), watch(monkeypatch, jax, "device_get"), []
    for rates, epochs in ((2, 1), (8, 1), (2, 8)):
        del sent[:], waits[:]
        keys = {"learning_rate": np.geomspace(1e-3, 1e-2, rates), "epochs": epochs, "batch_size": 500, "l2": 0.01}
        str(jaxlogreg.sweep(X, y, **keys))
        on_the_host = [leaf for given in sent for leaf in jax.tree.leaves(given[0]) if isinstance(leaf, np.ndarray)]
        found.append((sum(leaf.size >= X.size for leaf in on_the_host), len(waits)))
    uploads, fetches = zip(*found, strict=True)
    assert set(uploads) == {1} and max(fetches) <= min(fetches) + 1  # a tiny gap is measured apart


def test_rows_beyond_the_devices_memory_are_streamed_and_only_a_part_stays(monkeypatch):
    keep_on_device(monkeypatch, X.nbytes // 2)
    folds = watch(monkeypatch, PlacedMatrix, "reduce")
    model = jaxlogreg.fit(X, y, l2=1e-3, scale="none")
    assert optimality(X.astype(float), y, model.coef, model.intercept, l2=1e-3) < 1e-10
    kept = sum(part.values.nbytes for part in folds[0][0]._parts.values())
    assert X.nbytes / 4 < kept <= X.nbytes / 2


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"l2": 1e-3}, {"l1": 1e-3}])
def test_a_device_with_no_float64_hands_the_last_digits_to_the_host(monkeypatch, keys):
    take_route(monkeypatch, "large")
    host = Placement(tuple(jax.local_devices(backend="cpu")[:1]))
    monkeypatch.setattr(Placement, "host", host)
    monkeypatch.setattr(Placement, "has_float64", property(lambda placement: placement is host))
    dtypes, solve = [], methods.compiled_solve
    monkeypatch.setattr(
        methods, "compiled_solve", lambda *given: dtypes.append((found := solve(*given)).theta.dtype) or found
    )
    rows = X + np.r_[1.7e9, np.zeros(11)]
    model = jaxlogreg.fit(rows, y, **keys)
    assert dtypes[0] == np.float32 and dtypes[-1] == np.float64
    scaled = (rows - rows.mean(0)) / rows.std(0)
    intercept = model.intercept + model.coef @ rows.mean(0)
    assert (
        optimality(scaled, y, model.coef * rows.std(0), intercept - intercept.mean(), **keys) < 1e-6
    )  # the intercept's own digits
    assert model.residual < 1e-10


def test_float32_keeps_its_accuracy_over_long_blocks_of_sorted_rows():
    X, y = problem(300_000, 12)
    X, y = np.abs(X[np.argsort(y)]), np.sort(y)
    model = jaxlogreg.fit(X, y, l2=1e-4, scale="none", tol=2e-6)
    assert optimality(X, y, model.coef, model.intercept, l2=1e-4) == pytest.approx(model.residual, abs=1e-7)
