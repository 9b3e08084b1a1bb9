"""Every optimizer that can be named, against a plain optax loop."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxlogreg
from jaxlogreg.model import Params
from jaxlogreg.plan.optimizers import factories
from jaxlogreg.plan.settings import Settings
from tests.helpers import ALL_ROWS, around_each_launch, problem

X, y = problem(64)
COMMON = ("sgd", "momentum", "adamw", "rmsprop", "polyak_sgd", "schedule_free_sgd")
NAMES = [pytest.param(name, marks=() if name in COMMON else pytest.mark.slow) for name in factories()]
RATE, STEPS = 0.05, 6
PLAIN = {**ALL_ROWS, "scale": "none", "dtype": "float64", "shuffle": False, "init": "ones", "l2": 0.01, "steps": STEPS}
TAKE_NO_SCHEDULE = ("sm3", "polyak_sgd", "optimistic_adam")
OURS = {
    "momentum": partial(optax.sgd, momentum=0.9),
    "nesterov": partial(optax.sgd, momentum=0.9, nesterov=True),
    "adamw": optax.adam,  # it decays nothing unless asked
    "noisy_sgd": partial(optax.noisy_sgd, key=0),
}


def objective(params, rows):
    z = X[rows] @ params.coef + params.intercept
    return optax.sigmoid_binary_cross_entropy(z, y[rows]).mean() + 0.005 * params.coef @ params.coef


@jax.enable_x64(True)
def plain_loop(optimizer, name=""):
    params = Params(jnp.ones(3), jnp.ones(1))
    memory, optimizer = optimizer.init(params), optax.with_extra_args_support(optimizer)
    for step in range(STEPS):
        loss = partial(objective, rows=slice(32 * (step % 2), 32 * (step % 2) + 32))
        value, gradient = jax.value_and_grad(loss)(params)
        extras = {"obj_fn": loss} if name == "sophia" else {"value": value, "grad": gradient, "value_fn": loss}
        updates, memory = optimizer.update(gradient, memory, params, **extras)
        params = optax.apply_updates(params, updates)
    if name.startswith("schedule_free"):
        params = optax.contrib.schedule_free_eval_params(memory, params)
    return np.r_[params.intercept, params.coef]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_named_optimizer_follows_optax(name):
    make = OURS.get(name) or getattr(optax, name, None) or getattr(optax.contrib, name)
    moved = jaxlogreg.sweep(X, y, optimizer=name, learning_rate=RATE, **PLAIN).theta[0, 0] - 1
    assert moved.any()
    assert_allclose(moved, plain_loop(make(RATE), name) - 1, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_named_optimizer_follows_optax_under_a_schedule(name):
    keys = {"momentum": 0.9} if name == "rmsprop" else {}
    train = partial(jaxlogreg.sweep, X, y, optimizer=name, learning_rate=RATE, schedule="cosine", **keys, **PLAIN)
    if name == "rprop" or name.startswith("schedule_free"):
        with pytest.raises(jaxlogreg.InputError, match=r"Remove train\.schedule"):
            train()
        return
    make = partial(OURS.get(name) or getattr(optax, name, None) or getattr(optax.contrib, name), **keys)
    if name in TAKE_NO_SCHEDULE:
        make = partial(with_a_rate_for_each_step, make)
    expected = plain_loop(make(optax.cosine_decay_schedule(RATE, STEPS)), name)
    assert_allclose(train().theta[0, 0] - 1, expected - 1, rtol=1e-4)


def with_a_rate_for_each_step(make, schedule):
    return optax.inject_hyperparams(lambda rate: make(rate))(schedule)


def test_an_optimizer_of_ones_own_may_hand_its_rate_to_a_schedule():
    def warmed(rate):
        return optax.sgd(optax.warmup_cosine_decay_schedule(0, rate, 2, STEPS))

    result = jaxlogreg.sweep(X, y, optimizer=warmed, learning_rate=[RATE, 0.5], **PLAIN)
    assert_allclose(result.theta[:, 0], [plain_loop(warmed(rate)) for rate in (RATE, 0.5)], rtol=1e-6)


@pytest.mark.parametrize("name", ["adamw", "lion"])
def test_weight_decay_reaches_every_parameter_as_in_optax(name):
    result = jaxlogreg.sweep(X, y, optimizer=name, learning_rate=RATE, weight_decay=0.5, **PLAIN)
    assert_allclose(result.theta[0, 0], plain_loop(getattr(optax, name)(RATE, weight_decay=0.5)), rtol=1e-9)


@pytest.mark.parametrize("name", ["muon", "galore"])
def test_an_optimizer_that_is_adam_for_two_classes_says_so(name):
    result = jaxlogreg.sweep(X, y, optimizer=name, learning_rate=RATE, **PLAIN)
    assert f"{name} reduces to adam" in str(result)
    assert_allclose(result.theta[0, 0], plain_loop(optax.adam(RATE, nesterov=name == "muon")), rtol=1e-4)


@pytest.mark.slow
def test_a_line_search_holds_no_copy_of_the_rows_for_each_trial(monkeypatch):
    (X, y), sizes = problem(20_000, 50), []

    def measured(advance, *given):
        sizes.append(advance.lower(*given).compile().memory_analysis().temp_size_in_bytes)
        return advance(*given)

    around_each_launch(monkeypatch, measured)
    jaxlogreg.sweep(X, y, optimizer="lbfgs", learning_rate=np.linspace(0.5, 1, 8), batch_size="full", epochs=1)
    assert max(sizes) < X.nbytes


def test_the_names_cover_optax_and_its_contrib():
    assert {"sgd", "nadam", "lion", "lbfgs", "polyak_sgd", "momo", "prodigy", "schedule_free_adamw"} < set(factories())


def test_keywords_are_swept_without_a_new_compilation(compilations):
    jaxlogreg.sweep(X, y, optimizer="adam", learning_rate=[RATE, 1], **PLAIN)
    compilations.clear()
    result = jaxlogreg.sweep(X, y, optimizer="adam", learning_rate=RATE, b1=[0.5, 0.8], eps=1e-3, **PLAIN)
    assert not compilations
    assert_allclose(result.theta[1, 0], plain_loop(optax.adam(RATE, b1=0.8, eps=1e-3)), rtol=1e-9)


def test_momentum_reaches_rmsprop_unless_it_is_meant_for_another_optimizer():
    keys = {"learning_rate": RATE, "momentum": 0.5, **PLAIN}
    alone, beside = (jaxlogreg.sweep(X, y, optimizer=names, **keys) for names in (["rmsprop"], ["rmsprop", "momentum"]))
    assert_allclose(alone.theta[0, 0], plain_loop(optax.rmsprop(RATE, momentum=0.5)), rtol=1e-9)
    assert_allclose(beside.theta[0, 0], plain_loop(optax.rmsprop(RATE)), rtol=1e-9)


def test_a_users_functions_have_names():
    def named(optimizer):
        return list(map(str, Settings.parse({"optimizer": optimizer}, descent=True).values("optimizer")))

    functions = [
        lambda rate: optax.sgd(rate),
        lambda rate: optax.adam(rate),
        optax.sgd,
        "sgd",
        partial(optax.adam, b1=0.5),
    ]
    assert named(functions) == ["custom_optimizer", "custom_optimizer_2", "sgd_2", "sgd", "adam(b1=0.5)"]
    result = jaxlogreg.sweep(X, y, optimizer={"plain": functions[0], "mine": functions[1]}, **PLAIN)
    assert result.trials["optimizer"].to_pylist() == list(result.optimizers) == ["plain", "mine"]


def test_a_jax_key_is_one_seed():
    def seeds(seed):
        return Settings.parse({"seed": seed}, descent=True).values("seed")

    assert seeds(jax.random.key(7)) == seeds(jax.random.PRNGKey(7)) == [7] and seeds(jnp.array([0, 7])) == [0, 7]
    assert len(set(seeds(jax.random.split(jax.random.key(0), 3)))) == 3


def full_batch_iterates(rates):
    """Plain descent in NumPy, from zero."""
    rows, iterates = np.column_stack([np.ones(len(X)), X]), [np.zeros(X.shape[1] + 1)]
    for rate in rates:
        iterates.append(iterates[-1] - rate * rows.T @ (1 / (1 + np.exp(-rows @ iterates[-1])) - y) / len(y))
    return np.array(iterates)[1:, 1:]


TEXTBOOK = {"batch_size": "full", "steps": 20, "learning_rate": 0.5, "scale": "none", "validation": 0, "test": 0}


@pytest.mark.parametrize(
    ("schedule", "of_optax"),
    [
        ("linear", optax.linear_schedule(0.5, 0, 20)),
        ("step", optax.piecewise_constant_schedule(0.5, {10: 0.1, 15: 0.1})),
        ("wsd", optax.linear_schedule(0.5, 0, 4, transition_begin=16)),
        (lambda step: 1 / (1 + step), lambda step: 0.5 / (1 + step)),
        (lambda step, steps: (steps - step) / steps, optax.linear_schedule(0.5, 0, 20)),
    ],
)
def test_a_schedule_gives_each_step_the_rate_that_optax_would(schedule, of_optax):
    expected = full_batch_iterates([float(of_optax(step)) for step in range(20)])[-1]
    assert_allclose(jaxlogreg.sweep(X, y, schedule=schedule, **TEXTBOOK).coef[0], expected, rtol=1e-4)


def test_averaging_scores_and_keeps_the_mean_of_the_iterates():
    result, iterates = jaxlogreg.sweep(X, y, average=[False, True, 0.8], **TEXTBOOK), full_batch_iterates([0.5] * 20)
    weights = 0.8 ** np.arange(15, -1, -1) * np.r_[1, np.full(15, 0.2)]  # the first five iterates count as one
    expected = [iterates[-1], iterates.mean(0), weights @ np.r_[[iterates[:5].mean(0)], iterates[5:]]]
    assert_allclose(result.coef, expected, rtol=1e-4)
    logits = X @ result.coef[1] + result.intercept[1]
    assert result.trials["objective"][1].as_py() == pytest.approx(np.mean(np.logaddexp(0, logits) - y * logits), 1e-5)
