import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxlogreg.sklearn import LogisticRegression
from tests.helpers import problem


@pytest.mark.slow
def test_check_estimator():
    results = check_estimator(LogisticRegression(), on_fail=None, on_skip=None)
    assert not {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        (2, {"C": 0.1}),
        (3, {"C": 3, "class_weight": "balanced"}),
        (3, {"C": np.inf}),
        (2, {"C": 0.1, "l1_ratio": 1.0}),
        (3, {"C": 0.2, "l1_ratio": 0.5, "class_weight": {0: 2}}),
        (2, {"fit_intercept": False, "class_weight": "balanced"}),
    ],
)
def test_coefficients_match_at_the_same_C(classes, keys):
    (X, y), weights = problem(classes=classes), np.arange(200) % 3 + 1
    theirs = linear_model.LogisticRegression(solver="saga", tol=1e-11, max_iter=10**5, random_state=0, **keys)
    ours, theirs = LogisticRegression(**keys).fit(X, y, weights), theirs.fit(X, y, weights)
    np.testing.assert_allclose(np.c_[ours.coef_, ours.intercept_], np.c_[theirs.coef_, theirs.intercept_], atol=1e-6)


def test_in_a_pipeline_and_a_grid_search():
    def search(estimator):
        grid = {"logisticregression__C": [1e-3, 1]}
        return GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss").fit(*problem())

    assert search(LogisticRegression()).best_score_ == pytest.approx(
        search(linear_model.LogisticRegression(tol=1e-10)).best_score_
    )


@pytest.mark.parametrize("dtype", ["uint8", "bool"])
def test_no_intercept_on_a_sparse_matrix_that_cannot_be_negated(dtype):
    X, y = problem()
    counts, theirs = (
        sparse.csr_array((X > 0).astype(dtype)),
        linear_model.LogisticRegression(fit_intercept=False, tol=1e-10),
    )
    ours = LogisticRegression(**theirs.get_params()).fit(counts, y)
    np.testing.assert_allclose(ours.coef_, theirs.fit(counts, y).coef_, atol=1e-6)


@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_of_no_weight_keeps_its_column(classes):
    X, y = problem(classes=classes)
    ours = LogisticRegression().fit(X, y, y != 1)
    theirs = linear_model.LogisticRegression(tol=1e-12, max_iter=10_000).fit(X, y, y != 1)
    assert ours.classes_.tolist() == list(range(classes))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_errors_name_only_its_own_remedies():
    X, _ = problem()
    with pytest.raises(ValueError, match=r"separation.*smaller C\.$") as raised:
        LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    assert "firth" not in str(raised.value)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("keys", [{}, {"C": 0.1}, {"alpha": 10.0}, {"alpha": 0.0}])
def test_the_parameters_of_any_release_are_taken(keys):
    X, y = problem()
    as_C = {"C": 1 / keys["alpha"] if keys["alpha"] else np.inf} if "alpha" in keys else keys
    has_alpha = "alpha" in linear_model.LogisticRegression().get_params()
    theirs = linear_model.LogisticRegression(tol=1e-10, **(keys if has_alpha else as_C)).fit(X, y)
    for ours in (LogisticRegression(**theirs.get_params()), LogisticRegression(**{"C": "deprecated"} | keys)):
        np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.coef_, atol=1e-6)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=2, C=2).fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, jnp.asarray])
def test_bfloat16_rows_are_read_as_their_values(form):
    X, y = problem()
    rows = form(X.astype(jnp.bfloat16))
    theirs = linear_model.LogisticRegression(tol=1e-10).fit(wide := np.asarray(rows, float), y)
    np.testing.assert_allclose(
        LogisticRegression().fit(rows, y).predict_proba(rows), theirs.predict_proba(wide), atol=1e-6
    )
