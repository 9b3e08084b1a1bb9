"""Ordinary jobs on which a solver of this kind can be far slower than it should."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

import jaxlogreg
from experiments.benchmark import peers, timing, workloads
from experiments.benchmark.comparison import compare, foreign, scikit_learn
from jaxlogreg.runs.config import with_default_grid

FOLDS = 5


def five_class_path() -> None:
    data = workloads.thinly_filled(1500, 400, classes=5)
    compare("five-class path", data, jaxlogreg.path, foreign("glmnet"), l1=workloads.lasso_strengths(*data, 1e-3))


def weak_lasso() -> None:
    data = workloads.thinly_filled(400, 1500)
    others = scikit_learn("liblinear") | foreign("adelie", "glmnet")
    compare("weak lasso", data, jaxlogreg.fit, others, l1=workloads.lasso_strengths(*data, 1e-4)[-1])


def many_classes() -> None:
    """Each side at its default tolerance, once, on the strengths that we choose."""
    X, y = workloads.correlated(10_000, 10, classes=100)
    X, fold = (X - X.mean(0)) / X.std(0), np.arange(len(y)) % FOLDS
    first = X[fold != 0], y[fold != 0]
    ours, cv = timing.cold(partial(jaxlogreg.cross_validate, X, y, l2="auto", folds=fold, scale="none"))
    timing.heading("100 classes", "Solver", "Seconds", "× ours", "Residual")
    reached = workloads.residual(*first, cv.coef[:, 0], cv.intercept[:, 0], l2=cv.l2)
    timing.row("jaxlogreg, cold", ours, "", f"{reached:.0e}")
    for solver in ("lbfgs", "newton-cg"):
        with warnings.catch_warnings(action="ignore"):
            seconds, fits = timing.with_the_better_threads(
                partial(peers.scikit_learn_path, *first, None, cv.l2, solver)
            )
        name = f"LogisticRegressionCV {solver} (1 of 5, × 5)"
        reached = workloads.residual(*first, *fits, l2=cv.l2)
        timing.row(name, FOLDS * seconds, FOLDS * seconds / ours, f"{reached:.0e}")


def many_levels() -> None:
    """The command's default sweep, with its answer, on a fixed number of entries among ever more columns."""
    timing.heading("many levels", "Levels", "Trials", "Batch", "Cold s", "Processor s")
    for levels in (5000, 20_000):
        table, y = workloads.with_a_category(60_000, levels)
        before, start = time.process_time(), time.perf_counter()
        result = jaxlogreg.sweep(table, y, **with_default_grid({}))
        repr(result)
        times = time.perf_counter() - start, time.process_time() - before
        timing.row(f"{levels:,}", len(result.grid), result.settings.train.batch_size, *times)


def stopped_trials() -> None:
    X, y = workloads.independent(50_000, 100)

    def train(**keys: Any) -> Any:
        rates = np.geomspace(1e-3, 1, 32)
        return jaxlogreg.sweep(X, y, optimizer="adam", learning_rate=rates, validation=0, test=0, **keys).coef

    timing.heading("stopped trials", "Epochs of 256 trials", "Cold s", "Warm s")
    cases = {
        "about 200 for all": range(193, 201),
        "200 for one in eight, and under 8 for the rest": [*range(1, 8), 200],
    }
    for name, epochs in cases.items():
        timing.row(name, *timing.cold_and_warm(partial(train, epochs=list(epochs)))[:2])


def unpenalised() -> None:
    X, y = workloads.independent(3600, 800)
    others = scikit_learn("newton-cholesky", "newton-cg", "lbfgs") | {"glum": peers.glum}
    compare("many columns, no penalty", (X.astype(float), y), jaxlogreg.fit, others)
