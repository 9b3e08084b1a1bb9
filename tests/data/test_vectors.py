"""Embeddings as they are stored give the model of the plain array."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import jaxlogreg
from jaxlogreg import InputError
from jaxlogreg.data import encoding, table
from jaxlogreg.runtime.design import is_mapped
from tests.helpers import embeddings

X, y = embeddings(90, 5, 3)
X = X.astype(jnp.bfloat16).astype(np.float16).astype(np.float32)  # which every precision holds
RIDGE = {"l2": 0.01, "scale": "none"}


def reference(rows):
    return LogisticRegression(C=1 / (0.01 * len(y)), tol=1e-12, solver="newton-cg").fit(rows.astype(float), y)


class Foreign:
    """An array of a library that offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def saved(name, save):
    save(name)
    return name


def as_safetensors(dtype):
    return saved("a.safetensors", lambda name: safetensors.numpy.save_file({"emb": X.astype(dtype), "y": y}, name))


TABLES = {
    "npz": lambda: saved("a.npz", lambda name: np.savez(name, emb=X.astype(np.float16), y=y[:, None])),
    "npz in Fortran order": lambda: saved("a.npz", lambda name: np.savez_compressed(name, emb=X.T.copy().T, y=y)),
    "safetensors": lambda: as_safetensors(np.float16),
    "bfloat16 safetensors": lambda: as_safetensors(jnp.bfloat16),
    "parquet": lambda: saved("a.parquet", lambda name: pq.write_table(pa.table({"emb": X.tolist(), "y": y}), name, 16)),
    "pandas": lambda: pd.DataFrame({"emb": list(X), "y": y}),
    "polars arrays": lambda: pl.DataFrame({"emb": X, "y": y}),
    "polars lists": lambda: pl.DataFrame({"emb": X.tolist(), "y": y}),
    "dict": lambda: {"emb": X.astype(jnp.bfloat16), "y": y},
}


