"""The covariance of an unpenalised or Firth fit."""

from dataclasses import replace

import numpy as np
from jax import Array

from jaxlogreg.core import linear
from jaxlogreg.exact import whitening
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime import slabs
from jaxlogreg.runtime.design import Design, Points, Theta, dense, with_ones

WELL_CONDITIONED = 1e-7  # with a smaller eigenvalue, the inverse would lose more digits than a table shows
FEW_ROWS = 2**13  # the host forms one Hessian of these as quickly as a kernel does
LEAST_SIZE = 16


def covariance(
    task: ExactTask, weights: np.ndarray, theta: Theta, groups: np.ndarray | None, sampled: bool
) -> np.ndarray:
    """That of the flattened θ, which has no baseline.

    If each row counts as many independent observations as its weight, it is the inverse Fisher information. With
    groups, `sampled` weights or class weights, it is a sandwich.
    """
    likelihood, only = task.likelihood(weights[None], penalised=False), np.arange(1)
    point = task.design.to_points(theta)[None]
    inverse, is_accurate = _inverse_hessian(likelihood, point)
    if not is_accurate:
        likelihood = whitening.whitened_at(likelihood, point, only)
        point = likelihood.design.rebased(point, task.design)
        inverse, _ = _inverse_hessian(likelihood, point)

    if groups is not None:
        totals = likelihood.group_gradients(point, groups)
        found = inverse @ (totals.T @ totals) @ inverse * _small_sample_factor(len(totals))
    elif sampled or task.class_weight != "none":
        observations = 1 if sampled else np.where(weights > 0, weights, 1)
        (spread,) = replace(likelihood, weights=likelihood.weights**2 / observations).gradient_spreads(point, only)
        found = inverse @ spread @ inverse * (_small_sample_factor(int(np.sum(weights > 0))) if sampled else 1)
    else:
        found = inverse / weights.sum()

    # The same change of coordinates is made to each output's terms, along both axes.
    for _ in range(2):
        found = likelihood.design.to_theta(found.reshape(theta.size, *theta.shape)).reshape(theta.size, -1).T
    return np.asarray(found)


def effective_groups(design: Design, curvatures: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each term, the number of equal groups, or else rows, that its information is spread over.

    A fit leaves no residual in a group that alone decides a term, so a sandwich then gives it no variance.
    """

    def weighted(span: slice) -> np.ndarray:
        return np.asarray(dense(with_ones(design.block(span))) * np.sqrt(curvatures[span, None]))

    size = design.dense_block_rows
    (information,) = design.fold(lambda span: ((rows := weighted(span)).T @ rows,), size=size)
    units = np.sqrt(np.outer(information.diagonal(), information.diagonal()))
    contrasts = design.to_theta(np.linalg.pinv(information / units, hermitian=True) / units)

    def shares(span: slice) -> np.ndarray:
        return np.asarray((weighted(span) @ contrasts) ** 2)

    def sums(by_group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return by_group.sum(0), np.sum(by_group**2, 0)

    if groups is None:
        total, squares = design.fold(lambda span: sums(shares(span)), size=size)
    else:
        by_group = np.zeros((groups.max() + 1, len(contrasts)))
        for span in design.spans(size):
            np.add.at(by_group, groups[span], shares(span))
        total, squares = sums(design.total(by_group))
    return np.asarray(total**2 / squares)


def _small_sample_factor(independent: int) -> float:
    return independent / max(independent - 1, 1)


def _inverse_hessian(likelihood: Likelihood, point: Points) -> tuple[np.ndarray, bool]:
    """With whether it is accurate. A small fit compiles nothing here for its own number of columns."""
    only, size = np.arange(1), point.size
    is_small = likelihood.design.rows <= FEW_ROWS and not likelihood.design.is_sparse
    (hessian,) = likelihood.host_hessians(point, only) if is_small else likelihood.hessians(point, only)
    widened = np.eye(slabs.rounded_up(size, LEAST_SIZE))
    widened[:size, :size] = hessian
    (inverse,), (is_accurate,) = slabs.map_trials(_invert, only, widened[None])
    return inverse[:size, :size], is_accurate


def _invert(hessian: Array) -> tuple[Array, Array]:
    inverse = linear.factorise(hessian, damped=False).inverse()
    # With a unit diagonal, the inverse's trace is at least 1 / the least eigenvalue. It is NaN if there is no inverse.
    return inverse, (hessian.diagonal() * inverse.diagonal()).sum() * WELL_CONDITIONED < 1
