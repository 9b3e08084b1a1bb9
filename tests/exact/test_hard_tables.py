"""Tables on which solvers are known to be silently wrong."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from jaxlogreg import InputError, SeparationError, bootstrap, fit, path
from jaxlogreg.sklearn import LogisticRegression
from tests.helpers import ROUTES, optimality, problem, take_route, terms

X, y = problem(300)
PLAIN = sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-14)


@pytest.fixture(autouse=True, params=ROUTES)
def route(request, monkeypatch):
    """These tables are small, but must be fitted as well on every route that the plan can choose."""
    take_route(monkeypatch, request.param)
    return request.param


def errors(model):
    return np.asarray(model.summary()["std_error"])


@pytest.mark.slow
@pytest.mark.parametrize("size", [1e4, 1e8, 1e13])
@pytest.mark.parametrize("direction", [[1, 0, 0], [1, 1, 0], [1, -2, 3]])
def test_a_huge_outlier_on_its_own_side_changes_nothing(size, direction):
    model = fit(np.r_[X, [size * np.array(direction)]], np.r_[y, PLAIN.params[1:] @ direction > 0])
    assert_allclose(terms(model), PLAIN.params, rtol=1e-7)
    assert_allclose(errors(model), PLAIN.bse, rtol=1e-5)


def test_a_huge_outlier_on_the_wrong_side_pins_its_coefficient():
    model = fit(np.r_[X, [[1e9, 0, 0]]], np.r_[y, PLAIN.params[1] < 0])
    assert abs(model.coef[0]) < 1e-7
    assert_allclose(model.coef[1:], sm.Logit(y, sm.add_constant(X[:, 1:])).fit(disp=0).params[1:], rtol=1e-5)


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_timestamps_and_mixed_scales(scale):
    units = np.array([1e3, 1e-6, 1e9])
    model = fit(X * units + [1.7e9, 0, 0], y, scale=scale)
    assert_allclose(model.coef * units, PLAIN.params[1:], rtol=1e-8)
    assert_allclose(errors(model)[1:] * units, PLAIN.bse[1:], rtol=1e-8)


def with_a_timestamp(rows):
    X, y = problem(rows, 8, classes=3)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    return X, y


def assert_optimal_beside_a_timestamp(X, y, coef, intercept, l2):
    """On the standardised timestamp, where the ridge's slope is 1e14 times as small."""
    units, origin = np.r_[1e7, np.ones(7)], np.r_[1.7e9, np.zeros(7)]
    assert optimality((X - origin) / units, y, coef * units, intercept + coef @ origin, l2=l2 / units**2) < 2e-9


@pytest.mark.slow
def test_three_classes_and_a_ridge_beside_an_unscaled_timestamp(route):
    X, y = with_a_timestamp(300)
    found = path(X, y, l2=np.geomspace(1, 1e-6, 50 if route == "newton" else 5), scale="none")
    for coef, intercept, l2 in zip(found.coef, found.intercept, found.l2, strict=True):
        assert_optimal_beside_a_timestamp(X, y, coef, intercept, l2)
    if route == "newton":  # this size takes another route by itself
        X, y = with_a_timestamp(50_000)
        model = LogisticRegression().fit(X, y)
        assert_optimal_beside_a_timestamp(X, y, model.coef_, model.intercept_, 1 / len(y))


def test_nearly_collinear_columns_are_fitted():
    mixing = np.array([[1, 1, 0], [0, 1e-6, 0], [0, 0, 1]])
    model, back = fit(X @ mixing, y), np.linalg.inv(mixing)
    assert_allclose(model.coef, back @ PLAIN.params[1:], rtol=1e-7)
    assert_allclose(errors(model)[1:] ** 2, np.diag(back @ PLAIN.cov_params()[1:, 1:] @ back.T), rtol=1e-6)


@pytest.mark.parametrize("extra", [np.full(300, 3.7), X[:, 0], 2 - X[:, 0] + 3 * X[:, 2]])
def test_the_later_of_collinear_terms_is_dropped_and_named(extra):
    model = fit(np.c_[X, extra], y)
    assert model.dropped_terms == fit(np.c_[X, extra], y, firth=True).dropped_terms == ["x4"]
    assert_allclose(terms(model), np.r_[PLAIN.params, 0], rtol=1e-8)
    assert "'x4'" in repr(model)


@pytest.mark.slow
@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-7])
def test_barely_overlapping_classes_are_not_separated(overlap):
    x = np.r_[-np.arange(1, 21), overlap, -overlap, np.arange(1, 41)]
    y = np.arange(len(x)) > 20
    model = fit(x[:, None] + 5, y)
    # The point at +overlap pulls the slope down as hard as those at ±1 push it up.
    assert model.coef[0] == pytest.approx(np.log(2 / overlap), rel=0.02)


