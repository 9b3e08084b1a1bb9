"""Settings that are used together, against independent answers. Test rows must have no say in any of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

import jaxlogreg
from jaxlogreg import DataWarning, InputError
from jaxlogreg.core import plan
from jaxlogreg.plan.weights import draw_counted_shots
from tests.helpers import embeddings

(X, y), HELD = embeddings(240, 4, 3, noise=1.5), embeddings(90, 4, 3, 1, noise=1.5)
X, HELD = X.astype(float), (HELD[0].astype(float), HELD[1])
BINARY = {"a": 1 * (y == 0), "b": 1 * (X[:, 0] + np.random.default_rng(0).logistic(size=240) > 1)}
PARTS = np.where(np.arange(240) < 60, "train", "test")


def exact(rows, labels, C, **keys):
    return LogisticRegression(C=C, tol=1e-12, solver="newton-cg", **keys).fit(rows, labels)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 6}])
def test_a_probe_scales_its_columns_without_the_class_weights_and_weighs_each_targets_own_classes(class_weight):
    result = jaxlogreg.probe(X, BINARY, l2=0.1, test=0, scale="standard", class_weight=class_weight, tol=1e-9)
    scaler = StandardScaler().fit(X)
    for model, labels in zip(result.models, BINARY.values(), strict=True):
        theirs = exact(scaler.transform(X), labels, model.details["C"], class_weight=class_weight)
        assert_allclose(model.coef * scaler.scale_, theirs.coef_[0], atol=1e-6)


def test_a_probe_weighs_validation_rows_that_lack_the_last_class():
    rows, labels = (each[HELD[1] < 2] for each in HELD)
    factors = np.array([2, 1, 5])
    result = jaxlogreg.probe(X, y, validation=(rows, labels), test=0, l2=0.1, class_weight={0: 2, 2: 5})
    theirs = exact(X, y, 1 / (0.1 * factors[y].sum()), class_weight={0: 2, 2: 5})
    loss = log_loss(labels, theirs.predict_proba(rows), sample_weight=factors[labels], labels=[0, 1, 2])
    assert result.trials["validation_log_loss"].to_pylist() == [pytest.approx(loss, rel=0.03)]


def test_several_targets_take_an_offset():
    offset = X[:, 1] ** 2 / 4
    result = jaxlogreg.probe(X, BINARY, offset=offset, l2=1e-10, test=0, tol=1e-9)
    for model, labels in zip(result.models, BINARY.values(), strict=True):
        assert_allclose(model.theta[0], GLM(labels, np.c_[np.ones(240), X], Binomial(), offset).fit().params, atol=1e-5)
    with pytest.raises(InputError, match="An offset needs two classes"):
        jaxlogreg.probe(X, BINARY | {"c": y}, offset=offset, l2=0.1)


def test_a_threshold_decides_for_those_of_several_targets_that_have_two_classes():
    result = jaxlogreg.probe(X, BINARY | {"c": y}, split=PARTS, l2=0.1, threshold=0.2, baseline=["c[2]"])
    first, second, third = (model.predict_proba(X[60:]) for model in result.models)
    decisions = first[:, 1] >= 0.2, second[:, 1] >= 0.2, np.array([2, 0, 1])[third.argmax(1)]
    accuracies = [np.mean(own == labels[60:]) for own, labels in zip(decisions, [*BINARY.values(), y], strict=True)]
    assert result.scores["accuracy"].to_pylist() == pytest.approx(accuracies)


def test_of_several_targets_the_one_whose_class_has_no_training_row_is_named():
    with pytest.raises(InputError, match="No training row of 'c' has the class 'w'"):
        jaxlogreg.probe(X, BINARY | {"c": np.array(list("uvw"))[y]}, split=np.where(y == 2, "test", PARTS), l2=0.1)


def test_shots_of_a_table_of_counts_are_observations():
    rows, labels = np.array([[-1.0], [1]]), np.array([0, 1])
    keys = {"weights": [500, 7], "weight_kind": "counts", "test": 0, "l2": 0.1, "tol": 1e-9}
    result = jaxlogreg.probe(rows, labels, shots=4, **keys)
    theirs = exact(rows.repeat(4, 0), labels.repeat(4), 1 / (0.1 * 8))
    assert_allclose(result.best.predict_proba(rows), theirs.predict_proba(rows), atol=1e-7)
    assert not result.cautions
    result = jaxlogreg.probe(rows, labels, shots=9, repeats=2, **keys)
    assert "on up to 9 rows of every class" in result.answer and "as few as 7" in result.cautions[0]


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(1, 4))), st.integers(1, 9), st.integers(0, 9))
def test_a_draw_of_observations_keeps_within_the_counts_and_within_a_larger_draw(table, shots, repeat):
    labels, counts = np.array([(0, 1), *table]).T
    drawn, larger = (
        np.bincount(draw_counted_shots(labels, counts, size, 0, repeat), minlength=len(labels))
        for size in (shots, shots + 1)
    )
    assert np.all(drawn <= larger) and np.all(larger <= counts * (labels >= 0))
    assert np.array_equal(np.bincount(labels + 1, drawn)[1:], np.minimum(np.bincount(labels + 1, counts)[1:], shots))


def test_each_observation_is_as_likely_to_be_drawn():
    draws = [draw_counted_shots(np.zeros(3, int), np.array([1, 3, 6]), 4, 0, repeat) for repeat in range(500)]
    assert_allclose(np.bincount(np.concatenate(draws)) / 2000, [0.1, 0.3, 0.6], atol=0.03)


def test_a_probe_holds_out_a_tenth_of_the_observations_of_a_splits_training_counts():
    rows, labels, counts = np.tile([[0.0], [1]], (4, 1)), np.tile([0, 0, 1, 1], 2), np.tile([8e4, 2e4, 2e4, 8e4], 2)
    split = ["train"] * 4 + ["test"] * 4
    result = jaxlogreg.probe(rows, labels, weights=counts, weight_kind="counts", split=split, l2=[1e-2, 1e-3])
    (scores,) = result.scores.to_pylist()
    assert scores["validation_accuracy"] == pytest.approx(0.8, abs=0.01) and scores["accuracy"] == pytest.approx(0.8)
    assert scores["C"] == pytest.approx(1 / (scores["l2"] * 2e5)) and "on 4 rows" in result.answer


def test_a_bootstrap_after_validation_resamples_the_groups_that_the_model_was_refitted_on():
    frame = pd.DataFrame({"x": X[:, 0], "y": BINARY["b"], "g": np.arange(240) // 4})
    for name, rows in {"train": frame[:40], "held": frame[40:], "all": frame}.items():
        rows.to_csv(f"{name}.csv", index=False)
    config = '[model]\nbootstrap = 400\n{}\n[data]\ntarget = "y"\ngroups = "g"\n{}'
    Path("a.toml").write_text(
        config.format("[sweep]\nl2 = [10, 0.01]", 'source = "train.csv"\nvalidation = "held.csv"')
    )
    Path("b.toml").write_text(config.format("l2 = 0.01", 'source = "all.csv"'))
    chosen, direct = (jaxlogreg.run(f"{name}.toml", out=name).results["bootstrap"] for name in "ab")
    for bound in ("lower", "upper"):
        assert chosen[bound] == pytest.approx(direct[bound], abs=1e-6)


def test_a_sweep_of_class_weights_compares_them_on_plain_validation_rows():
    result = jaxlogreg.sweep(X, y, validation=HELD, test=0, class_weight=["balanced", {1: 3}], epochs=2)
    loss = log_loss(HELD[1], result.best.predict_proba(HELD[0]))
    assert result.trials["validation_loss"][result.best_trial].as_py() == pytest.approx(loss, rel=1e-5)


def test_the_test_rows_weights_leave_firths_prior_alone():
    weights = np.random.default_rng(0).uniform(1, 2, 240) * np.where(PARTS == "test", 100, 1)
    alone = jaxlogreg.fit(X[:60], BINARY["b"][:60], firth=True, weights=weights[:60])
    assert_allclose(jaxlogreg.fit(X, BINARY["b"], firth=True, weights=weights, split=PARTS).theta, alone.theta, 1e-7)


def test_the_test_rows_type_revives_no_dead_column():
    rows = np.c_[X, 1 + 1e-3 * (y == 0)].astype(np.float16)
    tested = jaxlogreg.fit(rows, y, l2=0.1, test=(np.c_[HELD[0], np.ones(90)], HELD[1]))
    assert_allclose(tested.theta, jaxlogreg.fit(rows, y, l2=0.1).theta, atol=1e-7)


def test_the_test_rows_do_not_lengthen_an_automatic_lasso_path():
    rows, labels = embeddings(60, 12, 2)
    tested = jaxlogreg.path(rows[:10], labels[:10], l1="auto", test=(rows[10:], labels[10:]))
    assert tested.l1[-1] / tested.l1[0] == pytest.approx(1e-2)


def test_the_test_rows_do_not_move_the_search_of_a_probe_that_is_too_large_to_copy(monkeypatch):
    monkeypatch.setattr(plan, "CPU_COPY_BYTES", 0)
    split = np.where(np.arange(240) % 4 == 1, "test", "train")
    plain, huge = (
        jaxlogreg.probe(np.where(split[:, None] == "test", X * size, X), y, split=split) for size in (1, 1e5)
    )
    assert plain.trials["l2"].equals(huge.trials["l2"])


def test_the_test_rows_do_not_set_the_batch_size_of_wide_sparse_rows():
    rows, labels = sparse.eye_array(1200, 5000, format="csr"), np.arange(1200) % 2
    test = sparse.random_array((200, 5000), density=0.2, rng=0, format="csr"), labels[:200]
    result = jaxlogreg.sweep(rows, labels, validation=0, test=test, epochs=1)
    assert "a batch size of 64 " in result.answer  # the most that leaves 16 steps in an epoch


def test_complete_test_rows_are_not_counted_as_incomplete():
    with pytest.warns(DataWarning, match="Left out 1 of 240"):
        model = jaxlogreg.fit({"x": np.r_[np.nan, X[1:, 0]]}, BINARY["b"], split=PARTS)
    assert "on 59 complete rows." in model.answer


@pytest.mark.parametrize(
    ("labels", "keys", "words"),
    [
        (X[:, 0] > 0, {"l2": [1, 0.1]}, "The weakest penalty does best, and the log-loss is still falling."),
        (BINARY["b"], {"l2": [10, 0]}, "The fit with no penalty does best."),
        (np.arange(240) // 3 % 2, {"l1": [10, 1e-4], "fit_intercept": False}, "no better than equal probabilities"),
    ],
)
def test_cross_validation_claims_only_what_it_found(labels, keys, words):
    (note,) = jaxlogreg.cross_validate(X, labels, **keys).notes
    assert words in note and "fit without" not in note


def test_a_start_cannot_have_an_intercept_that_the_model_lacks():
    with pytest.raises(jaxlogreg.InputError, match="intercept of 0"):
        jaxlogreg.sweep("two_clusters", fit_intercept=False, start=(np.zeros(2), 1.0))
