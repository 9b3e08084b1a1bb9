"""The covariance of an unpenalised or Firth fit."""

from dataclasses import replace

import numpy as np
from jax import Array

from jaxlogreg.core import linear
from jaxlogreg.exact import whitening
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Theta

WELL_CONDITIONED = 1e-7  # with a smaller eigenvalue, the inverse would lose more digits than a table shows


def standard_errors(task: ExactTask, weights: np.ndarray, theta: Theta, groups: np.ndarray | None) -> np.ndarray:
    """Errors of θ without its baseline, where each row counts as many observations as its weight.

    They come from the inverse Fisher information. Class weights are no counts, and get a sandwich. So do groups, whose
    rows are not independent.
    """
    likelihood, only = task.likelihood(weights[None], penalised=False), np.arange(1)
    point = task.design.to_points(theta)[None]
    (inverse,), (is_accurate,) = slabs.map_trials(_invert, only, likelihood.hessians(point, only))
    if not is_accurate:
        likelihood = whitening.whitened_at(likelihood, point, only)
        point = likelihood.design.rebased(point, task.design)
        (inverse,), _ = slabs.map_trials(_invert, only, likelihood.hessians(point, only))

    if groups is not None:
        totals = likelihood.group_gradients(point, groups)
        covariance = inverse @ totals.T @ totals @ inverse * (len(totals) / (len(totals) - 1))
    elif task.class_weight == "none":
        covariance = inverse / weights.sum()
    else:
        squared_shares = likelihood.weights**2 / np.where(weights > 0, weights, 1)
        covariance = inverse @ replace(likelihood, weights=squared_shares).gradient_spreads(point, only)[0] @ inverse

    terms = theta.shape[1]
    to_theta = likelihood.design.to_theta(np.eye(terms))
    blocks = [covariance[start : start + terms, start : start + terms] for start in range(0, theta.size, terms)]
    return np.sqrt([np.sum(block @ to_theta * to_theta, 0) for block in blocks])


def _invert(hessian: Array) -> tuple[Array, Array]:
    return linear.factorise(hessian, damped=False).inverse(), linear.is_definite(hessian, WELL_CONDITIONED)
