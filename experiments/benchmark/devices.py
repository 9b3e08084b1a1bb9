"""Exact fits on a GPU and on its host's cores, beside the scikit-learn solver that is fastest on each."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxlogreg
from experiments.benchmark import peers, timing, workloads
from experiments.benchmark.comparison import LADDER, TOL
from experiments.benchmark.fits import L2, REPLICATES
from experiments.benchmark.workloads import Data

FOLDS = 5


class Job(NamedTuple):
    name: str
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    penalty: dict[str, Any]
    part: Data  # the rows of one of the peer's fits
    parts: int = 1  # how many such fits it would loop over


def _one_fit(name: str, data: Data, solver: str) -> Job:
    return Job(name, partial(jaxlogreg.fit, *data), partial(peers.scikit_learn, solver=solver), {"l2": L2}, data)


def _jobs() -> Iterator[Job]:
    for rows, columns in ((500, 10), (50_000, 50), (1_000_000, 100)):
        yield _one_fit(f"One fit of {rows:,} × {columns}", workloads.correlated(rows, columns), "newton-cholesky")
    yield _one_fit("Ten classes", workloads.correlated(100_000, 50, classes=10), "newton-cg")
    yield _one_fit("Sparse", workloads.scattered(100_000, 50_000, 50), "newton-cg")

    X, y = workloads.correlated(100_000, 100)
    fold, strengths = np.arange(len(y)) % FOLDS, {"l2": np.geomspace(1, 1e-5, 50)}
    ours, peer = partial(jaxlogreg.cross_validate, X, y, folds=fold), peers.scikit_learn_path
    yield Job("Ridge path", ours, partial(peer, solver="newton-cholesky"), strengths, (X[fold > 0], y[fold > 0]), FOLDS)

    data = workloads.correlated(10_000, 20)
    ours = partial(jaxlogreg.bootstrap, *data, replicates=REPLICATES)
    yield Job("Bootstrap", ours, partial(peers.scikit_learn, solver="newton-cholesky"), {}, data, REPLICATES)


def _peer_seconds(job: Job) -> float:
    """At its loosest tolerance that reaches our residual."""
    for tol in LADDER:
        with warnings.catch_warnings(action="ignore"):
            work = partial(job.peer, *job.part, tol, **job.penalty)
            seconds, found = timing.once(work)
            if workloads.residual(*job.part, *found, **job.penalty) <= TOL:
                return job.parts * (timing.best(work, seconds) if seconds < 1 else seconds)
    return np.nan


def devices() -> None:
    if jax.default_backend() == "cpu":
        print("\nThe benchmark `devices` needs a GPU.")
        return
    columns = "GPU cold s", "GPU s", "Cores s", "scikit-learn s", "× GPU", "× cores", "Largest difference"
    timing.heading("a GPU and its host", "Work", *columns)
    for job in _jobs():
        work = partial(job.ours, scale="none", tol=TOL, **job.penalty)
        cold, on_gpu, result = timing.cold_and_warm(work)
        with jax.default_device("cpu"):
            _, on_cores, expected = timing.cold_and_warm(work)
        peer, difference = _peer_seconds(job), np.abs(result.coef - expected.coef).max()
        timing.row(job.name, cold, on_gpu, on_cores, peer, peer / on_gpu, peer / on_cores, f"{difference:.0e}")
