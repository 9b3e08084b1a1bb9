"""The content of summary.json."""

import hashlib
import json
import math
import platform
from importlib import metadata
from typing import Any

import numpy as np

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.plan.trials import plain
from jaxlogreg.runtime.placement import Placement
from jaxlogreg.studies.study import Study

PACKAGES = ("jaxlogreg", "jax", "jaxlib", "optax", "numpy", "scipy", "pyarrow")
EXACT_DETAILS = (
    "log_likelihood",
    "dropped_terms",
    "residual",
    "objective",
    "std_error_kind",
    "aic",
    "likelihood_ratio",
    "column_tests",
    "baselines",
)


def summarise(study: Study, seconds: dict[str, float] | None) -> dict[str, Any]:
    best, details = study.best, study.best.details if study.best else {}
    results = {
        "answer": study.headline.answer,
        "best": details.get("settings"),
        "test": details.get("test"),
        "coefficients": best and best.by_term(best.theta),
        "trials": len(study.trials),
    }
    if sweep := study.sweep:
        results |= {
            "optimizers": sweep.optimizers,
            "rates": [plain(line.settings) | line.figures for line in sweep.advice],
            "selected_by": sweep.ranking.reason.name.lower(),
            "best_trial": best and sweep.best_trial,
            "exact_test": best and sweep.exact_test,
            "statuses": sweep.status_counts,
            "ties": [plain(each.settings) for each in sweep.ranking.order[1 : sweep.ranking.tied.sum()]],
            "edge": sweep.edge,
            "optimum": best and sweep.optimum.objective[sweep.best_trial],
            "gap": best and sweep.final_gaps[sweep.best_trial],
            "critical_rate": study.critical_rate,
        }
    elif best:
        results |= dict.fromkeys(("std_errors", "p_values", "intervals"))
        if tests := best.tests():
            results |= {"std_errors": best.by_term(tests["std_error"]), "p_values": best.by_term(tests["p"])}
            results["intervals"] = best.by_term(np.stack([tests["lower"], tests["upper"]], -1))
        results |= {name: details[name] for name in EXACT_DETAILS if name in details}
    if validation := study.cross_validation:
        table = validation.summary().drop_columns("choice").to_pylist()
        results["cross_validation"] = {
            "minimum": table[validation.best_index],
            "one_standard_error": table[validation.simplest_index],
        }
    if bootstrap := study.bootstrap:
        lower, upper = map(bootstrap.model.by_term, bootstrap.intervals())
        counts = {"replicates": len(bootstrap.failed), "no_finite_estimate": int(bootstrap.failed.sum())}
        results["bootstrap"] = counts | {"lower": lower, "upper": upper}
    return _finite(results | {
        "notes": study.notes,
        "rows": study.data.account["rows_used"],
        "data": study.data.account,
        "test_digest": _test_digest(study.data),
        "device": Placement.current().describe(),
        "versions": {"python": platform.python_version(), **{name: metadata.version(name) for name in PACKAGES}},
        "seconds": seconds,
    })  # fmt: skip


def _test_digest(data: Dataset) -> str:
    """Runs that agree on this were tested on the same rows, labels and weights."""
    test = data.split.test
    return hashlib.sha256(np.array([data.input_rows[test], data.y[test], data.weights[test]]).tobytes()).hexdigest()


def to_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=1, allow_nan=False) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN, so null takes its place."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value