@pytest.mark.parametrize("form", TABLES)
def test_a_vector_column_is_fitted_saved_and_predicted_as_the_array_is(form):
    source, expected = TABLES[form](), reference(X)
    model = jaxlogreg.load(jaxlogreg.fit(source, "y", **RIDGE).save("model.json"))
    assert model.schema.terms == ["intercept", *(f"emb[{at}]" for at in range(5))]
    for rows in (source, X):
        assert_allclose(model.predict_proba(rows), expected.predict_proba(X.astype(float)), atol=1e-7)
    assert_allclose(jaxlogreg.fit(X, y, **RIDGE).predict_proba(source), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_any_dlpack_array_keeps_its_precision(dtype):
    model = jaxlogreg.fit(Foreign(jnp.asarray(X, dtype)), Foreign(jnp.asarray(y)), **RIDGE)
    assert model.origin.data.design.matrix.dtype == dtype
    assert_allclose(model.coef, reference(X).coef_, atol=1e-6)


def test_a_npy_file_is_mapped_and_may_have_its_labels_in_another(invoke, monkeypatch):
    np.save("X.npy", X.astype(np.float16)), np.save("y.npy", np.array(list("abc"))[y])
    model = jaxlogreg.fit("X.npy", "y.npy", **RIDGE)
    assert is_mapped(model.origin.data.design.matrix)
    assert_allclose(model.coef, reference(X).coef_, atol=1e-6)
    invoke("fit", "X.npy", "--target", "y.npy", "--l2", 0.01, "--scale", "none", "--out", "run")
    monkeypatch.setattr(table, "batch_rows", lambda width: 32)
    predicted = [line.split(",")[0] for line in invoke("predict", "run", "X.npy").out.splitlines()[1:]]
    assert predicted == [f'"{"abc"[at]}"' for at in reference(X).predict(X)]


def test_mapped_rows_that_must_change_go_to_a_file_and_stay_narrow(monkeypatch):
    monkeypatch.setattr(encoding, "MEMORY_BYTES", 0)
    np.save("X.npy", X.astype(np.float16))
    model = jaxlogreg.fit("X.npy", y, test=(X.astype(np.float16), y), normalize=True, **RIDGE)
    matrix = model.origin.data.design.matrix
    assert is_mapped(matrix) and matrix.dtype == np.float32
    assert_allclose(model.coef, reference(normalize(X)).coef_, atol=1e-5)


def test_a_vector_stands_beside_other_columns():
    frame = pd.DataFrame({"a": list(X[:, :2]), "age": X[:, 2].astype(float), "b": list(X[:, 3:])})
    model = jaxlogreg.fit(frame, y, **RIDGE)
    assert model.schema.terms[1:] == ["a[0]", "a[1]", "age", "b[0]", "b[1]"]
    assert_allclose(model.coef, reference(X).coef_, atol=1e-6)


def spoilt(change):
    rows = X.tolist()
    rows[70] = change(rows[70])
    return rows


@pytest.mark.parametrize("form", [list, pd.Series, lambda rows: pl.DataFrame({"emb": rows}), "parquet"])
@pytest.mark.parametrize("change", [lambda row: row[:-1], lambda row: [np.nan, *row[1:]], lambda row: None])
def test_a_ragged_list_a_nan_or_a_gap_is_refused_with_its_row(form, change):
    if form == "parquet":
        pq.write_table(pa.table({"emb": spoilt(change)}), "a.parquet", 16)
    with pytest.raises(InputError, match="row 71"):
        jaxlogreg.fit("a.parquet" if form == "parquet" else form(spoilt(change)), y, **RIDGE)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    objects = np.array([Trap()] * len(y))
    np.savez("a.npz", emb=X, y=y, ids=objects, names=np.array(list("abc")))
    np.save("a.npy", objects), Path("b.npz").write_bytes(pickle.dumps(Trap()))
    with pytest.warns(jaxlogreg.DataWarning, match=r"ids \(pickled\).*names \(3,\)"):
        assert jaxlogreg.fit("a.npz", "y", **RIDGE).schema.columns == ["emb"]
    for source, target, words in (
        ("a.npz", "ids", "Python objects"),
        ("a.npy", y, "Python objects"),
        ("b.npz", "y", "read"),
    ):
        with pytest.raises(InputError, match=words):
            jaxlogreg.fit(source, target, **RIDGE)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("form", [np.asarray, jnp.asarray, pd.DataFrame, lambda rows: {"emb": rows}])
def test_normalize_scales_each_row_and_the_saved_model_remembers(form):
    rows = X * np.geomspace(1e-25, 1e25, len(X), dtype=np.float32)[:, None]
    rows[3] = 0
    unit = normalize(X) * rows.any(1, keepdims=True)
    model = jaxlogreg.load(jaxlogreg.fit(form(rows), y, normalize=True, **RIDGE).save("model.json"))
    assert json.loads(Path("model.json").read_text())["version"] == 3
    assert_allclose(model.predict_proba(form(rows)), reference(unit).predict_proba(unit), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_column_of_mere_rounding_is_not_blown_up(dtype):
    rows, labels = embeddings(200, 64, 2)
    rows[:, 0] = 6e-8 * (labels == 1)
    new = np.r_[rows[:5], rows[:5] + 1e-6 * np.eye(64)[0]]
    probabilities = jaxlogreg.fit(rows.astype(dtype), labels, l2=0.1).predict_proba(new)
    assert_allclose(probabilities[5:], probabilities[:5], atol=1e-6)


def test_a_column_in_tiny_units_of_its_own_is_still_standardised():
    rows = X * np.float32([1e-9, 1, 1, 1, 1])
    assert_allclose(
        jaxlogreg.fit(rows, y, l2=0.1).predict_proba(rows), jaxlogreg.fit(X, y, l2=0.1).predict_proba(X), 1e-5
    )


@pytest.mark.parametrize("first", [np.int64, np.float16])
def test_a_folders_first_file_does_not_narrow_the_vectors_of_the_others(first):
    rows = 1.001 * X.astype(float)
    rows[:40] = rows[:40].astype(first)
    Path("shards").mkdir()
    pq.write_table(pa.table({"emb": list(rows[:40].astype(first)), "y": y[:40]}), "shards/a.parquet")
    pq.write_table(pa.table({"emb": list(rows[40:]), "y": y[40:]}), "shards/b.parquet")
    assert_allclose(jaxlogreg.fit("shards", "y", **RIDGE).coef, reference(rows).coef_, atol=1e-6)


@pytest.mark.parametrize("pattern", ["{}_test", "val.{}"])
def test_held_out_arrays_of_the_same_length_are_no_features(pattern):
    held_out = {pattern.format("X"): X / 2, pattern.format("y"): y}
    np.savez("a.npz", X=X, y=y, **held_out)
    with pytest.warns(jaxlogreg.DataWarning, match="are not used"):
        assert_allclose(jaxlogreg.fit("a.npz", "y", **RIDGE).coef, reference(X).coef_, atol=1e-6)
    scores = jaxlogreg.fit("a.npz", "y", test=list(held_out), **RIDGE).details["test"]
    assert_allclose(scores["accuracy"], reference(X).score(X / 2, y))


def test_a_list_of_label_files_is_refused():
    np.save("a.npy", y), np.save("b.npy", y[::-1])
    with pytest.raises(InputError, match="a column for each target"):
        jaxlogreg.probe(X, ["a.npy", "b.npy"])
