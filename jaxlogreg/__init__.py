"""Logistic regression in JAX: many verified fits for the price of one pass over the data."""

import importlib
from typing import Any

from jaxlogreg import core, model
from jaxlogreg.data import builtin as datasets
from jaxlogreg.errors import ConvergenceError, DataWarning, InputError, JaxlogregError, SeparationError
from jaxlogreg.results.classifier import Classifier, load
from jaxlogreg.runs.run import run
from jaxlogreg.studies.bootstrap import bootstrap
from jaxlogreg.studies.fit import fit
from jaxlogreg.studies.paths import cross_validate, path
from jaxlogreg.studies.sweeps.verb import sweep
from jaxlogreg.verification.verb import check_gradients

__all__ = [
    "Classifier", "ConvergenceError", "DataWarning", "InputError", "JaxlogregError", "SeparationError",
    "bootstrap", "check_gradients", "core", "cross_validate", "datasets", "fit", "load", "model", "path",
    "run", "sweep",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # needs an extra, so it is imported on first use
        return importlib.import_module("jaxlogreg.sklearn")
    raise AttributeError(f"module 'jaxlogreg' has no attribute {name!r}")
