"""Firth's correction: the log of Jeffreys' prior, ½·log det H, which keeps every estimate finite."""

import numpy as np

from jaxlogreg.design import dense, with_ones
from jaxlogreg.exact import curvature, linear
from jaxlogreg.exact.passes import Likelihood


def log_prior(likelihood: Likelihood, points: np.ndarray, weighting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """½·log det H and its gradient for each trial. The value is −inf where H is singular."""
    trials, outputs, terms = points.shape
    values, inverses = np.full(trials, -np.inf), np.zeros((trials, outputs * terms, outputs * terms))
    for trial, hessian in enumerate(curvature.hessians(likelihood, points, weighting)):
        if linear.is_definite(hessian, 1e-14):
            scaled, factor = linear.equilibrate(hessian)
            values[trial] = np.linalg.slogdet(scaled)[1] / 2 - np.log(factor).sum()
            inverses[trial] = linear.invert(hessian)
    inverses = inverses.reshape(trials, outputs, terms, -1)

    def visit(span: slice) -> tuple[np.ndarray]:
        block = dense(likelihood.design.block(span))
        logits, X = curvature.block_logits(block, points), with_ones(block)
        h = curvature.probabilities(logits, likelihood.classes)[..., 1:]
        # V is the variance of a row's logits, W its curvature. ∂ tr(V·W)/∂z = W·(diag V − 2·V·h).
        V = np.einsum("kanbq,nq->knab", (X @ inverses).reshape(trials, outputs, len(X), outputs, terms), X)
        pull = np.einsum("knaa->kna", V) - 2 * np.einsum("knab,knb->kna", V, h)
        rows = np.einsum("knab,knb->kan", curvature.row_curvature(logits, likelihood.classes), pull)
        return (rows * likelihood.weights[weighting, None, span] @ X / 2,)

    size = max(16, min(4096, 2**21 // (trials * outputs**2 * terms)))
    return values, likelihood.design.fold(visit, size=size)[0]
