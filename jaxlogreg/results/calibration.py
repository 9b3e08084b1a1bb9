"""Predicted probabilities beside the shares that were observed, in bins that never part equal predictions."""

from typing import NamedTuple

import numpy as np

MOST_BINS = 10
ROWS_A_BIN = 15
EVENTS_A_BIN = 5
RARE = 0.1


class Calibration(NamedTuple):
    claimed: np.ndarray
    observed: np.ndarray
    method: str


def points(claimed: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> Calibration:
    """The weighted mean of each bin. The result does not depend on the order of the rows."""
    counted = weights > 0
    claimed, happened, weights = claimed[counted], happened[counted], weights[counted]
    # Equal rows may differ in the last digits of their predictions.
    values, value_of_row = np.unique(claimed.astype(np.float32), return_inverse=True)
    if len(values) <= MOST_BINS:
        bins, method = value_of_row, "Each point is one predicted probability."
    else:
        masses, count, method = _masses(claimed, weights)
        by_value = np.bincount(value_of_row, masses)
        middles = (by_value.cumsum() - by_value / 2) / by_value.sum()
        bin_of_value = np.minimum(middles * count, count - 1).astype(int)
        bins = np.unique(bin_of_value, return_inverse=True)[1][value_of_row]
    totals = np.bincount(bins, weights)
    mean_claimed, observed = (np.bincount(bins, weights * each) / totals for each in (claimed, happened))
    return Calibration(mean_claimed, observed, method)


def _masses(claimed: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int, str]:
    """What the bins share equally, how many they are, and that in words."""
    observations = max(len(weights), weights.sum())  # weights may be counts, or may sum to 1
    share = np.average(claimed, weights=weights)
    if not 0 < min(share, 1 - share) < RARE:
        return weights, int(np.clip(observations // ROWS_A_BIN, 2, MOST_BINS)), "The bins are of about equal size."
    # Bins of equal size would nearly all lie together, with no event in them.
    rarer = claimed if share < RARE else 1 - claimed
    count = int(np.clip(observations * min(share, 1 - share) // EVENTS_A_BIN, 2, MOST_BINS))
    return weights * rarer, count, "Each bin expects about as many cases of the rare outcome."
