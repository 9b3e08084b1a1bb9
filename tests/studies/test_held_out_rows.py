"""Validation and test rows of their own, and the metric that they choose by."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import jaxlogreg
from jaxlogreg import DataWarning, InputError
from tests.helpers import as_text, embeddings, passengers

X, y = embeddings(200, 10, 7)
HELD = tuple(each[:101] for each in embeddings(120, 10, 7, seed=1))
STRENGTHS = [1, 0.1, 1e-3, 1e-6]
METRICS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": partial(metrics.f1_score, average="macro"),
}


def score(metric, labels, probabilities):
    if metric in METRICS:
        return METRICS[metric](labels, probabilities.argmax(1))
    if metric == "top5_accuracy":
        return metrics.top_k_accuracy_score(labels, probabilities, k=5)
    return (partial(metrics.roc_auc_score, multi_class="ovr") if metric == "auc" else metrics.log_loss)(
        labels, probabilities
    )


def ridge(rows, labels, l2):
    return LogisticRegression(C=1 / (l2 * len(labels)), tol=1e-12, solver="newton-cg").fit(rows.astype(float), labels)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_own_test_rows_are_scored_and_never_trained_on(form):
    model, expected = jaxlogreg.fit(form(X), y, test=HELD, l2=0.01, scale="none"), ridge(X, y, 0.01)
    assert_allclose(model.coef, expected.coef_, atol=1e-6)
    for name in (*METRICS, "top5_accuracy", "auc", "log_loss"):
        assert model.details["test"][name] == pytest.approx(score(name, HELD[1], expected.predict_proba(HELD[0])))


@pytest.mark.slow
@pytest.mark.parametrize("metric", [*METRICS, "auc", "log_loss"])
def test_validation_rows_are_the_one_fold_and_the_metric_chooses(metric):
    result = jaxlogreg.cross_validate(X, y, validation=HELD, l2=STRENGTHS, metric=metric, scale="none")
    expected = [score(metric, HELD[1], ridge(X, y, l2).predict_proba(HELD[0])) for l2 in STRENGTHS]
    assert_allclose(result.scores, np.c_[expected], atol=1e-6)
    assert expected[result.best_index] == (min if metric == "log_loss" else max)(expected)
    both = np.r_[X, HELD[0]], np.r_[y, HELD[1]]
    assert_allclose(result.best.coef, ridge(*both, STRENGTHS[result.best_index]).coef_, atol=1e-5)
    assert (result.save("run") / "report.html").exists()


def test_the_validation_rows_of_a_split_are_the_one_fold_unless_folds_are_asked_for():
    keys = {"split": np.where(np.arange(200) < 140, "train", "validation"), "l2": STRENGTHS}
    assert jaxlogreg.cross_validate(X, y, **keys).scores.shape == (4, 1)
    with pytest.warns(DataWarning, match="validation rows are not used"):
        assert jaxlogreg.cross_validate(X, y, folds=3, **keys).scores.shape == (4, 3)


@pytest.mark.parametrize("metric", [*METRICS, "auc"])
def test_a_metric_chooses_in_a_sweep(metric):
    result = jaxlogreg.sweep(X, y, validation=HELD, test=0, metric=metric, learning_rate=[0.003, 0.1, 1, 3], epochs=5)
    logits = np.einsum("nc,tkc->tnk", HELD[0], result.coef) + result.intercept[:, None]
    expected = [score(metric, HELD[1], np.exp(z) / np.exp(z).sum(1, keepdims=True)) for z in logits]
    assert expected[result.best_trial] == max(expected)
    assert result.summary()[f"validation_{metric}"][0].as_py() == pytest.approx(max(expected))


@pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
def test_a_test_file_is_read_as_new_rows_are_and_its_run_repeats_from_anywhere(clean_csv, invoke, monkeypatch):
    Path("new.tsv").write_text(as_text([line[::-1] for line in passengers(50, seed=1)], "\t"))
    invoke("fit", clean_csv.name, "--target", "survived", "--test", "new.tsv", "--l2", 0.1, "--out", "run")
    model, labels = jaxlogreg.load("run"), pd.read_csv("new.tsv", sep="\t").survived
    assert model.details["test"]["log_loss"] == pytest.approx(metrics.log_loss(labels, model.predict_proba("new.tsv")))
    monkeypatch.chdir("run")
    assert jaxlogreg.run("config.toml", out="again").results["test"] == model.details["test"]
    Path("../new.tsv").write_text(as_text(passengers(50, seed=2), "\t"))
    with pytest.raises(InputError, match="the data changed"):
        jaxlogreg.run("config.toml", out="again")


def test_own_rows_bring_their_weights_and_offsets_and_shared_subjects_are_pointed_out():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": X[:, 0], "w": random.uniform(1, 9, 200), "o": X[:, 1], "y": y > 3})
    frame["patient_id"] = np.arange(200) // 4
    with pytest.warns(DataWarning, match="1 values? of 'patient_id'|used as data.groups") as warned:
        model = jaxlogreg.fit(frame[:150], "y", test=frame[150:], weights="w", offset="o", l2=0.1)
    assert any("in the training rows too" in str(each.message) for each in warned)
    expected = metrics.log_loss(frame.y[150:], model.predict_proba(frame[150:]), sample_weight=frame.w[150:])
    assert model.details["test"]["log_loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (HELD[0], "In the test rows: There is no column 'y'.*pair"),
        ((HELD[0][:, :9], HELD[1]), "In the test rows: X has 9 columns"),
        ((HELD[0], HELD[1][:-1]), "In the test rows: X has 101 rows"),
        ((HELD[0], HELD[1] + 1), "row 7: 7 is not among the training rows' classes"),
        ((np.where(np.arange(101)[:, None] == 4, np.nan, HELD[0]), HELD[1]), "In the test rows: .*row 5: nan"),
        ("absent.npz", "In the test rows: No file"),
    ],
)
def test_bad_test_rows_are_named_as_such(test, words):
    with pytest.raises(InputError, match=words):
        jaxlogreg.fit(X, y, test=test, l2=0.1)
