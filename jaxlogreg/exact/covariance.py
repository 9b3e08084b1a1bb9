"""The covariance of an unpenalised or Firth fit."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from jaxlogreg.core import losses, passes
from jaxlogreg.exact import whitening
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.exact.task import ExactTask
from jaxlogreg.runtime.design import Design, Points, Theta, dense, with_ones

WELL_CONDITIONED = 1e-7  # with a smaller eigenvalue, the inverse would lose more digits than a table shows


def covariance(
    task: ExactTask, weights: np.ndarray, theta: Theta, groups: np.ndarray | None, sampled: bool
) -> np.ndarray:
    """That of the flattened θ, less the row of any baseline.

    If each row counts as many independent observations as its weight, it is the inverse Fisher information. With
    groups, `sampled` weights or class weights, it is a sandwich.
    """
    likelihood, point = task.likelihood(weights[None]), task.design.to_points(theta)[None]
    inverse, is_accurate = _inverse_hessian(likelihood, point)
    if not is_accurate:
        likelihood = whitening.whitened_at(likelihood, point)
        point = likelihood.design.rebased(point, task.design)
        inverse, _ = _inverse_hessian(likelihood, point)

    if groups is not None:
        totals = _group_gradients(likelihood, point, groups)[:, -len(inverse) :]
        found = inverse @ (totals.T @ totals) @ inverse * _small_sample_factor(len(totals))
    elif sampled or task.class_weight != "none":
        observations = 1 if sampled else np.where(weights > 0, weights, 1)
        squares = replace(likelihood, weights=(likelihood.weights / likelihood.totals) ** 2 / observations)
        (spread,) = likelihood.without_baseline(passes.join_pairs(squares.reduce(passes.PAIR_SPREADS, point)))
        factor = squares.totals * (_small_sample_factor(int(np.sum(weights > 0))) if sampled else 1)
        found = inverse @ spread @ inverse * factor
    else:
        found = inverse / weights.sum()

    # The same change of coordinates is made to each output's terms, along both axes.
    for _ in range(2):
        found = likelihood.design.to_theta(found.reshape(len(found), -1, theta.shape[1])).reshape(len(found), -1).T
    return np.asarray(found)


def _group_gradients(likelihood: Likelihood, point: Points, groups: np.ndarray) -> np.ndarray:
    """The gradient (groups, flattened point) of each group's rows."""
    design, has_weight = likelihood.design, likelihood.weights[0] > 0
    names, numbers = np.unique(groups[has_weight], return_inverse=True)
    places, totals = np.zeros(len(groups), int), np.zeros((len(names), *point.shape[1:]))
    places[has_weight] = numbers
    matrix = likelihood.on_host(likelihood.outputs)
    for span in design.spans(design.dense_block_rows):
        block = matrix.block(span, design.dense_block_rows)
        _, (slopes,) = block.by_trial(losses.total_and_slopes, block.logits(point))
        present, own_places = np.unique(places[span], return_inverse=True)
        for output, own in enumerate(slopes):
            by_group = sparse.csr_array((own, (own_places, np.arange(len(own)))))
            totals[present, output] += dense(by_group @ with_ones(block.X))
    return design.total(totals).reshape(len(names), -1)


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
    """With whether it is accurate. LAPACK inverts it, so that a new number of columns compiles nothing."""
    (hessian,) = likelihood.without_baseline(likelihood.hessians(point))
    factor, failed = lapack.dpotrf(hessian)
    if failed:
        return np.full_like(hessian, np.nan), False
    upper, _ = lapack.dpotri(factor)
    inverse = upper + np.triu(upper, 1).T
    # With a unit diagonal, the inverse's trace is at least 1 / the least eigenvalue.
    return inverse, bool(np.sum(hessian.diagonal() * inverse.diagonal()) * WELL_CONDITIONED < 1)
