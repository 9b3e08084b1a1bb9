"""Exact fits, against the fastest peer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxlogreg
from experiments.benchmark import peers, timing, workloads
from experiments.benchmark.comparison import Peers, compare, compare_cross_validation, foreign, scikit_learn
from experiments.benchmark.workloads import Data

L2 = 1e-4
REPLICATES = 1000
TURNS = 5
CALLS_A_TURN = {(500, 10): 50, (5000, 20): 20, (50_000, 50): 3, (1_000_000, 20): 1}


def defaults() -> None:
    """One ridge fit, with no tolerance given to either side. Ours standardises the columns, which are nearly so."""
    solvers = ("newton-cholesky", "lbfgs")
    columns = "Cold ms", "Warm ms", "Residual", *(f"{name} ms" for name in solvers), "The faster × ours", "Its residual"
    timing.heading("defaults", "Rows × columns", *columns)
    for (rows, width), calls in CALLS_A_TURN.items():
        X, y = workloads.correlated(rows, width)
        works = [partial(jaxlogreg.fit, X, y, l2=L2)]
        works += [partial(peers.scikit_learn, X, y, None, solver, l2=L2) for solver in solvers]
        cold, model = timing.cold(works[0])
        # The machine's speed drifts, so the solvers take turns.
        ours, *theirs = np.median([[timing.best_of(work, calls) for work in works] for _ in range(TURNS)], 0).tolist()
        reached = workloads.residual(X / X.std(0), y, model.coef * X.std(0), model.intercept, l2=L2)
        theirs_reached = workloads.residual(X, y, *works[1 + int(np.argmin(theirs))](), l2=L2)
        times = [1000 * seconds for seconds in (cold, ours, *theirs)]
        figures = *times[:2], f"{reached:.0e}", *times[2:], min(theirs) / ours, f"{theirs_reached:.0e}"
        timing.row(f"{rows:,} × {width}", *figures)


def tall() -> None:
    others = scikit_learn("newton-cholesky", "lbfgs") | {"glum": peers.glum}
    compare("tall", workloads.correlated(1_000_000, 100), jaxlogreg.fit, others, also_sorted=True, l2=L2)


def ridge_path() -> None:
    others: Peers = {
        f"LogisticRegressionCV {solver}": partial(peers.scikit_learn_path, solver=solver)
        for solver in ("newton-cholesky", "lbfgs")
    }
    others |= {"glum": peers.glum} | foreign("glmnet")
    compare_cross_validation("ridge path", workloads.correlated(100_000, 100), others, l2=np.geomspace(1, 1e-5, 50))


def lasso_path() -> None:
    data = workloads.correlated(100_000, 100, nonzero=20)
    others = {"glum": peers.glum} | foreign("adelie", "glmnet")
    compare_cross_validation("lasso path", data, others, l1=workloads.lasso_strengths(*data, 1e-3))


def bootstrap() -> None:
    def resamples(X: np.ndarray, y: np.ndarray) -> Iterator[Data]:
        for replicate in range(REPLICATES):
            rows = np.random.default_rng([0, replicate]).integers(len(y), size=len(y))
            yield X[rows], y[rows]

    def fits_of(result: Any) -> Any:
        return zip(result.coef, result.intercept, strict=True)

    others = scikit_learn("newton-cholesky", "lbfgs") | {"statsmodels": peers.statsmodels}
    ours = partial(jaxlogreg.bootstrap, replicates=REPLICATES)
    compare("bootstrap", workloads.correlated(10_000, 20), ours, others, resamples, fits_of, also_sorted=True)


def ten_classes() -> None:
    others = scikit_learn("newton-cholesky", "newton-cg", "lbfgs")
    compare("ten classes", workloads.correlated(100_000, 50, classes=10), jaxlogreg.fit, others, l2=L2)


def sparse() -> None:
    others = scikit_learn("newton-cg", "lbfgs")
    compare("sparse", workloads.scattered(100_000, 50_000, 50), jaxlogreg.fit, others, l2=L2)


def wide() -> None:
    data = workloads.correlated(400, 10_000, nonzero=20)
    compare("wide", data, jaxlogreg.path, foreign("adelie", "glmnet"), l1=workloads.lasso_strengths(*data, 1e-2))


def bandwidth() -> None:
    """The rate of one *tall* pass, from the extra passes that a tighter tolerance takes."""
    X, y = workloads.correlated(1_000_000, 100)
    fit = partial(jaxlogreg.fit, X, y, l2=L2, scale="none")
    _, loose_seconds, loose = timing.cold_and_warm(partial(fit, tol=1e-3))
    _, tight_seconds, tight = timing.cold_and_warm(partial(fit, tol=1e-12))
    each = (tight_seconds - loose_seconds) / (tight.details["passes"] - loose.details["passes"])
    values, read = jnp.ones(2**28), jax.jit(jnp.max)
    peak = values.nbytes / timing.cold_and_warm(lambda: read(values))[1]
    timing.heading("a tall pass", "Seconds", "GB/s", "A jitted read, GB/s", "Share")
    timing.row(each, X.nbytes / each / 1e9, peak / 1e9, f"{X.nbytes / each / peak:.0%}")
