"""A result stays right whatever the caller does to their arrays, and can be copied and pickled."""

import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jaxlogreg
from jaxlogreg.data.checksum import InputChecksum
from jaxlogreg.errors import InputError
from tests.helpers import problem

VERBS = {
    "fit": lambda X, y, **more: jaxlogreg.fit(X, y, **more),
    "path": lambda X, y, **more: jaxlogreg.path(X, y, l2=[1, 0.1], **more),
    "cross_validate": lambda X, y, **more: jaxlogreg.cross_validate(X, y, l2=[1, 0.1], **more),
    "bootstrap": lambda X, y, **more: jaxlogreg.bootstrap(X, y, replicates=8, **more),
    "sweep": lambda X, y, **more: jaxlogreg.sweep(X, y, learning_rate=[0.01, 0.1], optimizer="sgd", epochs=3, **more),
}


def through_joblib(result):
    joblib.dump(result, "result.joblib")
    return joblib.load("result.joblib")


def through_pickle(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("rows", [200, 12_000])
def test_a_sweeps_tables_never_read_the_matrix_again_and_its_figures_refuse_a_changed_one(form, rows):
    X, y = problem(rows)
    X = form(X)
    result, expected = VERBS["sweep"](X, y), VERBS["sweep"](copy.deepcopy(X), y)
    values = X.data if sparse.issparse(X) else X
    values *= -1
    assert repr(result) == repr(expected) and repr(result.best) == repr(expected.best)
    for name in ("trials", "gaps", "curves", "history"):
        assert getattr(result, name).equals(getattr(expected, name))
    for action in (result.plot, lambda: pickle.dumps(result)):
        with pytest.raises(InputError, match="X has changed"):
            action()


@pytest.mark.parametrize("verb", ["fit", "cross_validate", "bootstrap"])
def test_an_exact_result_keeps_its_answer_but_draws_no_figure_from_a_changed_matrix(verb):
    X, y = problem()
    result = VERBS[verb](X, y)
    before = repr(result)
    X[[0, 1]] = X[[1, 0]]
    assert repr(result) == before
    assert "X has changed" in result._repr_html_()
    for action in (result.plot, lambda: result.save("folder")):
        with pytest.raises(InputError, match="X has changed"):
            action()
    assert not Path("folder").exists()


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
def test_a_huge_value_hides_no_change_to_its_column(form):
    X, _ = problem()
    X[0, 0] = 1e30
    checksum = InputChecksum.of(X := form(X))
    X[1, 0] += 1
    with pytest.raises(InputError), checksum.intact():
        pass


def test_the_other_arrays_may_be_changed_freely():
    X, y = problem()
    arrays = {"weights": np.arange(len(y)) % 3 + 1.0, "offset": X[:, 0] / 2, "groups": np.arange(len(y)) // 2}
    expected, result = (VERBS["sweep"](X, y, **arrays) for _ in range(2))
    text = repr(expected)
    for values in (y, *arrays.values()):
        values[:] = values[::-1].copy()
    assert repr(result) == text


@given(st.integers(1, 9000), st.integers(1, 4), st.sampled_from(["f8", "f4", "i2", "?"]), st.randoms())
def test_a_change_to_any_one_value_is_noticed(rows, columns, dtype, random):
    X = np.random.default_rng(rows).integers(2, size=(rows, columns)).astype(dtype)
    checksum, place = InputChecksum.of(X), (random.randrange(rows), random.randrange(columns))
    with checksum.intact():
        X[place] = not X[place]
    with pytest.raises(InputError), checksum.intact():
        pass


@pytest.mark.parametrize("verb", VERBS)
def test_results_survive_pickle_copy_and_joblib(verb):
    X, y = problem()
    result = VERBS[verb](X, y)
    ways = [through_pickle, through_joblib, copy.copy, copy.deepcopy]
    unread = [way(result) for way in ways]
    text = repr(result)
    for twin in unread + [way(result) for way in ways]:
        assert repr(twin) == text
        np.testing.assert_array_equal(twin.coef, result.coef)
        assert twin.figures


def test_a_pickled_sweep_has_rows_of_its_own():
    X, y = problem()
    text, twin = repr(VERBS["sweep"](X, y)), through_pickle(VERBS["sweep"](X, y))
    X[:] = 0
    assert repr(twin) == text


def test_a_pickled_model_holds_no_training_rows():
    X, y = problem()
    model = jaxlogreg.fit(X, y)
    assert X[7].tobytes() not in pickle.dumps(model)
    np.testing.assert_array_equal(through_pickle(model).predict_proba(X), model.predict_proba(X))


def test_a_run_can_be_pickled():
    Path("tiny.toml").write_text('[data]\nsource = "two_clusters"\n[train]\nepochs = 3\noptimizer = "sgd"')
    result = jaxlogreg.run("tiny.toml")
    assert repr(through_pickle(result)) == repr(copy.copy(result)) == repr(result)
