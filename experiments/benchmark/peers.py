"""The other solvers. Each takes a tolerance, None for its default, and returns (coef, intercept).

One that runs in a process of its own also returns its seconds.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

# These two run in environments of their own: adelie needs NumPy 1, and glmnet needs R.
ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON")
GLMNET_RSCRIPT = os.environ.get("GLMNET_RSCRIPT")
LIBLINEAR_ONES = 1000
TORCH_PAIRS, TORCH_LEAST_CHANGE = 20, 1e-14
CYANURE_EPOCHS = 100
SCRIPTS = Path(__file__).parent / "foreign"


def _given(name: str, tol: float | None) -> dict[str, float]:
    return {} if tol is None else {name: tol}


def scikit_learn(X: Any, y: np.ndarray, tol: float | None, solver: str, l1: float = 0.0, l2: float = 0.0) -> Any:
    from sklearn.linear_model import LogisticRegression

    C = 1 / ((l1 + l2) * len(y)) if l1 + l2 else np.inf
    # liblinear penalises the intercept too, which a large column of ones makes negligible.
    keys = {"intercept_scaling": LIBLINEAR_ONES, "random_state": 0} if solver == "liblinear" else {}
    model = LogisticRegression(
        C=C, l1_ratio=float(l1 > 0), solver=solver, max_iter=10_000, **keys, **_given("tol", tol)
    )
    model.fit(X, y)
    return model.coef_, model.intercept_


def scikit_learn_path(X: np.ndarray, y: np.ndarray, tol: float | None, l2: np.ndarray, solver: str) -> Any:
    """One fold of LogisticRegressionCV, which is spared the scoring of all but a few rows."""
    from sklearn.linear_model import LogisticRegressionCV

    split = [(np.arange(len(y)), np.unique(y, return_index=True)[1])]
    keys = {
        "solver": solver,
        "max_iter": 10_000,
        "refit": False,
        "scoring": "neg_log_loss",
        "use_legacy_attributes": False,
    }
    model = LogisticRegressionCV(Cs=1 / (l2 * len(y)), l1_ratios=(0,), cv=split, **keys, **_given("tol", tol))
    paths = model.fit(X, y).coefs_paths_.reshape(len(l2), -1, X.shape[1] + 1)
    return paths[..., :-1], paths[..., -1]


def pytorch(
    X: Any, y: np.ndarray, tol: float | None, l2: Any = 0.0, steps: int = 10_000, start: Any = (0.0, 0.0)
) -> Any:
    """L-BFGS with a strong Wolfe search, in X's precision and on its device. Each strength starts from the last."""
    import torch
    from torch.nn import functional

    X, outputs = torch.as_tensor(X), 1 if y.max() == 1 else int(y.max()) + 1
    labels = torch.as_tensor(y, dtype=X.dtype if outputs == 1 else torch.long, device=X.device)
    shapes = (outputs, X.shape[1]), (outputs,)
    coef, intercept = (X.new_tensor(np.full(*each), requires_grad=True) for each in zip(shapes, start, strict=True))
    stopping = {} if tol is None else {"tolerance_grad": tol, "tolerance_change": TORCH_LEAST_CHANGE}

    def objective(strength: float) -> Any:
        coef.grad = intercept.grad = None
        logits = functional.linear(X, coef, intercept)
        if outputs == 1:
            losses = functional.binary_cross_entropy_with_logits(logits[:, 0], labels, reduction="none")
        else:
            losses = functional.cross_entropy(logits, labels, reduction="none")
        # Sums in float64 let the line search see the last digits.
        value = losses.double().mean() + strength / 2 * coef.double().square().sum()
        value.backward()
        return value

    found = []
    for strength in np.atleast_1d(l2).tolist():
        keys = {"max_iter": steps, "history_size": TORCH_PAIRS, "line_search_fn": "strong_wolfe", **stopping}
        torch.optim.LBFGS([coef, intercept], **keys).step(partial(objective, strength))
        found.append([each.detach().cpu().numpy().astype(float) for each in (coef, intercept)])
    return tuple(map(np.array, zip(*found, strict=True)))


def cyanure(X: np.ndarray, y: np.ndarray, tol: float | None, l2: float) -> Any:
    """Its tolerance is a relative duality gap."""
    from cyanure.estimators import Classifier

    keys = {"lambda_1": l2, "fit_intercept": True, "multi_class": "multinomial", "max_iter": CYANURE_EPOCHS}
    model = Classifier(loss="multiclass-logistic", penalty="l2", verbose=False, **keys, **_given("tol", tol)).fit(X, y)
    return model.coef_.T, model.intercept_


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


def adelie(X: Any, y: np.ndarray, tol: float | None, l1: Any) -> Any:
    return _foreign([str(ADELIE_PYTHON), SCRIPTS / "adelie_path.py"], X, y, tol, l1, is_lasso=True)


def glmnet(X: Any, y: np.ndarray, tol: float | None, l1: Any = 0.0, l2: Any = 0.0) -> Any:
    return _foreign([str(GLMNET_RSCRIPT), SCRIPTS / "glmnet_path.R"], X, y, tol, l1 + l2, is_lasso=bool(np.any(l1)))


def _foreign(command: list[Any], X: Any, y: np.ndarray, tol: float | None, strengths: Any, is_lasso: bool) -> Any:
    """Run a peer's script on a file of float64 numbers. It reports its own time, without start-up or reordering."""
    strengths, is_sparse = np.atleast_1d(strengths), sparse.issparse(X)
    heading = [*X.shape, len(strengths), tol or 0, is_lasso, is_sparse]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "numbers"
        np.concatenate([heading, strengths, y, (X.toarray() if is_sparse else X).ravel("F")]).tofile(file)
        subprocess.run([*command, file], check=True)
        found = np.fromfile(file)
    # A peer that gives up returns the strengths that it reached. Zeros for the rest show in its residual.
    theta = np.zeros((len(strengths), y.max() + 1 if y.max() > 1 else 1, X.shape[1] + 1))
    theta.flat[: len(found) - 1] = found[1:]
    return theta[..., 1:], theta[..., 0], float(found[0])
