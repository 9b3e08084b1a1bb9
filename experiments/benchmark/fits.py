"""Exact fits, against the fastest peer at a residual of 1e-6."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxlogreg
from experiments.benchmark import peers, timing, workloads
from experiments.benchmark.workloads import Data

TOL = 1e-6
FOLDS = 5
LADDERS = {"adelie": (1e-11, 1e-12, 1e-13, 1e-14), "statsmodels": (1e-2, 1e-3, 1e-4, 1e-8)}
LADDER = (1e-6, 1e-7, 1e-8, 1e-10)
Peers = dict[str, Callable[..., Any]]


def compare(
    title: str,
    ours: Callable[[], Any],
    accuracy: Callable[[Any], float],
    parts: Callable[[], Iterator[Data]],
    others: Peers,
    **penalty: Any,
) -> None:
    """Time our one call, and each peer on the first of the `parts` that it would loop over.

    Each peer gets its loosest tolerance that reaches the residual. The fastest then runs every part.
    """
    timing.heading(title, "Solver", "Seconds", "× ours", "Residual", "At its default tolerance")
    cold, warm, result = timing.cold_and_warm(ours)
    timing.row("jaxlogreg", f"{warm:.3g} ({cold:.3g} cold)", 1, f"{accuracy(result):.0e}", "")
    first, count, found = next(parts()), sum(1 for _ in parts()), {}

    def attempt(name: str, data: Data, tol: float | None, repeat: bool = False) -> tuple[float, float]:
        with warnings.catch_warnings(action="ignore"):
            work = partial(others[name], *data, tol, **penalty)
            seconds, (coef, intercept, *own_time) = timing.once(work)
            seconds = timing.best(work, seconds) if repeat and not own_time and seconds < 4 else seconds
        return (own_time or [seconds])[0], workloads.residual(*data, coef, intercept, **penalty)

    for name in others:
        for tol in LADDERS.get(name, LADDER):
            seconds, reached = attempt(name, first, tol, repeat=True)
            if reached <= TOL:
                break
        found[name] = count * seconds, reached, tol
    ranked = sorted(found, key=lambda name: (found[name][1] > TOL, found[name][0]))
    for name in ranked:
        seconds, reached, tol = found[name]
        whole = name == ranked[0] or count == 1
        if whole and count > 1:
            runs = [attempt(name, data, tol) for data in parts()]
            seconds, reached = sum(run[0] for run in runs), max(run[1] for run in runs)
        loose, loosely_reached = attempt(name, first, None, repeat=True)
        label = name if whole else f"{name} (1 of {count:,}, × {count:,})"
        timing.row(label, seconds, seconds / warm, f"{reached:.0e}", f"{count * loose:.3g} s, {loosely_reached:.0e}")


def _scikit_learn(*solvers: str) -> Peers:
    return {f"scikit-learn {solver}": partial(peers.scikit_learn, solver=solver) for solver in solvers}


def _lasso_peers() -> Peers:
    return {"adelie": peers.adelie} if peers.ADELIE_PYTHON else {}


def _orders(title: str, data: Data) -> Iterator[tuple[str, Data]]:
    yield f"{title}, shuffled", data
    yield f"{title}, sorted by label", workloads.sorted_by_label(data)


def _single(title: str, data: Data, others: Peers, l2: float) -> None:
    def accuracy(model: Any) -> float:
        return workloads.residual(*data, model.coef, model.intercept, l2=l2)

    compare(
        title, lambda: jaxlogreg.fit(*data, l2=l2, scale="none", tol=TOL), accuracy, lambda: iter([data]), others, l2=l2
    )


def _cross_validated(title: str, data: Data, others: Peers, **penalty: Any) -> None:
    (X, y), fold = data, np.arange(len(data[1])) % FOLDS

    def parts() -> Iterator[Data]:
        return ((X[fold != number], y[fold != number]) for number in range(FOLDS))

    def accuracy(cv: Any) -> float:
        return max(
            workloads.residual(*part, cv.coef[:, at], cv.intercept[:, at], **penalty) for at, part in enumerate(parts())
        )

    compare(
        title,
        lambda: jaxlogreg.cross_validate(X, y, folds=fold, scale="none", tol=TOL, **penalty),
        accuracy,
        parts,
        others,
        **penalty,
    )


def tall() -> None:
    for title, data in _orders("tall", workloads.correlated(1_000_000, 100)):
        _single(title, data, _scikit_learn("newton-cholesky", "newton-cg", "lbfgs") | {"glum": peers.glum}, 1e-4)


def ridge_path() -> None:
    others: Peers = {"LogisticRegressionCV": peers.scikit_learn_path, "glum": peers.glum}
    for title, data in _orders("ridge path", workloads.correlated(100_000, 100)):
        _cross_validated(title, data, others, l2=np.geomspace(1, 1e-5, 50))


def lasso_path() -> None:
    for title, data in _orders("lasso path", workloads.correlated(100_000, 100, nonzero=20)):
        _cross_validated(title, data, {"glum": peers.glum} | _lasso_peers(), l1=workloads.lasso_strengths(*data, 1e-3))


def bootstrap() -> None:
    def resamples(X: np.ndarray, y: np.ndarray) -> Iterator[Data]:
        for replicate in range(1000):
            rows = np.random.default_rng([0, replicate]).integers(len(y), size=len(y))
            yield X[rows], y[rows]

    def accuracy(data: Data, result: Any) -> float:
        fits = zip(resamples(*data), result.coef, result.intercept, strict=True)
        return max(workloads.residual(*part, coef, intercept) for part, coef, intercept in fits)

    others = _scikit_learn("newton-cholesky", "lbfgs") | {"statsmodels": peers.statsmodels}
    for title, data in _orders("bootstrap", workloads.correlated(10_000, 20)):
        ours = partial(jaxlogreg.bootstrap, *data, replicates=1000, scale="none", tol=TOL)
        compare(title, ours, partial(accuracy, data), partial(resamples, *data), others)


def ten_classes() -> None:
    data = workloads.correlated(100_000, 50, classes=10)
    _single("ten classes", data, _scikit_learn("newton-cholesky", "newton-cg", "lbfgs"), 1e-4)


def small() -> None:
    _single(
        "small", workloads.correlated(500, 10), _scikit_learn("newton-cholesky", "lbfgs") | {"glum": peers.glum}, 1e-4
    )


def sparse() -> None:
    _single("sparse", workloads.scattered(100_000, 50_000, 50), _scikit_learn("newton-cg", "lbfgs"), 1e-4)


def wide() -> None:
    data = workloads.correlated(400, 10_000, nonzero=20)
    l1 = workloads.lasso_strengths(*data, 1e-2)

    def accuracy(path: Any) -> float:
        return workloads.residual(*data, path.coef, path.intercept, l1=l1)

    compare(
        "wide",
        lambda: jaxlogreg.path(*data, l1=l1, scale="none", tol=TOL),
        accuracy,
        lambda: iter([data]),
        _lasso_peers(),
        l1=l1,
    )


def bandwidth() -> None:
    """The rate of one *tall* pass, from the extra passes that a tighter tolerance takes."""
    X, y = workloads.correlated(1_000_000, 100)
    loose, tight = (
        timing.cold_and_warm(partial(jaxlogreg.fit, X, y, l2=1e-4, scale="none", tol=tol)) for tol in (1e-3, 1e-12)
    )
    each = (tight[1] - loose[1]) / (tight[2].details["passes"] - loose[2].details["passes"])
    values, read = jnp.ones(2**28), jax.jit(jnp.max)
    peak = values.nbytes / timing.cold_and_warm(lambda: read(values))[1]
    timing.heading("a tall pass", "Seconds", "GB/s", "A jitted read, GB/s", "Share")
    timing.row(each, X.nbytes / each / 1e9, peak / 1e9, f"{X.nbytes / each / peak:.0%}")
