import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest

import jaxlogreg
from jaxlogreg import InputError
from tests.helpers import problem

X, y = problem(120, 2)
OLD_RUN = Path(__file__).parents[1] / "stored" / "run-0.1"
RESULTS = {
    "fit": lambda: jaxlogreg.fit(X, y),
    "sweep": lambda: jaxlogreg.sweep(X, y, optimizer={"adam": lambda rate: optax.sgd(rate)}, learning_rate=[0.1, 1]),
    "cross_validate": lambda: jaxlogreg.cross_validate(X, y, l2=[0.1, 0.01]),
    "path": lambda: jaxlogreg.path(X, y, l2=[0.1, 0.01]),
    "bootstrap": lambda: jaxlogreg.bootstrap(X, y, replicates=5),
    "check": lambda: jaxlogreg.check_gradients(gradient=lambda theta, X, y: theta),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RESULTS)
def test_any_result_saves_its_folder_and_overwrites_no_other(name):
    result = RESULTS[name]()
    assert result.save("run") == result.save("run") == Path("run")
    answer = json.loads(Path("run/summary.json").read_text())["answer"]
    assert answer == getattr(result, "model", result).answer and "<h1>" in Path("run/report.html").read_text()
    if name not in ("path", "check"):
        model = getattr(result, "best", getattr(result, "model", result))
        assert np.array_equal(jaxlogreg.load("run").predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="different run"):
        jaxlogreg.fit(X[:60], y[:60]).save("run")


@pytest.mark.slow
def test_a_saved_config_repeats_the_run_or_refuses_to(invoke):
    result = jaxlogreg.sweep("two_clusters", optimizer="adam", b1=[0.5, 0.9], steps=20)
    assert np.array_equal(jaxlogreg.run(result.save("first") / "config.toml").coef, result.coef)
    with pytest.raises(InputError, match="names no data"):
        jaxlogreg.run(jaxlogreg.fit("two_clusters", weights=np.arange(200)).save("weighted") / "config.toml")
    with pytest.raises(InputError, match="from Python"):
        jaxlogreg.run(RESULTS["sweep"]().save("own") / "config.toml", source="two_clusters")


def test_a_pickled_model_carries_no_rows():
    assert len(pickle.dumps(jaxlogreg.fit(*problem(5000, 2)))) < 5000


@pytest.mark.slow
def test_compare_shows_what_differs_the_scores_and_the_curves(invoke):
    runs = {
        name: jaxlogreg.sweep("two_clusters", learning_rate=[0.1, 1], batch_size=size)
        for name, size in (("<b>", 8), ("large", 64))
    }
    for name, result in runs.items():
        result.save(name)
    printed = invoke("compare", *runs, "--out", "both.html").out
    assert "train.batch_size" in printed and "train.epochs" not in printed
    assert all(f"{result.best.details['test']['log_loss']:.4g}" in printed for result in runs.values())
    page = Path("both.html").read_text()
    assert page.count("<img") == 2 and "<b>" not in page and "&lt;b&gt;" in page
    with pytest.raises(InputError, match="not a comparison"):
        invoke("compare", *runs, "--out", "large/report.html")
    with pytest.raises(InputError, match="no finished run"):
        invoke("compare", "large", "absent")
    parts = np.repeat(["train", "test"], [90, 30])
    for name, split in (("first", parts), ("second", parts[::-1])):
        jaxlogreg.fit(X, y, split=split).save(name)
    assert "do not compare" in invoke("compare", "first", "second").out


@pytest.mark.usefixtures("on_a_cpu")
def test_a_run_of_the_first_release_repeats_its_trials_and_can_be_compared(invoke):
    shutil.copytree(OLD_RUN, "old")
    again, before = jaxlogreg.run("old/config.toml", "new", select="validation"), pd.read_csv("old/trials.csv")
    np.testing.assert_allclose(again.trials["validation_loss"], before.validation_loss, rtol=1e-5)
    assert again.results["best"] == json.loads(Path("old/summary.json").read_text())["best"]
    assert "train.select" in invoke("compare", "old", "new", "--out", "page").out
    assert Path("page/comparison.html").read_text().count("<img") == 1  # neither run measured a gap


def test_an_opened_run_never_mixes_its_files_with_those_of_a_later_one():
    Path("a.toml").write_text('[data]\nsource = "two_clusters"')
    opened = jaxlogreg.load_run(jaxlogreg.run("a.toml", "out").folder)
    shutil.rmtree("out")
    with pytest.raises(InputError, match="load_run again"):
        opened.table("trials")
    jaxlogreg.run("a.toml", "out", l2=1)
    for name in ("settings", "images", "data_sets"):
        with pytest.raises(InputError, match="load_run again"):
            getattr(opened, name)
