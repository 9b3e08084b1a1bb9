"""core.solve against statsmodels, the conditions of optimality, and tables that have no answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer

from jaxlogreg import InputError, core, fit
from jaxlogreg.core import plan
from jaxlogreg.core.matrix import BlockRows
from tests.helpers import optimality, problem, terms

X, y = problem(120, 4)
PLAIN = sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-14).params
PRECISIONS = pytest.mark.parametrize(("dtype", "accuracy"), [("float32", 1e-4), ("float64", 1e-9)])


def as_numpy(solution):
    return [np.asarray(part, float) for part in solution.params]


@PRECISIONS
def test_weights_an_offset_and_soft_labels_match_statsmodels(dtype, accuracy):
    random = np.random.default_rng(0)
    soft, weights, offset = 0.8 * y + 0.2 * random.random(120), random.random(120), random.normal(20, 1, 120)
    theirs = sm.GLM(soft, sm.add_constant(X), sm.families.Binomial(), offset=offset, var_weights=weights).fit(tol=1e-14)
    solution = core.solve(X.astype(dtype), soft, weights=weights, offset=offset)
    assert solution.converged and solution.residual < accuracy and solution.params.coef.dtype == dtype
    assert_allclose(terms(solution.params), theirs.params, rtol=accuracy, atol=accuracy)


@PRECISIONS
@pytest.mark.parametrize("classes", [2, 4])
@given(seed=st.integers(0, 10_000), l1=st.sampled_from([0, 1e-4, 0.03, 1]), l2=st.sampled_from([0, 1e-5, 0.1]))
@pytest.mark.slow
def test_any_penalty_for_each_column_reaches_its_optimum(dtype, accuracy, classes, seed, l1, l2):
    X, y = problem(300, 6, classes, seed)
    l1, l2 = np.random.default_rng(seed).integers(3, size=(2, 6)) * [[l1], [l2]]
    solution = core.solve(X.astype(dtype), y, l1, l2, classes=classes)
    assert solution.converged and optimality(X, y, *as_numpy(solution), l1, l2) < accuracy / 10


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0, 0.01), (0.002, 0), (0.02, 0.01)])
def test_the_parameters_are_those_of_fit(classes, l1, l2):
    X, y = problem(300, 6, classes)
    solution = core.solve(X, y, np.full(6, l1, float), np.full(6, l2, float), classes=classes)
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        model = fit(X, y, l1=l1, l2=l2, scale="none")
    for ours, theirs in zip(solution.params, model.params, strict=True):
        assert_allclose(ours, theirs, atol=1e-7)
    assert np.array_equal(solution.params.coef == 0, model.coef == 0)


@pytest.mark.slow
def test_one_hot_labels_and_many_blocks_change_nothing(monkeypatch):
    X, y = problem(301, 3, 3)
    whole = core.solve(X, y, classes=3)
    monkeypatch.setattr(plan, "block_rows", lambda shape, device: BlockRows(50, 50))
    assert_allclose(core.solve(X, np.eye(3, dtype=bool)[y], classes=3).params.coef, whole.params.coef, atol=1e-12)


@pytest.mark.slow
@PRECISIONS
def test_a_lasso_with_more_columns_than_rows(dtype, accuracy):
    X, y = problem(30, 90)
    solution = core.solve(X.astype(dtype), y, l1=1e-3)
    assert optimality(X, y, *as_numpy(solution), l1=1e-3) < accuracy / 10
    assert np.count_nonzero(solution.params.coef) < 30


@pytest.mark.slow
@PRECISIONS
def test_real_columns_of_wildly_different_scales(dtype, accuracy):
    X, y = load_breast_cancer(return_X_y=True)
    solution = core.solve(X.astype(dtype), y, l2=1e-3)
    assert optimality(X, y, *as_numpy(solution), l2=1e-3) < 10 * accuracy


def with_last_row(row, label):
    return np.r_[X[:-1], [row]], np.r_[y[:-1], label]


def test_timestamps_near_collinearity_and_outliers_are_fitted():
    units, mixing = np.array([1e3, 1e-6, 1e9, 1]), np.eye(4) + np.diag([1, 0, 0], 1) - np.diag([0, 1 - 1e-5, 0, 0])
    assert_allclose(core.solve(X * units + [1.7e9, 0, 0, 0], y).params.coef * units, PLAIN[1:], rtol=1e-8)
    assert_allclose(mixing @ core.solve(X @ mixing, y).params.coef, PLAIN[1:], rtol=1e-7)
    rest = sm.Logit(y[:-1], sm.add_constant(X[:-1])).fit(disp=0, tol=1e-14).params
    for row in ([1e4, 0, 0, 0], [1e13, 0, 0, 0], [1e8, -2e8, 3e8, 0]):
        assert_allclose(terms(core.solve(*with_last_row(row, rest[1:] @ row > 0)).params), rest, rtol=1e-7)


@pytest.mark.slow
@PRECISIONS
def test_an_offset_that_rules_a_class_out_for_some_rows(dtype, accuracy):
    is_masked = (y == 0) & (np.arange(120) % 3 == 0)
    rest = sm.Logit(y[~is_masked], sm.add_constant(X[~is_masked])).fit(disp=0, tol=1e-14).params
    assert_allclose(terms(core.solve(X.astype(dtype), y, offset=-1e9 * is_masked).params), rest, rtol=accuracy)
    three = problem(120, 4, 3)[1]
    rival = np.eye(3)[(three + 1 + np.arange(120) % 2) % 3]  # every row lacks one class
    mild, harsh = (core.solve(X.astype(dtype), three, l2=0.01, offset=-size * rival, classes=3) for size in (50, 1e9))
    assert harsh.converged
    assert_allclose(harsh.params.coef, mild.params.coef, atol=accuracy)


@pytest.mark.slow
def test_float32_refuses_a_ridge_lost_in_rounding_but_not_a_lasso_on_a_large_column():
    copies = (1000 * X[:, [0, 0, 1, 2]]).astype("float32")
    assert not core.solve(copies, y, l2=0.01).converged and core.solve(copies / 1000, y, l2=0.01).converged
    incomes, three = problem(120, 4, 3)
    assert core.solve((incomes * [1e6, 1, 1, 1]).astype("float32"), three, l1=1e-4, classes=3).converged


RARE = np.isin(np.arange(120), np.flatnonzero(y)[:2])
NO_ESTIMATE = {
    "complete separation": (X, X[:, 0] + X[:, 1] > 0),
    "a rare level": (np.c_[X[:, :3], RARE], y),
    "a rare baseline": (np.c_[X[:, :2], ~RARE & (X[:, 2] > 0), ~RARE & (X[:, 2] <= 0)], y),
    "one class": (X, np.ones(120)),
    "a constant": (np.c_[X[:, :3], np.full(120, 0.1)], y),
    "a copy": (np.c_[X[:, :3], X[:, 0]], y),
    "a combination": (np.c_[X[:, :3], 2 - X[:, 0] + 0.3 * X[:, 2]], y),
    "labels of ±1": (X, 2 * y - 1),
    "a gap": with_last_row([np.nan, 0, 0, 0], 1),
    "an infinite value": with_last_row([np.inf, 0, 0, 0], 1),
}


@pytest.mark.slow
@PRECISIONS
def test_tables_with_no_estimate_are_nan_and_harm_no_other_fit(dtype, accuracy):
    tables, labels = map(np.array, zip((X, y), *NO_ESTIMATE.values(), strict=True))
    solutions = jax.jit(jax.vmap(core.solve))(tables.astype(dtype), labels)
    assert dict(zip(NO_ESTIMATE, solutions.converged[1:].tolist(), strict=True)) == dict.fromkeys(NO_ESTIMATE, False)
    assert np.isnan(solutions.params.coef[1:]).all() and np.isnan(solutions.params.intercept[1:]).all()
    assert_allclose(solutions.params.coef[0], PLAIN[1:], rtol=accuracy)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_penalty_rescues_only_its_own_columns(penalty):
    def converges(name, strengths):
        return core.solve(*NO_ESTIMATE[name], **{penalty: 1e-3 * np.array(strengths)}).converged

    assert converges("a rare level", [0, 0, 0, 1]) and not converges("a rare level", [1, 1, 1, 0])
    assert converges("a copy", [1, 0, 0, 1]) and not converges("a copy", [0, 1, 1, 0])
    assert converges("complete separation", [1, 1, 1, 1]) and not converges("one class", [1, 1, 1, 1])


@pytest.mark.slow
def test_senseless_values_and_too_few_steps_give_no_answer():
    weightings = np.array([np.ones(120), -np.ones(120), np.zeros(120), np.r_[-1, np.ones(119)], y])
    assert jax.vmap(lambda each: core.solve(X, y, weights=each).converged)(weightings).tolist() == [True] + [False] * 4
    assert not core.solve(X, y, l2=-1e-3).converged and not core.solve(X, y, max_steps=2).converged
    three = problem(120, 4, 3)[1]
    labels = np.array([three, three + 1, three / 2, three % 2])
    assert jax.vmap(lambda y: core.solve(X, y, l2=0.1, classes=3).converged)(labels).tolist() == [True] + [False] * 3


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_separation_is_decided_as_a_linear_program_decides_it(dtype):
    random = np.random.default_rng(0)
    tables = random.standard_normal((300, 14, 3))
    tables[::2] = np.rint(tables[::2])
    labels = 2 * tables[..., 0] + random.logistic(size=(300, 14)) > 0

    def has_estimate(X, y):
        signed = np.c_[np.ones(14), X] * (2 * y[:, None] - 1)
        gain = -optimize.linprog(-signed.sum(0), -signed, np.zeros(14), bounds=(-1, 1)).fun
        return gain < 1e-7 and np.linalg.matrix_rank(signed) == 4

    expected = list(map(has_estimate, tables, labels))
    assert jax.vmap(core.solve)(tables.astype(dtype), labels).converged.tolist() == expected
    assert 100 < sum(expected) < 200


@pytest.mark.slow
def test_nested_maps_agree_with_single_fits_on_a_cpu_and_lower_for_a_gpu():
    strengths, weightings = jnp.array([0.01, 0.1]), np.random.default_rng(0).random((3, 120))

    def coef(l1, weights):
        return core.solve(X, y, l1=l1, weights=weights).params.coef

    nested = jax.jit(lambda all_l1: jax.lax.map(lambda each: jax.vmap(coef, (0, None))(all_l1, each), weightings))
    assert_allclose(nested(strengths)[2, 1], coef(strengths[1], weightings[2]), atol=1e-13)
    assert "callback" not in nested.trace(strengths).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: core.solve(X[:, 0], y), r"X\[:, None\]"),
        (lambda: core.solve(X, y[:, None]), r"y has the shape \(120, 1\).*must be \(120,\)"),
        (lambda: core.solve(X, y, l2=np.ones(5)), r"l2 has the shape \(5,\)"),
        (lambda: core.solve(X, y, offset=np.ones(120), classes=3), r"must be \(120, 3\)"),
        (lambda: core.solve(sparse.csr_array(X), y), "jaxlogreg.fit"),
        (lambda: core.solve(X.astype("float16"), y), "float32 or float64"),
        (lambda: jax.jit(core.solve)(X, y, classes=3), "static_argnames"),
    ],
)
def test_wrong_shapes_are_refused_with_a_remedy(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_float32_refuses_a_timestamp_whose_intercept_would_lose_the_logits():
    stamped = X * [1e3, 1, 1, 1] + [1.7e9, 0, 0, 0]
    assert core.solve(stamped, y).converged and not core.solve(stamped.astype("float32"), y).converged


@PRECISIONS
@pytest.mark.parametrize(("rows", "columns", "classes"), [(200, 60, 30), (25, 120, 5), (60, 130, 20)])
@pytest.mark.slow
def test_many_coefficients_and_few_rows_reach_the_optimum(dtype, accuracy, rows, columns, classes):
    X, y = problem(rows, columns)[0] / columns**0.5, np.arange(rows) % classes
    solve = jax.jit(lambda y, l2: core.solve(X.astype(dtype), y, l2=l2, classes=classes))
    solution = solve(y, 1e-3)
    assert solution.converged and optimality(X, y, *as_numpy(solution), l2=1e-3) < accuracy / 100
    assert not solve(y, 0.0).converged and not solve(y % (classes - 1), 1e-3).converged


@pytest.mark.slow
def test_a_lasso_with_more_coefficients_than_a_hessian_allows(monkeypatch):
    for_the_core = plan.for_the_core
    monkeypatch.setattr(plan, "for_the_core", lambda shape, *rest: for_the_core(shape._replace(outputs=1000), *rest))
    X, y = problem(150, 41, 4)
    solution = core.solve(X, y, l1=0.01, l2=0.01, classes=4)
    assert optimality(X, y, *as_numpy(solution), 0.01, 0.01) < 1e-10 and (solution.params.coef == 0).any()


@pytest.mark.slow
def test_a_probe_of_77_classes_plans_little_memory():
    def loss(X, y):
        return jnp.sum(core.solve(X, y, l2=1e-3, classes=77).params.coef ** 2)

    shapes = jax.ShapeDtypeStruct((616, 384), "float32"), jax.ShapeDtypeStruct((616,), "int32")
    assert jax.jit(jax.grad(loss)).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 0.1e9


@pytest.mark.slow
@pytest.mark.parametrize("l2", [1e-6, 1e-8, 1e-13])
def test_float32_under_a_weak_ridge_is_right_or_says_that_it_has_not_converged(l2):
    X, y = problem(300, 100, 12)
    rough, exact = (
        core.solve(X.astype("float32").astype(dtype), y, l2=l2, classes=12) for dtype in ("float32", "float64")
    )
    assert l2 < 1e-6 or (rough.converged and exact.converged)
    if rough.converged:
        assert_allclose(rough.params.coef, exact.params.coef, atol=1e-3 * np.abs(exact.params.coef).max())
