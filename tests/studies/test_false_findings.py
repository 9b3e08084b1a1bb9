"""Seeded simulations in which a column has no effect, so about 5% of fits should call it significant."""

import numpy as np
import pytest
from scipy.special import expit

from jaxlogreg import fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")
FITS = 200
NEAR_FIVE_PERCENT = pytest.approx(0.05, abs=0.035)  # over two standard errors of that many fits


def false_positive_rate(simulate, fits=FITS, **settings):
    tables = (simulate(np.random.default_rng(seed)) for seed in range(fits))
    summaries = (fit(table, "y", **settings).summary().to_pydict() for table in tables)
    return np.mean([summary["p"][summary["term"].index("idle")] < 0.05 for summary in summaries])


def with_gaps(random, rows=1000):
    cause = random.standard_normal(rows)
    idle = 0.8 * cause + 0.6 * random.standard_normal(rows)
    y = random.random(rows) < expit(2 * cause)
    return {"cause": np.where(random.permutation(rows) < 0.3 * rows, np.nan, cause), "idle": idle, "y": y}


def with_survey_weights(random, rows=500):
    return {"idle": random.standard_normal(rows), "w": random.uniform(500, 3000, rows), "y": random.random(rows) < 0.4}


def with_repeated_rows(random, subjects=150):
    table = {"idle": random.standard_normal(subjects), "who": np.arange(subjects), "y": random.random(subjects) < 0.4}
    return {name: np.repeat(values, 4) for name, values in table.items()}


@pytest.mark.parametrize(
    ("simulate", "right", "naive"),
    [
        (with_gaps, {}, {"missing": "impute"}),
        (with_survey_weights, {"weights": "w"}, {"weights": "w", "weight_kind": "counts"}),
        (with_repeated_rows, {"groups": "who"}, {"exclude": ["who"]}),
    ],
)
def test_a_column_with_no_effect_is_significant_one_time_in_twenty(simulate, right, naive):
    assert false_positive_rate(simulate, **right) == NEAR_FIVE_PERCENT
    assert false_positive_rate(simulate, fits=30, **naive) > 0.2
