"""Several data sets, own code, extension and `load_run`."""

import json
import shutil
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pyarrow as pa
import pytest

import jaxlogreg
from jaxlogreg import InputError
from jaxlogreg.descent import budget, chunk
from tests.helpers import problem
from tests.report.reading import clipped, legend

ROOT = Path(__file__).parents[2]
OWN = """
import optax


def damped(learning_rate, factor=0.5):
    return optax.sgd(learning_rate * factor)


def halved(step):
    return 0.5


def logistic(logit, y):
    return optax.sigmoid_binary_cross_entropy(logit, y)
"""
SETS = {
    "near": 'source = "two_clusters"\nl2 = 0.01',
    "=far / away": 'source = "two_clusters"\nsource_seed = 1\nl2 = 0.1\nbatch_size = "full"\nseed = 0',
}
GRIDS = """
[train]
epochs = 4
[[sweep]]
optimizer = "sgd"
learning_rate = {rates}
[[sweep]]
optimizer = "own.py:damped"
learning_rate = [0.2, 2]
factor = [0.5, 0.25]
"""


def write(sets=("near",), rates=(0.1, 1), seeds=(0, 1), more=""):
    Path("own.py").write_text(OWN)
    data = "".join(f"[[data]]\nname = {name!r}\n{SETS[name]}\n" for name in sets) or f"[data]\n{more}"
    Path("paper.toml").write_text(f"seed = {list(seeds)}\n{data}{GRIDS.format(rates=list(rates))}")
    return "paper.toml"


def one_set(**keys):
    return write(sets=(), more='source = "two_clusters"\n[model]\nl2 = 0.01', **keys)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_alike(first, second):
    for name in ("trials", "curves", "history"):
        frames = (getattr(each, name).to_pandas() for each in (first, second))
        pd.testing.assert_frame_equal(*frames, rtol=1e-3, atol=1e-6)
    assert first.answer == second.answer


@pytest.fixture
def trained(monkeypatch):
    """The rate of each trial that is trained on the sweep's own rows."""
    rates, train = [], chunk.train

    def noting(task, planner, params, hyperparameters, *others):
        rates.extend(
            np.asarray(hyperparameters.learning_rate, float).round(6).tolist()
            if len(planner.checkpoint_steps[0]) > 1
            else []
        )
        return train(task, planner, params, hyperparameters, *others)

    monkeypatch.setattr(chunk, "train", noting)
    return rates


@pytest.mark.slow
def test_several_data_sets_give_what_each_gives_alone_in_one_folder():
    heard = []
    result = jaxlogreg.run(write(SETS), "out", progress=heard.append)
    alone = jaxlogreg.sweep("two_clusters", source_seed=1, l2=0.1, batch_size="full", epochs=4, learning_rate=[0.1, 1])
    trials = result.trials.to_pandas()
    far = trials[trials.data == "=far / away"]
    np.testing.assert_allclose(far[far.optimizer == "sgd"].gap, alone.gaps["gap"], rtol=1e-4)
    same_steps = far[(far.learning_rate == 2) & (far.factor == 0.5)].gap
    np.testing.assert_allclose(same_steps, alone.gaps["gap"][1].as_py(), rtol=1e-4)
    assert sorted(pa.concat_tables(heard)["data"].to_pylist()) == sorted(trials.data)

    best = trials.groupby(["data", "optimizer", "learning_rate", "factor"], dropna=False).late_gap.mean()
    table = result.summary().to_pandas().set_index(["data", "optimizer"])
    pd.testing.assert_series_equal(table.late_gap.sort_index(), best.groupby(["data", "optimizer"]).min())
    assert {"data", "optimizer", "learning_rate", "seed", "factor"} < set(result.curves.column_names)
    assert [path.parent.name for path in Path("out").rglob("*.html")] == ["out"]
    assert "'=far" in Path("out/trials.csv").read_text()

    for name in ("gap", "objective", "held_out", "learning_rates"):
        figure = result.plot(name)
        assert [axes.get_title() for axes in figure.axes] == list(SETS) and clipped(figure) == []
        colours = {
            (label.split(",")[0], handle.get_color())
            for axes in figure.axes
            for label, handle in zip(legend(axes), axes.get_legend().legend_handles, strict=True)
            if label.startswith(("sgd", "damped"))
        }
        assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 2
        assert figure.axes[0].collections and not figure.axes[1].collections
        assert b"/Type3" not in Path(f"out/figures/{name}.pdf").read_bytes()
    with pytest.raises(InputError, match="one for each data set"):
        result.plot("gap", ax=plt.subplots()[1])

    Path("own.py").unlink()
    assert jaxlogreg.run("out/config.toml", "again").trials.equals(result.trials)


