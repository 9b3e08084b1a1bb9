import re

import pytest

from jaxlogreg.errors import InputError
from jaxlogreg.playground import upload
from tests.helpers import as_text

ROWS = [[f"{row}.5", str(row * row % 17), "ja" if row % 3 else "nö"] for row in range(30)]
HEADER = ["Größe", "age", "kind"]


def table(**changes):
    """The file, with the cell of each named column changed in row 7. The header is row 1."""
    rows = [list(row) for row in ROWS]
    for name, value in changes.items():
        rows[5][HEADER.index(name)] = value
    return as_text([HEADER, *rows])


def titanic(survived="1"):
    header = ["PassengerId", "Survived", "Pclass", "Sex", "Age", "SibSp", "Fare", "Embarked"]
    rows = [
        [row, row % 2, 1 + row % 3, "male" if row % 5 else "female", 20 + row, row % 4, 7.25 * row, "CQS"[row % 3]]
        for row in range(1, 41)
    ]
    rows[0][1] = survived
    return as_text([header, *([str(cell) for cell in row] for row in rows)]).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", [table(), table().replace(",", ";").replace(".", ",").replace("\n", "\r\n")])
def test_a_file_is_read_alike_however_it_was_saved(text, encoding):
    answer = upload.read(text.encode(encoding))
    assert answer["choice"] == {"x": "Größe", "y": "age", "target": "kind"}
    assert answer["features"][0]["values"] == [row + 0.5 for row in range(30)]
    assert answer["targets"] == [{"name": "kind", "labels": ["ja", "nö"], "values": [1, 0, 0] * 10}]
    assert bool(answer["notes"]) == (encoding == "cp1252")


def test_titanic_opens_with_its_outcome_and_its_measurements():
    assert upload.read(titanic())["choice"] == {"x": "Age", "y": "Fare", "target": "Survived"}


def test_a_fault_is_told_even_if_other_columns_will_do():
    (note,) = upload.read(titanic(survived="l"))["notes"]
    assert note.startswith("Column 'Survived', row 2: 'l' is neither '0' nor '1'.")


def test_a_file_with_no_header():
    content = b"1,2,0\n3,4.5,1\n5,6,0\n"
    with pytest.raises(InputError, match="tick “No header”"):
        upload.read(content)
    assert upload.read(content, header=False)["features"][1]["values"] == [2, 4.5, 6]
    with pytest.raises(InputError, match="untick “No header”"):
        upload.read(table().encode(), header=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(kind="jaa"), "Column 'kind', row 7: 'jaa' is neither 'ja' nor 'nö'."),
        (table(kind="11").replace("ja", "1").replace("nö", "0"), "Column 'kind', row 7: '11' is neither '0' nor '1'."),
        (table(age="old").replace("ja", "1").replace("nö", "0"), "Column 'age', row 7: 'old' is not a finite number"),
        (table(age="#REF!"), "Column 'age', row 7: '#REF!' is a spreadsheet's error."),
        ("a\tb\tc\n1,234\t1\t0\n2,345\t2\t1\n3,456\t3\t0\n", "Column 'a', row 2: '1,234' could have a decimal mark"),
        ("a,b,c\n1,2,x\n3,4,y\n5,6,z\n", "No column has exactly two classes: the last, 'c', holds 'x', 'y', 'z'."),
        ("a,b\n1,0\n3,1\n5,0\n", "two numeric columns besides the class"),
        ("a,b,c\n1,2,0\n3,4\n5,6,1\n", "Ragged row 3"),
        ("a,b,c\n", "fewer than two rows"),
        ("", "empty"),
        ("PK\x03\x04\0\0", "not a text file"),
        ("a,b,c\n" + "1,2,0\n" * 5001, "5,001 rows"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_a_refusal_names_the_cause_and_no_setting_that_the_page_lacks(text, message):
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        upload.read(text.encode())
    assert not re.search(r"--\w|data\.\w", str(refusal.value))
