"""python -m experiments.benchmark [NAME ...] verifies the gradients, then prints the tables of the docs."""

import os
import sys
from importlib import metadata

import jaxlogreg
from experiments.benchmark import core, fits, playground, scaling, sweeps

BENCHMARKS = [
    sweeps.sweep, sweeps.large_sweep, fits.tall, fits.ridge_path, fits.lasso_path, fits.bootstrap, fits.ten_classes,
    fits.small, fits.sparse, fits.wide, fits.bandwidth, scaling.growth, scaling.commands, scaling.beyond_memory,
    playground.playground, core.core_solve, core.core_many,
]  # fmt: skip


def main(names: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # child processes need the GPU too
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if set(names) - set(known):
        sys.exit(f"Choose from: {', '.join(known)}.")
    report = jaxlogreg.check_gradients()
    versions = (
        f"{name} {metadata.version(name)}"
        for name in ("jax", "optax", "numpy", "scikit-learn", "glum", "statsmodels", "optimistix")
    )
    print(f"{report.answer} {os.cpu_count()} cores; {', '.join(versions)}.")
    if not report.passed:
        sys.exit(1)
    for name in names or known:
        known[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
