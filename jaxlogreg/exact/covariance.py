"""Standard errors of an unpenalised or Firth fit."""

import numpy as np

from jaxlogreg.exact import careful, curvature, engine, linear


def standard_errors(task: engine.Task, weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Errors of `terms` (outputs, terms), where each row counts as many observations as its weight.

    They come from the inverse Fisher information. Class weights are no counts, and get a sandwich.
    """
    likelihood = task.likelihood(weights[None], len(terms))
    point, only = task.design.from_plain(terms)[None], np.arange(1)
    (hessian,) = curvature.hessians(likelihood, point, only)
    if not linear.is_definite(hessian, 1e-7):
        likelihood = careful.whitened_at(likelihood, point, 0)
        point = likelihood.design.rebased(point, task.design)
        (hessian,) = curvature.hessians(likelihood, point, only)
    covariance = linear.invert(hessian) / weights.sum()

    if task.class_weight != "none":

        def scores(logits: np.ndarray, span: slice) -> np.ndarray:
            residual = (curvature.probabilities(logits, task.classes) - np.eye(task.classes)[task.y[span]])[..., 1:]
            counts = np.where(weights[span] > 0, weights[span], 1)
            factor = (likelihood.weights[0, span] * weights.sum()) ** 2 / counts
            return residual[..., None] * residual[..., None, :] * factor[:, None, None]

        covariance = covariance @ curvature.weighted_grams(likelihood, point, scores)[0] @ covariance

    size = terms.shape[1]
    plain = likelihood.design.to_plain(np.eye(size))
    blocks = [covariance[start : start + size, start : start + size] for start in range(0, terms.size, size)]
    return np.sqrt([np.sum(block @ plain * plain, 0) for block in blocks])
