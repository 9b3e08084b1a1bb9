"""Parquet files with the types that only pandas writes, read by commands that do not import it."""

import numpy as np
import pandas as pd
import pytest

import jaxlogreg
from jaxlogreg import InputError
from tests.helpers import command, problem

X, y = problem(60, 1)
DAYS = pd.date_range("2024-01-01", periods=60, unit="ns") + pd.Timedelta(nanoseconds=123_456_789)
FRAME = pd.DataFrame({"x": X[:, 0], "y": y})


@pytest.mark.parametrize("times", [DAYS, DAYS - pd.Timestamp("2023-01-01")], ids=["timestamp", "duration"])
def test_a_time_is_refused_where_a_number_is_needed(times):
    FRAME.assign(shift=times).to_parquet("times.parquet")
    done = command("fit", "times.parquet", "--target", "y", "--offset", "shift")
    assert done.returncode == 2 and "Column 'shift', row 1" in done.stderr and "a number is needed" in done.stderr


def test_nanoseconds_in_a_csv_give_the_fit_of_the_frame():
    frame, keys = FRAME.assign(day=DAYS), {"features": ["x", "day"]}
    frame.to_csv("days.csv", index=False)
    np.testing.assert_allclose(jaxlogreg.fit("days.csv", "y", **keys).coef, jaxlogreg.fit(frame, "y", **keys).coef)


def test_stored_periods_are_not_taken_for_numbers():
    FRAME.assign(month=DAYS.to_period("M")).to_parquet("months.parquet")
    with pytest.raises(InputError, match="'month' holds pandas periods"):
        jaxlogreg.fit("months.parquet", "y")
    assert "'month' holds pandas periods" in command("fit", "months.parquet", "--target", "y").stderr


@pytest.mark.parametrize("index", [DAYS.to_period("D"), pd.interval_range(0, 60)], ids=["periods", "intervals"])
def test_a_stored_index_of_any_type_is_left_out(index):
    FRAME.set_index(index).to_parquet("indexed.parquet")
    with pytest.warns(jaxlogreg.DataWarning, match="stored index"):
        assert jaxlogreg.fit("indexed.parquet", "y").coef == pytest.approx(jaxlogreg.fit(X, y).coef)


def test_a_column_that_has_no_text_cannot_be_kept(invoke):
    FRAME.assign(span=pd.interval_range(0, 60)).to_parquet("spans.parquet")
    jaxlogreg.fit(FRAME, "y").save("model.json")
    with pytest.raises(InputError, match=r"'span' holds .* save it as text"):
        invoke("predict", "model.json", "spans.parquet", "--keep", "span")


@pytest.mark.slow
def test_verify_gives_its_notes_on_the_data_as_plain_lines(invoke):
    FRAME.assign(id=range(60)).to_csv("rows.csv", index=False)
    assert invoke("verify", "rows.csv", "--target", "y").err.startswith("Left out (identifier): 'id'.")
