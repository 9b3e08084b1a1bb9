"""The exact engine behind scikit-learn's interface."""

import warnings
from numbers import Real
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxlogreg.errors import DataWarning, InputError, JaxlogregError
from jaxlogreg.plan.sections import LOOSEST_TOL
from jaxlogreg.plan.weights import weigh_classes
from jaxlogreg.results import prediction
from jaxlogreg.results.classifier import Classifier
from jaxlogreg.runtime.design import Design
from jaxlogreg.studies.fit import fit

AS_SCIKIT_LEARN: dict[str, Any] = {"categorical": ["y"], "weight_kind": "counts", "scale": "none"}


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Minimises Σ weight·loss + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2) on unscaled columns.

    The parameters from `solver` on are accepted and unused: every fit runs to convergence.

    Args:
        penalty: "l1" or "l2", which overrides `l1_ratio`; "elasticnet"; or None for no penalty.
        alpha: The penalty's strength, as scikit-learn names it from 1.10 on. 0 fits with no penalty.
        C: 1 / alpha. Set only one of the two.
        l1_ratio: The lasso's share of the penalty, from 0 to 1.
        fit_intercept: If false, the intercept is 0.
        class_weight: None, "balanced", or a weight for each label.
        tol: The residual at which the fit stops.

    >>> LogisticRegression(C=10).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[2.5]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        alpha: float = 1.0,
        C: float | str = 1.0,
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
        dual: bool | str = False,
        intercept_scaling: float | str = 1,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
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
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegression":
        X, y = validate_data(self, _widened(X), y, accept_sparse="csr")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = self._row_weights(y, sample_weight)
        l1, l2 = self._strengths(weights.sum())
        if self.class_weight == "balanced":
            weights = weigh_classes(weights[None], codes, "balanced")[0]
        present = np.flatnonzero(np.bincount(codes, weights))
        if len(present) < 2:
            raise InputError("Only one class has rows with any weight. Give another class some.")
        if len(present) == 2 < len(self.classes_):
            l2 /= 2  # softmax would give each of the two classes half of their difference
        model = self._fitted(X, codes, weights, l1, l2)
        theta = model.theta if len(self.classes_) == 2 else self._for_every_class(model, present)
        self.coef_, self.intercept_ = theta[:, 1:], theta[:, 0]
        self.n_iter_ = np.array([model.details["passes"]])
        return self

    def _row_weights(self, y: np.ndarray, sample_weight: Any) -> np.ndarray:
        weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
        weights = weights if weights.ndim else np.full(len(y), weights)
        if weights.shape != y.shape:
            raise InputError(f"sample_weight has the shape {weights.shape}, but y has {y.shape}.")
        if not (np.all(np.isfinite(weights) & (weights >= 0)) and weights.any()):
            raise InputError("sample_weight must be finite and not negative, and not all zero.")
        if self.class_weight == "balanced":  # which `fit` applies, since it depends on these weights
            return weights
        return np.asarray(weights * compute_sample_weight(self.class_weight, y))

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        """`l1` and `l2`. scikit-learn's own default for `penalty` is "deprecated", which leaves it to `l1_ratio`."""
        mixed = self.l1_ratio or 0.0
        ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": mixed, "deprecated": mixed, None: 0.0}
        if self.penalty not in ratios or not 0 <= ratios[self.penalty] <= 1:
            raise InputError("penalty must be 'l1', 'l2', 'elasticnet' or None, and l1_ratio from 0 to 1.")
        strength = self._alpha() / (total_weight or 1) if self.penalty else 0.0
        return ratios[self.penalty] * strength, (1 - ratios[self.penalty]) * strength

    def _alpha(self) -> float:
        """From whichever of `alpha` and `C` is not at its default, which in scikit-learn may be "deprecated"."""
        C = 1.0 if self.C == "deprecated" else self.C
        if not (isinstance(C, Real) and isinstance(self.alpha, Real) and float(C) > 0 and 0 <= self.alpha < np.inf):
            raise InputError(f"C must be positive, and alpha finite and 0 or more, not {C!r} and {self.alpha!r}.")
        if C != 1 and self.alpha != 1:
            raise InputError("Set alpha or C, but not both: alpha is 1 / C.")
        return self.alpha / float(C)

    def _fitted(self, X: Any, codes: np.ndarray, weights: np.ndarray, l1: float, l2: float) -> Classifier:
        if self.tol is not None and not self.tol >= 0:
            raise InputError(f"tol must be a number, 0 or more, not {self.tol!r}.")
        tol = min(self.tol, LOOSEST_TOL) if self.tol else None
        try:
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # they speak of our own labels
                return fit(
                    X,
                    codes,
                    weights=weights,
                    tol=tol,
                    l1=l1,
                    l2=l2,
                    fit_intercept=bool(self.fit_intercept),
                    **AS_SCIKIT_LEARN,
                )
        except JaxlogregError as error:
            if not error.needs_a_penalty:
                raise
            raise type(error)(f"{error.cause} Use a penalty, with a larger alpha, or a finite or smaller C.") from None

    def _for_every_class(self, model: Classifier, present: np.ndarray) -> np.ndarray:
        """θ with a row for each of more than two classes. One that has no weight is never predicted."""
        is_binary = len(present) == 2
        found = np.vstack([np.zeros_like(model.theta), model.theta]) if is_binary else model.theta
        if is_binary or model.details["has_baseline"]:  # scikit-learn's rows sum to zero
            found = found - found.mean(0)
        theta = np.zeros((len(self.classes_), found.shape[1]))
        theta[:, 0] = -np.inf
        theta[present] = found
        return theta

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
        X = validate_data(self, _widened(X), accept_sparse="csr", reset=False)
        theta = np.column_stack([np.broadcast_to(self.intercept_, len(self.coef_)), self.coef_]).astype(float)
        return prediction.logits(Design.of(X), theta, np.arange(X.shape[0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _widened(X: Any) -> Any:
    """scikit-learn's checks do not know bfloat16, all of whose values float32 holds."""
    return np.asarray(X, np.float32) if getattr(X, "dtype", None) == jax.dtypes.bfloat16 else X
