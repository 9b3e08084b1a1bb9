"""The other solvers. Each takes a tolerance, None for its default, and returns (coef, intercept)."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON")  # adelie needs NumPy 1, and so an environment of its own
ADELIE = """
import os, sys, time, adelie, numpy as np
given = np.load(sys.argv[1])
X, y, l1 = np.asfortranarray(given["X"]), given["y"].astype(float), given["l1"]
tight = {"tol": given["tol"].item(), "irls_tol": given["tol"].item()} if given["tol"] else {}
def solve(threads):
    start = time.perf_counter()
    state = adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=l1, early_exit=False, progress_bar=False,
                          n_threads=threads, max_iters=10**8, **tight)
    return time.perf_counter() - start, state
seconds, state = min((solve(threads) for threads in {1, os.cpu_count()}), key=lambda run: run[0])
np.savez(sys.argv[1], coef=state.betas.toarray(), intercept=state.intercepts, seconds=seconds)
"""


def _given(name: str, tol: float | None) -> dict[str, float]:
    return {} if tol is None else {name: tol}


def scikit_learn(X: Any, y: np.ndarray, tol: float | None, solver: str, l2: float = 0.0) -> Any:
    from sklearn.linear_model import LogisticRegression

    C = 1 / (l2 * len(y)) if l2 else np.inf
    model = LogisticRegression(C=C, solver=solver, max_iter=10_000, **_given("tol", tol)).fit(X, y)
    return model.coef_, model.intercept_


def scikit_learn_path(X: np.ndarray, y: np.ndarray, tol: float | None, l2: np.ndarray) -> Any:
    """One fold of LogisticRegressionCV, which is spared the scoring of all but a few rows."""
    from sklearn.linear_model import LogisticRegressionCV

    split = [(np.arange(len(y)), np.r_[:5, -5:0] % len(y))]
    keys = {"solver": "newton-cholesky", "refit": False, "scoring": "neg_log_loss", "use_legacy_attributes": False}
    model = LogisticRegressionCV(Cs=1 / (l2 * len(y)), l1_ratios=(0,), cv=split, **keys, **_given("tol", tol))
    paths = model.fit(X, y).coefs_paths_.reshape(len(l2), -1)
    return paths[:, :-1], paths[:, -1]


def glum(X: Any, y: np.ndarray, tol: float | None, l1: Any = 0.0, l2: Any = 0.0) -> Any:
    from glum import GeneralizedLinearRegressor

    strengths, is_path = l1 + l2, bool(np.ndim(l1 + l2))
    keys = {
        "alpha": np.asarray(strengths).tolist(),
        "alpha_search": is_path,
        "l1_ratio": float(np.any(l1)),
        "family": "binomial",
    }
    model = GeneralizedLinearRegressor(**keys, **_given("gradient_tol", tol)).fit(X, y)
    return (model.coef_path_, model.intercept_path_) if is_path else (model.coef_, model.intercept_)


def statsmodels(X: np.ndarray, y: np.ndarray, tol: float | None) -> Any:
    from statsmodels.api import Logit

    model = Logit(y, np.column_stack([np.ones(len(y)), X]), check_rank=False)
    terms = model.fit(disp=False, **_given("tol", tol)).params
    return terms[1:], terms[0]


def adelie(X: np.ndarray, y: np.ndarray, tol: float | None, l1: np.ndarray) -> Any:
    """Also returns its own time, on the better of one thread and all, without start-up or reordering."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "problem.npz"
        np.savez(file, X=X, y=y, l1=l1, tol=tol or 0.0)
        subprocess.run([str(ADELIE_PYTHON), "-c", ADELIE, file], check=True)
        with np.load(file) as found:
            return found["coef"], found["intercept"], float(found["seconds"])
