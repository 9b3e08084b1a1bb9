"""Is there a direction along which no row's fit gets worse and some get better? A linear program decides."""

import numpy as np
from scipy import sparse

from jaxlogreg.exact import rank
from jaxlogreg.exact.likelihood import Likelihood

OVERLAP = 1e-9  # a row further than this on the wrong side rules a direction out
MARGIN = 1e-7  # and a direction counts only if it puts some row further than this on the right side
FEASIBILITY = 1e-10  # the program's own tolerance, which must be under OVERLAP
LEAST_NEW_ROWS = 200
NEW_ROWS_A_TERM = 4


class ProgramError(Exception):
    """The linear program could not be solved, so separation is undecided."""


def separating_terms(likelihood: Likelihood, weighting: int) -> np.ndarray | None:
    """How much each term takes part in separating the classes, or None if they overlap.

    The program sees only rows that have contradicted an earlier answer, so it stays small for any table.
    """
    from scipy.optimize import linprog  # slow to import, and seldom needed

    design, y, classes = likelihood.design, likelihood.observed.y, likelihood.classes
    weights = likelihood.weights[weighting]
    sizes = rank.typical_sizes(design, weights)

    def visit_totals(span: slice) -> tuple[np.ndarray]:
        votes = (classes * np.eye(classes)[y[span]] - 1) * (weights[span, None] > 0)
        return (votes.T[1:] @ rank.unit_rows(design.block(span), sizes),)

    def margins(direction: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each row, the least and the greatest lead of its own class over the others."""

        def visit(span: slice) -> tuple[np.ndarray]:
            scores = np.pad(rank.unit_rows(design.block(span), sizes) @ direction.T, ((0, 0), (1, 0)))
            own = np.take_along_axis(scores, y[span, None], 1)[:, 0]
            rows = np.column_stack([own - scores.max(1), own - scores.min(1)])
            return (rows * (weights[span, None] > 0),)

        return tuple(design.fold(visit, lambda a, b: np.concatenate([a, b]))[0].T)

    (totals,) = design.fold(visit_totals)
    direction, seen = np.sign(totals), np.zeros(0, int)
    while True:
        least, greatest = margins(direction)
        least[seen] = 0
        if least.min() >= -OVERLAP:
            return np.abs(direction).max(0) if greatest.max() > MARGIN else None
        worst = np.argsort(least, kind="stable")[: max(LEAST_NEW_ROWS, NEW_ROWS_A_TERM * totals.size)]
        seen = np.union1d(seen, worst[least[worst] < -OVERLAP])
        rows = sparse.csr_array(rank.unit_rows(design.subsample(seen).block(slice(0, len(seen))), sizes))
        leads = _leads(rows, y[seen], classes)
        costs = -totals.ravel() / np.abs(totals).max()
        options = {"primal_feasibility_tolerance": FEASIBILITY}
        answer = linprog(costs, -leads, np.zeros(leads.shape[0]), bounds=(-1, 1), options=options)
        if not answer.success:
            raise ProgramError(answer.message)
        direction = answer.x.reshape(totals.shape)


def _leads(rows: sparse.csr_array, y: np.ndarray, classes: int) -> sparse.csr_array:
    """The matrix that takes a direction to the lead of each row's own class over each other class."""
    rivals = [(y + shift) % classes for shift in range(1, classes)]
    blocks = [
        [rows * ((y == label) * 1.0 - (rival == label))[:, None] for label in range(1, classes)] for rival in rivals
    ]
    leads = sparse.block_array(blocks, format="csr")
    leads.eliminate_zeros()
    return leads