def test_exact_fits_have_several_data_sets_too_and_an_error_names_its_own(invoke):
    Path("fits.toml").write_text('[[data]]\nsource = "two_clusters"\n[[data]]\nsource = "breast_cancer"\n')
    with pytest.raises(jaxlogreg.SeparationError, match="For the data set 'breast_cancer'"):
        invoke("run", "fits.toml", "--out", "out")
    finished = snapshot("out")
    Path("fits.toml").write_text(Path("fits.toml").read_text() + "l2 = 0.1")
    assert "breast_cancer" in invoke("run", "fits.toml", "--out", "out", "--resume").out
    assert finished.items() < snapshot("out").items()
    model = jaxlogreg.load_run("out").data_sets["breast_cancer"].best
    np.testing.assert_allclose(model.coef, jaxlogreg.fit("breast_cancer", l2=0.1).coef)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[data]]\nsource = "two_clusters"\n' * 2, "Two data sets have the name"),
        ('[[data]]\nsource = "two_clusters"\nname = "a b"\n[[data]]\nsource = "two_clusters"\nname = "A/b"', "Rename"),
        ('[[data]]\nname = "a"', "'a'.*names no data"),
        ('[[data]]\nsource = "two_clusters"\ntaget = "y"', "two_clusters.*data.target"),
    ],
)
def test_a_mistake_in_the_data_sets_is_named(text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        jaxlogreg.run("bad.toml")
    assert not Path("runs").exists()


def test_an_own_schedule_and_loss_are_loaded_said_and_copied(invoke):
    Path("code").mkdir()
    Path("code/own.py").write_text(OWN)
    keys = '[model]\nloss = "code/own.py:logistic"\n[train]\nschedule = "code/own.py:halved"\nlearning_rate = 0.2'
    Path("mine.toml").write_text(f'[data]\nsource = "two_clusters"\n{keys}')
    assert f"Loaded halved from {Path('code/own.py').resolve()}" in invoke("run", "mine.toml", "--out", "out").err
    expected = jaxlogreg.sweep("two_clusters", learning_rate=0.1).best.coef
    np.testing.assert_allclose(jaxlogreg.load("out").coef, expected, rtol=1e-4)
    assert Path("out/code/own.py").read_text() == OWN
    assert tomllib.loads(Path("out/config.toml").read_text())["train"]["schedule"] == "code/own.py:halved"


def test_only_run_loads_a_file_and_only_from_the_configs_folder(invoke):
    Path("inner").mkdir()
    Path("outer.py").write_text("open('ran', 'w')\n" + OWN)
    Path("inner/link.py").symlink_to("../outer.py")
    for file in ("../outer.py", "link.py", Path("outer.py").absolute()):
        Path("inner/a.toml").write_text(f'[data]\nsource = "two_clusters"\n[train]\noptimizer = "{file}:damped"')
        with pytest.raises(InputError, match="beside or below the config"):
            jaxlogreg.run("inner/a.toml")
    with pytest.raises(InputError, match="Only `run` loads"):
        invoke("sweep", "two_clusters", "--optimizer", "outer.py:damped")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (OWN.replace("* factor", "* fcator"), "NameError in own.py, line 6"),
        (OWN.replace("import optax", "import optax\n1 / 0"), "ZeroDivisionError in own.py, line 3"),
        (OWN.replace("factor=0.5):", "factor=0.5)"), "SyntaxError in own.py, line 5"),
        (OWN.replace("def damped", "def dampened"), "Did you mean 'dampened'"),
        (OWN.replace("factor", "factors"), "Unknown setting 'factor'. Did you mean 'factors'"),
    ],
)
def test_a_mistake_in_an_own_file_is_named(code, message):
    config = one_set()
    Path("own.py").write_text(code)
    with pytest.raises(InputError, match=message):
        jaxlogreg.run(config)


