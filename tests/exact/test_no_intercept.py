"""fit_intercept = false, in both engines and the core, against peers that have the same option."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxlogreg
from jaxlogreg import core
from tests.helpers import ALL_ROWS, ROUTES, problem, take_route

NONE = {"fit_intercept": False}
X, y = problem(150, 4)
X = X + 1  # so that an intercept, or a centre, would show


def violation(rows, labels, coef, l1=0.0, l2=0.0):
    z = rows @ coef.T
    errors = expit(z) - labels if z.ndim == 1 else softmax(z, 1) - np.eye(z.shape[1])[labels]
    gradient = errors.T @ rows / len(labels) + l2 * coef
    return np.abs(np.where(coef != 0, gradient + l1 * np.sign(coef), gradient - np.clip(gradient, -l1, l1))).max()


@pytest.mark.slow
@pytest.mark.parametrize("route", [*ROUTES, "sparse"])
@pytest.mark.parametrize(
    ("classes", "penalty"), [(2, {}), (3, {}), (3, {"l2": 0.01}), (2, {"l1": 0.03}), (3, {"l1": 0.02})]
)
def test_each_route_reaches_the_optimum_without_an_intercept(route, classes, penalty, monkeypatch):
    take_route(monkeypatch, "newton" if route == "sparse" else route)
    labels = problem(150, 4, classes)[1]
    model = jaxlogreg.fit(sparse.csr_array(X) if route == "sparse" else X, labels, scale="none", **penalty, **NONE)
    assert not np.any(model.intercept) and violation(X, labels, model.coef, **penalty) < 1e-8


@pytest.mark.parametrize("classes", [2, 3])
def test_errors_and_the_likelihood_are_those_of_statsmodels_and_the_saved_model_has_no_intercept(classes):
    labels = problem(150, 4, classes)[1]
    theirs = (sm.Logit if classes == 2 else sm.MNLogit)(labels, X).fit(disp=False)
    model = jaxlogreg.load(jaxlogreg.fit(X, labels, **NONE).save("run"))
    table = model.summary()
    assert "intercept" not in table["term"].to_pylist() and model.covariance.shape == theirs.cov_params().shape
    assert_allclose([table["coefficient"], table["std_error"]], [theirs.params.T.ravel(), theirs.bse.T.ravel()], 1e-6)
    assert model.details["aic"] == pytest.approx(2 * theirs.params.size - 2 * theirs.llf)
    test = model.details["likelihood_ratio"]
    assert (test["statistic"], test["df"]) == pytest.approx(
        (2 * (theirs.llf + 150 * np.log(classes)), theirs.params.size)
    )


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"firth": True}, {"groups": np.arange(150) // 5}, {"class_weight": "balanced"}])
@pytest.mark.parametrize("near", [1, 1e-5])
def test_a_column_of_ones_is_the_intercept_in_every_kind_of_inference(keys, near):
    rows = np.c_[X[:, :3], X[:, 2] + near * X[:, 3]]
    plain = jaxlogreg.fit(rows, y, **keys).summary()
    own = jaxlogreg.fit(np.c_[np.ones(150), rows], y, **keys, **NONE).summary()
    for name in ("coefficient", "std_error", "p", "lower"):
        assert_allclose(own[name], plain[name], 1e-3)


def test_separation_and_collinearity_are_judged_without_the_intercept():
    column, labels = np.arange(1.0, 21)[:, None], np.arange(20) > 9
    assert violation(column, labels, jaxlogreg.fit(column, labels, **NONE).coef) < 1e-9
    with pytest.raises(jaxlogreg.SeparationError):
        jaxlogreg.fit(column - 10.5, labels, **NONE)
    assert jaxlogreg.fit(np.c_[X, X[:, 0] + 1, 2 * X[:, 1]], y, **NONE).dropped_terms == ["x6"]


def test_standard_scaling_divides_but_does_not_centre():
    coef = jaxlogreg.cross_validate(X, y, l2=[0.05], **NONE).best.coef
    assert violation(X / X.std(0), y, coef * X.std(0), l2=0.05) < 1e-8
    path = jaxlogreg.path(X, y, l1="auto", **NONE)
    assert not path.coef[0].any() and path.coef[1].any() and not path.intercept.any()


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_a_sweep_descends_to_the_minimum_without_an_intercept(classes):
    labels, keys = problem(150, 4, classes)[1], {"batch_size": "full", "epochs": 400, "scale": "none", "init": "normal"}
    result = jaxlogreg.sweep(
        X, labels, optimizer=["sgd", "noisy_sgd"], learning_rate=0.3, l2=0.1, **keys, **ALL_ROWS, **NONE
    )
    theirs = LogisticRegression(C=1 / 15, tol=1e-12, **NONE).fit(X, labels)
    least = log_loss(labels, theirs.predict_proba(X)) + 0.05 * np.sum(theirs.coef_**2)
    assert_allclose(result.gaps["optimum"], least, 1e-8)
    assert not result.intercept.any() and result.statuses[0] == "converged"
    assert result.curves.to_pandas().query("trial == 0").gradient_norm.iloc[-1] < 1e-4
    assert_allclose(
        jaxlogreg.sklearn.LogisticRegression(C=1 / 15, **NONE).fit(X, labels).coef_, theirs.coef_, atol=1e-6
    )


@pytest.mark.parametrize(("classes", "columns", "l1"), [(2, 4, 0), (3, 4, 0.02), (2, 4, 9.0), (3, 400, 0)])
@jax.enable_x64(True)
@pytest.mark.slow
def test_the_core_solves_and_differentiates_without_an_intercept(classes, columns, l1):
    rows, labels = problem(60, columns, classes)

    def solved(l2):
        return core.solve(rows + 1, labels, l1=l1, l2=l2, classes=classes, **NONE).params

    assert not np.any(solved(0.1).intercept) and violation(rows + 1, labels, np.array(solved(0.1).coef), l1, 0.1) < 1e-9
    change = jax.jvp(solved, (0.1,), (1.0,))[1]
    assert_allclose(change.coef, (solved(0.1 + 1e-5).coef - solved(0.1 - 1e-5).coef) / 2e-5, atol=1e-6)
    assert not np.any(change.intercept)


def test_the_core_trains_without_an_intercept():
    params = core.train(jnp.asarray(X), y, optax.adam(0.05), steps=600, l2=0.1, **NONE).params
    assert params.intercept == 0 and violation(X, y, np.array(params.coef), l2=0.1) < 1e-4
