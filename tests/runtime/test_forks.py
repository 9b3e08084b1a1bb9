"""Workers of a forked pool. Each parent is a process of its own, so that a hang ends in a timeout."""

import json
import multiprocessing
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")

PARENT = """
import json, multiprocessing, pickle, sys
from pathlib import Path
import jax, numpy as np, jaxlogreg
from scipy import sparse
from jaxlogreg.sklearn import LogisticRegression

X, y = np.array([[0.0], [0], [0], [1], [1], [1]] * 10), np.array([0, 0, 1, 0, 1, 1] * 10)
exec(sys.argv[1])

def work(expression):
    return eval(expression)

outcomes = {}
with multiprocessing.get_context("fork").Pool(1) as pool:
    for expression in sys.argv[2:]:
        try:
            outcomes[expression] = pool.apply_async(work, [expression]).get(45)
        except jaxlogreg.JaxlogregError as error:
            outcomes[expression] = str(error)
        except multiprocessing.TimeoutError:
            sys.exit(f"{expression} hangs")
print(json.dumps(outcomes))
"""
FITTED = """
model, estimator, on_device = jaxlogreg.fit(X, y), LogisticRegression(C=np.inf).fit(X, y), jax.numpy.asarray(X)
model.predict(X), model.predict_proba(X), Path("run.toml").write_text('[data]\\nsource = "two_clusters"')
swept = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1], epochs=2)
"""
NEED_JAX = [
    "jaxlogreg.fit(X, y)",
    "jaxlogreg.fit(on_device, y)",
    "jaxlogreg.path(X, y)",
    "jaxlogreg.cross_validate(X, y)",
    "jaxlogreg.bootstrap(X, y)",
    "jaxlogreg.sweep(X, y, optimizer=['adam', 'lion'], b1=0.8)",
    "jaxlogreg.run('run.toml')",
    "jaxlogreg.check_gradients()",
    "jaxlogreg.check_gradients(loss=lambda z, y: (z - y) ** 2, X=X, y=y)",
    "jaxlogreg.check_gradients(loss=lambda z, y: (z - y) ** 2)",
    "jaxlogreg.check_gradients(gradient=lambda theta, X, y: theta)",
    "model.predict(X)",
    "model.predict(on_device)",
    "model.predict_proba(sparse.csr_array(X))",
    "model.save('folder')",
    "swept.save('swept')",
    "LogisticRegression().fit(X, y)",
    "estimator.predict_proba(X)",
]
SLOPE = 1.3862943611  # the odds go from 1/2 to 2
NEED_NO_JAX = [
    "jaxlogreg.load(model.save('model.json')).coef.item()",
    "pickle.loads(pickle.dumps(model)).summary()['coefficient'][1].as_py()",
    "2 * model.logits(sparse.csr_array([[1.0]])).item()",
    "2 * estimator.decision_function(sparse.csr_array([[1.0]])).item()",
]


def in_a_forked_pool(preparation, expressions):
    command = [sys.executable, "-c", PARENT, preparation, *expressions]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def cpu_only(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


@pytest.mark.slow
def test_after_a_fit_a_child_refuses_what_would_hang_and_does_the_rest():
    outcomes = in_a_forked_pool(FITTED, NEED_JAX + NEED_NO_JAX)
    for expression in NEED_JAX:
        assert "forked" in outcomes[expression] and "spawn" in outcomes[expression], expression
    assert [outcomes[expression] for expression in NEED_NO_JAX] == pytest.approx([SLOPE] * len(NEED_NO_JAX), rel=1e-4)


def test_a_parent_that_started_jax_for_itself_is_noticed():
    (outcome,) = in_a_forked_pool("jax.devices()", ["jaxlogreg.fit(X, y)"]).values()
    assert "spawn" in outcome


@pytest.mark.slow
def test_the_child_of_a_parent_that_only_imported_can_fit():
    everything = "[getattr(jaxlogreg, name) for name in jaxlogreg.__all__]"
    (slope,) = in_a_forked_pool(everything, ["jaxlogreg.fit(X, y).coef.item()"]).values()
    assert slope == pytest.approx(SLOPE)
