import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

import jaxlogreg
from jaxlogreg import DataWarning, InputError, datasets, fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")


@pytest.fixture
def frame(clean_csv):
    return pd.read_csv(clean_csv)


def test_terms_fills_and_left_out_columns_match_a_formula(frame):
    frame["day"] = "2024-01-31"
    with pytest.warns(DataWarning) as heard:
        model = fit(frame, "survived", missing="impute")
    assert [name in " ".join(str(each.message) for each in heard) for name in ("'id'", "'name'", "'day'")] == [True] * 3
    assert model.schema.terms == ["intercept", "sex[male]", "age", "age[missing]", "fare", "port[Q]", "port[S]"]
    filled = frame.assign(
        y=(frame.survived == "yes") * 1, gap=frame.age.isna() * 1, age=frame.age.fillna(frame.age.median())
    )
    theirs = smf.logit("y ~ sex + age + gap + fare + port", filled).fit(disp=0).params
    assert_allclose(model.coef, theirs[["sex[T.male]", "age", "gap", "fare", "port[T.Q]", "port[T.S]"]], rtol=1e-7)
    assert_allclose(fit(frame, "survived").theta, fit(frame.dropna(), "survived").theta)


def test_the_schema_is_learnt_from_training_rows_alone(frame):
    held = np.concatenate(jaxlogreg.sweep(frame, "survived", epochs=1).data.split[1:])
    median = frame.drop(held).age.median()
    frame.loc[held, ["age", "port"]] = 999, "Z"
    rules = jaxlogreg.sweep(frame, "survived", epochs=1).data.schema.rules
    assert rules["age"].fill == median and rules["port"].levels == ["C", "Q", "S"]


def test_kinds_overrides_and_the_positive_class(frame):
    frame = frame.assign(rank=[2, 10] * 80, adult=frame.age > 18, day=pd.date_range("2020-01-01", periods=160))
    model = fit(frame, "survived", features=["rank", "adult", "day"], categorical=["rank"], positive="No")
    assert model.schema.terms == ["intercept", "rank[10]", "adult", "day"] and list(model.classes) == ["yes", "no"]
    plain = fit(np.c_[frame["rank"] == 10, frame.adult, np.arange(160)], frame.survived == "no")
    assert_allclose(
        model.predict_proba(frame.astype(str)), plain.predict_proba(np.c_[frame["rank"] == 10, frame.adult, range(160)])
    )


@pytest.mark.parametrize("leak", [lambda y: y + np.linspace(0, 0.5, len(y)), lambda y: np.where(y, "boat", None)])
def test_a_column_that_gives_the_target_away_is_named(frame, leak):
    with pytest.warns(DataWarning, match="Alone, 'leak' almost"):
        fit(frame.assign(leak=leak(frame.survived == "yes")), "survived", l2=0.1)


def test_predicting_by_name_with_unseen_levels_and_one_row(frame):
    model = fit(frame, "survived")
    expected = model.predict_proba(frame)
    assert_allclose(model.predict_proba(frame.iloc[:, ::-1].assign(extra=1, sex=frame.sex.str.title())), expected)
    assert_allclose(model.predict_proba(frame[4:5]), expected[4:5])
    with pytest.warns(DataWarning, match=r"'port'.*'Z' \(160 rows\)"):
        assert_allclose(model.predict_proba(frame.assign(port="Z")), model.predict_proba(frame.assign(port=None)))
    with pytest.raises(InputError, match="lacks the model's column 'age'"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(InputError, match="Pass a table"):
        model.predict(np.zeros((1, 4)))


def test_what_columns_are_taken_for(frame):
    columns = {
        "state": ["Infected", "Infected", "Healthy", "Infected"] * 40,
        "band": pd.cut(frame.fare, [0, 1000, 3000]),
        "grade": pd.Categorical([1, 2] * 80),
        "PatientNo": np.random.default_rng(0).permutation(160) * 7,
        "customer": np.arange(160) + 10_001,
        "year": np.arange(160) + 1850,
        "code": ["250.1", "250.10"] * 80,
    }
    model = fit(pd.DataFrame(columns), frame.survived, l2=1, categorical=["code"])
    assert model.schema.terms[1:] == ["state[Infected]", "band[(1000, 3000]]", "grade[2]", "year", "code[250.10]"]
    assert model.schema.target == "survived"


@pytest.mark.slow
def test_thousands_of_levels_stay_sparse():
    level = np.arange(20_000) % 3000
    frame = pd.DataFrame({"shop": [f"s{each}" for each in level], "y": level % 2})
    result = jaxlogreg.sweep(frame, "y", epochs=2, batch_size=500)
    assert sparse.issparse(result.data.design.matrix) and result.best.details["test"]["accuracy"] > 0.95
    assert (fit(frame, "y", l2=0.1).predict(frame) == frame.y).all()


def test_built_in_sets():
    from sklearn.datasets import load_breast_cancer

    ours, theirs = datasets.breast_cancer().to_pandas(), load_breast_cancer()
    assert np.array_equal(ours.iloc[:, :-1], theirs.data) and np.array_equal(ours.diagnosis == "benign", theirs.target)
    clusters = datasets.two_clusters(20_000, 5000).to_pandas().groupby("y")
    assert list(clusters.size()) == [5000, 15_000] and clusters.x1.max()[0] <= 0.9 * 500 / 1.1
    assert_allclose(clusters.x2.mean(), [0.9 * 500 / 1.1 / 4, 375], rtol=0.03)
    assert datasets.tumour_outlier()[:-1] == datasets.tumour_outlier(outlier=False)
