"""Whole processes, with their imports and reports."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.csv

from experiments.benchmark import scaling, timing, workloads

REPEATS = 3
SCRIPT = """
import pandas
from sklearn.linear_model import LogisticRegression
table = pandas.read_csv("1000000.csv")
y = table.pop("y")
print(LogisticRegression(C=float("inf")).fit(table, y).coef_)
"""


def _run(arguments: list[str], folder: str, cache: Path) -> tuple[float, float]:
    """The seconds and the peak GB."""
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    process = subprocess.Popen([sys.executable, *arguments], env=os.environ | {"XDG_CACHE_HOME": str(cache)}, **quiet)
    seconds, status, peak = scaling.watched(process.pid, process.wait)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return seconds, peak


def commands() -> None:
    """Each of ours runs from an empty compilation cache, and is then repeated."""
    lines = {"`--help`": "--help", "`verify`": "verify", "`sweep breast_cancer`": "sweep breast_cancer --out sweep{}"}
    peers = {"`--help`": ("`import jax`", "import jax"), "`fit`, 1,000,000 × 20": ("pandas and scikit-learn", SCRIPT)}
    timing.heading("commands", "Command", "Cold s", "Repeated s", "Peak GB", "Peer", "Its seconds", "× ours")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            pyarrow.csv.write_csv(scaling.table(*workloads.independent(rows, 20)), f"{folder}/{rows}.csv")
            lines[f"`fit`, {rows:,} × 20"] = f"fit {rows}.csv --target y --out {rows}-{{}}"
            lines[f"`predict`, {rows:,} × 20"] = f"predict {rows}-0 {rows}.csv"
        for number, (name, line) in enumerate(lines.items()):
            cache = Path(folder, f"cache{number}")
            runs = [_run(["-m", "jaxlogreg", *line.format(turn).split()], folder, cache) for turn in range(REPEATS)]
            (cold, _), (repeated, _) = runs[0], min(runs[1:])
            beside: tuple[Any, ...] = ("", "", "")
            if name in peers:
                seconds, _ = min(_run(["-c", peers[name][1]], folder, cache) for _ in range(REPEATS))
                beside = peers[name][0], seconds, seconds / repeated
            timing.row(name, cold, repeated, max(peak for _, peak in runs), *beside)
