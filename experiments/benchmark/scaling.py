"""Time and memory as the work grows. Each case runs in a process of its own. Memory needs Linux."""

import multiprocessing
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import jaxlogreg
from experiments.benchmark import sweeps, timing, workloads

LARGE_PARTS, PART_ROWS = 50, 100_000


def _own_bytes(process: int) -> int:
    """Resident memory other than the system's cache of mapped files."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def watched(process: int, work: Callable[[], Any]) -> tuple[float, Any, float]:
    """The seconds and the result of `work`, and the peak GB of the process meanwhile."""
    readings, finished = [0], threading.Event()

    def watch() -> None:
        while not finished.wait(0.02):
            try:
                readings.append(_own_bytes(process))
            except OSError:
                return

    threading.Thread(target=watch).start()
    try:
        return *timing.once(work), max(readings) / 1e9
    finally:
        finished.set()


def apart(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of `work` in a new process, and that process's peak GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = pool.submit(os.getpid).result()
        _, result, peak = watched(process, pool.submit(work, *arguments).result)
    return result, peak


def _sweep(rows: int, trials: int) -> tuple[float, float]:
    X, y = workloads.independent(rows, sweeps.COLUMNS)
    rates = np.geomspace(1e-4, 1, trials)
    _, warm, _ = timing.cold_and_warm(lambda: sweeps.answered(sweeps.MANY_RATES, X, y, learning_rate=rates))
    return X.nbytes / 1e9, warm


def _fit(is_sparse: bool) -> tuple[float, float]:
    X, y = workloads.scattered(100_000, 50_000, 50) if is_sparse else workloads.correlated(1_000_000, 100)
    size = X.data.nbytes + X.indices.nbytes if is_sparse else X.nbytes
    _, warm, _ = timing.cold_and_warm(lambda: jaxlogreg.fit(X, y, l2=1e-4, scale="none", tol=1e-6))
    return size / 1e9, warm


def growth() -> None:
    timing.heading("growth", "Work", "Data GB", "Warm s", "Peak GB")
    cases: dict[str, tuple[Any, ...]] = {
        "sweep": (_sweep, sweeps.ROWS, len(sweeps.MANY_RATES.learning_rate)),
        "sweep, 10× the rows": (_sweep, 10 * sweeps.ROWS, len(sweeps.MANY_RATES.learning_rate)),
        "sweep, 10× the trials": (_sweep, sweeps.ROWS, 10 * len(sweeps.MANY_RATES.learning_rate)),
        "tall": (_fit, False),
        "sparse": (_fit, True),
    }
    for name, case in cases.items():
        figures, peak = apart(*case)
        timing.row(name, *figures, peak)


def table(X: np.ndarray, y: np.ndarray) -> pa.Table:
    return pa.table({f"x{at + 1}": column for at, column in enumerate(X.T)} | {"y": y})


def _fit_large(folder: Path, kind: str) -> tuple[float, np.ndarray]:
    if kind == "Parquet folder":
        X, y = folder / "parts", "y"
    else:
        X, y = np.load(folder / "X.npy", "r" if kind == "memory map" else None), np.load(folder / "y.npy")
    return timing.once(lambda: jaxlogreg.fit(X, y, l2=1e-4).coef)


def beyond_memory() -> None:
    """A table of 4 GB. This needs 12 GB of temporary disk."""
    timing.heading("beyond memory", "5,000,000 × 100 from", "Cold s", "Peak GB", "Largest difference in a coefficient")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("parts").mkdir()
        stored = np.lib.format.open_memmap(folder / "X.npy", "w+", float, (LARGE_PARTS * PART_ROWS, 100))
        labels = []
        for part in range(LARGE_PARTS):
            X, y = workloads.correlated(PART_ROWS, 100, seed=part)
            stored[part * PART_ROWS : (part + 1) * PART_ROWS] = X
            pyarrow.parquet.write_table(table(X, y), folder / f"parts/{part:02}.parquet", use_dictionary=False)
            labels.append(y)
        stored.flush()
        np.save(folder / "y.npy", np.concatenate(labels))
        answers = []
        for kind in ("memory", "memory map", "Parquet folder"):
            (seconds, coef), peak = apart(_fit_large, folder, kind)
            answers.append(coef)
            timing.row(kind, seconds, peak, f"{np.abs(coef - answers[0]).max():.0e}")