@pytest.mark.slow
def test_quasi_separation_names_only_its_terms_and_the_remedies():
    rare = np.isin(np.arange(300), np.flatnonzero(y)[:2])
    for column in (rare, ~rare):
        with pytest.raises(SeparationError, match=r"separation of the classes by 'x4'\. .*--firth.*--l2"):
            fit(np.c_[X, column], y)


@given(st.integers(0, 10_000), st.integers(6, 30), st.booleans())
@pytest.mark.slow
def test_separation_is_decided_as_a_full_linear_program_decides_it(seed, rows, whole_numbers):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 3))
    X, y = np.rint(X) if whole_numbers else X, np.r_[0, 1, 2 * X[2:, 0] + random.logistic(size=rows - 2) > 0]
    signed = np.c_[np.ones(rows), X] * (2 * y[:, None] - 1)
    if linprog(-signed.sum(0), -signed, np.zeros(rows), bounds=(-1, 1)).fun < -1e-7:
        with pytest.raises(SeparationError):
            fit(X, y)
    else:
        assert fit(X, y).residual < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 1e6])
def test_firth_is_not_caught_by_the_minimum_that_an_outlier_makes(size):
    model = fit(np.r_[X, [[size, 0, 0]]], np.r_[y, PLAIN.params[1] > 0], firth=True)
    assert_allclose(terms(model), terms(fit(X, y, firth=True)), rtol=1e-6)


def test_a_column_that_varies_only_by_rounding_is_constant():
    ones = np.random.default_rng(0).dirichlet(np.ones(5), 300).sum(1)
    assert np.ptp(ones) and fit(np.c_[X, ones], y).dropped_terms == ["x4"]
    assert abs(fit(np.c_[X, ones], y, l2=0.01).coef[3]) < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [{"l2": 0.01}, {"l1": 0.01}])
def test_penalised_fits_beside_huge_rows(penalty):
    keys = {name: strength * 300 / 301 for name, strength in penalty.items()} | {"scale": "none"}
    plain = fit(X, y, scale="none", **penalty)
    for row in ([1e15, 0, 0], [1e12] * 3):
        model = fit(np.r_[X, [row]], np.r_[y, plain.coef @ row > 0], **keys)
        assert_allclose(terms(model), terms(plain), atol=1e-7)
    ignored = fit(np.r_[X, [[1e15] * 3]], np.r_[y, 0], weights=np.r_[np.ones(300), 0], **penalty)
    assert_allclose(terms(ignored), terms(fit(X, y, **penalty)), atol=1e-7)
    # Rows of 99999999 in both classes force the coefficients to sum to almost 0, as milder ones nearly do.
    huge, mild = (fit(np.r_[X, np.full((3, 3), size)], np.r_[y, 0, 1, 1], **keys) for size in (99999999, 1e5))
    assert_allclose(terms(huge), terms(mild), atol=1e-4)


@pytest.mark.slow
def test_one_separated_class_of_three_and_one_class():
    with pytest.raises(SeparationError, match="x2"):
        fit(X, np.where(X[:, 1] > 1, 2, y))
    with pytest.raises(InputError, match="one class"):
        fit(X, np.ones(300))


@pytest.mark.parametrize("route", ["large"], indirect=True)
def test_a_weak_lasso_on_rescaled_copies_of_columns_takes_few_passes():
    X, y = problem(500, 300)
    X[:, 20:40] = X[:, :20]
    X *= 10 ** np.random.default_rng(0).uniform(-3, 3, 300)
    model = fit(X, y, l1=1e-6, scale="none")
    assert optimality(X, y, model.coef, model.intercept, l1=1e-6) < 1e-9 and model.details["passes"] < 15


@pytest.mark.slow
@given(st.tuples(*[st.integers(1, 1000)] * 3), st.integers(3, 11))
def test_a_table_of_very_rare_events_has_its_odds_ratio(counts, decades):
    exposed_cases, exposed_others, cases = counts
    model = fit([[1], [1], [0], [0]], [1, 0, 1, 0], weights=[*counts, 10**decades])
    assert model.coef[0] == pytest.approx(np.log(exposed_cases / exposed_others * 10**decades / cases), abs=1e-7)


@pytest.mark.parametrize("route", ["large", "on the host"], indirect=True)
@pytest.mark.slow
def test_replicates_come_back_from_overshooting_a_rare_level_beside_collinear_columns():
    X, y = problem(20_000, 30)
    X = X[:, :1] + 1e-3 * X
    X[:, 5], y[:4] = np.arange(len(y)) < 4, [0, 1, 1, 0]
    drawn = [np.random.default_rng([0, replicate]).integers(len(y), size=len(y)) for replicate in range(40)]
    has_both_classes = [set(y[rows[rows < 4]]) == {0, 1} for rows in drawn]
    result = bootstrap(X, y, replicates=40)
    assert (~result.failed).tolist() == has_both_classes
    for at in np.flatnonzero(has_both_classes):
        assert optimality(X[drawn[at]], y[drawn[at]], result.coef[at], result.intercept[at]) < 1e-9
