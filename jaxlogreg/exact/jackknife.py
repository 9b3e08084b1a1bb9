"""The jackknife's covariance, with each deletion made by one Newton step. docs/method.md derives it.

Leaving out group g moves the estimate by (H − H_g)⁻¹·s_g, where H_g and s_g are the group's parts of the Hessian and
the gradient. All of this file works in the coordinates in which H is the identity.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jaxlogreg.core import plan
from jaxlogreg.exact.likelihood import Likelihood
from jaxlogreg.runtime.design import Points, as_terms, dense

NORMAL_KURTOSIS = 3
DAMPING = 1e-6  # a direction that keeps less of its curvature without a group is decided by that group alone


class Units(NamedTuple):
    """What is left out in turn: whole groups or else, one at a time, the observations that each row stands for."""

    groups: np.ndarray | None
    observations: np.ndarray  # of each row: 0 if it has no weight, and 1 if it is in a group

    @property
    def number(self) -> float:
        if self.groups is None:
            return float(self.observations.sum())
        return len(np.unique(self.groups[self.observations > 0]))


class _Parts(NamedTuple):
    """Of each of a few groups of equal size."""

    gradient: np.ndarray  # (groups, coefficients)
    factor: np.ndarray  # (groups, any, coefficients): its Gram matrix is the group's part of the Hessian


class Jackknife(NamedTuple):
    covariance: np.ndarray
    undetermined: np.ndarray  # each coefficient's squared part in directions that some one unit decides alone
    freedom: np.ndarray  # Satterthwaite's, for each variance: the number of units, if their moves are normal


def jackknife(
    likelihood: Likelihood, point: Points, root: np.ndarray, to_answer: np.ndarray, units: Units
) -> Jackknife:
    """Over the flattened point without any baseline class. The inverse Hessian of the mean loss is root·rootᵀ.

    `to_answer` is that root in the coordinates of the result.
    """
    design, size = likelihood.design, len(root)
    rows = np.flatnonzero(units.observations)
    if is_local := units.groups is None:  # no unit has rows in two processes
        rows = design.local(rows) + design.held.start
    rows_at_once = plan.jackknife_rows(size * likelihood.outputs)
    squares, fourth_powers, undetermined = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for members in _equal_groups(rows, units.groups, rows_at_once):
        pieces = np.array_split(members, -(-members.shape[1] // rows_at_once), axis=1)
        moves, lost = _moves((_parts(likelihood, point, root, units, piece) for piece in pieces), len(pieces) == 1)
        moves, repeats = moves @ to_answer.T, units.observations[members[:, 0]]
        squares += moves.T * repeats @ moves
        fourth_powers += repeats @ (moves**2) ** 2
        undetermined += np.sum((lost[np.linalg.norm(lost, axis=1) > DAMPING**0.5] @ to_answer.T) ** 2, 0)
    if is_local:
        squares, fourth_powers, undetermined = map(design.total, (squares, fourth_powers, undetermined))
    freedom = NORMAL_KURTOSIS * squares.diagonal() ** 2 / np.where(fourth_powers > 0, fourth_powers, np.inf)
    return Jackknife(squares * (1 - 1 / max(units.number, 2)), undetermined, freedom)


def _equal_groups(rows: np.ndarray, groups: np.ndarray | None, rows_at_once: int) -> Iterator[np.ndarray]:
    """Arrays (groups, size) of row numbers. With no groups, each row is one."""
    if groups is None:
        by_size = [rows[:, None]]
    else:
        sizes = np.bincount(groups[rows])[groups[rows]]
        order = np.lexsort((groups[rows], sizes))
        distinct, firsts = np.unique(sizes[order], return_index=True)
        by_size = [own.reshape(-1, size) for size, own in zip(distinct, np.split(rows[order], firsts[1:]), strict=True)]
    for members in by_size:
        step = max(1, rows_at_once // members.shape[1])
        yield from (members[first : first + step] for first in range(0, len(members), step))


def _parts(likelihood: Likelihood, point: Points, root: np.ndarray, units: Units, members: np.ndarray) -> _Parts:
    rows, design = members.ravel(), likelihood.design
    ascending = np.sort(rows)
    taken = design.matrix[design.local(ascending)] if units.groups is None else design.take(ascending)
    block = replace(design, matrix=taken, held=range(len(rows)), rows=len(rows)).block(slice(0, len(rows)))
    X = as_terms(block, design.has_intercept)[ascending.searchsorted(rows)]
    (y, offset, _), logits = likelihood.observed.take(rows), dense(X @ point[0].T)
    weights = likelihood.weights[0, rows] / likelihood.totals / units.observations[rows]
    # The derivative of each logit but a baseline's: (rows, logits, coefficients).
    jacobian = np.stack([X @ of_class for of_class in root.reshape(-1, X.shape[1], len(root))], 1)
    if likelihood.classes == 2:
        logits = logits if offset is None else logits + offset[:, None]
        gradient = (expit(logits) - y[:, None]) * jacobian[:, 0]
        factor = np.sqrt(weights[:, None] * expit(logits) * expit(-logits))[..., None] * jacobian
    else:
        h, jacobian = softmax(logits, 1), np.pad(jacobian, ((0, 0), (1, 0), (0, 0)))
        jacobian -= h[:, None] @ jacobian
        gradient = -jacobian[np.arange(len(rows)), y]
        factor = np.sqrt(weights[:, None] * h)[..., None] * jacobian
    by_group = len(members), -1, len(root)
    return _Parts((weights[:, None] * gradient).reshape(by_group).sum(1), factor.reshape(by_group))


def _moves(pieces: Iterator[_Parts], is_one_piece: bool) -> np.ndarray:
    """`_without` for each group's gradient. For a small group, Woodbury's identity gives a system over its rows."""
    gradient, factor = next(pieces)
    if is_one_piece and factor.shape[1] < factor.shape[2]:
        among_rows = _without(factor @ factor.mT, np.einsum("gri,gi->gr", factor, gradient))
        found = np.einsum("gri,kgr->kgi", factor, among_rows)
        found[0] += gradient
        return np.asarray(found)
    curvature = factor.mT @ factor
    for piece in pieces:
        gradient, curvature = gradient + piece.gradient, curvature + piece.factor.mT @ piece.factor
    return _without(curvature, gradient)


def _without(parts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each I − part, its pseudo-inverse times the vector, and a vector of its null space, or zeros.

    Powers of a damped inverse give both, far sooner than eigenvectors would. The three that make the pseudo-inverse
    cancel in the null space, and undo the damping elsewhere.
    """
    inverse = np.linalg.inv((1 + DAMPING) * np.eye(parts.shape[1]) - parts)

    def damped(vectors: np.ndarray) -> np.ndarray:
        return np.asarray(DAMPING * np.einsum("gij,gj->gi", inverse, vectors))

    first = damped(vectors) / DAMPING
    second = damped(first)
    arbitrary = np.broadcast_to(np.sin(np.arange(1, parts.shape[1] + 1) ** 2), vectors.shape)
    return np.stack([first + second - 2 * damped(second), damped(damped(arbitrary))])
