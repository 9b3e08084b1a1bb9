"""Linear probes, against scikit-learn's fits of the same rows."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxlogreg
from jaxlogreg import DataWarning, InputError
from jaxlogreg.core import plan
from jaxlogreg.exact import engine
from jaxlogreg.plan.weights import draw_shots
from tests.helpers import ROUTES, as_accelerator, embeddings, take_route, watch

X, y = embeddings(300, 40, 6, noise=1.5)
HELD, TEST = (embeddings(240, 40, 6, seed, noise=1.5) for seed in (1, 2))


def exact(rows, labels, C):
    return LogisticRegression(C=C, tol=1e-11, solver="newton-cg", max_iter=1000).fit(rows.astype(float), labels)


def excess(model, rows, labels):
    """How far the model's objective is above scikit-learn's at the same C, as a part of that."""
    theirs, l2 = exact(rows, labels, model.details["C"]), model.details["settings"]["l2"]
    own, least = (
        log_loss(labels, each.predict_proba(rows.astype(float))) + l2 / 2 * np.sum(coef**2)
        for each, coef in ((model, model.coef), (theirs, theirs.coef_))
    )
    return own / least - 1


def concepts(rows):
    return {"first": rows[:, 0] > 0, "second": np.where(rows[:, 1] > 0.2, "yes", "no"), "third": rows[:, 2:5].argmax(1)}


@pytest.mark.parametrize("route", ["newton", "large"])
def test_it_chooses_on_validation_rows_refits_on_both_and_scores_the_test(route, monkeypatch):
    take_route(monkeypatch, route)
    result = jaxlogreg.probe(X, y, validation=HELD, test=TEST)
    tried, (scores,) = result.trials.to_pandas(), result.scores.to_pylist()
    assert tried.C.min() < 1e-6 and tried.C.is_monotonic_increasing and "clearly worsened" in str(result)
    assert scores["validation_accuracy"] == tried.validation_accuracy.max()
    for l2, loss in zip(tried.l2[-5:], tried.validation_log_loss[-5:], strict=True):
        assert loss == pytest.approx(log_loss(HELD[1], exact(X, y, 1 / (l2 * len(y))).predict_proba(HELD[0])), rel=0.03)
    assert -1e-9 < excess(result.best, np.r_[X, HELD[0]], np.r_[y, HELD[1]]) <= scores["relative_gap"] + 1e-9 < 1e-3
    assert scores["accuracy"] == np.mean(result.best.predict(TEST[0]) == TEST[1])
    assert list(scores)[:6] == ["features", "target", "shots", "repeat", "l2", "accuracy"]


def test_the_test_labels_choose_nothing():
    results = [jaxlogreg.probe(X, y, test=(TEST[0], labels)) for labels in (TEST[1], (TEST[1] + 1) % 6)]
    assert np.array_equal(results[0].best.theta, results[1].best.theta)


@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_the_search_follows_the_columns_units(factor):
    accuracies = [
        jaxlogreg.probe(X * each, y, test=(TEST[0] * each, TEST[1]), metric="log_loss").best for each in (1, factor)
    ]
    assert accuracies[1].details["test"]["log_loss"] == pytest.approx(accuracies[0].details["test"]["log_loss"], 0.01)


def test_large_columns_of_noise_do_not_end_the_search_before_small_ones_are_fitted():
    random = np.random.default_rng(0)
    labels, noise = np.arange(400) % 2, 100 * random.standard_normal((400, 40))
    rows = np.c_[noise, 0.01 * (3 * labels + random.standard_normal(400))]
    assert jaxlogreg.probe(rows, labels, validation=0.3).best.details["test"]["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_many_targets_share_their_passes_and_each_gets_its_own_optimum(route, monkeypatch):
    take_route(monkeypatch, route)
    calls, labels = watch(monkeypatch, engine, "solve"), concepts(X)
    result = jaxlogreg.probe(X, labels, test=(TEST[0], concepts(TEST[0])), l2=1e-3)
    assert [len(weights) for _, weights, *_ in calls] == [2, 1]
    assert result.scores["target"].to_pylist() == list(labels)
    for model, name, accuracy in zip(result.models, labels, result.scores["accuracy"].to_pylist(), strict=True):
        assert -1e-9 < excess(model, X, labels[name]) < 1e-3
        assert accuracy == np.mean(model.predict(TEST[0]) == concepts(TEST[0])[name])


def test_each_target_chooses_its_own_strength_and_skips_the_rows_that_lack_its_label():
    noise = np.random.default_rng(0).integers(2, size=540).astype(float)
    noise[:50] = np.nan
    labels = np.c_[np.r_[X, HELD[0]][:, 0] > 0, noise]
    with pytest.warns(DataWarning, match="50 labels are missing"):
        result = jaxlogreg.probe(X, labels[:300], validation=(HELD[0], labels[300:]), test=0, metric="log_loss")
    easy, hard = result.scores["l2"].to_pylist()
    assert easy < hard / 100 and result.best is result.models[0]
    assert excess(result.models[1], np.r_[X, HELD[0]][50:], noise[50:]) < 1e-3


def test_the_forms_of_several_targets_agree_and_no_target_is_a_feature():
    matrix = (X[:, :3] > 0).astype(int)
    frame = pd.DataFrame(X).add_prefix("x").assign(**dict(zip("abc", matrix.T, strict=True)))
    np.savez("a.npz", emb=X, Y=matrix)
    forms = [(X, matrix), (X, list(matrix.T)), (X, frame[list("abc")]), (frame, list("abc")), ("a.npz", "Y")]
    found = [jaxlogreg.probe(*form, l2=0.01).scores["log_loss"].to_pylist() for form in forms]
    assert_allclose(found, [found[0]] * len(forms), 1e-6)


@pytest.mark.parametrize("together", [1, 1000])
def test_a_draw_is_fitted_to_its_own_rows_alone_whether_or_not_it_shares_passes(together, monkeypatch):
    monkeypatch.setattr(plan, "trials_together", lambda shape, *others: min(together, shape.weightings))
    result = jaxlogreg.probe(X, y, test=TEST, shots=[2, 8, "all"], repeats=3, l2=[1e-2, 1e-3], validation=HELD, seed=5)
    table = result.scores.to_pandas()
    assert table.shots[:6].tolist() == [2, 2, 2, 8, 8, 8] and len(table) == 7
    for model, shots, repeat in zip(result.models[:6], table.shots[:6], table.repeat[:6], strict=True):
        rows = draw_shots(y, int(shots), 5, repeat)
        assert -1e-9 < excess(model, X[rows], y[rows]) < 1e-3
    summary, by_shots = result.summary().to_pandas(), table.groupby("shots").accuracy
    assert_allclose(summary[["accuracy", "accuracy_std"]][:2], np.c_[by_shots.mean(), by_shots.std()])


@given(
    st.lists(st.integers(-1, 4), min_size=1).filter(lambda labels: max(labels) >= 0),
    st.integers(1, 5),
    st.integers(0, 9),
)
def test_a_draw_has_so_many_rows_of_each_class_and_lies_within_a_larger_one(labels, shots, repeat):
    labels = np.array(labels)
    rows = draw_shots(labels, shots, 0, repeat)
    assert np.array_equal(np.bincount(labels[rows]), np.minimum(np.bincount(labels[labels >= 0]), shots))
    assert set(rows) <= set(draw_shots(labels, shots + 1, 0, repeat))


def layers(rows):
    return {"noise": np.random.default_rng(len(rows)).standard_normal(rows.shape), "late": rows, "early": rows[:, :5]}


def test_layers_give_one_table_from_arrays_from_files_and_from_a_saved_config(invoke):
    result = jaxlogreg.probe(layers(X), y, test=(layers(TEST[0]), TEST[1]))
    assert result.scores["features"].to_pylist() == ["noise", "late", "early"] and result.best is result.models[1]
    assert result.figures[:2] == ["features", "strength"] and str(pickle.loads(pickle.dumps(result))) == str(result)
    np.savez("train.npz", **layers(X), y=y, spelt=y.astype(str)), np.savez("test.npz", **layers(TEST[0]), y=TEST[1])
    said = invoke("probe", "train.npz", "--target", "y", "--test", "test.npz", "--out", "run")
    assert "left out 'spelt'" in said.err and result.answer in said.out
    assert_allclose(pd.read_csv("run/scores.csv").log_loss, result.scores["log_loss"])
    assert_allclose(
        jaxlogreg.load("run/models/2.json").predict_proba("test.npz"), result.models[2].predict_proba(TEST[0][:, :5])
    )
    assert jaxlogreg.run("run/config.toml", out="again").scores == result.scores


def test_one_model_is_stored_as_a_fit_is(invoke):
    np.save("X.npy", X), np.save("y.npy", y), np.save("Xt.npy", TEST[0]), np.save("yt.npy", TEST[1])
    summary = json.loads(
        invoke("probe", "X.npy", "--target", "y.npy", "--test", "Xt.npy,yt.npy", "--json", "--out", "run").out
    )
    assert summary["test"]["accuracy"] == np.mean(jaxlogreg.load("run").predict("Xt.npy") == TEST[1])
    assert 'id="strength"' in Path("run/report.html").read_text()


def test_repeats_compete_by_their_mean_and_not_by_their_luckiest_draw():
    result = jaxlogreg.probe(X, y, shots=[16, "all"], repeats=20, l2=0.01, validation=0.1)
    by_shots = result.scores.to_pandas().fillna({"shots": 0}).groupby("shots")["validation_accuracy"]
    assert by_shots.max().idxmax() == 16 and by_shots.mean().idxmax() == 0
    assert "is that of all the rows" in result.answer and result.best is result.models[-1]
    assert result.tables()[0]["shots"].to_pylist() == ["16", "all"]


def test_without_validation_rows_no_model_is_the_best_and_all_are_saved():
    result = jaxlogreg.probe(X, y, shots=4, repeats=3, l2=0.01)
    assert result.data.account["split"]["validation"] == 0 and "±" in result.answer
    with pytest.raises(InputError, match="test rows never choose"):
        _ = result.best
    assert sorted(path.name for path in result.save("run").glob("**/*.json") if path.name[0].isdigit()) == [
        "0.json",
        "1.json",
        "2.json",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("form", [jnp.asarray, sparse.csr_array, "accelerator"])
def test_other_kinds_of_matrix_give_the_same_probe(form, monkeypatch):
    expected = jaxlogreg.probe(X, y, test=TEST, metric="log_loss").scores
    if form == "accelerator":
        as_accelerator(monkeypatch)
        take_route(monkeypatch, "large")
        form = np.asarray
    found = jaxlogreg.probe(form(X), y, test=(form(TEST[0]), TEST[1]), metric="log_loss").scores
    assert found["l2"] == expected["l2"] and found["log_loss"][0].as_py() == pytest.approx(
        expected["log_loss"][0].as_py(), 0.01
    )


def test_weights_and_class_weights_are_scikit_learns():
    rows = np.flatnonzero((y > 1) | (np.arange(300) < 90))
    model = jaxlogreg.probe(X[rows], y[rows], l2=0.01, test=0, class_weight="balanced", tol=1e-10).best
    theirs = LogisticRegression(C=model.details["C"], class_weight="balanced", tol=1e-12, solver="newton-cg")
    assert_allclose(model.coef, theirs.fit(X[rows].astype(float), y[rows]).coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "labels", "keys", "words"),
    [
        (X, y, {"l2": 0}, "needs l2 above 0"),
        (X, y, {"l1": 0.1}, "affects no trial"),
        (X, y, {"repeats": 3}, "without shots"),
        (X, y, {"shots": 0}, "probe.shots must be"),
        (X, y, {"validation": 0}, "no validation rows"),
        (X, y, {"metric": "f1"}, "macro_f1"),
        (layers(X), y, {"test": TEST}, "test needs them too"),
        ({"a": X, "b": X[:-1]}, y, {}, "number of rows"),
        (X, concepts(X), {"test": TEST}, "no labels for 'first'"),
        (X, {"a": y, "b": 0 * y}, {}, "'b' has only one class"),
    ],
)
def test_bad_input_is_explained(rows, labels, keys, words):
    with pytest.raises(InputError, match=words):
        jaxlogreg.probe(rows, labels, **keys)


def test_shots_belong_to_probes():
    with pytest.raises(InputError, match="belongs to a probe"):
        jaxlogreg.fit(X, y, shots=3)


@pytest.mark.parametrize("verb", [jaxlogreg.probe, jaxlogreg.cross_validate])
def test_test_rows_that_would_be_refitted_on_are_refused(verb):
    with pytest.raises(InputError, match="100% of the test rows are validation rows"):
        verb(X, y, validation=TEST, test=TEST)


@pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
def test_c_is_scikit_learns_under_row_weights_and_a_class_weight():
    weights = np.random.default_rng(0).uniform(1, 9, 300)
    model = jaxlogreg.probe(X, y, l2=0.01, test=0, weights=weights, class_weight={0: 5}, tol=1e-10).best
    theirs = LogisticRegression(C=model.details["C"], class_weight={0: 5}, tol=1e-12, solver="newton-cg")
    assert_allclose(model.coef, theirs.fit(X.astype(float), y, weights).coef_, atol=1e-6)


def test_a_split_of_train_and_test_gives_up_validation_rows():
    result = jaxlogreg.probe(X, y, split=np.where(np.arange(300) < 240, "train", "test"))
    assert result.data.account["split"] == {"train": 216, "validation": 24, "test": 60}


def test_a_layers_model_knows_its_layer():
    model = jaxlogreg.probe({"a": X, "b": -X}, y, l2=0.01).models[0]
    assert np.array_equal(model.predict({"b": -X, "a": X}), model.predict(X))
    with pytest.raises(InputError, match="lacks the model's column 'a'"):
        model.predict({"b": X})


def test_one_file_may_hold_both_parts_and_its_layers_keep_their_order(invoke):
    np.savez("both.npz", X_train=X[:240], y_train=y[:240], X_test=TEST[0], y_test=TEST[1])
    invoke("probe", "both.npz", "--target", "y_train", "--test", "X_test,y_test", "--l2", 0.01, "--out", "run")
    expected = jaxlogreg.probe(X[:240], y[:240], test=TEST, l2=0.01).best.details["test"]
    assert jaxlogreg.load("run").details["test"] == expected
    safetensors.numpy.save_file({"h10": X, "h9": X, "tokens": np.ones((300, 3), int), "y": y}, "a.safetensors")
    with pytest.warns(DataWarning, match="left out 'tokens'"):
        assert jaxlogreg.probe("a.safetensors", "y", l2=0.01).scores["features"].to_pylist() == ["h9", "h10"]


def test_probes_compare_by_the_metric_that_chose_them(invoke):
    jaxlogreg.probe(X, y, test=TEST, l2=10.0).save("accurate")
    jaxlogreg.probe(X[:, :8], y, test=(TEST[0][:, :8], TEST[1]), l2=1e-3).save("calibrated")
    assert "accurate has the best test accuracy" in invoke("compare", "accurate", "calibrated").out
