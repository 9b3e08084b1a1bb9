"""core.train against loops written by hand, and its derivatives against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from jaxlogreg import InputError, core, model
from jaxlogreg.model import Params
from tests.helpers import optimality, problem, terms

X, y = problem(50, 4)
ROWS = np.c_[np.ones(50), X]


def test_minibatches_weights_and_an_offset_follow_a_plain_loop():
    weights, offset, l2 = np.arange(50) % 3 + 0.5, np.linspace(-1, 1, 50), np.array([0, 0.1, 0.2, 0.3])
    optimizer, point = optax.adam(0.1), np.zeros(5)
    memory = optimizer.init(point)
    for start in [0, 20, 40, 0, 20, 40, 0]:
        part = slice(start, start + 20)
        errors = weights[part] / weights.mean() * (expit(ROWS[part] @ point + offset[part]) - y[part])
        with jax.numpy_dtype_promotion("standard"):
            update, memory = optimizer.update(errors @ ROWS[part] / len(errors) + np.r_[0, l2] * point, memory)
        point = point + np.asarray(update)

    with jax.numpy_dtype_promotion("standard"):  # adam raises a float to the power of its count
        run = core.train(X, y, optimizer, steps=7, batch_size=20, weights=weights, offset=offset, l2=l2)
    assert_allclose(terms(run.params), point, rtol=1e-10)
    assert run.step.tolist() == [0, 3, 6, 7]
    ends = [model.loss(params, X, y, weights, l2=l2, offset=offset) for params in (model.zeros(4), run.params)]
    assert_allclose(run.objective[::3], ends)


def test_with_plain_descent_the_lassos_step_is_the_proximal_one():
    point = np.array([0.0, 1, -1, 0.01, 0])
    run = core.train(X, y, optax.sgd(3.0), steps=6, l1=0.02, start=Params(point[1:], point[0]))
    for _ in range(6):
        point = point - 3.0 * (expit(ROWS @ point) - y) @ ROWS / 50
        point[1:] = np.sign(point[1:]) * np.maximum(np.abs(point[1:]) - 3.0 * 0.02, 0)
    assert_allclose(terms(run.params), point, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "l1"),
    [
        (optax.sgd(0.5, 0.9), 0.05),
        (optax.adam(optax.cosine_decay_schedule(0.1, 600)), 0.05),
        (optax.lbfgs(), 0.0),
        (optax.contrib.sam(optax.sgd(1.0), optax.sgd(0.05), opaque_mode=True), 0.0),
        (optax.contrib.schedule_free_sgd(2.0), 0.0),
    ],
)
def test_other_optimizers_reach_the_optimum_of_three_classes(optimizer, l1):
    X, y = problem(100, 4, 3)
    with jax.numpy_dtype_promotion("standard"):  # optax's own code is not strict
        params = core.train(X, y, optimizer, steps=600, l1=l1, l2=0.01, classes=3).params
    assert optimality(X, y, *map(np.asarray, params), l1, 0.01) < 1e-4
    assert (params.coef == 0).any() == bool(l1)


def test_vmap_over_rates_keys_and_data_gives_each_its_own_run():
    def run(rate, key, X):
        return core.train(X, y, optax.sgd(rate, 0.5), steps=12, batch_size=16, key=key).params.coef

    rates, keys = jnp.array([0.1, 0.1, 0.3], "float32"), jax.random.split(jax.random.key(0), 3)
    tables = np.array([X, X, 2 * X], "float32")
    together = jax.jit(jax.vmap(run))(rates, keys, tables)
    assert together.dtype == "float32" and not np.allclose(together[0], together[1])
    assert_allclose(together[2], run(rates[2], keys[2], tables[2]), rtol=1e-5)


def test_a_shuffled_epoch_uses_each_row_once():
    run = core.train(np.eye(12), np.ones(12), optax.sgd(1e-9), steps=6, batch_size=4, key=jax.random.PRNGKey(3))
    assert_allclose(run.params.coef, 2 * 1e-9 * 0.5 / 4, rtol=1e-6)


@pytest.mark.slow
def test_derivatives_of_the_rate_penalties_start_and_data():
    @jax.jit
    def outcome(given):
        given = dict(given)
        optimizer, start = optax.sgd(given.pop("rate"), 0.5), Params(given.pop("coef"), 0.0)
        run = core.train(**given, optimizer=optimizer, start=start, steps=9, batch_size=20, key=jax.random.key(0))
        return jnp.sum(jnp.sin(run.params.coef)) + run.objective[-1]

    given = {"rate": 0.4, "l1": 0.02, "l2": 0.1, "coef": np.array([1, -1, 0.02, 0.5]), "X": X, "y": 0.1 + 0.8 * y}
    gradient, random = jax.grad(outcome)(given), np.random.default_rng(0)
    for name, values in given.items():
        nudge = 1e-7 * random.normal(size=np.shape(values))
        change = outcome(given | {name: values + nudge}) - outcome(given | {name: values - nudge})
        assert_allclose(np.vdot(gradient[name], nudge), change / 2, rtol=1e-5, err_msg=name)


def test_bad_values_give_nan_and_bad_shapes_an_error():
    assert np.isnan(core.train(X, 2 * y - 1, optax.sgd(0.1), steps=1).params.coef).all()
    with pytest.raises(InputError, match=r"such as optax\.adam"):
        core.train(X, y, optax.sgd)
    with pytest.raises(InputError, match=r"shapes \(4,\) and \(\)"):
        core.train(X, y, optax.sgd(0.1), start=model.zeros(4, classes=3))


def test_memory_does_not_grow_with_the_steps():
    X, y = np.ones((512, 100), np.float32), np.arange(512) % 50

    def temporary_bytes(steps):
        def train(X):
            return core.train(X, y, optax.sgd(0.1), steps, batch_size=8, key=jax.random.key(0), classes=50)

        return jax.jit(train).lower(X).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(6400) < 1.2 * temporary_bytes(128)
