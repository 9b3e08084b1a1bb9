"""Tables as they are really saved: each is read right, or refused with the cause, and what was done is said."""

import io
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from jaxlogreg import DataWarning, InputError, fit, load
from jaxlogreg.data.readers import Reading, delimited, read
from jaxlogreg.plan.sections import Data
from tests.helpers import as_text, problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
X, y = problem(120)
X = X.round(3)
FRAME = pd.DataFrame(X, columns=["x1", "x2", "x3"]).assign(y=y)
ROWS = [[*map(str, row), str(label)] for row, label in zip(X, y, strict=True)]
HEADER = list(FRAME)


def saved(text, name="saved.csv"):
    Path(name).write_text(text)
    return name


def with_notes(*arguments, **keys):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", DataWarning)
        return fit(*arguments, **keys), " ".join(str(each.message) for each in heard)


LAYOUTS = {
    "runs of spaces": as_text([HEADER, *ROWS], "   ").replace("\n", "\n ").replace("   -", "\t-"),
    "R's write.table": as_text(
        [[f'"{name}"' for name in HEADER], *([f'"{at + 1}"', *row] for at, row in enumerate(ROWS))], " "
    ),
    "named rows": as_text([HEADER, *([f"car {at}", *row] for at, row in enumerate(ROWS))]),
    "a separator after the header": as_text([[*HEADER, ""], *ROWS]),
    "a separator after the rows": as_text([HEADER, *([*row, ""] for row in ROWS)], ";"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    model = fit(saved(LAYOUTS[layout], "saved.data"), "y")
    assert model.schema.terms[1:] == HEADER[:3]
    assert_allclose(model.predict_proba("saved.data"), fit(X, y).predict_proba(X))


@pytest.mark.parametrize("separator", [",", "  "])
def test_a_file_with_no_header_is_refused_until_that_is_declared(separator, invoke):
    name = saved("An export\n" + as_text(ROWS, separator))
    for target in ("1", "outcome", None):
        with pytest.raises(InputError, match="--no-header"):
            fit(name, target)
    assert "Skipped 1 title row" in invoke("fit", name, "--no-header", "--out", "run").err
    assert_allclose(load("run").coef, fit(X, y).coef)
    unlabelled = saved(as_text([row[:3] for row in ROWS], separator), "new.csv")
    for flags in ([], ["--no-header"]):
        found = pd.read_csv(io.StringIO(invoke("predict", "run", unlabelled, *flags).out))
        assert_allclose(found.probability, fit(X, y).predict_proba(X)[:, 1])


def test_numbered_columns_do_not_shift_when_the_target_came_first():
    model = fit(saved(as_text([[row[3], *row[:3]] for row in ROWS])), "x1", header=False)
    assert_allclose(model.predict_proba(saved(as_text([row[:3] for row in ROWS]))), fit(X, y).predict_proba(X))
    with pytest.raises(InputError, match="2 columns and no header"):
        model.predict(saved(as_text([row[:2] for row in ROWS])))


def test_a_label_is_no_name_but_years_and_pandas_numbers_are():
    with pytest.raises(InputError, match="--no-header"):
        fit(saved("".join(f"{'ab'[at % 2]},{['no', 'yes'][label]}\n" for at, label in enumerate(y))), "yes")
    assert_allclose(fit(saved(as_text([["2019", "2020", "2021", "y"], *ROWS])), "y").coef, fit(X, y).coef)
    assert_allclose(fit(saved(as_text([list("0123"), *ROWS])), "3").coef, fit(X, y).coef)


def libsvm_file():
    dump_svmlight_file(X, y, "a1a.t", zero_based=False, query_id=np.arange(120) // 9)
    return "a1a.t"


SOURCES = {
    "array": lambda: X,
    "sparse": lambda: sparse.csr_array(X),
    "pandas": lambda: FRAME.drop(columns="y"),
    "polars": lambda: pl.from_pandas(FRAME.drop(columns="y")),
    "csv": lambda: saved(FRAME.drop(columns="y").to_csv(index=False)),
    "libsvm": libsvm_file,
}


@given(st.sampled_from(list(SOURCES)), st.permutations(range(3)), st.integers(1, 3), st.booleans())
def test_any_order_or_subset_of_columns_from_any_source_gives_the_same_named_coefficients(
    kind, order, count, excluding
):
    source, names = SOURCES[kind](), [f"{'f' if kind == 'libsvm' else 'x'}{at + 1}" for at in order]
    model = fit(source, y, **({"exclude": names[count:]} if excluding else {"features": names[:count]}))
    expected = fit(X[:, order[:count]], y)
    assert_allclose([model.by_term(model.theta)[name] for name in names[:count]], expected.coef, rtol=1e-7)
    assert_allclose(load(model.save("model.json")).predict_proba(source), expected.predict_proba(X[:, order[:count]]))


def test_case_is_kept_where_it_matters_and_every_merge_is_said():
    frame = FRAME.assign(gene=["AA", "Aa", "aa"] * 40, blood=["A", "a", "B", "A"] * 30, site="here")
    model, notes = with_notes(frame, "y")
    assert model.schema.terms[4:] == ["gene[Aa]", "gene[aa]", "blood[B]"]
    assert "read 'a' as 'A'" in notes and "'site' has one level" in notes
    assert len(set(model.predict_proba(frame.assign(x1=0, x2=0, x3=0, blood="B"))[:, 1])) == 3
    assert fit(frame, "y", case_sensitive=["blood"]).schema.terms[6:] == ["blood[a]", "blood[B]"]


def test_gap_words():
    frame = FRAME.assign(region=["EU", "NA", "EU", "AS"] * 30)
    name = saved(frame.to_csv(index=False))
    assert "Gaps were filled" in with_notes(name, "y", l2=0.1)[1]
    dummies = np.c_[X, frame.region == "EU", frame.region == "NA"]
    for model in (fit(name, "y", gaps=[]), fit(frame.astype({"region": "category"}), "y")):
        assert model.schema.terms[4:] == ["region[EU]", "region[NA]"]
        assert_allclose(load(model.save("model.json")).predict_proba(name), fit(dummies, y).predict_proba(dummies))
    dotted = saved(as_text([HEADER, [".", "1", "1", "0"], ["1", "1", "1", "."], *ROWS]))
    assert_allclose(fit(dotted, "y", missing="drop").coef, fit(X, y).coef)
    coded = pd.concat([FRAME, FRAME[:3].assign(x2=-999.0)])
    assert_allclose(fit(coded, "y", gaps=[-999], missing="drop").coef, fit(X, y).coef)


def workbook(rows, hidden_first=False):
    book = openpyxl.Workbook()
    if hidden_first:
        for row in [HEADER, *FRAME.assign(y=1 - y).values.tolist()]:
            book.active.append(row)
        book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Trial")
    for row in rows:
        sheet.append(row)
    book.active = sheet
    book.save("saved.xlsx")
    return "saved.xlsx"


@pytest.mark.parametrize("column", ["x2", "y", "site"])
def test_a_spreadsheets_error_is_refused_with_its_place_unless_its_column_is_unused(column):
    frame = FRAME.assign(site=["a", "b"] * 60).astype(object)
    frame.loc[6, column] = "#DIV/0!"
    sources = {saved(frame.to_csv(index=False)): 8, workbook([list(frame), *frame.values.tolist()]): 8}
    for source, row in [*sources.items(), (frame, 7)]:
        with pytest.raises(InputError, match=f"'{column}', row {row}: '#DIV/0!' is a spreadsheet's error"):
            fit(source, "y")
        assert column == "y" or fit(source, "y", exclude=[column]).residual < 1e-9


def test_the_visible_sheet_is_read_and_named_whatever_the_decimal_mark(invoke):
    name = workbook([HEADER, *FRAME.values.tolist()], hidden_first=True)
    assert "from the sheet 'Trial'" in invoke("fit", name, "--target", "y", "--decimal", ",", "--out", "run").err
    assert_allclose(load("run").coef, fit(X, y).coef)


def test_declared_types_keep_their_digits_and_their_order():
    zips, labels = ["90210", "02134", "10001"], ["control", "case"]
    frame = pd.DataFrame({"zip": pd.Categorical(zips * 40, zips), "y": pd.Categorical.from_codes(y, labels)})
    polars = pl.DataFrame(frame.astype(str).to_dict("list"), {"zip": pl.Enum(zips), "y": pl.Enum(labels)})
    frame.to_parquet("pandas.parquet")
    polars.write_parquet("polars.parquet")
    given = [(frame, "y"), (polars, "y"), ("pandas.parquet", "y"), ("polars.parquet", "y")]
    for arguments in [*given, (frame[["zip"]], frame.y.values), (polars[["zip"]], polars["y"])]:
        model = fit(*arguments)
        assert model.schema.terms[1:] == ["zip[02134]", "zip[10001]"] and model.classes.tolist() == labels
    unordered = polars.cast(pl.String).cast(pl.Categorical)  # polars gives these no order of their own
    assert fit(unordered, "y").schema.terms[1:] == ["zip[10001]", "zip[90210]"]


def test_parquet_indexes_and_folders():
    Path("year=2020").mkdir()
    frame = FRAME.assign(year=[1999, 2001, 2005] * 40)
    frame.set_axis(pd.Index(np.arange(120) * 0.5, name="when")).to_parquet("year=2020/part.parquet")
    assert_allclose(fit("year=2020/part.parquet", "y").coef, fit(frame, "y").coef)
    pl.from_pandas(frame).write_parquet("hive", partition_by="year")
    assert_allclose(fit("hive", "y").coef, fit(frame, "y").coef)


def test_a_polars_frame_with_text_may_lose_rows():
    frame = FRAME.assign(site=["a", "b"] * 60, y=[None, *y[1:]])
    assert_allclose(fit(pl.DataFrame(frame.to_dict("list"), strict=False), "y").coef, fit(frame[1:], "y").coef)


def test_identifiers_are_told_from_measures():
    random = np.random.default_rng(0)
    ids = {"patient_id": np.arange(120) // 4, "subjectID": [f"P{at // 4}" for at in range(120)]}
    measures = {"platelet_number": random.permutation(500)[:120] + 100, "temperature": np.arange(120) - 20}
    model, notes = with_notes(FRAME.assign(**ids, **measures), "y")
    assert model.schema.terms[4:] == list(measures)
    assert "'patient_id', 'subjectID'" in notes and "data.groups" in notes and "'temperature' rises by 1" in notes


def test_libsvm_with_several_labels_is_refused():
    with pytest.raises(InputError, match="row 2 has several labels"):
        fit(saved("0 1:2\n0,1 1:3\n1 2:1\n", "train"))


def test_arrow_types_plain_numbers_and_a_late_word_gives_a_column_back_to_the_cell_rules(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    rows = [[*row, "007" if at % 2 else "7.0"] for at, row in enumerate(ROWS)]
    rows[100][1], rows[110][4] = "NA", "x"
    name = saved(as_text([[*HEADER, "code"], *rows]))
    table = read(name, Reading(Data(), ["y"], as_text=["y"])).data
    assert table.schema.types == [pa.float64(), pa.string(), pa.float64(), pa.string(), pa.string()]
    assert table["code"].to_pylist() == [row[4] for row in rows]
    model = fit(X, y)
    assert_allclose(fit(FRAME, "y").predict_proba(name)[101:], model.predict_proba(X)[101:])


def test_numbers_typed_as_text_in_a_workbook_show_their_own_decimal_mark():
    with_commas = [[cell.replace(".", ",") for cell in row[:1]] + list(map(float, row[1:])) for row in ROWS]
    assert_allclose(fit(workbook([HEADER, *with_commas]), "y").coef, fit(X, y).coef)
    rows = FRAME.values.tolist()
    rows[0][0] = "5,126"
    with pytest.raises(InputError, match="'5,126' could have a decimal mark or a thousands separator"):
        fit(workbook([HEADER, *rows]), "y")


def test_a_codebook_that_names_the_target_is_not_taken_for_the_data():
    book = openpyxl.load_workbook(workbook([HEADER, *FRAME.values.tolist()]))
    for name in HEADER:
        book.worksheets[0].append([name, f"what {name} means"])
    book.save("saved.xlsx")
    assert_allclose(fit("saved.xlsx", "y").coef, fit(X, y).coef)


@pytest.mark.parametrize("word", ["#WERT!", "#¿NOMBRE?", "#DEEL/0!", "#NV", "#ЗНАЧ!"])
def test_a_spreadsheets_error_is_known_in_other_languages(word):
    with pytest.raises(InputError, match="spreadsheet's error"):
        fit(FRAME.assign(site=[word, *"ab" * 59, "a"]), "y")


def test_the_header_that_numpy_writes_is_read():
    np.savetxt("saved.txt", FRAME.values, header=" ".join(HEADER))
    assert_allclose(fit("saved.txt", "y").coef, fit(X, y).coef)


def test_new_rows_that_can_be_read_in_two_ways_are_refused():
    with pytest.raises(InputError, match="row name at their start or a spare separator"):
        fit(FRAME, "y").predict(saved("x1,x2,x3\n1,0.1,48,\n2,0.2,30,\n"))
    target_first = fit(saved(FRAME[["y", "x1", "x2"]].to_csv(header=False, index=False)), "x1", header=False)
    with pytest.raises(InputError, match="gap in x3 or"):
        target_first.predict(saved("0.1,48,\n0.2,30,\n"))


def test_prediction_says_what_it_assumed_of_new_rows():
    model = fit(FRAME.set_axis([*"abcy"], axis=1), "y", features=["b", "a"])
    with pytest.warns(DataWarning, match="its columns were read as 'b', 'a'"):
        model.predict(X[:, :2])
    with pytest.warns(DataWarning, match="Skipped 1 title row"):
        model.predict(saved("New patients\na,b\n1,2\n3,4\n"))
    with pytest.raises(InputError, match="Add a header line with 'b', 'a'"):
        model.predict(saved("1,2\n3,4\n"), header=False)
    dump_svmlight_file(X, y, "train.svm", zero_based=False)
    with pytest.warns(DataWarning, match="Indices above 3"):
        fit("train.svm", "label").predict(saved("1 1:0.5 7:3\n", "new.svm"))
