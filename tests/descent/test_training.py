"""Sweeps against plain loops in NumPy and optax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse
from scipy.special import expit

import jaxlogreg
from jaxlogreg.descent import chunk, planning
from tests.helpers import ALL_ROWS, around_each_launch, problem, terms

X, y = problem(100)
PLAIN = {**ALL_ROWS, "scale": "none", "dtype": "float64", "shuffle": False, "last_batch": "keep"}


def by_hand(optimizer, epochs, batch=32, weights=1.0, l2=0.0, X=X, y=y):
    rows, weights = np.c_[np.ones(len(y)), X], np.ones(len(y)) * weights / np.mean(weights)
    with jax.enable_x64(True):
        point = np.zeros(4)
        state = optimizer.init(point)
        for start in list(range(0, len(y), batch)) * epochs:
            part = slice(start, start + batch)
            error = weights[part] * (expit(rows[part] @ point) - y[part])
            update, state = optimizer.update(error @ rows[part] / len(error) + l2 * np.r_[0, point[1:]], state, point)
            point = point + np.asarray(update)
    return point


@pytest.mark.parametrize(("name", "optimizer"), [("momentum", optax.sgd(0.1, 0.9)), ("adagrad", optax.adagrad(0.1))])
def test_optimizers_follow_optax_through_a_last_short_batch(name, optimizer):
    weights = np.arange(100) % 3 + 0.5
    result = jaxlogreg.sweep(X, y, optimizer=name, epochs=3, weights=weights, l2=0.05, **PLAIN)
    np.testing.assert_allclose(terms(result.best), by_hand(optimizer, 3, weights=weights, l2=0.05), rtol=1e-9)


@pytest.mark.parametrize(
    ("keys", "batches"),
    [
        ({}, lambda order: order[:96].reshape(3, 32)),
        ({"last_batch": "keep"}, lambda order: np.split(order, [32, 64, 96])),
        ({"last_batch": "spread"}, lambda order: np.array_split(order, 4)),
        ({"shuffle": False}, lambda order: np.array_split(np.sort(order), 4)),
    ],
)
@pytest.mark.usefixtures("on_a_cpu")
def test_what_becomes_of_a_short_last_batch(keys, batches):
    rows, point = np.c_[np.ones(99), X[:99]], np.zeros(4)
    for epoch in (1, 2):
        for batch in batches(np.random.default_rng([0, epoch]).permutation(99)):
            point -= 0.1 * (expit(rows[batch] @ point) - y[batch]) @ rows[batch] / len(batch)
    result = jaxlogreg.sweep(X[:99], y[:99], epochs=2, scale="none", dtype="float64", **ALL_ROWS, **keys)
    np.testing.assert_allclose(terms(result.best), point, rtol=1e-9)


def test_bfloat16_rounds_the_factors_of_a_step_but_not_its_sums_or_scores():
    def rounded(values):
        return values.astype(np.float32).astype(jnp.bfloat16).astype(float)

    start, keys = (np.array([0.3, -0.7, 0.11]), 0.0), {"batch_size": "full", "steps": 1, "scale": "none", **ALL_ROWS}
    result = jaxlogreg.sweep(X, y, dtype="bfloat16", learning_rate=1, start=start, **keys)
    slopes = (expit(rounded(X) @ rounded(start[0])) - y) / len(y)
    np.testing.assert_allclose(result.coef[0], start[0] - rounded(slopes) @ rounded(X), atol=1e-6)
    loss = np.logaddexp(0, (1 - 2 * y) * (X @ result.coef[0] + result.intercept[0])).mean()
    assert result.trials["train_loss"][0].as_py() == pytest.approx(loss, rel=1e-6)


def test_a_batch_of_several_windows_and_balanced_classes():
    X, y = problem(1500)
    result = jaxlogreg.sweep(X, y, batch_size=1100, epochs=2, class_weight="balanced", **PLAIN)
    expected = by_hand(optax.sgd(0.1), 2, 1100, 1 / np.bincount(y)[y], X=X, y=y)
    np.testing.assert_allclose(terms(result.best), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("schedule", "decay"),
    [("cosine", optax.cosine_decay_schedule(1, 12)), ("inverse_sqrt", lambda step: (1 + step / 4) ** -0.5)],
)
def test_schedules_after_a_warm_up(schedule, decay):
    optimizer = optax.sgd(lambda step: 0.1 * ((int(step) + 1) / 4 if step < 4 else decay(int(step) - 4)))
    result = jaxlogreg.sweep(X, y, schedule=schedule, warmup=1, epochs=4, **PLAIN)
    np.testing.assert_allclose(terms(result.best), by_hand(optimizer, 4), rtol=1e-6)


def test_a_budget_of_steps_ends_inside_an_epoch_and_sets_the_schedule():
    result = jaxlogreg.sweep(X, y, steps=[6, 8], schedule="cosine", **PLAIN)
    np.testing.assert_allclose(
        result.theta[1, 0], by_hand(optax.sgd(optax.cosine_decay_schedule(0.1, 8)), 2), rtol=1e-6
    )
    np.testing.assert_allclose(
        result.theta[0, 0], by_hand(optax.sgd(optax.cosine_decay_schedule(0.1, 6)), 2), rtol=1e-6
    )
    assert result.trials["steps_run"].to_pylist() == [6, 8]


def test_own_loss_and_optimizer_are_not_coupled_across_trials():
    def clipped(rate):
        return optax.chain(optax.clip_by_global_norm(0.05), optax.sgd(rate))

    keys = {"loss": lambda z, y: jnp.logaddexp(0, z) - y * z, "optimizer": clipped, "learning_rate": [0.1, 5.0]}
    result = jaxlogreg.sweep(X, y, epochs=2, **keys, **PLAIN)
    np.testing.assert_allclose(np.r_[result.intercept[0], result.coef[0]], by_hand(clipped(0.1), 2), rtol=1e-9)
    assert "convex" in result.optimum.notes[0]


def test_a_trial_is_the_same_alone_in_any_chunk_and_beside_a_diverging_one(monkeypatch):
    keys = {"l2": 0.01, "dtype": "float64"}
    grid = {"learning_rate": [1e200, 0.3, 0.01], "seed": [1, 2], "epochs": [5, 3]}
    whole = jaxlogreg.sweep(X, y, **grid, **keys)
    alone = jaxlogreg.sweep(X, y, learning_rate=0.3, seed=2, epochs=3, **keys)
    monkeypatch.setattr(planning, "CPU_CHUNK", 1)
    monkeypatch.setattr(planning, "EPOCHS_A_LAUNCH", 2)
    np.testing.assert_allclose(jaxlogreg.sweep(X, y, **grid, **keys).coef, whole.coef, rtol=1e-11)
    np.testing.assert_allclose(whole.coef[7], alone.coef[0], rtol=1e-11)
    assert whole.statuses[:4] == ["diverged"] * 4 and np.isfinite(whole.coef).all()
    assert not np.allclose(whole.coef[5], whole.coef[7])


@pytest.mark.usefixtures("on_a_cpu")
def test_one_compilation_for_each_static_group(compilations):
    keys = {"batch_size": 7, "optimizer": ["sgd", "adam"], "seed": [0, 1]}
    jaxlogreg.sweep(X, y, learning_rate=[0.1, 0.2], l2=[0, 1], epochs=2, **keys)
    assert compilations.count("jit(advance)") == 2
    compilations.clear()
    jaxlogreg.sweep(X[:90], y[:90], learning_rate=[0.3, 0.4], l2=[2, 3], epochs=5, **keys)
    assert not compilations


def test_early_stopping_returns_the_best_epoch():
    result = jaxlogreg.sweep(*problem(100, 30), learning_rate=0.3, patience=3, epochs=200, keep_trajectory=True)
    curve = np.asarray(result.history["validation_loss"])
    assert len(curve) == curve.argmin() + 1 + 3 < 200
    np.testing.assert_allclose(result.coef[0], result.trajectory[0][0, curve.argmin()])
    assert result.trials["validation_loss"][0].as_py() == curve.min()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_proximal_step_reaches_the_lasso_optimum(classes):
    X, y = problem(100, 6, classes)
    result = jaxlogreg.sweep(
        X, y, l1=0.05, batch_size="full", learning_rate=1, epochs=1500, dtype="float64", **ALL_ROWS
    )
    exact = jaxlogreg.fit(X, y, l1=0.05)
    np.testing.assert_allclose(result.coef[0], exact.coef, atol=1e-7)
    assert np.array_equal(result.coef[0] == 0, exact.coef == 0) and (exact.coef == 0).any()


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_rows_train_as_dense_ones(classes):
    X, y = problem(90, 8, classes)
    X[np.abs(X) < 1] = 0
    X[:, 0] = 1.7e9 + np.arange(90) % 7
    dense, scattered = (jaxlogreg.sweep(each, y, epochs=3, dtype="float64") for each in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(scattered.coef, dense.coef, rtol=1e-5, atol=1e-8)


def test_a_timestamp_keeps_its_digits_in_float32():
    plain, shifted = (jaxlogreg.sweep(X + shift * np.eye(3)[0], y, epochs=3) for shift in (0, 1.7e9))
    np.testing.assert_allclose(shifted.coef, plain.coef, rtol=1e-4)


@pytest.mark.usefixtures("on_a_cpu")
def test_stopped_trials_are_shed_and_the_others_are_unchanged(monkeypatch):
    def train():
        return jaxlogreg.sweep(X, y, learning_rate=[0.1, 1e38], l2=0.1, epochs=[2, 5, 3, 9], keep_trajectory=True)

    def counted(advance, state, *rest):
        widths.append(len(state.running))
        return advance(state, *rest)

    expected, widths = train(), []
    monkeypatch.setattr(chunk, "WORK_OF_A_LAUNCH", 0)
    monkeypatch.setattr(chunk, "WORK_OF_A_COMPILATION", 0)
    around_each_launch(monkeypatch, counted)
    found = train()
    assert widths == [8, 4, 4, 2, 2, 1, 1, 1, 1]
    np.testing.assert_allclose(found.coef, expected.coef, rtol=1e-4)
    np.testing.assert_allclose(found.trajectory.coef, expected.trajectory.coef, rtol=1e-4)
    np.testing.assert_allclose(found.history["objective"], expected.history["objective"], rtol=1e-4)
    np.testing.assert_allclose(found.curves["objective"], expected.curves["objective"], rtol=1e-4)


@pytest.mark.slow
def test_the_default_batch_grows_with_the_width_of_a_sparse_table():
    wide, labels = sparse.random_array((8000, 8192), density=4 / 8192, rng=0, format="csr"), np.arange(8000) % 2
    result = jaxlogreg.sweep(wide, labels, epochs=1, l2=1, **ALL_ROWS)
    assert result.trials["steps_run"].to_pylist() == [31]  # of 256 rows, the largest power of two that leaves 16 steps
    assert any("Batches have 256 rows" in note for note in result.notes)
    assert jaxlogreg.sweep(wide, labels, epochs=1, batch_size=32, **ALL_ROWS).trained.steps_run == [250]