@pytest.mark.slow
def test_a_function_from_python_runs_but_never_replaces_a_run():
    Path("a.toml").write_text('[data]\nsource = "two_clusters"\n[train]\nepochs = 3')
    first, second = (jaxlogreg.run("a.toml", optimizer=lambda rate, by=by: optax.sgd(by * rate)) for by in (1, 2))
    np.testing.assert_allclose(second.coef, jaxlogreg.run("a.toml", learning_rate=0.2).coef, rtol=1e-5)
    assert first.folder != second.folder
    with pytest.raises(InputError, match="came from Python"):
        jaxlogreg.run("a.toml", first.folder, resume=True, optimizer=lambda rate: optax.sgd(rate))


@pytest.mark.slow
def test_more_rates_and_seeds_train_only_the_new_trials_and_equal_one_whole_run(trained, monkeypatch):
    folder = jaxlogreg.run(one_set()).folder
    with pytest.raises(InputError, match="To add to it, pass --resume"):
        jaxlogreg.run(one_set(rates=(0.1, 0.3, 1)), folder)
    trained.clear()
    assert jaxlogreg.run(one_set(rates=(0.1, 0.3, 1)), resume=True).folder == folder
    assert trained == [0.3, 0.3]

    trained.clear()
    monkeypatch.setattr(budget, "checkpoint_slots", lambda *given: 8)  # as a far larger sweep has
    extended = jaxlogreg.run(one_set(rates=(0.1, 0.3, 1), seeds=(0, 2, 1)), resume=True)
    assert sorted(trained) == [0.1, 0.2, 0.2, 0.3, 1, 2, 2]
    whole = jaxlogreg.run("paper.toml", "whole")
    assert_alike(extended, whole)
    assert_alike(jaxlogreg.load_run(folder), whole)


@pytest.mark.slow
def test_a_further_data_set_leaves_the_others_as_they_are(trained):
    jaxlogreg.run(write(), "out")
    near, _ = snapshot("out/data_sets"), trained.clear()
    extended = jaxlogreg.run(write(SETS), "out", resume=True)
    assert len(trained) == 6 and near.items() < snapshot("out/data_sets").items()
    assert_alike(extended, jaxlogreg.run("paper.toml", "whole"))
    with pytest.raises(InputError, match="which the config does not name"):
        jaxlogreg.run(write(), "out", resume=True)


@pytest.mark.slow
def test_any_other_change_is_refused_and_a_failed_extension_loses_nothing():
    jaxlogreg.run(one_set(), "out")
    before = snapshot("out")
    for change in ({"epochs": 5}, {"seed": [1, 2]}, {"l2": [0.01, 0.1]}, {"target_gap": 0.1}, {"split_seed": 1}):
        with pytest.raises(InputError, match="only rates, seeds and data sets"):
            jaxlogreg.run("paper.toml", "out", resume=True, **change)
    Path("own.py").write_text(OWN.replace("* factor", "/ factor"))
    with pytest.raises(InputError, match=r"changed: 'own\.py'"):
        jaxlogreg.run("paper.toml", "out", resume=True)
    assert snapshot("out") == before

    with pytest.raises(ZeroDivisionError):
        jaxlogreg.run(one_set(seeds=(0, 1, 2)), "out", resume=True, progress=lambda rows: 1 / 0)
    assert before.items() <= snapshot("out").items()
    assert len(jaxlogreg.run(one_set(seeds=(0, 1, 3)), "out", resume=True).trials) == 18


@pytest.mark.slow
def test_a_failed_extension_of_several_data_sets_leaves_the_finished_run_whole():
    opened = jaxlogreg.run(write(SETS), "out")
    before = snapshot("out")
    Path("more.toml").write_text(Path("paper.toml").read_text() + '[[data]]\nsource = "breast_cancer"\ntarget = "typo"')
    with pytest.raises(InputError, match="typo"):
        jaxlogreg.run("more.toml", "out", resume=True, seed=[0, 1, 2])
    assert before.items() <= snapshot("out").items() and len(opened.trials) == 18
    assert jaxlogreg.run("paper.toml", "out", resume=True).answer == opened.answer
    jaxlogreg.run(write(SETS, seeds=(0, 1, 2)), "out", resume=True)
    with pytest.raises(InputError, match="load_run again"):
        opened.table("curves")


@pytest.mark.slow
def test_a_run_on_one_data_set_can_gain_another(trained):
    model = jaxlogreg.run(one_set(), "out").best
    trained.clear()
    extended = jaxlogreg.run(write(SETS), "out", resume=True)
    assert len(trained) == 6 and np.array_equal(extended.data_sets["near"].best.coef, model.coef)
    assert not Path("out/model.json").exists() and Path("out/data_sets/near/figures/roc.svg").exists()
    trained.clear()
    jaxlogreg.run(write(SETS, rates=(0.1, 0.3, 1)), "out", resume=True)
    assert trained == [0.3] * 3


