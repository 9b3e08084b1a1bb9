"""The headline of `compare`. The expected figures come from statsmodels and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import log_loss

import jaxlogreg
from jaxlogreg.runs.comparison import Comparison
from tests.helpers import problem

X, y = problem(120, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, w=np.arange(120) % 3 + 1, other=y[::-1])
PARTS = np.repeat(["train", "test"], [90, 30])


def compared(*names):
    return Comparison.of(list(map(Path, names)))


def aic(columns):
    return sm.Logit(y, sm.add_constant(FRAME[list(columns)])).fit(disp=0).aic


@pytest.fixture
def fit(invoke):
    FRAME.to_csv("data.csv", index=False)

    def run(name, columns, *flags, source="data.csv", target="y"):
        invoke("fit", source, "--target", target, "--features", ",".join(columns), "--out", name, *flags)

    return run


@pytest.fixture(params=["with digests", "without"])
def answer(request):
    """The folders of earlier releases have no digests."""

    def of(*names):
        for name in names[:-1] if request.param == "without" else ():
            path = Path(name, "summary.json")
            results = json.loads(path.read_text())
            kept = set(results) - {"digests", "is_sorted_by_class", "has_groups"}
            path.write_text(json.dumps({key: results[key] for key in kept}))
        return compared(*names).answer

    return of


@pytest.mark.slow
def test_default_fits_compare_by_aic_and_those_without_one_are_named(fit, answer):
    for columns in ("a", "ab", "abc"):
        fit(columns, columns)
    best, second, _ = sorted(("a", "ab", "abc"), key=aic)
    figures = f"{best} has the least AIC, {aic(best):.2f}. The next least is {aic(second):.2f}."
    assert answer("a", "ab", "abc") == f"Of 3 runs, {figures}"

    fit("ridge", "ab", "--l2", "0.1")
    fit("firth", "ab", "--firth")
    fit("balanced", "ab", "--class-weight", "balanced")
    text = answer("ridge", "firth", "balanced", "a", "ab", "abc")
    assert text.startswith(f"Of a, ab and abc, {figures} ridge has no AIC: the fit is penalised. firth has no AIC")
    assert "balanced has no AIC: a fit with sandwich errors" in text


def test_one_model_ties_with_itself_whichever_class_is_positive(fit, answer):
    fit("first", "ab")
    fit("second", "ba", "--positive", "0")
    assert answer("first", "second") == f"first and second tie: their AIC is {aic('ab'):.2f}."
    worse = max("abc", key=aic)
    assert aic(worse) > aic("ab")
    fit("worse", worse)
    assert answer("first", "second", "worse").startswith("Of 3 runs, first and second tie for the least AIC")


def test_other_rows_targets_or_weights_have_no_comparable_aic(fit, answer):
    gappy = FRAME.copy()
    first, second = np.flatnonzero(y)[:2]  # of one class, so that no count tells the fits apart
    gappy.loc[first, "a"] = gappy.loc[second, "b"] = np.nan
    gappy.to_csv("gaps.csv", index=False)
    for columns in ("a", "b", "ac"):
        fit(columns, columns, source="gaps.csv")
    fit("plain", "c")
    fit("weighted", "c", "--weights", "w", "--set", "data.weight_kind=counts")
    fit("target", "c", target="other")
    for pair in (("a", "b"), ("plain", "weighted"), ("target", "plain")):
        assert answer(*pair).startswith("The scores of these 2 runs do not compare. The AIC of")
    text = answer("b", "a", "ac")
    assert text.startswith("Of a and ac, ") and "The AIC of b does not compare" in text


def test_cross_validations_compare_only_on_the_same_folds(fit, answer):
    for name, columns, flags in (("a", "a", []), ("abc", "abc", []), ("dealt", "a", ["--set", "data.split_seed=1"])):
        fit(name, columns, "--l2", "0.1,1", *flags)
    losses = {name: pd.read_csv(f"{name}/trials.csv").groupby("l2").log_loss.mean().min() for name in ("a", "abc")}
    best = min(losses, key=losses.get)
    text = answer("dealt", "a", "abc")
    assert text.startswith(f"Of a and abc, {best} has the least cross-validated log-loss, {losses[best]:.4g}.")
    assert "of dealt does not compare" in text


def test_folds_of_ones_own_are_not_taken_for_the_usual_ones():
    for name, folds in (("usual", 5), ("again", 5), ("blocks", np.arange(120) // 24), ("turns", np.arange(120) % 5)):
        jaxlogreg.cross_validate(X, y, l2=[0.1, 1], folds=folds).save(name)
    text = compared("blocks", "turns", "usual", "again").answer
    assert text.startswith("usual and again tie") and "of blocks and turns does not" in text


def test_a_diverged_sweep_does_not_stop_the_others_from_being_compared():
    losses = {}
    for name, rate in (("wild", 1e30), ("slow", 1e-3), ("good", 0.5)):
        result = jaxlogreg.sweep(X, y, split=PARTS, learning_rate=[rate], epochs=5)
        result.save(name)
        losses[name] = result.usable and log_loss(y[90:], result.best.predict_proba(X[90:]))
    assert compared("wild", "slow", "good").answer == (
        f"Of slow and good, good has the least test log-loss, {losses['good']:.4g}. "
        f"The next least is {losses['slow']:.4g}. wild has no test log-loss: no trial is usable."
    )


def test_different_sets_with_the_same_labels_in_order_do_not_compare(fit):
    for seed in (0, 1):
        jaxlogreg.fit("two_clusters", source_seed=seed).save(f"generated-{seed}")
        FRAME.assign(y=np.sort(y), a=X[:, seed]).to_csv(f"{seed}.csv", index=False)
        fit(f"file-{seed}", "a", source=f"{seed}.csv")
    assert compared("generated-0", "generated-1", "file-0", "file-1").answer.startswith("The scores of these 4 runs do")


@pytest.mark.parametrize(
    "lists",
    [
        ([0.01, 0.02, 0.03, 0.5, 1], [0.01, 0.02, 0.3, 0.5, 1]),
        ([0.01, 0.02, 0.03, 0.5, 1], [0.01, 0.03, 0.02, 0.5, 1]),
        ([0.10001], [0.10002]),
    ],
)
def test_different_lists_of_rates_do_not_print_alike(lists):
    for name, rates in zip(("one", "other"), lists, strict=True):
        Path(name).mkdir()
        Path(name, "config.toml").write_text(f"[sweep]\nlearning_rate = {rates}")
        Path(name, "summary.json").write_text('{"answer": ""}')
    (row,) = compared("one", "other").tables()[0].to_pylist()
    assert row["one"] != row["other"]
