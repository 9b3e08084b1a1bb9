"""Which targets are classes, the forms that they come in, and what is said when a class is lost."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from jaxlogreg import DataWarning, InputError, cross_validate, fit, path, run, sweep
from tests.helpers import ALL_ROWS, command, problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((600, 2))
X, y = problem()


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(300),
        np.arange(1, 41).repeat(2),
        np.r_[np.arange(59).repeat(5), 59],
        RANDOM.integers(100, size=150),
        RANDOM.choice(1000, 50, replace=False).repeat(2),
        pd.Series(RANDOM.choice(1000, 50, replace=False), name="class_id"),
    ],
)
def test_class_numbers_are_classes_however_few_their_rows(labels):
    assert fit(ROWS[: len(labels)], labels, l2=1).classes.tolist() == sorted(set(labels))


@pytest.mark.parametrize(
    "labels",
    [
        RANDOM.integers(18, 90, 200),
        pd.Series(RANDOM.integers(0, 90, 200), name="Age"),
        RANDOM.integers(50, 900, 200) * 1000,
        RANDOM.random(200) * 50,
    ],
)
def test_a_measure_is_refused_and_a_declaration_wins(labels):
    name = getattr(labels, "name", "y")
    with pytest.raises(InputError, match=rf"looks continuous.*categorical=\['{name}'\]"):
        fit(X, labels, l2=1)
    for rows, target in ((X, labels), (pd.DataFrame(X).assign(**{name: labels}), name)):
        assert len(fit(rows, target, l2=1, categorical=[name]).classes) == len(set(labels))


@pytest.mark.parametrize(
    "column", [y[:, None], y[:, None].tolist(), pd.DataFrame({"y": y}), pl.DataFrame({"y": y})], ids=type
)
def test_y_may_be_a_matrix_of_one_column(column):
    assert_allclose(fit(X, column).coef, fit(X, y).coef)


def test_a_matrix_of_labels_gets_the_remedy_that_fits_it():
    with pytest.raises(InputError, match=r"one-hot, so pass y.argmax\(1\)"):
        fit(X, np.eye(2)[y])
    with pytest.raises(InputError, match="fit each column on its own"):
        fit(X, X > 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_gaps_that_take_a_class_are_blamed_for_it(classes):
    X, y = problem(classes=classes)
    table = pd.DataFrame({"x": X[:, 0], "region": np.where(y == 1, "NA", np.where(X[:, 1] > 0, "EU", "AS")), "y": y})
    with pytest.raises(InputError, match=r"the class 1\..*'region'.*data.missing.*'NA' was read as a gap.*data.gaps"):
        fit(table, "y")


def test_the_word_that_cost_a_label_its_row_is_named():
    with pytest.warns(DataWarning, match=r"not used: 67\. 'NA' was read as a gap.*data.gaps"):
        fit({"x": X[:, 0]}, np.resize(["NA", "EU", "AS"], 200))
    with pytest.raises(InputError, match=r"only one class, 'EU'\. 'NA' was read as a gap"):
        fit({"x": X[:, 0]}, np.resize(["NA", "EU"], 200))


@pytest.mark.slow
def test_class_weights_are_row_weights_in_both_engines_and_in_a_saved_config():
    words, by_row = np.array(["no", "yes"])[y], {"weights": 1 + 4.0 * y, "weight_kind": "sampling", "scale": "none"}
    pd.DataFrame(X).add_prefix("x").assign(y=words).to_csv("rows.csv", index=False)
    model = fit("rows.csv", "y", class_weight={"Yes": 5}, l2=0.1, scale="none")
    assert_allclose(model.coef, fit(X, y, l2=0.1, **by_row).coef, atol=1e-8)
    assert_allclose(run(model.save("first") / "config.toml", out="second").coef, model.coef)
    swept = sweep(X, y, class_weight=[None, {0: 1, 1: 5}], scale="none", epochs=2, **ALL_ROWS)
    assert_allclose(swept.coef[1], sweep(X, y, epochs=2, **by_row, **ALL_ROWS).coef[0], atol=1e-5)
    assert swept.trials["class_weight"].to_pylist() == ["none", '{"0": 1, "1": 5}']
    done = command("fit", "rows.csv", "--target", "y", "--class-weight", "{no=1, yse=5}")
    assert done.returncode == 2 and "has no class 'yse'" in done.stderr


def test_an_age_is_refused_however_many_rows_it_has_and_a_truth_is_a_number_in_class_weight():
    with pytest.raises(InputError, match="looks continuous"):
        fit({"x": ROWS[:, 0], "age": np.arange(600) % 30 + 18}, "age", l2=1)
    assert_allclose(fit(X, y == 1, class_weight={0: 1, 1: 5}).coef, fit(X, y, class_weight={True: 5}).coef)


def test_a_lasso_that_keeps_nothing_gives_the_strength_that_would():
    standard = (X - X.mean(0)) / X.std(0)
    least = np.floor(1000 * np.abs(standard.T @ (y - y.mean())).max() / len(y)) / 1000
    descent = {"epochs": 2, "batch_size": "full", **ALL_ROWS}
    for result in fit(X, y, l1=5), path(X, y, l1=[5, 9]), cross_validate(X, y, l1=[5, 9]), sweep(X, y, l1=5, **descent):
        assert f"an l1 below {least:g}." in " ".join(result.notes)
    assert fit(X, y, l1=least).coef.any() and not fit(X, y, l1=least + 0.001).coef.any()
