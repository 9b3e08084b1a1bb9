"""One table: our call beside each peer at equal accuracy, and at the peer's default tolerance."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import jaxlogreg
from experiments.benchmark import peers, timing, workloads
from experiments.benchmark.workloads import Data

TOL = 1e-6
TOLERANCES = (1e-6, 1e-7, 1e-8, 1e-10)
TOLERANCES_BY_SOLVER = {
    "adelie": (1e-11, 1e-12, 1e-13, 1e-14),
    "glmnet": (1e-10, 1e-11, 1e-12, 1e-13, 1e-14),
    "cyanure": (1e-6,),
    "statsmodels": (1e-2, 1e-3, 1e-4, 1e-8),
}
WORTH_REPEATING = 4  # seconds

Peers = dict[str, Callable[..., Any]]


class Attempt(NamedTuple):
    seconds: float
    residual: float
    tol: float | None


def scikit_learn(*solvers: str) -> Peers:
    return {f"scikit-learn {solver}": partial(peers.scikit_learn, solver=solver) for solver in solvers}


def foreign(*names: str) -> Peers:
    """Those of adelie and glmnet that are installed."""
    homes = {"adelie": peers.ADELIE_PYTHON, "glmnet": peers.GLMNET_RSCRIPT}
    return {name: getattr(peers, name) for name in names if homes[name]}


def installed(*modules: str) -> Peers:
    """Those of PyTorch and cyanure that are installed. PyTorch runs in each precision."""

    def pytorch(dtype: str, X: np.ndarray, *given: Any, **penalty: Any) -> Any:
        return peers.pytorch(X.astype(dtype, copy=False), *given, **penalty)

    known: dict[str, Peers] = {
        "torch": {f"PyTorch's L-BFGS, {dtype}": partial(pytorch, dtype) for dtype in ("float32", "float64")},
        "cyanure": {"cyanure": peers.cyanure},
    }
    return {name: peer for module in modules if find_spec(module) for name, peer in known[module].items()}


def compare(
    title: str,
    data: Data,
    ours: Callable[..., Any],
    others: Peers,
    parts: Callable[..., Iterator[Data]] = lambda X, y: iter([(X, y)]),
    fits_of: Callable[[Any], Any] = lambda result: [(result.coef, result.intercept)],
    also_sorted: bool = False,
    **penalty: Any,
) -> None:
    """Time our one call, and each peer on the first of the `parts` that it would loop over.

    `fits_of` gives our answer for each part. Each peer gets its loosest tolerance that reaches the residual, and the
    fastest then runs every part.
    """

    blas_threads: dict[str, int | None] = {}

    def time_ours(name: str, data: Data) -> float:
        cold, warm, result = timing.cold_and_warm(partial(ours, *data, scale="none", tol=TOL, **penalty))
        fits = zip(parts(*data), fits_of(result), strict=True)
        reached = max(workloads.residual(*part, *fit, **penalty) for part, fit in fits)
        timing.row(name, f"{warm:.3g} ({cold:.3g} cold)", "", f"{reached:.0e}", "", "", "")
        return warm

    def attempt(name: str, part: Data, tol: float | None, repeat: bool = True) -> Attempt:
        with warnings.catch_warnings(action="ignore"):
            work = partial(others[name], *part, tol, **penalty)
            if name.startswith(("scikit-learn", "LogisticRegressionCV")) and name not in blas_threads:
                blas_threads[name] = timing.better_blas_threads(work)
            with threadpool_limits(blas_threads.get(name), "blas"):
                seconds, (coef, intercept, *own_time) = timing.once(work)
                if repeat and not own_time and seconds < WORTH_REPEATING:
                    seconds = timing.best(work, seconds)
        return Attempt((own_time or [seconds])[0], workloads.residual(*part, coef, intercept, **penalty), tol)

    def accurate(name: str) -> Attempt:
        for tol in TOLERANCES_BY_SOLVER.get(name, TOLERANCES):
            if (found := attempt(name, first, tol)).residual <= TOL:
                break
        return min((each for each in (found, loose[name]) if each.residual <= TOL), default=found)

    timing.heading(title, "Solver", "Seconds", "× ours", "Residual", "Seconds at its default", "× ours", "Residual")
    warm = time_ours("jaxlogreg", data)
    if also_sorted:
        time_ours("jaxlogreg, rows sorted by label", workloads.sorted_by_label(data))
    first, count = next(parts(*data)), sum(1 for _ in parts(*data))
    loose = {name: attempt(name, first, None) for name in others}
    tight = {name: accurate(name) for name in others}
    for place, name in enumerate(sorted(others, key=lambda name: (tight[name].residual > TOL, tight[name].seconds))):
        label, seconds, reached = name, count * tight[name].seconds, tight[name].residual
        if count > 1 and place == 0:
            runs = [attempt(name, part, tight[name].tol, repeat=False) for part in parts(*data)]
            seconds, reached = sum(run.seconds for run in runs), max(run.residual for run in runs)
        elif count > 1:
            label += f" (1 of {count:,}, × {count:,})"
        at_default = count * loose[name].seconds
        figures = seconds, seconds / warm, f"{reached:.0e}", at_default, at_default / warm
        timing.row(label, *figures, f"{loose[name].residual:.0e}")


def compare_cross_validation(
    title: str, data: Data, others: Peers, folds: int = 5, also_sorted: bool = True, **penalty: Any
) -> None:
    fold = np.arange(len(data[1])) % folds

    def parts(X: Any, y: np.ndarray) -> Iterator[Data]:
        return ((X[fold != number], y[fold != number]) for number in range(folds))

    def fits_of(result: Any) -> Any:
        return [(result.coef[:, number], result.intercept[:, number]) for number in range(folds)]

    compare(title, data, partial(jaxlogreg.cross_validate, folds=fold), others, parts, fits_of, also_sorted, **penalty)
