"""What an unpenalised or Firth fit can say about its own uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.data.dataset import Dataset
from jaxlogreg.exact import covariance, firth
from jaxlogreg.exact.task import ExactTask, ExactTrials

FEW_GROUPS = 30


def infer(data: Dataset, task: ExactTask, found: ExactTrials) -> dict[str, Any]:
    """Standard errors, log-likelihood, AIC and the likelihood-ratio test against the intercept alone."""
    from scipy.special import chdtrc  # slow to import

    kept, outputs = np.flatnonzero(~found.dropped), data.classes - 1
    task = replace(task, design=task.design.select(kept[1:] - 1)) if found.dropped.any() else task
    weights, theta = data.training_weights, found.theta[-outputs:, kept]
    errors = np.zeros_like(found.theta)
    errors[-outputs:, kept] = covariance.standard_errors(task, weights, theta, data.groups)

    total, only = weights.sum(), np.arange(1)
    likelihood = task.likelihood(weights[None], penalised=False)
    counts = np.bincount(data.y, likelihood.weights[0]) * total
    # With no slopes, Firth's prior adds half a row to each class for each term.
    shares = (counts + task.firth * len(kept) / 2) / (total + task.firth * len(kept) * data.classes / 2)
    null = counts @ np.log(shares)
    log_likelihood = fitted = -float(found.objective) * total
    if task.firth:
        point = np.zeros((1, *theta.shape))
        point[0, :, 0] = np.log(shares[1:] / shares[0])
        null += firth.log_prior(likelihood, point, only)[0][0]
        log_likelihood = -likelihood.evaluate(task.design.to_points(theta)[None], only)[0][0] * total

    details = {"std_errors": errors.tolist(), "log_likelihood": float(log_likelihood)}
    counted = (
        []
        if np.all(data.weights == 1)
        else ["Row weights are counts: a row of weight 3 stands for three observations."]
    )
    if data.groups is not None:
        count = len(np.unique(data.groups[data.split.train]))
        note = (
            f"Standard errors are clustered by the {count:,} groups (sandwich). Rows of one group are not "
            "independent, so there is no AIC or likelihood-ratio test."
        )
        few = [f"With fewer than {FEW_GROUPS} groups, those errors tend to be too small."] * (count < FEW_GROUPS)
        return details | {"std_error_kind": "clustered sandwich", "notes": [note, *few]}
    if task.class_weight != "none":
        note = "Standard errors are robust (sandwich). Class weights leave no true likelihood, so there is no AIC."
        return details | {"std_error_kind": "sandwich", "notes": [note, *counted]}
    statistic, freedom = max(0.0, float(2 * (fitted - null))), theta.size - outputs
    p, aic = (float(chdtrc(freedom, statistic)) if freedom else 1.0, float(2 * theta.size - 2 * log_likelihood))
    notes = [
        "Standard errors are model-based (inverse Fisher information), with Wald tests and 95% intervals.",
        f"Log-likelihood {log_likelihood:.6g}, AIC {aic:.6g}. {'Penalised l' if task.firth else 'L'}ikelihood-ratio "
        f"test against the intercept alone: χ²({freedom}) = {statistic:.5g}, p = {p:.3g}.",
    ]
    test = {"statistic": statistic, "df": freedom, "p": p}
    return details | {
        "std_error_kind": "inverse Fisher information",
        "aic": aic,
        "likelihood_ratio": test,
        "notes": notes + counted,
    }
