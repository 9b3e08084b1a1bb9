"""What `predict` writes and says, and the commands' help."""

import importlib.metadata
import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxlogreg import InputError, fit, load
from jaxlogreg.cli import help as grouped_help
from jaxlogreg.cli.commands import experiment
from tests.helpers import problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxlogreg.DataWarning")


def test_a_threshold_is_obeyed_and_an_idle_keyword_is_refused():
    X, y = problem()
    model = fit(X, y)
    assert np.array_equal(model.predict(X, threshold=0.1), model.predict_proba(X)[:, 1] >= 0.1)
    for keyword in ({"threshold": 0.1}, {"l2": 1}, {"encoding": "cp1252"}, {"offset": X[:, 0]}):
        with pytest.raises(InputError, match="no effect"):
            model.predict_proba(X, **keyword)


def test_predict_keeps_columns_and_sets_accuracy_beside_guessing(clean_csv, invoke):
    invoke("fit", clean_csv, "--target", "survived", "--out", "run")
    assert_allclose(pd.read_csv("run/coefficients.csv").coefficient, load("run").theta[0])
    shown = invoke("predict", "run", clean_csv, "--keep", "id,name", "--threshold", "0.2")
    found, given = pd.read_csv(io.StringIO(shown.out)), pd.read_csv(clean_csv)
    assert found[["id", "name"]].equals(given[["id", "name"]])
    flagged, positive = found.prediction == "yes", given.survived == "yes"
    assert flagged.equals(found.probability >= 0.2)
    for share in (
        given.survived.value_counts(normalize=True).max(),
        positive[flagged].mean(),
        flagged[positive].mean(),
    ):
        assert f"{share:.1%}" in shown.err


def test_each_command_shows_its_own_flags(invoke):
    shown = {name: set(re.findall(r"--[\w-]+", invoke(name, "--help").out)) for name in ("fit", "sweep", "run")}
    assert {"--weights", "--test", "--class-weight", "--firth"} <= shown["fit"] and "--learning-rate" not in shown[
        "fit"
    ]
    assert "--learning-rate" in shown["sweep"] and "--firth" not in shown["sweep"]
    listed = {name for names in grouped_help.GROUPS.values() for name in names.split()}
    assert set(experiment.__annotations__) - listed == {"context", "file", "return"}
    assert importlib.metadata.version("jaxlogreg") in invoke("--version").out


@pytest.mark.parametrize(("key", "is_near"), [("learning_rat", True), ("tempo", False), ("rest_of", False)])
def test_only_a_near_name_is_suggested(key, is_near):
    with pytest.raises(InputError) as refusal:
        fit(*problem(), **{key: 1})
    assert ("Did you mean" in str(refusal.value)) == is_near
