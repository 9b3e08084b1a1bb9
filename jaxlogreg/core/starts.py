"""Starting points: the intercepts alone, or the optima at neighbouring strengths. NumPy arrays stay NumPy."""

from typing import Any

from jaxlogreg.core.objective import ByTerm
from jaxlogreg.core.penalties import Penalty

ABSENT_SHARE = 1e-6  # keeps the start finite where a class has no rows


def intercepts(shares: Any) -> Any:
    """The intercepts (weightings, outputs) that give each class its share (weightings, classes) of the weight."""
    arrays = shares.__array_namespace__()
    logs = arrays.log(arrays.where(shares > 0, shares, ABSENT_SHARE))
    return logs[:, 1:] - logs[:, :1] if shares.shape[1] == 2 else logs - logs.mean(1, keepdims=True)


def common_offset(weights: Any, targets: Any, offset: Any) -> Any:
    """The part (weightings, outputs) of an offset that the intercepts should undo. The last two are (rows, outputs).

    An offset that moves every row is best undone, but not one that rules a class out for some of them. So this is
    the value nearest to 0 between the offset's mean over a class's own rows and its mean over the others.
    """
    arrays = offset.__array_namespace__()
    totals = [(weights @ (side * offset), weights @ side) for side in (targets, 1 - targets)]
    own, others = (total / arrays.where(weight > 0, weight, 1) for total, weight in totals)
    return arrays.minimum(arrays.maximum(0 * own, arrays.minimum(own, others)), arrays.maximum(own, others))


def extrapolated(before: ByTerm, last: ByTerm, ratio: Any, penalty: Penalty) -> ByTerm:
    """A path continued in a straight line, by `ratio` times its last step. A term under a lasso stops at zero."""
    guess = last + ratio * (last - before)
    if penalty.l1 is None:
        return guess
    return guess.__array_namespace__().where((penalty.l1 > 0) & (guess * last <= 0), 0, guess)
