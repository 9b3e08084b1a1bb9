"""Wide text, Arrow files and xz are read. Other formats are named, with a line that converts them."""

import csv
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg
from jaxlogreg.data import readers
from jaxlogreg.data.readers import delimited
from jaxlogreg.plan.sections import Data

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5], "y": [0, 1, 0, 0, 1, 1]})


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_lines_longer_than_a_csv_field_and_than_a_block(separator, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**16)
    values, limit = np.random.default_rng(0).normal(size=(12, 7000)), csv.field_size_limit()
    names = [f"gene{at}" for at in range(7000)]
    np.savetxt("wide.csv", values, delimiter=separator, header="A title\n" + separator.join(names), comments="")
    table = readers.read("wide.csv", readers.Reading(Data(), ["gene9"], as_text=[], is_for_training=False))
    assert table.names == names and csv.field_size_limit() == limit
    assert_array_equal(np.transpose([table.cells(name).numbers() for name in names]), values)


def write_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)


WRITERS = {
    "pandas.feather": lambda frame, path: frame.set_axis(frame.index.to_numpy() ** 2).to_feather(path),
    "polars.IPC": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "stream.arrow": write_stream,
    "text.csv.xz": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.mark.parametrize("path", WRITERS)
def test_arrow_and_xz_are_read_as_text_is(path, clean_csv):
    WRITERS[path](pd.read_csv(clean_csv), path)
    expected, model = jaxlogreg.fit(clean_csv, "survived"), jaxlogreg.fit(path, "survived")
    assert_allclose(model.theta, expected.theta, rtol=1e-9)
    assert_allclose(expected.predict_proba(path), expected.predict_proba(clean_csv), rtol=1e-12)


@pytest.mark.parametrize("path", WRITERS)
def test_a_file_that_is_cut_short_is_refused(path, clean_csv):
    WRITERS[path](pd.read_csv(clean_csv), path)
    Path(path).write_bytes(Path(path).read_bytes()[:-99])
    with pytest.raises(jaxlogreg.InputError, match="that it is whole"):
        jaxlogreg.fit(path, "survived")


ARFF = "@relation r\n@attribute x numeric\n@attribute y {0,1}\n@data\n" + FRAME.to_csv(header=False, index=False)
OTHERS = {
    "it's.dta": ("Stata", lambda path: FRAME.to_stata(path, write_index=False)),
    "t.mat": ("MATLAB", lambda path: scipy.io.savemat(path, {"X": FRAME[["x"]].values, "y": FRAME.y.values})),
    "t.pkl": ("pickle", FRAME.to_pickle),
    "t.arff": ("ARFF", lambda path: Path(path).write_text(ARFF)),
    "t.JSON": ("JSON", FRAME.to_json),
    "t.jsonl": ("JSON Lines", lambda path: FRAME.to_json(path, orient="records", lines=True)),
}


@pytest.mark.parametrize("path", OTHERS)
def test_the_line_in_a_refusal_converts_the_file(path):
    name, write = OTHERS[path]
    write(path)
    with pytest.raises(jaxlogreg.InputError, match=name) as refusal:
        jaxlogreg.fit(path, "y")
    exec(str(refusal.value).splitlines()[-1], {})
    assert_allclose(jaxlogreg.fit(Path(path).with_suffix(".parquet"), "y").theta, jaxlogreg.fit(FRAME, "y").theta)


@pytest.mark.parametrize(
    ("path", "message"),
    [("t.RData", "an R data"), ("t.sas7bdat", "SAS"), ("t.h5ad", "AnnData"), ("t.SAV.xz", "SPSS.*Unpack")],
)
def test_other_formats_are_named(path, message):
    Path(path).write_bytes(lzma.compress(b"\xff\x00"))
    with pytest.raises(jaxlogreg.InputError, match=message):
        jaxlogreg.fit(path, "y")
