"""Several grids in one sweep, and progress."""

import numpy as np
import optax
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxlogreg
from jaxlogreg import InputError
from jaxlogreg.descent import budget
from jaxlogreg.plan.settings import Settings
from jaxlogreg.plan.trials import grid
from tests.helpers import problem

X, y = problem()
SHARED = {"l2": 0.01, "epochs": 3, "seed": [0, 1]}


def test_joined_grids_are_the_trials_of_each_alone_and_their_config_repeats_them():
    grids = [
        {"optimizer": "sgd", "learning_rate": [0.1, 1]},
        {"optimizer": "adam", "b1": [0.5, 0.9], "learning_rate": [0.01, 0.1, 0.3], "steps": 7},
    ]
    joined = jaxlogreg.sweep("two_clusters", grids=grids, **SHARED)
    alone = [
        jaxlogreg.sweep("two_clusters", **SHARED | {"epochs": None if "steps" in each else 3} | each) for each in grids
    ]
    np.testing.assert_allclose(joined.coef, np.concatenate([each.coef for each in alone]), rtol=1e-5)
    assert joined.trials["b1"].to_pylist()[3:5] == [None, 0.5]
    assert joined.optimizers == alone[0].optimizers | alone[1].optimizers
    assert jaxlogreg.run(joined.save("saved") / "config.toml").trials.equals(joined.gaps)


def test_grids_of_one_optimizer_compile_no_more_than_one_grid(compilations):
    jaxlogreg.sweep(X, y, optimizer="adam", learning_rate=[0.1, 0.2], b1=[0.5, 0.9], **SHARED)
    compilations.clear()
    grids = [{"learning_rate": [0.1, 0.2, 0.3]}, {"learning_rate": 0.05, "b1": 0.5}]
    jaxlogreg.sweep(X, y, optimizer="adam", grids=grids, **SHARED)
    assert not [name for name in compilations if "advance" in name]


@given(st.lists(st.lists(st.sampled_from([0.1, 0.2, 0.3, 0.4]), min_size=1), min_size=1, max_size=4))
def test_each_distinct_trial_comes_once_in_the_order_given(rates):
    settings = Settings.parse({"grids": [{"learning_rate": own} for own in rates]}, descent=True)
    assert [trial["learning_rate"] for trial in grid(settings)] == list(dict.fromkeys(np.concatenate(rates)))


@pytest.mark.slow
def test_two_functions_of_one_name_stay_apart_and_an_own_keyword_keeps_its_meaning():
    grids = [
        {"optimizer": lambda rate, warmup=2: optax.sgd(rate * warmup)},
        {"optimizer": lambda rate: optax.sgd(2 * rate)},
    ]
    result = jaxlogreg.sweep(X, y, grids=grids, epochs=2)
    assert list(result.optimizers) == ["custom_optimizer", "custom_optimizer_2"]
    np.testing.assert_allclose(*result.coef, rtol=1e-6)
    assert any("warmup of custom_optimizer keeps its default" in note for note in result.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grids": {"optimizer": "sgd"}}, "list of dictionaries"),
        ({"grids": [{"test": 0.1}]}, "data.test cannot differ"),
        ({"grids": [{"optimizer": "sgd", "b1": 0.5}, {"optimizer": "adam"}]}, "b1 affects no trial"),
        ({"grids": [{"optimizer": "sgd"}, {"optimizer": "lion"}], "eps": 0.1}, "eps affects no trial"),
        ({"grids": [{"epochs": 1}, {"steps": 2}], "epochs": 3}, "every grid replaces it"),
        ({"grids": [{"learning_rate": range(1, 60_000)}] * 2}, "the limit is 100,000"),
        ({"progress": "yes"}, "progress must be True"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        jaxlogreg.sweep(X, y, **keys)


@pytest.mark.parametrize("curve_rows", ["auto", 20])
def test_a_function_hears_of_each_trial_once_with_its_final_scores(curve_rows):
    heard = []
    result = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1], curve_rows=curve_rows, progress=heard.append, **SHARED)
    rows = pa.concat_tables(heard).sort_by("trial")
    assert rows.schema == result.trials.schema
    assert rows.drop_columns("status").equals(result.trials.drop_columns("status"))


def test_a_bar_is_shown_only_if_asked_for(capsys):
    for progress in (False, True):
        jaxlogreg.sweep(X, y, progress=progress, **SHARED)
        assert ("Training 100%" in capsys.readouterr().err) == progress


@given(st.integers(1, 5000), st.integers(1, 300), st.sampled_from([4, 8, 16, 32, 64, 128]))
def test_less_room_keeps_some_of_the_same_steps(steps, steps_an_epoch, room):
    budgets = {budget.Budget(1, steps_an_epoch, steps, 1, 0)}
    assert set(budget.checkpoint_steps(budgets, room)) <= set(budget.checkpoint_steps(budgets, 2 * room))
