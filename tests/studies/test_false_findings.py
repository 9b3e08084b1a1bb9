"""Seeded simulations in which a column has no effect, so about 5% of fits should call it significant."""

import numpy as np
import pytest
from scipy.special import expit

from jaxlogreg import bootstrap, fit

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


def with_whole_weights(random, rows=200):
    return {"idle": random.standard_normal(rows), "w": random.integers(5, 30, rows), "y": random.random(rows) < 0.4}


def with_subjects(random):
    table = with_repeated_rows(random)
    table["patient_id"] = table.pop("who")
    return table


def with_few_groups(groups, treated=None):
    def simulate(random):
        idle = random.standard_normal(groups) if treated is None else np.arange(groups) < treated
        chance, who = expit(random.standard_normal(groups)), np.arange(groups).repeat(30)
        return {"idle": idle[who], "patient_id": who, "y": random.random(len(who)) < chance[who]}

    return simulate


def with_skewed_weights(random, rows=300):
    return {"idle": random.standard_normal(rows), "w": random.lognormal(0, 1.5, rows), "y": random.random(rows) < 0.3}


def with_a_rare_class(random, rows=300):
    return {"idle": random.standard_normal(rows), "y": np.arange(rows) < 8}


@pytest.mark.parametrize(
    ("simulate", "settings"),
    [
        (with_few_groups(6), {}),
        (with_few_groups(10), {}),
        (with_few_groups(20), {}),
        (with_few_groups(20, treated=2), {}),
        (with_skewed_weights, {"weights": "w"}),
        (with_a_rare_class, {"class_weight": "balanced"}),
    ],
)
@pytest.mark.slow
def test_the_level_holds_for_few_groups_and_skewed_weights(simulate, settings):
    assert false_positive_rate(simulate, fits=600, **settings) == pytest.approx(0.05, abs=0.025)


@pytest.mark.slow
def test_a_bootstrap_of_few_groups_covers_the_truth():
    tables = (with_few_groups(8)(np.random.default_rng(seed)) for seed in range(100))
    bounds = np.array([bootstrap(table, "y", replicates=200).intervals()[:, 0, 1] for table in tables])
    assert np.mean(bounds.prod(1) < 0) > 0.92


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulate", "right", "naive"),
    [
        (with_gaps, {}, {"missing": "impute"}),
        (with_survey_weights, {"weights": "w"}, {"weights": "w", "weight_kind": "counts"}),
        (with_whole_weights, {"weights": "w"}, {"weights": "w", "weight_kind": "counts"}),
        (with_subjects, {}, {"groups": "none"}),
        (with_repeated_rows, {"groups": "who"}, {"exclude": ["who"]}),
    ],
)
def test_a_column_with_no_effect_is_significant_one_time_in_twenty(simulate, right, naive):
    assert false_positive_rate(simulate, **right) == NEAR_FIVE_PERCENT
    assert false_positive_rate(simulate, fits=30, **naive) > 0.2