@pytest.mark.slow
def test_a_data_set_may_hold_tables_and_a_shared_key_need_serve_only_one():
    own = 'class_weight = { "0" = 2 }\nlearning_rate = { log = [0.01, 1], count = 3 }\noptimizer = "adam"'
    text = (
        f'[train]\nepochs = 1\nb1 = 0.5\n[[data]]\nsource = "two_clusters"\n{own}\n[[data]]\nsource = "tumour_outlier"'
    )
    Path("a.toml").write_text(text)
    result = jaxlogreg.run("a.toml", "out")
    assert len(result.trials) == 4 and jaxlogreg.run("out/config.toml", "again").trials.equals(result.trials)
    Path("a.toml").write_text(text.replace('"adam"', '"sgd"'))
    with pytest.raises(InputError, match="b1 affects no trial"):
        jaxlogreg.run("a.toml")
    assert set(jaxlogreg.run(one_set(), optimizer="adam").trials["optimizer"].to_pylist()) == {"adam"}


def test_probes_on_several_data_sets_give_a_row_for_each_number_of_shots():
    sets = "".join(f'[[data]]\nsource = "{name}"\nl2 = 0.1\n' for name in ("two_clusters", "tumour_outlier"))
    Path("a.toml").write_text(f"{sets}[probe]\nshots = [5, 10]")
    table = jaxlogreg.run("a.toml").summary()
    alone = jaxlogreg.probe("tumour_outlier", l2=0.1, shots=[5, 10]).summary()
    assert table["shots"].to_pylist() == [5, 10] * 2 and table["accuracy"][2:].equals(alone["accuracy"])


def test_a_loaded_run_has_the_tables_and_figures_of_the_live_one():
    result = jaxlogreg.sweep(*problem(), learning_rate=[0.1, 1, 1e9], batch_size=[16, "full"], l2=0.01, epochs=3)
    loaded = jaxlogreg.load_run(result.save("out"))
    for name in ("gaps", "curves", "history", "rates"):
        pd.testing.assert_frame_equal(getattr(loaded, name).to_pandas(), getattr(result, name).to_pandas())
    assert loaded.summary().equals(result.summary()) and loaded.answer == result.answer
    assert set(loaded.images) == set(result.figures) and loaded.figures == result.figures[: len(loaded.figures)]
    for name in ("gap", "learning_rates", "held_out"):
        drawn = [[line.get_xydata() for line in each.plot(name).axes[0].lines] for each in (loaded, result)]
        np.testing.assert_equal(*drawn)
    with pytest.raises(InputError, match=r"images\['roc'\]"):
        loaded.plot("roc")


def test_a_folder_of_the_first_release_opens_with_what_it_has():
    old = jaxlogreg.load_run(ROOT / "tests/stored/run-0.1")
    pd.testing.assert_frame_equal(old.trials.to_pandas(), pd.read_csv(old.folder / "trials.csv"))
    assert old.curves is None and len(old.history) == 18 and old.answer in repr(old) and old.figures == []
    shutil.copytree(old.folder, "damaged")
    Path("damaged/summary.json").write_text(json.dumps([1]))
    for folder, message in (("damaged", "damaged"), ("absent", "no finished run")):
        with pytest.raises(InputError, match=message):
            jaxlogreg.load_run(folder)


def test_the_polyak_config_takes_the_papers_step():
    X, y = problem(20, 2)
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv("rows.csv", index=False)
    shutil.copy(ROOT / "configs/polyak/sps.py", ".")
    Path("a.toml").write_text('[data]\nsource = "rows.csv"\ntarget = "y"\n[train]\noptimizer = "sps.py:sps"')
    keys = {"validation": 0, "test": 0, "scale": "none", "fit_intercept": False, "shuffle": False, "batch_size": 1}
    result = jaxlogreg.run("a.toml", epochs=1, learning_rate=5, c=0.7, dtype="float64", **keys)
    w = np.zeros(2)
    for x, label in zip(X, y, strict=True):
        loss, gradient = np.logaddexp(0, x @ w) - label * (x @ w), (1 / (1 + np.exp(-x @ w)) - label) * x
        w -= min(loss / (0.7 * gradient @ gradient), 5) * gradient
    np.testing.assert_allclose(result.coef[0], w, rtol=1e-6)
