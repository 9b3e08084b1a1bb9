"""Exact fits against statsmodels, scikit-learn and the conditions of optimality."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import jaxlogreg
from jaxlogreg import fit
from jaxlogreg.core import plan
from jaxlogreg.core.conjugate_gradients import ConjugateGradients
from jaxlogreg.core.lbfgs import Lbfgs
from jaxlogreg.core.objective import Objective
from jaxlogreg.exact import active_set, working_set
from tests.helpers import ROUTES, optimality, problem, take_route, terms

seeds = st.integers(0, 10_000)


def test_inference_matches_statsmodels():
    data = sm.datasets.spector.load_pandas()
    model, theirs = fit(data.exog, data.endog), sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=0)
    table, details = model.summary().to_pandas(), model.details
    expected = np.c_[
        theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(), np.exp(theirs.params)
    ]
    assert_allclose(table.iloc[:, 1:], np.c_[expected, np.exp(theirs.conf_int())], rtol=1e-8)
    assert_allclose([details["log_likelihood"], details["aic"]], [theirs.llf, theirs.aic])
    assert_allclose(list(details["likelihood_ratio"].values()), [theirs.llr, 3, theirs.llr_pvalue], rtol=1e-6)
    assert model.residual < 1e-10


def test_many_classes_match_statsmodels():
    data = sm.datasets.anes96.load_pandas()
    model, theirs = fit(data.exog, data.endog), sm.MNLogit(data.endog, sm.add_constant(data.exog)).fit(disp=0)
    assert_allclose(model.summary()["coefficient"], theirs.params.T.values.ravel(), rtol=1e-7)
    assert_allclose(model.summary()["std_error"], theirs.bse.T.values.ravel(), rtol=1e-7)
    assert list(model.by_term(model.theta)) == list("123456")


@pytest.mark.parametrize("classes", [2, 4])
def test_ridge_matches_scikit_learn_on_standardised_columns(classes):
    X, y = problem(classes=classes)
    model = fit(X * [1e-6, 1, 1e9], y, l2=0.01, class_weight="balanced")
    theirs = LogisticRegression(C=0.5, tol=1e-12, solver="newton-cg", class_weight="balanced").fit(scale(X), y)
    assert_allclose(model.predict_proba(X * [1e-6, 1, 1e9]), theirs.predict_proba(scale(X)), atol=1e-8)
    assert "p" not in model.summary().column_names


@given(seeds, st.sampled_from([2, 3, 4]), st.sampled_from([0, 1e-4, 0.03, 1]), st.sampled_from([0, 1e-5, 0.1]))
@pytest.mark.slow
def test_any_penalty_reaches_its_optimum(seed, classes, l1, l2):
    X, y = problem(300, 6, classes, seed)
    model = fit(X, y, l1=l1, l2=l2, scale="none")
    assert optimality(X, y, model.coef, model.intercept, l1, l2) < 1e-9
    assert l1 < 1 or not model.coef.any()


@given(seeds, st.sampled_from([{}, {"l1": 0.01, "l2": 0.01}, {"firth": True}]))
@pytest.mark.slow
def test_invariance_to_row_order_column_scale_and_repeats(seed, keys):
    X, y = problem(80, seed=seed)
    random = np.random.default_rng(seed)
    counts, units = random.integers(0, 4, 80), 10.0 ** random.integers(-6, 10, 3)
    rows = random.permutation(np.repeat(np.arange(80), counts))
    weighted, repeated = fit(X, y, weights=counts, weight_kind="counts", **keys), fit(X[rows] * units, y[rows], **keys)
    for name in {"coefficient", "std_error"}.intersection(weighted.summary().column_names):
        assert_allclose(np.r_[1, units] * repeated.summary()[name], weighted.summary()[name], rtol=1e-6, atol=1e-8)


def test_firth_maximises_the_penalised_likelihood_under_separation():
    X, _ = problem(30, 2)
    rows, y = sm.add_constant(X), X[:, 0] > np.median(X[:, 0])

    def loss(point):
        h = expit(rows @ point)
        return -np.log(np.where(y, h, 1 - h)).sum() - np.linalg.slogdet(rows.T * h * (1 - h) @ rows)[1] / 2

    model, best = fit(X, y, firth=True), optimize.minimize(loss, np.zeros(3), method="Nelder-Mead", tol=1e-11)
    null = optimize.minimize_scalar(lambda intercept: loss([intercept, 0, 0]))
    assert_allclose(terms(model), best.x, rtol=1e-5)
    assert model.details["likelihood_ratio"]["statistic"] == pytest.approx(2 * (null.fun - best.fun))


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    counts = np.array([[5, 0, 2], [1, 3, 0]])
    model = fit(np.repeat([[0], [1]], 3, 0), np.tile([0, 1, 2], 2), weights=counts.ravel(), firth=True)
    assert_allclose(model.predict_proba([[0], [1]]), (counts + 0.5) / (counts + 0.5).sum(1, keepdims=True))


def test_a_subsample_that_misses_a_rare_level_of_sorted_rows_does_no_harm():
    X, y = problem(30_000, 40)
    X, y = X[np.argsort(y)], np.sort(y)
    X[:, 1] = np.isin(np.arange(len(y)), [3, 50, 29_990])
    model = fit(X, y)
    assert optimality(X, y, model.coef, model.intercept) < 1e-11


@pytest.mark.parametrize("rows", [(200, 5001, 77), (9000, 30_001, 12_345)])
@pytest.mark.usefixtures("on_a_cpu")
def test_a_new_row_count_or_strength_compiles_nothing(compilations, rows):
    fit(*problem(rows[0], 7), l2=0.1)
    fit(*problem(rows[0], 7), l1=0.1)
    compilations.clear()
    fit(*problem(rows[1], 7), l2=0.02)
    fit(*problem(rows[2], 7), l1=0.01)
    assert not compilations


@pytest.mark.parametrize("classes", [2, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("keys", [{}, {"l2": 0.01}, {"l1": 0.002}])
@pytest.mark.parametrize("route", list(ROUTES)[1:])
def test_every_route_reaches_one_answer(monkeypatch, route, classes, keys):
    (X, y), offset = problem(300, 6, classes), {"offset": np.arange(300) % 7 + 20.0} if classes == 2 else {}
    expected = fit(X, y, **keys, **offset)
    take_route(monkeypatch, route)
    assert_allclose(fit(X, y, **keys, **offset).theta, expected.theta, atol=2e-8)


@pytest.mark.slow
def test_a_fit_goes_on_while_it_makes_progress():
    X, y = problem(100, 1500)
    X = X.cumsum(1)
    model = fit(X, y, l2=1e-3, scale="none")
    assert optimality(X, y, model.coef, model.intercept, l2=1e-3) < 1e-9 and model.details["passes"] > 150


@pytest.fixture
def stalling(monkeypatch):
    """No step is ever found for a strength under 0.01."""

    def stall(step, direction, objective, state, memory):
        found, memory = step(direction, objective, state, memory)
        is_weak = objective.terms.penalty.l2[..., -1:] < 0.005
        return found._replace(step=np.where(is_weak, 0, found.step), is_exact=~is_weak), memory

    for direction in (Lbfgs, ConjugateGradients):
        monkeypatch.setattr(direction, "step", lambda *given, step=direction.step: stall(step, *given))
    take_route(monkeypatch, "many coefficients", last_resorts=())
    take_route(monkeypatch, "on the host")
    return problem(60, 30)


@pytest.mark.slow
def test_a_stalled_fit_is_no_answer(stalling):
    for verb in (fit, jaxlogreg.path, jaxlogreg.cross_validate):
        with pytest.raises(jaxlogreg.ConvergenceError, match=r"stopped making progress after \d+ passes"):
            verb(*stalling, l2=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("verb", [jaxlogreg.path, jaxlogreg.cross_validate])
def test_one_stalled_strength_does_not_discard_a_path(stalling, verb):
    with pytest.warns(jaxlogreg.DataWarning, match="no answer at 'l2 = 0.001'"):
        result = verb(*stalling, l2=[1e-3, 1.0, 0.1])
    assert result.failed.tolist() == [True, False, False] and np.isnan(result.coef[0]).all()
    assert_allclose(result.coef[1:], verb(*stalling, l2=[1.0, 0.1]).coef, atol=1e-7)
    page = (result.save("folder") / "report.html").read_text()
    assert "There is no answer at" in page and "Strengths with no answer are left out: 1." in page


@pytest.mark.parametrize("classes", [2, 5])
def test_a_lasso_path_down_to_separation_is_optimal_in_few_passes(classes):
    X, y = problem(240, 500, classes)
    X = sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < 0.1))
    path = jaxlogreg.path(X, y, l1=np.geomspace(1e-2, 1e-5, 12), scale="none")
    for coef, intercept, l1 in zip(path.coef, path.intercept, path.l1, strict=True):
        assert optimality(X, y, coef, intercept, l1) < 2e-9
    assert max(path.trials["passes"].to_pylist()) < 12


@settings(max_examples=6)
@given(seeds, st.integers(150, 260))
@pytest.mark.slow
def test_the_step_with_terms_that_keep_their_signs_minimises_the_quadratic_model(seed, rank):
    random = np.random.default_rng(seed)
    factor, l1 = random.standard_normal((rank, 220)), np.r_[0, random.uniform(0.5, 1, 219)]
    hessian, point = factor.T @ factor, random.standard_normal(220) * (random.random(220) < 0.8)
    gradient = hessian @ np.linalg.lstsq(hessian, random.normal(0, 0.2, 220) - l1 * np.sign(point))[0]
    target = point
    for _ in range(10):  # a search may be cut short, and the next round then goes on from there
        target = target + active_set.newton_step(hessian, gradient + hessian @ (target - point), target, l1)
    slope = gradient + hessian @ (target - point)
    assert np.all(np.where(target == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(target))) < 1e-7)


@pytest.mark.parametrize(("classes", "l1", "l2"), [(2, 0, 1e-3), (2, 2e-3, 0), (3, 2e-3, 1e-3), (3, 0, 1e-3)])
@pytest.mark.parametrize("most", [1000, 20])
def test_sparse_and_wide_fits_are_optimal_over_all_columns_with_no_full_matrix(monkeypatch, classes, l1, l2, most):
    X, y = problem(200, 1500, classes)
    X = sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < 0.03))
    hessian = working_set.WorkingSet._hessian

    def only_narrow(direction, weighting, theta, terms):
        assert len(terms) < 700
        return hessian(direction, weighting, theta, terms)

    monkeypatch.setattr(plan, "most_working_set", lambda rows: most)
    monkeypatch.setattr(Objective, "hessians", None)
    monkeypatch.setattr(working_set.WorkingSet, "_hessian", only_narrow)
    model = fit(X, y, l1=l1, l2=l2, scale="none", tol=1e-8)
    assert optimality(X, y, model.coef, model.intercept, l1, l2) < 1e-8
    assert (model.coef == 0).mean() > 0.8 or not l1


@pytest.mark.slow
def test_a_huge_sparse_matrix_is_never_made_dense():
    X = sparse.random_array((40_000, 400_000), density=1e-5, rng=0, format="csr")  # 128 GB if dense
    y = np.arange(40_000) % 2
    assert (fit(X, y, l2=1e-3).predict(X) == y).mean() > 0.95


@pytest.mark.parametrize("keys", [{}, {"l1": 0.01}, {"firth": True}])
def test_sparse_dense_and_mapped_input_agree(keys):
    X, y = problem(200, 5)
    X[np.abs(X) < 1] = 0
    X[:, 0] = 1.7e9 + np.arange(200) % 7
    np.save("X.npy", X)
    for other in (sparse.csc_matrix(X), np.load("X.npy", mmap_mode="r"), np.asfortranarray(X)):
        assert_allclose(fit(other, y, **keys).coef, fit(X, y, **keys).coef, rtol=1e-7)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_neighbouring_column_counts_share_their_compilations(compilations, l2):
    X, y = problem(columns=12)
    for columns in (9, 10, 11, 12):
        compilations.clear()
        model = fit(X[:, :columns], y, l2=l2, scale="none")
        assert optimality(X[:, :columns], y, model.coef, model.intercept, l2=l2) < 1e-9
        assert columns == 9 or not compilations
