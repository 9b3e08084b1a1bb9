"""What the defaults make of whole-number weights, repeated subjects and repeated rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from jaxlogreg import DataWarning, InputError, cross_validate, fit, run, sweep
from tests.helpers import problem, terms

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
RANDOM = np.random.default_rng(0)
COUNTS = pd.DataFrame(
    {"dose": np.repeat([0, 1, 2], 4), "sex": list("ffmm" * 3), "y": [0, 1] * 6, "n": RANDOM.integers(5, 90, 12)}
)
SUBJECTS = pd.DataFrame(RANDOM.standard_normal((60, 40))).add_prefix("x").assign(y=np.arange(60) % 2).loc[
    np.arange(60).repeat(5)
].reset_index(names="patient_id")  # fmt: skip


def kind_taken(*arguments, **keys):
    with pytest.warns(DataWarning, match="weight_kind"):
        model = fit(*arguments, **keys)
    return "sampling" if model.details["std_error_kind"] == "sandwich" else "counts"


def test_whole_survey_weights_do_not_leak():
    X, y, weights = RANDOM.standard_normal((200, 100)), RANDOM.random(200) < 0.5, RANDOM.integers(5, 30, 200)
    honest, dealt = (fit(X, y, weights=weights, l2=1e-3, test=0.4, weight_kind=kind) for kind in (None, "counts"))
    assert honest.details["test"]["auc"] < 0.7 and dealt.details["test"]["auc"] > 0.85
    assert cross_validate(X, y, weights=weights, l2=[1e-3, 1]).scores.mean(1).min() > 0.65


@pytest.mark.parametrize("keys", [{}, {"features": ["dose"]}, {"exclude": ["sex"]}])
def test_a_table_of_counts_is_known_whichever_columns_are_used(keys):
    assert kind_taken(COUNTS.assign(id=range(12)), "y", weights="n", **keys) == "counts"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_of_counts_is_known(form):
    assert kind_taken(form(np.c_[COUNTS.dose, COUNTS.sex == "m"]), COUNTS.y, weights=COUNTS.n) == "counts"


def test_rows_that_repeat_or_agree_by_accident_are_no_table_of_counts():
    assert kind_taken(pd.concat([COUNTS, COUNTS[:1]]), "y", weights="n") == "sampling"
    X, y = problem()
    X[1], y[1] = X[0], 1 - y[0]
    assert kind_taken(X, y, weights=np.arange(200) % 9 + 1) == "sampling"


def test_weights_are_counts_only_of_proportions_that_they_could_give():
    X, attempts = problem(30)[0], np.arange(30) + 5
    assert kind_taken(X, np.round(RANDOM.binomial(attempts, 0.4) / attempts, 2), weights=attempts) == "counts"
    assert kind_taken(X, RANDOM.random(30), weights=attempts) == "sampling"
    assert kind_taken(problem()[0], RANDOM.random(200).round(2), weights=RANDOM.integers(500, 9000, 200)) == "sampling"


def test_failures_are_attempts_less_the_successes():
    table = pd.DataFrame({"x": [0.0, 1, 2, 3], "ill": [4, 0, 24, 38], "well": [53, 63, 0, 85]})
    theirs = sm.GLM(table[["ill", "well"]], sm.add_constant(table.x), sm.families.Binomial()).fit()
    for model in (fit(table, "ill", failures="well"), fit(table[["x"]], table.ill, failures=table.well)):
        assert_allclose(terms(model), theirs.params)
        assert_allclose(model.covariance, theirs.cov_params(), rtol=1e-5)
    with pytest.raises(InputError, match=r"row 1: 53\.5 is not a whole number of failures"):
        fit(table.assign(well=table.well + 0.5), "ill", failures="well")


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (SUBJECTS, {}),
        (SUBJECTS, {"exclude": ["patient_id"]}),
        (SUBJECTS.assign(patient_id="P" + SUBJECTS.patient_id.astype(str).str.zfill(2)), {}),
        (SUBJECTS.assign(visit_id=np.arange(300) % 5, encounter_id=np.arange(300) // 5 * 2 + np.arange(300) % 2), {}),
        (SUBJECTS.rename(columns={"patient_id": "Subject"}), {}),
        (SUBJECTS.rename(columns={"patient_id": "USUBJID"}), {}),
        (SUBJECTS.set_index("patient_id"), {}),
    ],
)
def test_repeated_subjects_are_kept_together(table, keys):
    with pytest.warns(DataWarning, match="'(patient_id|Subject|USUBJID)' has several rows for each of its 60 values"):
        found = cross_validate(table, "y", l2=[1e-3, 1], **keys)
    assert_allclose(found.scores, cross_validate(SUBJECTS, "y", l2=[1e-3, 1], groups="patient_id").scores)
    assert found.scores.mean(1).min() > 0.6


def test_subjects_can_be_ignored_and_a_config_repeats_that():
    SUBJECTS.to_csv("rows.csv", index=False)
    found = cross_validate("rows.csv", "y", l2=[1e-3, 1], groups="none")
    assert found.scores.mean(1).min() < 0.5
    assert_allclose(run(found.save("first") / "config.toml", out="second").scores, found.scores)


def test_a_row_with_no_subject_is_its_own_group_and_a_few_types_are_no_subjects():
    table = SUBJECTS[["x0", "y", "patient_id"]]
    assert "by the 64 groups" in str(fit(table.assign(patient_id=table.patient_id.mask(table.index < 5)), "y"))
    assert "aic" in fit(table[["x0", "y"]].assign(type_id=np.arange(300) % 9), "y").details


def test_a_few_named_patients_are_subjects_but_school_subjects_and_class_codes_are_not():
    table, few = SUBJECTS[["x0", "y"]], np.arange(300) % 6
    assert "by the 6 groups" in str(fit(table.assign(patient_id=np.array(list("abcdef"))[few]), "y"))
    assert "subject[b]" in fit(table.assign(subject=np.array(list("abcdef"))[few]), "y").schema.terms
    codes = table.assign(y=np.arange(300) % 30, class_id=np.arange(300) % 30 + 100)
    assert cross_validate(codes, "y", l2=[1], exclude=["class_id"]).origin.data.groups is None


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_repeats_with_no_subject_are_pointed_out_in_folds_and_validation_rows(form):
    X, y = form(SUBJECTS.filter(like="x").to_numpy()), SUBJECTS.y
    with pytest.warns(DataWarning, match="held-out rows repeat a training row"):
        assert "repeat a training row" in str(cross_validate(X, y, l2=[1e-3, 1]))
    with pytest.warns(DataWarning, match="validation rows repeat a training row"):
        sweep(X, y, test=0, epochs=1)
    with warnings.catch_warnings(action="error", category=DataWarning):
        cross_validate(X, y, l2=[1e-3, 1], folds=SUBJECTS.patient_id % 3)


@pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
def test_test_rows_of_their_own_keep_their_fractions_beside_a_table_of_counts():
    random = np.random.default_rng(0)
    counted = pd.DataFrame({"x": random.normal(size=60), "p": random.integers(0, 5, 60) / 4, "n": 4})
    test = pd.DataFrame({"x": random.normal(size=30), "p": random.uniform(0.55, 0.7, 30)})
    model = fit(counted, "p", weights="n", weight_kind="counts", test=test, l2=0.1)
    h = model.predict_proba(test)[:, 1]
    assert_allclose(model.details["test"]["log_loss"], -np.mean(test.p * np.log(h) + (1 - test.p) * np.log(1 - h)))
