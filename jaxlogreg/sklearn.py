"""The exact engine behind scikit-learn's interface."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxlogreg.errors import InputError
from jaxlogreg.plan.weights import weigh_classes
from jaxlogreg.results import prediction
from jaxlogreg.runtime.design import Design
from jaxlogreg.studies.fit import fit


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Minimises C·Σ weight·loss + l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2 on unscaled columns.

    The parameters from `solver` on are accepted and unused: every fit runs to convergence.

    Args:
        penalty: "l1" or "l2", which overrides `l1_ratio`; "elasticnet"; or None for no penalty.
        C: The inverse of the penalty's strength. `np.inf` fits with no penalty.
        l1_ratio: The lasso's share of the penalty, from 0 to 1.
        fit_intercept: False needs two classes.
        class_weight: None, "balanced", or a weight for each label.
        tol: The residual at which the fit stops.

    >>> LogisticRegression(C=10).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[2.5]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = None,
        solver: str | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegression":
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        weights = np.full(len(y), weights) if not weights.ndim else weights
        if weights.shape != y.shape:
            raise InputError(f"sample_weight has the shape {weights.shape}, but y has {y.shape}.")
        balanced = self.class_weight == "balanced"
        weights = weights * compute_sample_weight(None if balanced else self.class_weight, y)
        ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": self.l1_ratio or 0.0, None: 0.0}
        if self.penalty not in ratios or not self.C > 0 or not 0 <= ratios[self.penalty] <= 1:
            raise InputError("penalty must be 'l1', 'l2', 'elasticnet' or None; C positive; l1_ratio from 0 to 1.")
        ratio, strength = ratios[self.penalty], 1 / (self.C * (weights.sum() or 1)) if self.penalty else 0.0

        if not self.fit_intercept:
            if len(self.classes_) != 2:
                raise InputError("fit_intercept=False needs exactly two classes.")
            # Each row's mirror image has the same loss if the intercept is 0, and the pair holds it there.
            weights = weigh_classes(weights[None], codes, "balanced" if balanced else "none")[0]
            X = sparse.vstack([X, -X]) if sparse.issparse(X) else np.concatenate([X, -X.astype(float)])
            codes, weights = np.r_[codes, 1 - codes], np.r_[weights, weights]
        keys = {
            "l1": ratio * strength,
            "l2": (1 - ratio) * strength,
            "class_weight": "balanced" if balanced else "none",
        }
        # As text, since a great many numbered classes would look like a continuous target.
        model = fit(
            X,
            np.char.add("class ", codes.astype(str)) if len(self.classes_) > 20 else codes,
            weights=weights,
            scale="none",
            tol=self.tol,
            **keys,
        )
        numbers = [int(str(label).removeprefix("class ")) for label in model.classes]
        theta = model.theta[np.argsort(numbers)] if len(numbers) > 2 else model.theta
        self.classes_ = self.classes_[np.sort(numbers)]  # a class with no weight is no class
        theta = theta - theta.mean(0) if model.details["has_baseline"] else theta
        self.coef_, self.intercept_ = theta[:, 1:], theta[:, 0] * self.fit_intercept
        self.n_iter_ = np.array([model.details["passes"]])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return prediction.log_probabilities(self._logits(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return prediction.probabilities(self._logits(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_log_proba(X).argmax(1)
        return np.asarray(self.classes_[likeliest])

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        theta = np.column_stack([np.broadcast_to(self.intercept_, len(self.coef_)), self.coef_]).astype(float)
        return prediction.logits(Design.of(X), theta, np.arange(X.shape[0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
