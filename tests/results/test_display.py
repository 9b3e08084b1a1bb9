"""Results as text."""

import pyarrow as pa

import jaxlogreg
from jaxlogreg.results.display import text_table
from jaxlogreg.runs.finished import table_of, with_data_column


def test_wide_characters_and_accents_keep_a_tables_columns_in_line():
    table = pa.table({"term": ["年齢", "age", "cafe\u0301"], "z": [1, 22, 3]})
    assert text_table(table).splitlines() == ["term   z", "年齢   1", "age   22", "cafe\u0301   3"]


def test_a_headline_leaves_the_test_scores_to_the_paragraph_below():
    model = jaxlogreg.fit("two_clusters", test=0.2)
    headline, details = model.answer_parts
    assert headline.endswith("It converged.") and "accuracy" in details and f"{headline} {details}" == model.answer


def test_counts_stay_whole_beside_a_data_set_that_has_none():
    joined = with_data_column({"a": table_of([{"steps": 32768}]), "b": table_of([{"steps": None}])})
    assert text_table(joined).splitlines() == ["data  steps", "a     32768", "b"]


def test_a_safe_range_says_so_if_none_of_its_rates_converged():
    brief, long = (jaxlogreg.sweep("breast_cancer", learning_rate="auto", l2=1e-3, epochs=n) for n in (3, 200))
    assert "converged" not in brief.statuses and "are safe, though none converged." in brief.answer
    assert "converged" in long.statuses and "are safe." in long.answer
