"""What a probe's figures and its report show."""

import numpy as np
import pytest

import jaxlogreg
from tests.helpers import problem
from tests.report.reading import axes_of, clipped, overprinted, scope, ticks

pytestmark = pytest.mark.slow

X, y = problem(600, classes=4)


@pytest.mark.parametrize("count", [3, 12])
def test_the_names_of_layers_are_whole(count):
    names = [f"encoder.layers.{number}.mean_pooled" for number in range(count)]
    axes = axes_of(jaxlogreg.probe(dict.fromkeys(names, X), y, l2=0.01), "features")
    assert [name.replace("\n", "") for name in ticks(axes.xaxis)] == names
    assert not overprinted(axes.xaxis) and clipped(axes.figure) == []


def test_the_strengths_whose_scores_are_cut_off_leave_no_blank():
    axes = axes_of(jaxlogreg.probe(X + 5 * np.eye(4)[y, :3], y), "strength")
    l2, scores = axes.lines[0].get_data()
    assert "cut off" in scope(axes)
    assert np.sum((scores < axes.get_ylim()[0]) & (l2 < axes.get_xlim()[1])) == 1


def test_the_scores_come_before_the_coefficients():
    page = (jaxlogreg.probe(X, y, l2=0.01).save("probe") / "report.html").read_text()
    assert page.index("<h2>Test scores") < page.index('id="coefficients"') < page.index("<h2>Predictions")


def test_a_probe_with_no_test_rows_promises_no_test_scores():
    page = (jaxlogreg.probe(X, y, l2=0.01, test=0).save("probe") / "report.html").read_text()
    assert "<h2>The probes" in page and "Test scores" not in page
